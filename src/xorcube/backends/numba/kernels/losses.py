"""Losses of one sample.

`scores` has stride ROWS, and is overwritten with `weight` times the gradient of the loss.
"""

import math

from xorcube.backends.numba.kernels.jit import ConstFloats, Floats, subroutine
from xorcube.backends.numba.kernels.tiles import ROWS

# Smaller errors get a zero gradient, which avoids slow subnormal values in the backward pass.
_MIN_ERROR = 1e-12


@subroutine
def compute_cross_entropy(
    scores: Floats, n_classes: int, label: int, label_smoothing: float, weight: float
) -> float:
    """Return the softmax cross-entropy, with `label_smoothing` divided among all classes."""
    stop = n_classes * ROWS
    uniform_target = label_smoothing / n_classes
    max_score = scores[0]
    target_score = (1 - label_smoothing) * scores[label * ROWS]
    for i in range(0, stop, ROWS):
        max_score = max(max_score, scores[i])
        target_score += uniform_target * scores[i]
    total = 0.0
    for i in range(0, stop, ROWS):
        scores[i] = math.exp(scores[i] - max_score)
        total += scores[i]
    for i in range(0, stop, ROWS):
        one_hot = 1.0 if i == label * ROWS else 0.0
        error = scores[i] / total - uniform_target - (1 - label_smoothing) * one_hot
        scores[i] = 0.0 if abs(error) < _MIN_ERROR else weight * error
    return math.log(total) + (max_score - target_score)


@subroutine
def compute_squared_error(scores: Floats, targets: ConstFloats, weight: float) -> float:
    """Return the mean squared error over `targets`."""
    total = 0.0
    for i in range(targets.size):
        error = float(scores[i * ROWS] - targets[i])
        total += error * error
        scores[i * ROWS] = 0.0 if abs(error) < _MIN_ERROR else 2 * weight * error / targets.size
    return total / targets.size
