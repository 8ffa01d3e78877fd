"""Scalers for features and targets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from xorcube.utils.batching import iter_row_slices, sample_row_indices
from xorcube.utils.out_of_core import allocate_array, take_rows
from xorcube.utils.parameters import check_target_count
from xorcube.utils.typing import Array, Doubles, Floats, Ints

# Leaves float32, whose maximum is 3e38, enough range for the kernels' sums.
MAX_VALUE = 1e30
# A scaled value grows only logarithmically beyond this many standard deviations.
LINEAR_LIMIT = 3.0
# The fraction of a column that is winsorized at each end.
_TAIL_FRACTION = 0.02
_RANGE_BITS = 5
_STEPS_PER_STD = 32


def compute_rms(values: Array) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).mean()))


def round_outward(low: Array, high: Array) -> Doubles:
    """Return `[low, high]` rounded outward to a grid, so that a model stores no exact extreme.

    The grid's step is a power of two, between 1/32 and 1/16 of the range.
    """
    _, exponent = np.frexp(np.subtract(high, low, dtype=np.float64))
    step = np.ldexp(1.0, exponent - _RANGE_BITS)
    rounded = np.array([np.floor(low / step), np.ceil(high / step)]) * step
    return np.where(high > low, rounded, [low, high])


def compute_inverse_std(std: Array, mean: Array | float = 0.0) -> Doubles:
    """Return `1 / std`, or 0 for a column that is constant up to rounding, which disables it."""
    is_variable = std > np.maximum(1e-14 * np.abs(mean), 1e-150)
    return np.divide(1, std, out=np.zeros(std.shape), where=is_variable)


@dataclass(frozen=True)
class ColumnScaler:
    """Computes `(x - mean) * inverse_scale`, compressed logarithmically beyond `LINEAR_LIMIT`.

    A few outliers, such as 999 for "unknown", then dominate neither the scale nor other columns.
    """

    mean: Doubles
    inverse_scale: Doubles

    @classmethod
    def fit(cls, X: Array, sample_weight: Array | None = None) -> Self:
        """Estimate each column's winsorized mean and standard deviation."""
        used_indices = np.arange(len(X)) if sample_weight is None else np.flatnonzero(sample_weight)
        indices = used_indices[sample_row_indices(len(used_indices))]
        weights = np.ones(len(indices)) if sample_weight is None else sample_weight[indices]
        samples = X[:] if len(indices) == len(X) else take_rows(X, indices)
        samples = samples.reshape(len(indices), -1)
        moments = [
            _compute_winsorized_moments(samples[:, columns].T.astype(float, order="C"), weights)
            for columns in iter_row_slices(samples.shape[1], len(indices))
        ]
        mean, std = np.concatenate(moments, axis=1).reshape(2, *X.shape[1:])
        return cls(mean, compute_inverse_std(std, mean)).update_constant_columns(X, used_indices)

    def update_constant_columns(self, X: Array, indices: Ints) -> Self:
        """Scale by its range each disabled column that varies in `X[indices]`."""
        if np.count_nonzero(self.inverse_scale) == self.inverse_scale.size:
            return self
        low = high = self.mean
        for rows in iter_row_slices(len(indices), self.mean.size, 1 << 20):
            batch = X[indices[rows]]
            low = np.minimum(low, batch.min(axis=0))
            high = np.maximum(high, batch.max(axis=0))
        low, high = round_outward(low, high)
        inverse_range = compute_inverse_std((high - low) / LINEAR_LIMIT, self.mean)
        inverse_scale = np.where(self.inverse_scale > 0, self.inverse_scale, inverse_range)
        return replace(self, inverse_scale=inverse_scale)

    def round_outward(self, low: Array, high: Array) -> Doubles:
        """Return `[low, high]` rounded outward on a grid of the scaled values.

        A grid of raw values would move the dense end of a skewed column far beyond its data.
        """
        steps = self(np.array([low, high])) * _STEPS_PER_STD
        scaled = np.array([np.floor(steps[0]), np.ceil(steps[1])], float) / _STEPS_PER_STD
        excess = (np.abs(scaled) - LINEAR_LIMIT).clip(0)
        z_scores = scaled + np.sign(scaled) * (np.expm1(excess) - excess)
        rounded = self.mean + z_scores * compute_inverse_std(self.inverse_scale)
        return np.array([np.minimum(rounded[0], low), np.maximum(rounded[1], high)])

    def __call__(self, X: Array) -> Floats:
        """Scale a few rows. `ArrayOperations.scale_columns` is faster, and works in batches."""
        z_scores = (X - self.mean) * self.inverse_scale
        linear = z_scores.clip(-LINEAR_LIMIT, LINEAR_LIMIT)
        excess = z_scores - linear
        return (linear + np.copysign(np.log1p(np.abs(excess)), excess)).astype(np.float32)


