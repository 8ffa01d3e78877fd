"""Statistical tests of a series, (n_steps, n_channels), that preselect transforms to back-test."""

import numpy as np

from xorcube.core.scaling import compute_inverse_std
from xorcube.core.sequences import Sequences
from xorcube.utils.typing import Array, Mask

# Diagnostics, lags and bounds are estimated from at most this many final steps.
MAX_ANALYZED_STEP_COUNT = 8000

# The 1% critical value of n_steps * (1 - autocorrelation) for a random walk.
_DICKEY_FULLER_THRESHOLD = 20.7
_SEGMENT_COUNT = 5
_INPUT_LAG_COUNT = 3
_MIN_T_STATISTIC = 4


def compute_trend_fractions(values: Array) -> Array:
    """Return the fraction of each channel's variance that is between the series' segments."""
    means = _compute_segment_means(values)
    std = Sequences([values]).sample_steps().std(axis=0)
    return np.square(means.std(axis=0) * compute_inverse_std(std, means.mean(axis=0)))


def has_unit_root(values: Array) -> Mask:
    """Mask the channels that the Dickey-Fuller test cannot distinguish from a random walk."""
    recent = select_recent_steps(values)
    squared_differences = np.square(np.diff(recent, axis=0)).sum(axis=0)
    return squared_differences < 2 * _DICKEY_FULLER_THRESHOLD * recent.var(axis=0)


def is_heteroscedastic(values: Array) -> Mask:
    """Mask the channels whose differences grow faster than the square root of their level."""
    levels = np.abs(select_recent_steps(values))
    if len(levels) < 2:
        return np.zeros(values.shape[1], bool)
    log_levels = np.log(_compute_segment_means(levels[1:]) + 1e-100)
    log_differences = np.log(_compute_segment_means(np.abs(np.diff(levels, axis=0))) + 1e-100)
    log_levels -= log_levels.mean(axis=0)
    return (log_levels * log_differences).sum(axis=0) > 0.5 * np.square(log_levels).sum(axis=0)


def find_integrated_inputs(inputs: Array, values: Array) -> Mask:
    """Mask the inputs whose level changes the slope of any channel, and not only its level.

    The differences of `values` are regressed on the inputs and on their lagged differences.
    """
    inputs = select_recent_steps(inputs)
    input_count = inputs.shape[1]
    row_count = len(inputs) - _INPUT_LAG_COUNT
    if row_count < 2 * (1 + _INPUT_LAG_COUNT) * input_count:
        return np.zeros(input_count, bool)
    input_differences = np.diff(inputs, axis=0)
    lagged = [input_differences[start : start + row_count] for start in range(_INPUT_LAG_COUNT)]
    X = np.hstack([inputs[-row_count:], *lagged])
    X = (X - X.mean(axis=0)) * compute_inverse_std(X.std(axis=0), X.mean(axis=0))
    Y = np.diff(select_recent_steps(values), axis=0)[-row_count:]
    pseudoinverse = np.linalg.pinv(X, rcond=1e-6)
    coef = pseudoinverse @ Y
    standard_errors = np.outer(np.linalg.norm(pseudoinverse, axis=1), (Y - X @ coef).std(axis=0))
    is_significant = np.abs(coef) > _MIN_T_STATISTIC * standard_errors + 1e-9 * Y.std(axis=0)
    return is_significant[:input_count].any(axis=1)


def select_recent_steps(values: Array) -> Array:
    return values[-MAX_ANALYZED_STEP_COUNT:].astype(np.float64)


def _compute_segment_means(values: Array) -> Array:
    segments = np.array_split(values, min(_SEGMENT_COUNT, len(values)))
    return np.array([segment.mean(axis=0, dtype=np.float64) for segment in segments])
