"""Cross-validation on folds of consecutive steps, from one pass of the reservoir."""

import functools
import math
import operator
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from xorcube.backends.interface import MomentBatch
from xorcube.backends.selection import get_backend
from xorcube.core.moments import Moments, WeightedSamples
from xorcube.core.streams import StreamParameters
from xorcube.linear.statistics import RunningSums, check_solvable
from xorcube.models.esn.training_sequences import TrainingSequences
from xorcube.reservoir.state_iterator import StateBatchIterator
from xorcube.utils.out_of_core import allocate_array
from xorcube.utils.typing import Array, Ints

# Folds are added until they hold this many rows.
_MIN_VALIDATION_ROW_COUNT = 600
_MAX_FOLD_COUNT = 5
# A larger fold is evaluated on a sample of this size.
_MAX_FOLD_SAMPLE_SIZE = 1536


def compute_fold_edges(
    row_count: int, fraction: float, max_fold_count: int = _MAX_FOLD_COUNT
) -> Ints:
    """Return the boundaries of the last folds, each of which is `fraction` of all rows.

    Adjacent steps are correlated, so holding out single rows would favor too weak a penalty.
    """
    size = min(math.ceil(fraction * row_count), row_count - 1)
    fold_count = 0
    if size:
        required_count = math.ceil(_MIN_VALIDATION_ROW_COUNT / size)
        fold_count = min(required_count, max_fold_count, math.ceil(row_count / size))
    return np.maximum(row_count - size * np.arange(fold_count, -1, -1), 0)


class Folds:
    """The moments of each fold and of the rows before them, and a sample of each fold.

    All rows are stored instead if they are fewer than the features, or if `store_rows` is True.
    """

    def __init__(
        self,
        parameters: StreamParameters,
        data: TrainingSequences,
        edges: Ints,
        n_jobs: int | None,
        device: str | None,
        snapshot_positions: Ints | None = None,
        store_rows: bool = False,
        previous_moments: Moments | None = None,
    ) -> None:
        self.parameters = parameters
        self.data = data
        self.edges = edges
        self.n_jobs = n_jobs
        self.device = device
        self.iterator = StateBatchIterator(
            parameters, data.inputs, data.outputs, snapshot_positions, n_jobs, device
        )
        self.validation_samples: list[WeightedSamples] = []
        self._rows = None
        self._training_moments = [previous_moments] if previous_moments else []
        self._fold_moments: list[Moments] = []
        if not store_rows:
            check_solvable(data.n_rows, parameters.n_features, "Use a smaller cube, or a CNN.")
        if store_rows or (data.n_rows < parameters.n_features and not previous_moments):
            self._rows = self._collect_rows()
            self.validation_samples = [
                self._rows.select_rows(slice(*bounds)) for bounds in pairwise(edges)
            ]
            return
        if edges[0]:
            self._training_moments.append(self._accumulate_rows(0, edges[0], 0)[0])
        for start, stop in pairwise(edges):
            moments, sample = self._accumulate_rows(start, stop, _MAX_FOLD_SAMPLE_SIZE)
            self._fold_moments.append(moments)
            self.validation_samples.append(sample)

    def __len__(self) -> int:
        return len(self.edges) - 1

    def get_rows(self, excluded_fold: int | None = None) -> WeightedSamples:
        assert self._rows is not None
        if excluded_fold is None:
            return self._rows
        before = self._rows.select_rows(slice(self.edges[excluded_fold]))
        after = self._rows.select_rows(slice(self.edges[excluded_fold + 1], None))
        return before.append_rows(after) if len(after.X) else before

    def compute_sums(self, excluded_fold: int | None = None) -> RunningSums:
        if self._rows is not None:
            return RunningSums().add_samples(self.get_rows(excluded_fold))
        included = [m for fold, m in enumerate(self._fold_moments) if fold != excluded_fold]
        moments = functools.reduce(operator.add, self._training_moments + included)
        return RunningSums(int(moments.weight), moments)

    def _collect_rows(self) -> WeightedSamples:
        data = self.data
        X = allocate_array((data.n_rows, self.parameters.n_features), np.float32)
        Y = allocate_array((data.n_rows, data.outputs.n_channels), float)
        offset = 0
        for states, targets in data.iter_batches(self.iterator, data.outputs.n_steps):
            X[offset : offset + len(states)] = states
            Y[offset : offset + len(states)] = targets
            offset += len(states)
        return WeightedSamples(X, Y, np.ones(len(X)))

    def _accumulate_rows(
        self, start: int, stop: int, max_sample_size: int
    ) -> tuple[Moments, WeightedSamples]:
        """Return the moments of the rows from `start` to `stop`, and a sample of them."""
        data = self.data
        size = min(stop - start, max_sample_size)
        # A random sample, since a fixed stride could alias with a period.
        sampled_rows = np.sort(np.random.default_rng(0).choice(stop - start, size, replace=False))
        X: Array = np.empty((size, self.parameters.n_features), np.float32)
        Y = np.empty((size, data.outputs.n_channels))

        def iter_batches() -> Iterator[MomentBatch]:
            offset = 0
            stop_position = int(data.find_positions(np.array(stop)))
            for states, targets in data.iter_batches(self.iterator, stop_position):
                rows = slice(*sampled_rows.searchsorted([offset, offset + len(states)]))
                X[rows] = states[sampled_rows[rows] - offset]
                Y[rows] = targets[sampled_rows[rows] - offset]
                offset += len(states)
                yield states, targets, None

        moments = get_backend(self.device).accumulate_moments(iter_batches(), self.n_jobs)
        return moments, WeightedSamples(X, Y, np.ones(size))
