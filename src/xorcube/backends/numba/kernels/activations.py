"""Activations and their derivatives. All are monotonic, so they commute with max pooling."""

from xorcube.backends.numba.kernels.arithmetic import clip, select_greater, tanh
from xorcube.backends.numba.kernels.jit import inline
from xorcube.backends.numba.kernels.tiles import Tile
from xorcube.core.layers import ACTIVATION_NAMES

# "rational_tanh" is for inference only: its derivative in terms of its output needs cube roots.
ACTIVATIONS = (*ACTIVATION_NAMES, "rational_tanh")
NONE, RELU, LEAKY_RELU, TANH, RATIONAL_TANH = range(len(ACTIVATIONS))
_NEGATIVE_SLOPE = 0.01


@inline
def apply_activation(activation: int, x: Tile) -> Tile:
    if activation == RELU:
        return select_greater(0.0, x, 0.0, x)  # this operand order propagates NaN to the loss
    if activation == LEAKY_RELU:
        return select_greater(x, 0.0, x, _NEGATIVE_SLOPE * x)
    if activation == TANH:
        return tanh(x)
    if activation == RATIONAL_TANH:
        x = clip(x, -3.0, 3.0)  # the ratio is 1 at x = 3
        return x * (27.0 + x * x) / (27.0 + 9.0 * x * x)
    return x


@inline
def backpropagate_activation(activation: int, output: Tile, output_gradient: Tile) -> Tile:
    """Multiply `output_gradient` by the activation's derivative, computed from its `output`."""
    if activation == RELU:
        return select_greater(output, 0.0, output_gradient, 0.0)
    if activation == LEAKY_RELU:
        return select_greater(output, 0.0, output_gradient, _NEGATIVE_SLOPE * output_gradient)
    if activation == TANH:
        return output_gradient * (1.0 - output * output)
    return output_gradient
