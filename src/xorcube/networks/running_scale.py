"""Keep the scalers of `partial_fit` consistent with all the samples that it has seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from xorcube.core.scaling import ColumnScaler, compute_inverse_std
from xorcube.networks.dataset import TrainingDataset
from xorcube.utils.batching import sample_row_indices
from xorcube.utils.typing import Array

# A value is clipped to this many standard deviations, so that one outlier has little effect.
_MAX_Z_SCORE = 4
# Values are not outliers if they are most of a batch with this fraction of all weight so far.
_MIN_TRUSTED_FRACTION = 0.25
# A scale is replaced when the data's exceeds it by this factor. Frequent changes disturb training.
_MAX_SCALE_RATIO = 2
# The statistics accumulate over batches, so a sample of each suffices.
_MAX_SAMPLE_COUNT = 32


@dataclass(frozen=True)
class RunningScale:
    """The weighted mean and standard deviation of each column."""

    weight: float
    mean: Array
    std: Array

    def add_batch(self, values: Array, sample_weight: Array) -> Self:
        indices = np.flatnonzero(sample_weight)
        indices = indices[sample_row_indices(len(indices), _MAX_SAMPLE_COUNT)]
        weight = self.weight + float(sample_weight.sum())
        fraction = 1 - self.weight / weight
        deviations = values[indices].reshape(len(indices), -1) - self.mean.ravel()
        limit = np.where(self.std > 0, _MAX_Z_SCORE * self.std, np.inf).ravel()
        if fraction >= _MIN_TRUSTED_FRACTION:
            outlier_counts = np.count_nonzero(np.abs(deviations) > limit, axis=0)
            limit[outlier_counts > max(len(indices) / 2, 2)] = np.inf
        np.clip(deviations, -limit, limit, out=deviations)
        sample_fractions = fraction * sample_weight[indices] / sample_weight[indices].sum()
        shift = (sample_fractions @ deviations).reshape(self.mean.shape)
        variance = (sample_fractions @ np.square(deviations)).reshape(self.mean.shape)
        variance += (1 - fraction) * self.std**2 - shift**2
        return type(self)(weight, np.asarray(self.mean + shift), np.asarray(np.sqrt(abs(variance))))

    def find_outdated(self, mean: Array, std: Array) -> Array:
        """Mask the columns that a scaling by `mean` and `std` no longer suits."""
        has_shifted = np.abs(self.mean - mean) > np.maximum(self.std, std)
        return has_shifted | (self.std > _MAX_SCALE_RATIO * std)


def update_input_scaler(
    scaler: ColumnScaler, scale: RunningScale | None, fit_weight: float, dataset: TrainingDataset
) -> tuple[ColumnScaler, RunningScale]:
    """Add a batch to `scale`, or to `scaler`'s statistics with `fit_weight`, and return both."""
    scaler = scaler.update_constant_columns(dataset.X, dataset.used_indices)
    std = compute_inverse_std(scaler.inverse_scale)
    scale = scale or RunningScale(fit_weight, scaler.mean, std)
    scale = scale.add_batch(dataset.X, dataset.sample_weight)
    is_outdated = scale.find_outdated(scaler.mean, std)
    if is_outdated.any():
        scaler = ColumnScaler(
            np.where(is_outdated, scale.mean, scaler.mean),
            np.where(is_outdated, compute_inverse_std(scale.std, scale.mean), scaler.inverse_scale),
        )
    return scaler, scale
