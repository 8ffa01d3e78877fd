"""A collection of sequences, indexed end to end without a copy."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from xorcube.utils.batching import iter_row_slices
from xorcube.utils.out_of_core import allocate_array
from xorcube.utils.typing import Array, Doubles, Ints

_SAMPLE_SIZE = 2048


@dataclass(frozen=True, eq=False)
class Sequences:
    """`arrays` have the shape (n_steps, n_channels). A position counts steps through all of them.

    The other fields record the form of the user's input.
    """

    arrays: list[Array]
    is_many: bool = False
    is_univariate: bool = False  # each sequence had the shape (n_steps,)
    is_stacked: bool = False  # the sequences were one array
    columns: list[Hashable] | None = None

    @cached_property
    def offsets(self) -> Ints:
        """The position of each sequence's first step, and then the total step count."""
        return np.cumsum([0, *map(len, self.arrays)], dtype=np.int64)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def n_steps(self) -> int:
        return int(self.offsets[-1])

    @property
    def n_channels(self) -> int:
        return self.arrays[0].shape[1]

    def find_sequence_indices(self, positions: Ints) -> Ints:
        return self.offsets.searchsorted(positions, "right") - 1

    def find_step_indices(self, positions: Ints) -> Ints:
        """Return each position's index within its sequence."""
        return positions - self.offsets[self.find_sequence_indices(positions)]

    def get_steps(self, positions: Ints) -> Doubles:
        """Return the values at `positions`. Ascending positions are fastest."""
        sequence_indices = self.find_sequence_indices(positions)
        steps = positions - self.offsets[sequence_indices]
        values = np.empty((len(positions), self.arrays[0].shape[1]))
        run_bounds = np.flatnonzero(np.diff(sequence_indices, prepend=-2, append=-2)).tolist()
        for start, stop in pairwise(run_bounds):
            values[start:stop] = self.arrays[sequence_indices[start]][steps[start:stop]]
        return values

    def concatenate_steps(self) -> Doubles:
        output = allocate_array((self.n_steps, self.n_channels), float)
        return np.concatenate(self.arrays, out=output)

    def split_like_input(self, values: Array) -> Array | list[Array]:
        """Return `values`, which has a row for each step, in the form of the user's input."""
        if self.is_stacked:
            return values.reshape(len(self.arrays), -1, *values.shape[1:])
        return np.split(values, self.offsets[1:-1]) if self.is_many else values

    def compute_range(self) -> Doubles:
        """Return each channel's minimum and maximum, with shape (2, n_channels)."""
        low = np.full(self.n_channels, np.inf)
        high = np.full(self.n_channels, -np.inf)
        for rows in iter_row_slices(self.n_steps, 16 + self.n_channels):
            channels = self.get_steps(np.arange(*rows.indices(self.n_steps))).T.copy()
            low = np.minimum(low, channels.min(axis=1))
            high = np.maximum(high, channels.max(axis=1))
        return np.stack([low, high])

    def sample_steps(self) -> Doubles:
        """Return enough steps to fit a scaler on, including each channel's extremes."""
        if self.n_steps <= _SAMPLE_SIZE:
            return self.get_steps(np.arange(self.n_steps))
        positions = np.random.default_rng(0).integers(self.n_steps, size=_SAMPLE_SIZE - 2)
        return np.vstack([self.get_steps(np.sort(positions)), self.compute_range()])

    def select_sequences(self, indices: Ints | slice) -> Self:
        if isinstance(indices, slice):
            return replace(self, arrays=self.arrays[indices])
        return replace(self, arrays=[self.arrays[index] for index in indices])

    def drop_first_steps(self, counts: Ints) -> Self:
        pairs = zip(self.arrays, counts, strict=True)
        return replace(self, arrays=[array[count:] for array, count in pairs])

    def drop_channels(self) -> "Sequences":
        return Sequences([array[:, :0] for array in self.arrays], self.is_many)

    def select_last_steps(self, step_count: int) -> Self:
        start = max(self.n_steps - step_count, 0)
        first = int(self.find_sequence_indices(np.array(start)))
        first_array = self.arrays[first][start - self.offsets[first] :]
        return replace(self, arrays=[first_array, *self.arrays[first + 1 :]])
