"""The moments of unweighted features, accumulated in float64 by a kernel."""

from collections.abc import Iterable

import numpy as np

from xorcube.backends.interface import MomentBatch
from xorcube.backends.numba.kernels import gram
from xorcube.backends.numba.kernels.tiles import LANES, aligned_zeros, round_up
from xorcube.core.moments import Moments
from xorcube.utils.threads import compute_thread_count, run_workers
from xorcube.utils.typing import Array, Ints


def accumulate_unweighted_moments(batches: Iterable[MomentBatch], n_jobs: int | None) -> Moments:
    accumulator = None
    for features, targets, _ in batches:
        accumulator = accumulator or _MomentAccumulator(features, targets)
        accumulator.add_batch(features, targets, n_jobs)
    assert accumulator is not None
    return accumulator.compute_moments()


def _compute_mean(values: Array) -> Array:
    """Return the float64 mean of the rows, which is exact for a constant column."""
    first_row = values[0].astype(np.float64)
    return first_row + (values - first_row).mean(axis=0)


class _MomentAccumulator:
    """Sums products about an origin near the first batch's mean, which avoids cancellation."""

    def __init__(self, features: Array, targets: Array) -> None:
        self._feature_count = features.shape[1]
        self._feature_origin = _compute_mean(features[:: 1 + len(features) // 64])
        self._target_origin = _compute_mean(targets)
        column_count = round_up(self._feature_count + targets.shape[1] + 1, LANES)
        stride = round_up(self._feature_count, LANES) + LANES // 2  # not a power of two
        self._panels = aligned_zeros(column_count // LANES * gram.PANEL_SIZE, dtype=np.float64)
        # Each row has the products of one feature, one target, or the constant 1 with the features.
        self._products = aligned_zeros(column_count, stride, dtype=np.float64)
        self._target_sums = np.zeros(targets.shape[1])
        self._sample_count = 0

    def add_batch(self, features: Array, targets: Array, n_jobs: int | None) -> None:
        extra_columns = np.column_stack([targets - self._target_origin, np.ones(len(features))])
        is_float32 = features.dtype == np.float32
        add_products = gram.add_float_products if is_float32 else gram.add_double_products
        values = np.asarray(features, np.float32 if is_float32 else np.float64).ravel()

        def run_worker(queue: Ints, thread_index: int) -> None:
            add_products(
                queue,
                values,
                self._feature_origin,
                extra_columns.ravel(),
                self._panels,
                self._products.ravel(),
                self._products.shape[1],
            )

        work = len(features) * self._products.size
        thread_count = compute_thread_count(work / 4, self._feature_count // 32, n_jobs)
        run_workers(run_worker, thread_count, work / 2)
        self._sample_count += len(features)
        self._target_sums += extra_columns[:, :-1].sum(axis=0)

    def compute_moments(self) -> Moments:
        size = self._feature_count
        extra_products = self._products[size : size + len(self._target_sums) + 1, :size]
        feature_sums = extra_products[-1]
        x_shift = feature_sums / self._sample_count
        y_shift = self._target_sums / self._sample_count
        gram_matrix = np.empty((size, size))
        stride = self._products.shape[1]
        gram.center_products(
            self._products.ravel(), stride, feature_sums, x_shift, gram_matrix.ravel()
        )
        return Moments(
            self._sample_count,
            self._feature_origin + x_shift,
            self._target_origin + y_shift,
            gram_matrix,
            extra_products[:-1].T - np.outer(feature_sums, y_shift),
        )
