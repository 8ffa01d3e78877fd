"""The steps of a ridge fit: accumulate sums, select the penalty, calibrate, and solve."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from xorcube.backends.selection import get_backend
from xorcube.base.components import TrainingSet
from xorcube.core.moments import WeightedSamples
from xorcube.linear.alpha_search import (
    calibrate_at_alpha,
    calibrate_scores,
    create_search_path,
    merge_duplicates,
    merge_sampled_duplicates,
    select_alpha,
)
from xorcube.linear.calibration import Calibration
from xorcube.linear.solver import RidgePath, factorize_ridge, solve_ridge
from xorcube.linear.statistics import SAMPLE_SIZE, RunningSums
from xorcube.preprocessing.duplicates import find_duplicate_groups
from xorcube.utils.memory import check_memory
from xorcube.utils.threads import run_interruptible
from xorcube.utils.typing import Array

# Among more samples, only copies that are frequent enough to be in the subsample affect alpha.
_MAX_SEARCHED_SAMPLE_COUNT = 8 * SAMPLE_SIZE
# Below this many multiply-adds, a solver returns too quickly to need an interruptible thread.
_MAX_UNINTERRUPTIBLE_WORK = 1e8


class RidgeConfig(NamedTuple):
    alpha: float | None
    standardize: bool
    device: str | None = None


class RidgeSolution(NamedTuple):
    coef: Array
    intercept: Array
    alpha: float
    sums: RunningSums | None
    calibration: Calibration | None = None


def fit_ridge(
    config: RidgeConfig,
    data: TrainingSet,
    previous_sums: RunningSums | None = None,
    previous_alpha: float | None = None,
) -> RidgeSolution:
    """Solve for `data`, together with the samples in `previous_sums`."""
    if data.redraw:
        return _fit_with_augmentation(config, data)
    get_backend(config.device)
    has_classes = data.classes is not None
    is_univariate = data.targets.ndim == 1 and not has_classes
    samples = _make_samples(data)
    sums = (previous_sums or RunningSums()).add_samples(samples, config.device)
    alpha = config.alpha
    subsample_size = len(sums.subsample.X) if sums.subsample else 0
    if previous_alpha is not None and 4 * subsample_size < min(sums.n_samples, SAMPLE_SIZE):
        # A loaded model has no subsample, and a few new samples would select and calibrate badly.
        alpha = previous_alpha if alpha is None else alpha
        return solve_sums(sums, alpha, config.standardize, is_univariate)
    if alpha is not None and not has_classes:
        return solve_sums(sums, alpha, config.standardize, is_univariate)

    merged_sums = _merge_duplicates(data, samples, sums, is_first_batch=previous_sums is None)
    validation_sums = merged_sums or sums
    if alpha is None:
        solve = partial(_search_alpha, validation_sums, config.standardize, has_classes)
    else:
        solve = partial(_solve_and_calibrate, validation_sums, alpha, config.standardize)
    solution = _run_solver(solve, validation_sums)
    if merged_sums:
        exact = solve_sums(sums, solution.alpha, config.standardize, is_univariate)
        return exact._replace(calibration=solution.calibration)
    return _squeeze_targets(solution) if is_univariate else solution


def solve_sums(
    sums: RunningSums, alpha: float, standardize: bool, is_univariate: bool
) -> RidgeSolution:
    coef, intercept = _run_solver(lambda: solve_ridge(sums, alpha, standardize), sums)
    solution = RidgeSolution(coef, intercept, alpha, sums)
    return _squeeze_targets(solution) if is_univariate else solution


def _search_alpha(sums: RunningSums, standardize: bool, has_classes: bool) -> RidgeSolution:
    path = create_search_path(sums, standardize)
    alpha = select_alpha(path, has_classes)
    calibration = calibrate_at_alpha(path, alpha) if has_classes else None
    return RidgeSolution(*path.solve(alpha), alpha, sums, calibration)


def _solve_and_calibrate(sums: RunningSums, alpha: float, standardize: bool) -> RidgeSolution:
    assert sums.subsample is not None
    factor = factorize_ridge(sums, alpha, standardize)
    if factor and (scores := factor.predict_leave_one_out()) is not None:
        coef, intercept = factor.solve()
        calibration = calibrate_scores(scores, sums.subsample, coef, intercept)
        return RidgeSolution(coef, intercept, alpha, sums, calibration)
    path = RidgePath(sums, standardize)
    return RidgeSolution(*path.solve(alpha), alpha, sums, calibrate_at_alpha(path, alpha))


def _run_solver[T](function: Callable[[], T], sums: RunningSums) -> T:
    is_short = sums.system_size**2 * sums.feature_count < _MAX_UNINTERRUPTIBLE_WORK
    return function() if is_short else run_interruptible(function)


def _fit_with_augmentation(config: RidgeConfig, data: TrainingSet) -> RidgeSolution:
    """Select alpha and calibrate without the copies, which would leak into leave-one-out errors."""
    augmented = data.append_augmented_copies()
    original = replace(data, features=augmented.features[: len(data.targets)], redraw=None)
    selection = fit_ridge(config, original)._replace(sums=None)
    sums = RunningSums().add_samples(_make_samples(augmented), config.device)
    solution = solve_sums(sums, selection.alpha, config.standardize, selection.coef.ndim == 1)
    return solution._replace(calibration=selection.calibration)


def _make_samples(data: TrainingSet) -> WeightedSamples:
    sample_count, feature_count = data.features.shape
    if data.classes is None:
        return WeightedSamples(data.features, data.targets.reshape(sample_count, -1), data.weights)
    subsample_size = min(sample_count, max(SAMPLE_SIZE, feature_count))
    check_memory(
        (sample_count + 64 * subsample_size) * len(data.classes),
        f"Fitting {len(data.classes):,} classes",
        "Check that y holds classes, not values or identifiers.",
    )
    one_hot = data.targets[:, None] == np.arange(len(data.classes))
    return WeightedSamples(data.features, one_hot, data.weights)


def _merge_duplicates(
    data: TrainingSet, samples: WeightedSamples, sums: RunningSums, is_first_batch: bool
) -> RunningSums | None:
    X = data.features
    if data.find_duplicate_groups:
        return merge_duplicates(samples, data.find_duplicate_groups())
    if is_first_batch and isinstance(X, np.ndarray) and len(X) <= _MAX_SEARCHED_SAMPLE_COUNT:
        targets = samples.Y if data.classes is None else data.targets
        return merge_duplicates(samples, find_duplicate_groups(X, targets))
    return merge_sampled_duplicates(sums, data.classes is not None)


def _squeeze_targets(solution: RidgeSolution) -> RidgeSolution:
    return solution._replace(coef=solution.coef[0], intercept=solution.intercept[0])
