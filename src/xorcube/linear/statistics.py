"""The sufficient statistics of ridge regression, whose size is independent of the sample count."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from xorcube.backends.interface import MomentBatch
from xorcube.backends.selection import get_backend
from xorcube.core.moments import Moments, WeightedSamples
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.dask_arrays import is_dask_array, sum_chunks
from xorcube.utils.memory import check_memory
from xorcube.utils.typing import Array, Mask

# Enough samples to select a penalty and calibrate probabilities.
SAMPLE_SIZE = 4096
_BATCH_VALUE_COUNT = 1 << 21
# Fewer feature values take NumPy less time than loading the kernel for unweighted samples does.
_MIN_KERNEL_VALUE_COUNT = 1 << 17


def check_solvable(sample_count: int, feature_count: int, hint: str) -> None:
    size = min(sample_count, feature_count)
    job = f"Ridge regression on {sample_count:,} rows of {feature_count:,} features"
    check_memory(8 * size * (5 * size + 2 * feature_count), job, hint)


@dataclass(frozen=True)
class RunningSums:
    """The moments of all samples so far, and a random subsample.

    While there are fewer samples than features, the subsample is all of them and `moments` is None.
    A stream model and a model file keep only the moments.
    """

    n_samples: int = 0
    moments: Moments | None = None
    subsample: WeightedSamples | None = None
    is_redacted: bool = False  # the moments are the approximation from `redact_sums`

    @property
    def feature_count(self) -> int:
        if self.moments:
            return len(self.moments.gram)
        assert self.subsample is not None
        return self.subsample.X.shape[1]

    @property
    def system_size(self) -> int:
        """The number of equations: one for each feature, or in the dual form for each sample."""
        return self.feature_count if self.moments else self.n_samples

    def compute_moments(self) -> Moments:
        if self.moments:
            return self.moments
        assert self.subsample is not None
        return Moments.from_samples(self.subsample)

    def __add__(self, other: "RunningSums") -> "RunningSums":
        """Each operand must have moments, or be empty."""
        moments = self.moments or other.moments
        if self.moments and other.moments:
            moments = self.moments + other.moments
        subsample = self.subsample or other.subsample
        if self.subsample and other.subsample:
            subsample = self.subsample.append_rows(other.subsample)
        return RunningSums(self.n_samples + other.n_samples, moments, subsample)

    def add_samples(self, samples: WeightedSamples, device: str | None = None) -> "RunningSums":
        """`samples.X` may be a `LazyArray`, or a Dask array, which its workers accumulate."""
        indices = np.flatnonzero(samples.weights > 0)
        subsample = self.subsample
        sample_count = self.n_samples + len(indices)
        feature_count = samples.X.shape[1]
        check_solvable(sample_count, feature_count, "Use fewer features, or a CNN.")
        if sample_count < feature_count and not self.moments:
            new = WeightedSamples(*map(np.asarray, samples.select_rows(indices)))
            return RunningSums(sample_count, None, subsample.append_rows(new) if subsample else new)

        # Old and new samples enter the subsample with equal probability, deterministically.
        rng = np.random.default_rng(sample_count)
        probability = min(1, SAMPLE_SIZE / (sample_count if subsample else len(indices)))
        is_sampled = np.zeros(len(samples.X), bool)
        # The count is rounded at random, or a small batch would never be sampled.
        is_sampled[rng.permutation(indices)[: int(probability * len(indices) + rng.random())]] = (
            True
        )
        previous = self
        if subsample:
            rows = np.sort(rng.permutation(len(subsample.X))[: round(probability * self.n_samples)])
            previous = RunningSums(
                self.n_samples, self.compute_moments(), subsample.select_rows(rows)
            )
        accumulate = partial(_accumulate_sums, device)
        if is_dask_array(samples.X):
            return previous + sum_chunks(accumulate, *samples, is_sampled)
        return previous + accumulate(*samples, is_sampled)


def _accumulate_sums(
    device: str | None, X: Array, Y: Array, weights: Array, is_sampled: Mask
) -> RunningSums:
    indices = np.flatnonzero(weights > 0)
    if not len(indices):
        return RunningSums()
    backend = get_backend(device)
    feature_count = X.shape[1]
    is_unweighted = len(X) * feature_count >= _MIN_KERNEL_VALUE_COUNT and (weights == 1).all()
    # Merging a weighted batch takes several passes over the Gram matrix, so it must be as large.
    batch_value_count = max(_BATCH_VALUE_COUNT, 0 if is_unweighted else feature_count**2)
    row_slices = iter_row_slices(len(indices), feature_count + Y.shape[1], batch_value_count)
    if is_unweighted and isinstance(X, np.ndarray):
        batch_views = ((X[rows], Y[rows], None) for rows in row_slices)
        moments = backend.accumulate_moments(batch_views, None)
        subsample = WeightedSamples(X, Y, weights).select_rows(np.flatnonzero(is_sampled))
        return RunningSums(len(X), moments, subsample)

    subsamples = []

    def iter_batches() -> Iterator[MomentBatch]:
        for rows in row_slices:
            batch_indices = indices[rows]
            features = backend.arrays.take_rows(X, batch_indices)
            batch = WeightedSamples(features, Y[batch_indices], weights[batch_indices])
            sampled = batch.select_rows(is_sampled[batch_indices])
            subsamples.append(sampled._replace(X=backend.arrays.download_samples(sampled.X)))
            yield features, batch.Y, None if is_unweighted else batch.weights

    moments = backend.accumulate_moments(iter_batches(), None)
    subsample = WeightedSamples(*map(np.concatenate, zip(*subsamples, strict=True)))
    return RunningSums(len(indices), moments, subsample)
