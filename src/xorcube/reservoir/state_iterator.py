"""Iterate over the reservoir states of sequences of any length, in batches."""

from collections.abc import Iterator

import numpy as np

from xorcube.backends.selection import get_backend
from xorcube.core.sequences import Sequences
from xorcube.core.streams import (
    INITIAL_STATE_INDEX,
    StateBuffer,
    StreamParameters,
    make_segment_table,
)
from xorcube.utils.typing import Doubles, Floats, Ints

# A batch is a multiple of the rows that the CPU's Gram matrix kernel processes at once.
_CHUNK_SIZE = 384
_MAX_CHUNK_COUNT = 8
_BATCH_VALUE_COUNT = 1 << 21
# A GPU needs many sequences in each batch.
_DEVICE_BATCH_FACTOR = 16
# Slots 1 and 2 alternately pass the state from one batch to the next.
_FIRST_SNAPSHOT_SLOT = 3


class StateBatchIterator:
    """Drives a reservoir with `inputs` and the true `outputs`, from each sequence's initial state.

    It saves the state before each of the ascending `snapshot_positions`.
    """

    def __init__(
        self,
        parameters: StreamParameters,
        inputs: Sequences,
        outputs: Sequences | None = None,
        snapshot_positions: Ints | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        if snapshot_positions is None:
            snapshot_positions = np.empty(0, np.int64)
        self._parameters = parameters
        self._inputs = inputs
        self._outputs = outputs if parameters.lags else None
        self._snapshot_positions = snapshot_positions
        self._n_jobs = n_jobs
        self._device = device
        self._buffer = parameters.create_buffer(_FIRST_SNAPSHOT_SLOT - 1 + len(snapshot_positions))
        self._position = 0
        self._slot = INITIAL_STATE_INDEX
        chunk_count = _BATCH_VALUE_COUNT // parameters.n_features // _CHUNK_SIZE
        self._batch_size = min(max(chunk_count, 1), _MAX_CHUNK_COUNT) * _CHUNK_SIZE
        if device not in (None, "cpu") and chunk_count and len(inputs.arrays) > 1:
            self._batch_size *= _DEVICE_BATCH_FACTOR

    def iter_batches(self, stop: int) -> Iterator[tuple[Ints, Floats]]:
        """Advance to position `stop`, yielding positions and the features after those steps."""
        executor = get_backend(self._device).get_stream_executor(self._parameters)
        while self._position < stop:
            positions = np.arange(self._position, min(self._position + self._batch_size, stop))
            segments = self._make_segments(self._position, self._position + len(positions))
            is_sequential = segments[1:, 2].any()
            features = executor.compute_states(
                self._buffer,
                segments,
                self._inputs.get_steps(positions),
                self._outputs.get_steps(positions) if self._outputs else None,
                1 if is_sequential else self._n_jobs,
            )
            self._position += len(positions)
            self._slot = int(segments[-1, 3])
            yield positions, features

    def iter_feedback_values(self, positions: Ints) -> Iterator[Doubles]:
        """Yield, for each lag, the outputs that the steps at `positions` receive."""
        outputs = self._outputs
        assert outputs is not None
        starts = outputs.offsets[outputs.find_sequence_indices(positions)]
        initial_values = self._parameters.get_feedback_values(self._buffer, INITIAL_STATE_INDEX)
        for lag, initial_value in zip(self._parameters.lags, initial_values, strict=True):
            lagged = outputs.get_steps(np.maximum(positions - lag, starts))
            yield np.where((positions - lag < starts)[:, None], initial_value, lagged)

    def get_snapshots(self, positions: Ints) -> StateBuffer:
        return self._buffer.select_slots(self._find_snapshot_slots(positions))

    def _find_snapshot_slots(self, positions: Ints) -> Ints:
        return _FIRST_SNAPSHOT_SLOT + self._snapshot_positions.searchsorted(positions)

    def _make_segments(self, start: int, stop: int) -> Ints:
        """Split the positions from `start` to `stop` at each new sequence and each snapshot."""
        offsets = self._inputs.offsets
        sequence_starts = offsets[slice(*offsets.searchsorted([start, stop]))]
        snapshots = self._snapshot_positions
        snapshots = snapshots[slice(*snapshots.searchsorted([start, stop], "right"))]
        bounds = np.unique(np.concatenate([[start, stop], sequence_starts, snapshots]))
        slots = np.full(len(bounds), INITIAL_STATE_INDEX)
        slots[0] = self._slot
        slots[-1] = 2 if self._slot == 1 else 1
        slots[bounds.searchsorted(snapshots)] = self._find_snapshot_slots(snapshots)
        source_slots = slots.copy()
        source_slots[bounds.searchsorted(sequence_starts)] = INITIAL_STATE_INDEX
        bounds -= start
        return make_segment_table(bounds[:-1], bounds[1:], source_slots[:-1], slots[1:])
