"""Scale a codec's samples to about unit variance, and exclude those with extreme outliers."""

import math
import os
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import median_filter

from xorcube.core.scaling import TargetScaler
from xorcube.utils.batching import iter_row_slices, sample_row_indices
from xorcube.utils.parameters import check_choice
from xorcube.utils.typing import Array, Ints

# Limits on the ratio between the ranges of adjacent columns that have the same unit.
_MAX_MEAN_RANGE_RATIO = 2.5
_MAX_GROUP_RANGE_RATIO = 300
# An outlier deviates from its column's median by this multiple of the 95th percentile deviation.
_OUTLIER_FACTOR = 100
_MAX_OUTLIER_FRACTION = 0.05
_PACKAGE_DIRECTORY = f"{Path(__file__).parents[2]}{os.sep}"


def resolve_scaling(scaling: str | None, X: Array) -> str | None:
    """Resolve "auto" to "columns" if the ranges of adjacent columns indicate different units."""
    check_choice("scaling", scaling, ("auto", "common", "columns", None))
    if scaling != "auto":
        return scaling
    ranges = X.max(axis=0).astype(np.float64) - X.min(axis=0)
    log_ranges = np.log(ranges[ranges > 0])
    if len(log_ranges) < 2:
        return "common"
    # The floor excludes the tails of a peak, whose ranges also change steeply.
    log_ranges = log_ranges.clip(log_ranges.max() - 20)
    if np.abs(np.diff(log_ranges)).mean() > math.log(_MAX_MEAN_RANGE_RATIO):
        return "columns"
    # The unit may also change only between groups of columns.
    group_log_ranges = median_filter(log_ranges, 5, mode="nearest")
    if np.abs(np.diff(group_log_ranges)).max() > math.log(_MAX_GROUP_RANGE_RATIO):
        return "columns"
    return "common"


def fit_scaler(scaling: str | None, X: Array) -> TargetScaler:
    if scaling is None:
        return TargetScaler.make_identity(X.shape[1:])
    scaler = TargetScaler.fit(X, np.ones(len(X)))
    if scaling == "columns" or not scaler.scale.any():
        return scaler
    # Rounding up to a power of two leaves data with a standard deviation in (0.5, 1] unscaled.
    rms_std = math.hypot(*scaler.scale) / math.sqrt(X.shape[1])
    common_scale = 2.0 ** math.ceil(math.log2(rms_std))
    return replace(scaler, scale=np.where(scaler.scale > 0, common_scale, 0.0))


def select_inlier_rows(*arrays: Array) -> Ints | slice:
    """Return an index of the rows that have no extreme outlier in any of `arrays`.

    One sentinel value, such as -9999 for a missing value, would dominate the squared error.
    """
    median, limits = _compute_deviation_limits(arrays[0])
    if np.isinf(limits).all():
        return slice(None)
    is_outlier = np.zeros(len(arrays[0]), bool)
    for X in arrays:
        for batch in iter_row_slices(*X.shape):
            is_outlier[batch] |= (np.abs(X[batch] - median) > limits).any(axis=1)
    if not 0 < is_outlier.mean() <= _MAX_OUTLIER_FRACTION:
        return slice(None)
    first_outlier = np.array([X[is_outlier.argmax()] for X in arrays], np.float64)
    array_index, column = np.argwhere(np.abs(first_outlier - median) > limits)[0]
    warnings.warn(
        f"Excluded {is_outlier.sum()} of {len(is_outlier)} rows from training as outliers: a value "
        f"deviates from its column's median by over {_OUTLIER_FACTOR} times the 95th percentile "
        f"deviation. The first is {first_outlier[array_index, column]:g} in column {column}. "
        "Such rows will be reconstructed poorly.",
        stacklevel=2,
        skip_file_prefixes=(_PACKAGE_DIRECTORY,),
    )
    return np.flatnonzero(~is_outlier)


def _compute_deviation_limits(X: Array) -> tuple[Array, Array]:
    """Return each column's median, and the largest deviation from it that is not an outlier."""
    subsample = X[sample_row_indices(len(X))].astype(np.float64)
    median = np.median(subsample, axis=0)
    deviations = np.quantile(
        np.abs(subsample - median), 1 - _MAX_OUTLIER_FRACTION, axis=0, method="lower"
    )
    # A sparse column has no limit. One of low variance, such as an edge pixel, has the median one.
    limits = np.full(X.shape[1], np.inf)
    is_dense = deviations > 0
    if is_dense.any():
        deviations = deviations[is_dense]
        limits[is_dense] = _OUTLIER_FACTOR * np.maximum(deviations, np.median(deviations))
    return median, limits
