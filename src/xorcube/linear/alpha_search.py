"""Select a ridge's penalty, and calibrate its probabilities, on leave-one-out predictions."""

__lazy_modules__ = ["xorcube.linear.tridiagonal"]

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from xorcube.core.moments import WeightedSamples
from xorcube.core.scaling import compute_inverse_std
from xorcube.linear.calibration import UNCALIBRATED, Calibration, Calibrator
from xorcube.linear.paths import BasePath
from xorcube.linear.solver import RidgePath
from xorcube.linear.statistics import RunningSums
from xorcube.linear.tridiagonal import TridiagonalPath
from xorcube.preprocessing.duplicates import (
    find_duplicate_groups,
    has_duplicates,
    sum_group_weights,
)
from xorcube.preprocessing.splitting import Indices
from xorcube.utils.typing import Array

# With hundreds of classes, calibrating every alpha on every sample would take minutes.
_MAX_COMPARED_SCORE_COUNT = 1 << 17
# With fewer duplicates, keeping them biases alpha less than fitting only the subsample would.
_MIN_SAMPLED_DUPLICATE_FRACTION = 0.1
# The fraction of the targets' variance that a fit without validation may leave unexplained.
_INTERPOLATION_TOLERANCE = 1e-3
_EQUIVALENT_LOSS_RATIO = 1.002
# A calibration stops with a relative error of about the square of this.
_SEARCH_TOLERANCE = 1e-3
# Below this size, switching from NumPy's thread pool to SciPy's costs more than it saves.
_MIN_TRIDIAGONAL_SIZE = 700


def merge_duplicates(samples: WeightedSamples, groups: Indices) -> RunningSums | None:
    """Return the sums with each group as one weighted sample, or None without duplicates.

    Leaving out one sample would leave its copies in the fit, and so favor too weak a penalty.
    """
    if not has_duplicates(groups):
        return None
    weights = sum_group_weights(groups, samples.weights)
    totals = np.zeros(samples.Y.shape)  # copies may have different targets
    np.add.at(totals, groups, samples.weights[:, None] * samples.Y)
    targets = totals[groups] / np.where(weights, weights, 1)[:, None]
    return RunningSums().add_samples(WeightedSamples(samples.X, targets, weights))


def merge_sampled_duplicates(sums: RunningSums, has_classes: bool) -> RunningSums | None:
    """As `merge_duplicates`, where only the subsample in `sums` is available."""
    assert sums.subsample is not None
    X, Y, weights = sums.subsample
    groups = find_duplicate_groups(X, Y.argmax(axis=1) if has_classes else Y)
    duplicate_fraction = np.mean(groups != np.arange(len(groups)))
    if len(X) < sums.n_samples and duplicate_fraction < _MIN_SAMPLED_DUPLICATE_FRACTION:
        return None
    scaled_weights = weights * (sums.n_samples / len(X))
    return merge_duplicates(WeightedSamples(X, Y, scaled_weights), groups)


def create_search_path(sums: RunningSums, standardize: bool) -> BasePath:
    """Return the faster decomposition for the penalties in its own grid."""
    if sums.system_size >= _MIN_TRIDIAGONAL_SIZE:
        with suppress(np.linalg.LinAlgError):  # only `RidgePath` truncates rounding errors
            return TridiagonalPath(sums, standardize)
    return RidgePath(sums, standardize)


def select_alpha(path: BasePath, has_classes: bool) -> float:
    if has_classes and not _can_validate(path.subsample.Y):
        return _select_interpolating_alpha(path)
    losses = compute_alpha_losses(path, has_classes)
    return select_largest_equivalent_alpha(path.make_alpha_grid(), losses)


def select_largest_equivalent_alpha(alphas: Array, losses: Array) -> float:
    """Return the largest alpha with about the minimum loss, since it has the lowest variance."""
    return float(alphas[losses <= _EQUIVALENT_LOSS_RATIO * losses.min()].max())


def compute_alpha_losses(path: BasePath, has_classes: bool) -> Array:
    """Return the calibrated cross-entropy or the relative squared error, for each grid alpha."""
    _, Y, weights = path.subsample
    compute_loss = (
        _make_cross_entropy(Y, weights) if has_classes else _make_squared_error(Y, weights)
    )
    all_predictions = path.iter_leave_one_out(path.make_alpha_grid())
    return np.array(
        [
            np.inf if predictions is None else compute_loss(predictions)
            for predictions in all_predictions
        ]
    )


def calibrate_at_alpha(path: BasePath, alpha: float) -> Calibration:
    """Calibrate at `alpha`, or if that interpolates, at the nearest larger one that does not."""
    grid = path.make_alpha_grid()
    for candidate in alpha, *np.sort(grid[grid > alpha]):
        [scores] = path.iter_leave_one_out(np.array([candidate]))
        if scores is not None:
            return calibrate_scores(scores, path.subsample, *path.solve(candidate))
    return UNCALIBRATED


def calibrate_scores(
    scores: Array, samples: WeightedSamples, coef: Array, intercept: Array
) -> Calibration:
    """Calibrate leave-one-out `scores`. A class's only sample gets its fitted scores instead."""
    is_singleton = ~_find_validatable_samples(samples.Y)
    scores[is_singleton] = samples.X[is_singleton] @ coef.T + intercept
    return Calibrator(samples.Y, samples.weights).fit_scores(scores)[0]


def _make_cross_entropy(one_hot: Array, weights: Array) -> Callable[[Array], float]:
    rows = np.flatnonzero(_find_validatable_samples(one_hot))
    rows = rows[:: 1 + len(rows) * one_hot.shape[1] // _MAX_COMPARED_SCORE_COUNT]
    calibrator = Calibrator(one_hot[rows], weights[rows], _SEARCH_TOLERANCE)
    return lambda scores: calibrator.fit_scores(scores[rows])[1]


def _make_squared_error(Y: Array, weights: Array) -> Callable[[Array], float]:
    mean = np.average(Y, 0, weights)
    inverse_std = compute_inverse_std(np.sqrt(np.average(np.square(Y - mean), 0, weights)), mean)
    factors = np.sqrt(weights / weights.sum() / Y.shape[1])[:, None] * inverse_std
    return lambda values: np.square((values - Y) * factors).sum()


def _find_validatable_samples(one_hot: Array) -> Array:
    """Mask the samples whose class is still in the fit when they are left out."""
    return (np.count_nonzero(one_hot, axis=0) > 1)[one_hot.argmax(axis=1)]


def _can_validate(one_hot: Array) -> bool:
    is_validatable = _find_validatable_samples(one_hot)
    class_count = np.count_nonzero(one_hot[is_validatable].any(axis=0))
    # One dominant class with a few singleton labels is label noise, which needs validation.
    return bool(is_validatable.mean() > (0.5 if class_count > 1 else 0.9))


def _select_interpolating_alpha(path: BasePath) -> float:
    """Return the largest alpha with about the minimum training error."""
    X, Y, _ = path.subsample
    alphas = path.make_alpha_grid()
    columns = slice(None, None, 1 + Y.size // _MAX_COMPARED_SCORE_COUNT)
    residuals = path.predict_for_alphas(X, alphas, columns) - Y[:, None, columns]
    errors = np.square(residuals).mean(axis=(0, 2))
    return float(alphas[errors <= errors.min() + _INTERPOLATION_TOLERANCE * errors.max()].max())
