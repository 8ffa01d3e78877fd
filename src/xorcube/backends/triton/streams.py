"""Many reservoir streams at once, on a GPU."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from xorcube.backends.numba.backend import NUMBA_BACKEND
from xorcube.backends.torch.devices import get_tensor_byte_limit, upload_array
from xorcube.backends.triton import stream_launchers
from xorcube.backends.triton.stream_launchers import (
    FeedbackTensors,
    ReadoutTensors,
    ReservoirTensors,
)
from xorcube.core.scaling import LINEAR_LIMIT
from xorcube.core.streams import (
    INITIAL_STATE_INDEX,
    SUMMARY_COUNT,
    FusedReadout,
    LinearWeights,
    RLSState,
    StateBuffer,
    StreamParameters,
    make_segment_table,
)
from xorcube.utils.memory import get_array_byte_limit
from xorcube.utils.out_of_core import allocate_array
from xorcube.utils.typing import Array, Doubles, Floats, Ints

# A segment occupies one multiprocessor, so fewer segments than this run on the CPU.
MIN_SEGMENT_COUNT = 32


def create_executor(device: torch.device, parameters: StreamParameters) -> "TritonStreamExecutor":
    return TritonStreamExecutor(device, parameters)


class _SegmentBatch:
    """The segments of one launch. On the device, their rows are consecutive."""

    def __init__(self, segments: Ints, indices: slice) -> None:
        self.indices = indices
        starts, stops, self.source_slots, self.target_slots = segments[indices].T
        self.lengths = stops - starts
        self.offsets = np.append(0, self.lengths.cumsum())
        self.row_count = int(self.offsets[-1])
        self.rows: slice | Ints = slice(starts[0], stops[-1])
        if (starts[1:] != stops[:-1]).any():
            shifts = starts - self.offsets[:-1]
            self.rows = np.arange(self.row_count) + shifts.repeat(self.lengths)


class TritonStreamExecutor:
    """Runs independent segments in parallel, and delegates sequential work to the CPU kernels."""

    def __init__(self, device: torch.device, parameters: StreamParameters) -> None:
        self._device = device
        self._parameters = replace(parameters)  # the cache's key must not be referenced
        self._cpu_executor = NUMBA_BACKEND.get_stream_executor(parameters)

    def compute_states(
        self,
        buffer: StateBuffer,
        segments: Ints,
        inputs: Doubles,
        outputs: Doubles | None,
        n_jobs: int | None,
    ) -> Floats:
        feature_count = self._parameters.n_features
        batch_size = self._select_batch_size(segments, 4 * feature_count)
        if not batch_size:
            return self._cpu_executor.compute_states(buffer, segments, inputs, outputs, n_jobs)
        buffer = buffer.make_writable()
        features = allocate_array((len(inputs), feature_count), np.float32)
        for batch in _iter_batches(segments, batch_size):
            batch_outputs = None if outputs is None else self._upload_array(outputs[batch.rows])
            batch_features = self._allocate_rows(batch.row_count, feature_count, torch.float32)
            self._run_batch(batch, buffer, inputs, batch_outputs, features=batch_features)
            features[batch.rows] = batch_features.numpy(force=True)
        return features

    def compute_summaries(
        self, offsets: Ints, inputs: Doubles, warmup: int, n_jobs: int | None
    ) -> Floats:
        feature_count = self._parameters.n_features
        segments = make_segment_table(offsets[:-1], offsets[1:])
        batch_size = self._select_batch_size(segments, 4 * feature_count)
        if not batch_size:
            return self._cpu_executor.compute_summaries(offsets, inputs, warmup, n_jobs)
        buffer = self._parameters.create_buffer()
        summaries = allocate_array((len(segments), SUMMARY_COUNT * feature_count), np.float32)
        for batch in _iter_batches(segments, batch_size):
            features = self._allocate_rows(batch.row_count, feature_count, torch.float32)
            self._run_batch(batch, buffer, inputs, None, features=features)
            batch_summaries = stream_launchers.summarize_segments(
                self._upload_array(batch.offsets, np.int64), features, int(warmup)
            )
            summaries[batch.indices] = batch_summaries.numpy(force=True)
        return summaries

    def compute_predictions(
        self,
        readout: FusedReadout,
        buffer: StateBuffer,
        segments: Ints,
        inputs: Doubles,
        outputs: Doubles | None,
        n_jobs: int | None,
        rls_state: RLSState | None = None,
    ) -> Doubles:
        output_count = readout.target_range.shape[1]
        batch_size = 0
        if rls_state is None and isinstance(readout.weights, LinearWeights):
            batch_size = self._select_batch_size(segments, 8 * output_count)
        if not batch_size:
            return self._cpu_executor.compute_predictions(
                readout, buffer, segments, inputs, outputs, n_jobs, rls_state
            )
        buffer = buffer.make_writable()
        predictions = allocate_array((len(inputs), output_count), float)
        predictions.fill(np.nan)
        for batch in _iter_batches(segments, batch_size):
            tensors = self._upload_readout(readout, buffer, batch)
            feedback = (
                tensors.predictions if outputs is None else self._upload_array(outputs[batch.rows])
            )
            self._run_batch(batch, buffer, inputs, feedback, readout=tensors)
            predictions[batch.rows] = tensors.predictions.numpy(force=True)
        return predictions

    def bind_state_step(self, buffer: StateBuffer) -> Callable[[Doubles], Floats]:
        return self._cpu_executor.bind_state_step(buffer)

    def bind_prediction_step(
        self, readout: FusedReadout, buffer: StateBuffer, rls_state: RLSState | None
    ) -> Callable[[Doubles, Doubles | None], Doubles]:
        return self._cpu_executor.bind_prediction_step(readout, buffer, rls_state)

    @cached_property
    def _reservoir(self) -> ReservoirTensors:
        parameters = self._parameters
        scaling = None
        if scaler := parameters.scaler:
            limits = np.full(parameters.n_channels, LINEAR_LIMIT)
            columns = scaler.mean.ravel(), scaler.inverse_scale.ravel(), limits
            scaling = self._upload_array(np.column_stack(columns))
        recurrent, input_weights, bias = (
            self._upload_array(array, np.float32) for array in parameters.weights
        )
        return ReservoirTensors(
            recurrent, input_weights, bias, parameters.leak_rate, parameters.n_slices, scaling
        )

    def _select_batch_size(self, segments: Ints, result_row_bytes: int) -> int:
        """Return the number of segments in a launch, or 0 if they must run on the CPU."""
        if len(segments) < max(MIN_SEGMENT_COUNT, 1) or _has_dependencies(segments):
            return 0
        parameters = self._parameters
        max_length = int((segments[:, 1] - segments[:, 0]).max())
        segment_bytes = (
            max_length * (result_row_bytes + 8 * (parameters.n_inputs + parameters.n_outputs))
            + 4 * parameters.initial_state.nbytes  # the initial state, two buffers, the final state
            + 4 * SUMMARY_COUNT * parameters.n_features
            + parameters.initial_feedback_buffer.nbytes
        )
        # A batch also passes through the host's memory.
        byte_limit = min(get_tensor_byte_limit(self._device), get_array_byte_limit())
        weight_bytes = sum(array.nbytes for array in parameters.weights)
        batch_size = (byte_limit - weight_bytes) // segment_bytes
        return batch_size if batch_size >= MIN_SEGMENT_COUNT else 0

    def _run_batch(
        self,
        batch: _SegmentBatch,
        buffer: StateBuffer,
        inputs: Doubles,
        outputs: Tensor | None,
        readout: ReadoutTensors | None = None,
        features: Tensor | None = None,
    ) -> None:
        """Launch the kernel, and store the final states in `buffer`."""
        feedback = None
        feedback_buffers = buffer.feedback_buffers[batch.source_slots]
        if lags := self._parameters.lags:
            assert outputs is not None
            history = _unroll_ring_buffers(feedback_buffers, max(lags))
            lag_tensor = self._upload_array(np.array(lags), np.int64)
            feedback = FeedbackTensors(lag_tensor, outputs, self._upload_array(history))
        # One shared initial state is broadcast on the device.
        slots = batch.source_slots if batch.source_slots.any() else [INITIAL_STATE_INDEX]
        states = stream_launchers.run_segments(
            self._reservoir,
            self._upload_array(batch.offsets, np.int64),
            self._upload_array(inputs[batch.rows]),
            self._upload_array(buffer.states[slots], np.float32),
            feedback=feedback,
            readout=readout,
            features=features,
        )
        stored = np.flatnonzero(batch.target_slots != INITIAL_STATE_INDEX)
        if not len(stored):
            return
        feedback_buffers[:, 0] += batch.lengths
        if feedback:
            _update_ring_buffers(feedback_buffers, batch, feedback.outputs.numpy(force=True))
        final_indices = self._upload_array(2 * stored + batch.lengths[stored] % 2, np.int64)
        target_slots = batch.target_slots[stored]
        buffer.states[target_slots] = states.flatten(0, 1)[final_indices].numpy(force=True)
        buffer.feedback_buffers[target_slots] = feedback_buffers[stored]

    def _upload_readout(
        self, readout: FusedReadout, buffer: StateBuffer, batch: _SegmentBatch
    ) -> ReadoutTensors:
        assert isinstance(readout.weights, LinearWeights)
        low, high = readout.target_range
        margin = readout.clip_factor * (high - low)
        autoregressive = readout.autoregressive_coefficients
        step_counts = buffer.feedback_buffers[batch.source_slots, 0]
        return ReadoutTensors(
            self._upload_array(readout.weights.coefficients),
            self._upload_array(readout.weights.intercepts),
            self._upload_array(autoregressive) if autoregressive.size else None,
            self._upload_array(np.stack([low, high, low - margin, high + margin])),
            self._upload_array(readout.warmup - step_counts, np.int64),
            self._allocate_rows(batch.row_count, len(low), torch.float64),
        )

    def _upload_array(self, array: Array, dtype: DTypeLike = np.float64) -> Tensor:
        return upload_array(array, self._device, dtype)

    def _allocate_rows(self, row_count: int, column_count: int, dtype: torch.dtype) -> Tensor:
        return torch.empty(row_count, column_count, dtype=dtype, device=self._device)


def _has_dependencies(segments: Ints) -> bool:
    """Return whether a slot that one segment writes is read or written by another."""
    _, _, source_slots, target_slots = segments.T
    written_slots = target_slots[target_slots != INITIAL_STATE_INDEX]
    if len(np.unique(written_slots)) < len(written_slots):
        return True
    return bool(np.isin(source_slots[source_slots != target_slots], written_slots).any())


def _iter_batches(segments: Ints, batch_size: int) -> Iterator[_SegmentBatch]:
    for start in range(0, len(segments), batch_size):
        yield _SegmentBatch(segments, slice(start, start + batch_size))


def _list_ring_indices(feedback_buffers: Doubles, max_lag: int) -> Ints:
    """Return the index in each ring buffer of the outputs at each lag from 1 to `max_lag`."""
    return (feedback_buffers[:, :1].astype(np.int64) - np.arange(1, max_lag + 1)) % max_lag


def _unroll_ring_buffers(feedback_buffers: Doubles, max_lag: int) -> Doubles:
    """Return the latest outputs as (segment, lag - 1, output)."""
    rings = feedback_buffers[:, 1:].reshape(len(feedback_buffers), max_lag, -1)
    return np.take_along_axis(rings, _list_ring_indices(feedback_buffers, max_lag)[..., None], 1)


def _update_ring_buffers(feedback_buffers: Doubles, batch: _SegmentBatch, outputs: Doubles) -> None:
    """Write each segment's last `outputs`. The step counts must already include the segment."""
    output_count = outputs.shape[1]
    max_lag = (feedback_buffers.shape[1] - 1) // output_count
    segment_indices, ages = np.nonzero(np.arange(max_lag) < batch.lengths[:, None])
    ring_indices = _list_ring_indices(feedback_buffers, max_lag)[segment_indices, ages]
    columns = 1 + ring_indices[:, None] * output_count + np.arange(output_count)
    rows = batch.offsets[segment_indices + 1] - 1 - ages
    feedback_buffers[segment_indices[:, None], columns] = outputs[rows]
