"""An echo state network's training data: inputs, outputs, and the steps that are fitted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from xorcube.core.scaling import round_outward
from xorcube.core.sequences import Sequences
from xorcube.core.streams import StreamParameters
from xorcube.preprocessing.duplicates import find_distinct_sequences
from xorcube.reservoir.state_iterator import StateBatchIterator
from xorcube.reservoir.stream_reservoir import StreamReservoir
from xorcube.utils.parameters import check_integer
from xorcube.utils.typing import Array, Doubles, Floats, Ints

# The default warm-up is a fifth of the median length. Below the minimum it is 0.
_MIN_DEFAULT_WARMUP = 10
_MAX_DEFAULT_WARMUP = 200


@dataclass(frozen=True, eq=False)
class TrainingSequences:
    """Each step after its sequence's warm-up is a row of the readout's training data.

    The outputs at `lags` are further inputs. A row's target is its output, minus
    `autoregressive_coefficients`, of shape (n_lags, n_outputs), times the lagged outputs.
    """

    inputs: Sequences
    outputs: Sequences
    warmups: Ints
    lags: tuple[int, ...] = ()
    autoregressive_coefficients: Array | None = None

    @cached_property
    def _row_offsets(self) -> Ints:
        return np.append(0, np.cumsum(self.outputs.lengths - self.warmups))

    @property
    def n_rows(self) -> int:
        return int(self._row_offsets[-1])

    @cached_property
    def outputs_after_warmup(self) -> Sequences:
        return self.outputs.drop_first_steps(self.warmups)

    @cached_property
    def target_range(self) -> Doubles:
        return round_outward(*self.outputs_after_warmup.compute_range())

    def find_positions(self, rows: Ints) -> Ints:
        """Return the rows' positions among all steps. Row `n_rows` is the end."""
        indices = np.minimum(self._row_offsets.searchsorted(rows, "right"), len(self.warmups)) - 1
        first_positions = self.outputs.offsets[indices] + self.warmups[indices]
        return first_positions + rows - self._row_offsets[indices]

    def iter_batches(
        self, iterator: StateBatchIterator, stop: int
    ) -> Iterator[tuple[Floats, Doubles]]:
        """Yield states and targets, while `iterator` advances to position `stop`."""
        for positions, states in iterator.iter_batches(stop):
            indices = self.outputs.find_sequence_indices(positions)
            is_row = positions - self.outputs.offsets[indices] >= self.warmups[indices]
            if is_row.any():
                first = is_row.argmax()
                rows = slice(first, None) if is_row[first:].all() else is_row
                yield states[rows], self._compute_targets(positions[rows], iterator)

    def add_feedback(self, reservoir: StreamReservoir) -> StreamParameters:
        return reservoir.parameters_.with_feedback(self.lags, self.outputs.n_channels)

    def sample_channels(self) -> Doubles:
        """Return steps with the distribution of each reservoir channel, to fit its scaler."""
        samples = [self.inputs.sample_steps()]
        if self.lags:
            samples += [self.outputs_after_warmup.sample_steps()] * len(self.lags)
        rows = np.arange(max(map(len, samples)))
        return np.hstack([sample[rows % len(sample)] for sample in samples])

    def select_last_rows(self, row_count: int) -> Self:
        """Return the last `row_count` rows, with a warm-up before them."""
        if row_count >= self.n_rows:
            return self
        start = self.find_positions(np.array(self.n_rows - row_count))
        warmups = self.warmups[self.outputs.find_sequence_indices(start) :]
        step_count = self.outputs.n_steps - start + warmups[0]
        return replace(
            self,
            inputs=self.inputs.select_last_steps(step_count),
            outputs=self.outputs.select_last_steps(step_count),
            warmups=warmups,
        )

    def drop_duplicates(self) -> Self:
        """Remove copies of sequences, which would leak across folds."""
        indices = find_distinct_sequences(self.inputs.arrays, self.outputs.arrays)
        if len(indices) == len(self.warmups):
            return self
        return replace(
            self,
            inputs=self.inputs.select_sequences(indices),
            outputs=self.outputs.select_sequences(indices),
            warmups=self.warmups[indices],
        )

    def _compute_targets(self, positions: Ints, iterator: StateBatchIterator) -> Doubles:
        targets = self.outputs.get_steps(positions)
        if self.autoregressive_coefficients is not None:
            lagged_outputs = iterator.iter_feedback_values(positions)
            for coefficients, lagged in zip(
                self.autoregressive_coefficients, lagged_outputs, strict=True
            ):
                targets -= coefficients * lagged
        return targets


def resolve_warmups(
    warmup: int | None, lengths: Ints, min_warmup: int = 0, default: int | None = None
) -> Ints:
    """Return each sequence's warm-up. `default` is the value that a previous fit selected."""
    if warmup is None:
        if default is None:
            default = min(int(np.median(lengths)) // 5, _MAX_DEFAULT_WARMUP)
            if default < _MIN_DEFAULT_WARMUP:
                default = 0
        return np.minimum(default, lengths // 2).clip(min_warmup)
    warmup = check_integer("warmup", warmup, 0)
    if warmup >= lengths.min():
        subject = f"Sequence {lengths.argmin()}" if len(lengths) > 1 else "The sequence"
        raise ValueError(
            f"{subject} has {lengths.min()} steps, but must be longer than warmup={warmup}. "
            "Lower warmup, and check that sequences have shape (n_steps, n_channels)."
        )
    return np.full(len(lengths), max(warmup, min_warmup))
