"""A network's training data, and its division into chunks of batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from xorcube.backends.interface import ArrayOperations, DeviceArray
from xorcube.base.components import Redraw
from xorcube.core.network import TrainingChunk
from xorcube.core.scaling import ColumnScaler
from xorcube.utils.lazy_array import LazyArray
from xorcube.utils.out_of_core import BATCH_VALUE_COUNT
from xorcube.utils.typing import Array, Ints

_SCALER_SAMPLE_COUNT = 2048


@dataclass(frozen=True)
class TrainingDataset:
    """`targets` are class indices, (n,), or scaled float32 values, (n, n_outputs).

    They and `X` may be a `LazyArray`.
    """

    X: Array
    targets: Array
    sample_weight: Array
    redraw: Redraw | None = None

    @property
    def used_indices(self) -> Ints:
        return np.flatnonzero(self.sample_weight)

    def normalize_weights(self, mean_weight: float) -> Self:
        return replace(self, sample_weight=(self.sample_weight / mean_weight).astype(np.float32))

    def draw_samples(self, indices: Ints, arrays: ArrayOperations) -> DeviceArray:
        return self.redraw(indices) if self.redraw else arrays.take_rows(self.X, indices)

    def fit_scaler(
        self, indices: Ints, arrays: ArrayOperations, rng: np.random.Generator
    ) -> ColumnScaler:
        weights = self.sample_weight / self.sample_weight[indices].mean()
        if self.redraw is None:
            return ColumnScaler.fit(self.X, np.bincount(indices, weights[indices], len(self.X)))
        indices = rng.permutation(indices)[:_SCALER_SAMPLE_COUNT]
        return ColumnScaler.fit(arrays.download_samples(self.redraw(indices)), weights[indices])

    def sample_by_weight(self, indices: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Return a small systematic sample of `indices`, and how often each was drawn."""
        indices = rng.permutation(indices)
        size = min(len(indices) // 8 + 16, 256)
        totals = self.sample_weight[indices].cumsum(dtype=np.float64)
        counts = np.bincount(totals.searchsorted((np.arange(size) + 0.5) / size * totals[-1]))
        return indices[counts.nonzero()], counts[counts > 0]

    def make_epoch_iterator(
        self,
        indices: Ints,
        batch_size: int,
        convert_to_fields: Callable[[DeviceArray], DeviceArray],
        arrays: ArrayOperations,
        rng: np.random.Generator,
    ) -> Callable[[], Iterator[TrainingChunk]]:
        """Return a function that yields one shuffled epoch of `indices`."""
        fields = self.X if self.redraw else arrays.map_rows(convert_to_fields, self.X)
        lazy_arrays = [array for array in (fields, self.targets) if isinstance(array, LazyArray)]
        row_size = max(self.X[0].size, self.targets[0].size)
        chunk_size = max(BATCH_VALUE_COUNT // row_size // batch_size, 1) * batch_size

        def iter_epoch() -> Iterator[TrainingChunk]:
            order = rng.permutation(indices)
            if not (self.redraw or lazy_arrays):
                yield TrainingChunk(fields, self.targets, self.sample_weight, order)
                return
            for array in lazy_arrays:
                array.set_access_order(order)
            for rows in np.split(order, range(chunk_size, len(order), chunk_size)):
                yield TrainingChunk(
                    convert_to_fields(self.redraw(rows)) if self.redraw else fields[rows],
                    self.targets[rows],
                    self.sample_weight[rows],
                    np.arange(len(rows)),
                )

        return iter_epoch