@dataclass(frozen=True)
class TargetScaler:
    """Computes `(y - mean) / scale`. A constant target has the scale 0, and becomes 0."""

    mean: Doubles
    scale: Doubles

    @classmethod
    def fit(cls, y: Array, sample_weight: Array) -> Self:
        # Subtracting a sample first gives a constant target a scale of exactly 0.
        origin = y[sample_weight.argmax()].astype(np.float64)
        mean = np.asarray(origin + _average_rows(lambda rows: rows - origin, y, sample_weight))
        return cls(mean, _compute_rms_deviation(mean, y, sample_weight))

    @classmethod
    def make_identity(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.zeros(shape), np.ones(shape))

    @cached_property
    def _inverse_scale(self) -> Doubles:
        return compute_inverse_std(self.scale.ravel())

    def update_constant_columns(self, y: Array, sample_weight: Array) -> Self:
        """Give a scale to each constant target that varies in `y`."""
        check_target_count(y[0].size, self.mean.size)
        if self.scale.all():
            return self
        scale = _compute_rms_deviation(self.mean, y.reshape(-1, *self.mean.shape), sample_weight)
        return replace(self, scale=np.where(self.scale > 0, self.scale, scale))

    def __call__(self, y: Array) -> Floats:
        """Return the scaled targets with shape (n_samples, n_targets)."""
        y = y.reshape(len(y), -1)
        scaled = allocate_array(y.shape, np.float32)
        for rows in iter_row_slices(*y.shape):
            z_scores = y[rows] - self.mean.ravel()
            z_scores *= self._inverse_scale
            scaled[rows] = z_scores.clip(-MAX_VALUE, MAX_VALUE, out=z_scores)
        return scaled

    def inverse_transform(self, scaled: Array, out: Array | None = None) -> Doubles:
        scaled = scaled.reshape(-1, *self.mean.shape)
        values = allocate_array(scaled.shape, float) if out is None else out
        np.multiply(scaled, self.scale, values, dtype=float)
        values += self.mean
        return values


def _average_rows(function: Callable[[Array], Array], y: Array, weights: Array) -> Array:
    slices = iter_row_slices(len(y), y[0].size)
    sums = (np.einsum("r,r...->...", weights[rows], function(y[rows])) for rows in slices)
    return sum(sums) / weights.sum()


def _compute_rms_deviation(mean: Array, y: Array, weights: Array) -> Doubles:
    return np.asarray(np.sqrt(_average_rows(lambda rows: np.square(rows - mean), y, weights)))


def _compute_winsorized_moments(columns: Doubles, weights: Array) -> tuple[Array, Array]:
    """Return the mean and the standard deviation of each row of `columns`, which it overwrites."""
    total = weights.sum()
    low, high = _winsorize_rows(columns, weights)
    # Subtracting `low` gives a constant column a variance of exactly 0, and avoids cancellation.
    columns -= low[:, None]
    mean = np.vecdot(columns, weights) / total
    variance = np.vecdot(np.square(columns, out=columns), weights) / total - mean**2
    return low + mean, np.sqrt(np.maximum(variance, np.square((high - low) / 4)))


def _winsorize_rows(values: Doubles, weights: Array) -> Doubles:
    """Clip each row to its weighted tail quantiles in place, and return those as (2, n_rows).

    With equal `weights` the order within a row is irrelevant, and it is not preserved.
    """
    thresholds = np.array([_TAIL_FRACTION, 1 - _TAIL_FRACTION]) * weights.sum()
    if not np.count_nonzero(weights != weights[0]):
        first, last = weights.cumsum().searchsorted(thresholds)
        values.sort()  # several times as fast as `argsort`
        values[:, :first] = values[:, first, None]
        values[:, last + 1 :] = values[:, last, None]
        return values[:, [first, last]].T
    order = values.argsort()
    ranks = (weights[order].cumsum(axis=1) >= thresholds[:, None, None]).argmax(axis=2)
    rows = np.arange(len(values))
    quantiles = values[rows, order[rows, ranks]]
    values.clip(*quantiles[..., None], out=values)
    return quantiles
