"""Reservoir streams on the CPU."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xorcube.backends.numba.cnn import CNNKernels
from xorcube.backends.numba.delay_line import pack_vertices, pad_axes
from xorcube.backends.numba.kernels import stream_outputs
from xorcube.backends.numba.kernels.scaling import Scaling
from xorcube.backends.numba.kernels.stream import (
    Reservoir,
    Scratch,
    Segments,
    write_states,
)
from xorcube.backends.numba.kernels.tiles import LANES, aligned_zeros, round_up
from xorcube.backends.numba.networks import get_network_executor
from xorcube.core.network import ScaledNetwork
from xorcube.core.scaling import LINEAR_LIMIT, ColumnScaler
from xorcube.core.streams import (
    SUMMARY_COUNT,
    FusedReadout,
    RLSState,
    StateBuffer,
    StreamParameters,
    make_segment_table,
)
from xorcube.utils.out_of_core import allocate_array
from xorcube.utils.threads import compute_thread_count, create_task_queue, run_workers
from xorcube.utils.typing import Doubles, Floats, Ints

_NO_OUTPUTS = np.empty(0)
# The cost of a step's tanh and bookkeeping, in multiply-adds per vertex.
_VERTEX_OVERHEAD = 60


class _StreamKernel(NamedTuple):
    """A kernel that consumes each step's features."""

    function: Callable[..., None]
    create_argument: Callable[[], object]  # its last argument, which each thread needs anew
    step_work: int = 0


class NumbaStreamExecutor:
    def __init__(self, parameters: StreamParameters) -> None:
        weights = parameters.weights
        recurrent = pack_vertices(pad_axes(weights.recurrent))
        inputs = pack_vertices(np.vstack([weights.input, weights.bias]))
        self._lags = np.array(parameters.lags, np.int64)
        self._reservoir = (
            recurrent.ravel(),
            inputs.ravel(),
            _get_scaling(parameters.scaler, parameters.n_channels),
            self._lags,
            parameters.leak_rate,
            parameters.dim,
            parameters.depth,
            parameters.n_slices,
            parameters.n_inputs,
            parameters.n_outputs,
        )
        self._feature_count = parameters.n_features
        self._initial_buffer = parameters.create_buffer()
        slice_size = max(1 << parameters.dim, LANES)
        self._step_work = recurrent.size + inputs.size + _VERTEX_OVERHEAD * slice_size
        state_size = round_up(parameters.n_features, LANES) + parameters.depth * slice_size
        self._scratch_size = state_size + slice_size + parameters.n_channels

    def compute_states(
        self,
        buffer: StateBuffer,
        segments: Ints,
        inputs: Doubles,
        outputs: Doubles | None,
        n_jobs: int | None,
    ) -> Floats:
        features = allocate_array((len(inputs), self._feature_count), np.float32)
        kernel = _StreamKernel(write_states, features.ravel)
        self._run_segments(kernel, buffer, segments, inputs, outputs, n_jobs)
        return features

    def compute_summaries(
        self, offsets: Ints, inputs: Doubles, warmup: int, n_jobs: int | None
    ) -> Floats:
        shape = len(offsets) - 1, SUMMARY_COUNT * self._feature_count
        summaries = allocate_array(shape, np.float32)
        spans = np.column_stack([offsets[:-1] + warmup, offsets[1:]]).ravel()
        kernel = _StreamKernel(
            stream_outputs.summarize_segments,
            lambda: (summaries.ravel(), np.zeros(self._feature_count), spans),
        )
        segments = make_segment_table(offsets[:-1], offsets[1:])
        self._run_segments(kernel, self._initial_buffer, segments, inputs, None, n_jobs)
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
        predictions = allocate_array((len(inputs), readout.target_range.shape[1]), float)
        predictions.fill(np.nan)
        feedback = predictions if outputs is None else outputs
        kernel = self._select_kernel(readout, predictions, feedback, rls_state)
        self._run_segments(kernel, buffer, segments, inputs, feedback, n_jobs)
        return predictions

    def bind_state_step(self, buffer: StateBuffer) -> Callable[[Doubles], Floats]:
        arguments = self._prepare_step(buffer)

        def take_step(inputs: Doubles) -> Floats:
            features = np.empty(self._feature_count, np.float32)
            write_states(create_task_queue(), *arguments, (inputs, _NO_OUTPUTS), features)
            return features

        return take_step

    def bind_prediction_step(
        self, readout: FusedReadout, buffer: StateBuffer, rls_state: RLSState | None
    ) -> Callable[[Doubles, Doubles | None], Doubles]:
        arguments = self._prepare_step(buffer)
        predictions, targets = np.empty((2, readout.target_range.shape[1]))
        free_kernel = self._select_kernel(readout, predictions, predictions, None)
        free_argument = free_kernel.create_argument()
        forced_kernel = free_kernel
        forced_argument = free_argument
        if rls_state:
            forced_kernel = self._select_kernel(readout, predictions, targets, rls_state)
            forced_argument = forced_kernel.create_argument()

        def take_step(inputs: Doubles, outputs: Doubles | None) -> Doubles:
            queue = create_task_queue()
            if outputs is None:
                free_kernel.function(queue, *arguments, (inputs, predictions), free_argument)
            else:
                targets[:] = outputs
                forced_kernel.function(queue, *arguments, (inputs, targets), forced_argument)
            return predictions.copy()

        return take_step

    def _prepare_step(self, buffer: StateBuffer) -> tuple[Scratch, Reservoir, Segments]:
        """Return the arguments for one step, which take longer to build than the step takes."""
        segments = _flatten_segments(buffer, make_segment_table(0, 1, 1, 1))
        return self._create_scratch(), self._reservoir, segments

    def _create_scratch(self) -> Scratch:
        feedback_size = self._initial_buffer.feedback_buffers.size
        return aligned_zeros(self._scratch_size), np.empty(feedback_size)

    def _run_segments(
        self,
        kernel: _StreamKernel,
        buffer: StateBuffer,
        segments: Ints,
        inputs: Doubles,
        outputs: Doubles | None,
        n_jobs: int | None,
    ) -> None:
        flat_segments = _flatten_segments(buffer.make_writable(), segments)
        signals = inputs.ravel(), _NO_OUTPUTS if outputs is None else outputs.ravel()

        def run_worker(queue: Ints, thread_index: int) -> None:
            scratch = self._create_scratch()
            argument = kernel.create_argument()
            kernel.function(queue, scratch, self._reservoir, flat_segments, signals, argument)

        work = len(inputs) * (self._step_work + kernel.step_work)
        run_workers(run_worker, compute_thread_count(work, len(segments), n_jobs), work)

    def _select_kernel(
        self,
        readout: FusedReadout,
        predictions: Doubles,
        targets: Doubles,
        rls_state: RLSState | None,
    ) -> _StreamKernel:
        output_stage = (
            predictions.ravel(),
            (self._lags, readout.autoregressive_coefficients.ravel()),
            readout.target_range.ravel(),
            readout.warmup,
            readout.clip_factor,
        )
        if isinstance(readout.weights, ScaledNetwork):
            return self._make_cnn_kernel(readout.weights, output_stage)
        coefficients, intercepts = readout.weights
        linear = output_stage, coefficients.ravel(), intercepts
        work = 4 * coefficients.size
        if rls_state is None:
            return _StreamKernel(stream_outputs.predict_linear, lambda: linear, work)
        factor, origin, penalty_roots, sample_count, retention = rls_state
        row = np.empty(1 + len(origin) + len(intercepts))
        learner = factor, origin, penalty_roots, row, sample_count, retention
        return _StreamKernel(
            stream_outputs.predict_and_learn,
            lambda: (linear, learner, targets.ravel()),
            work + 8 * factor.size,
        )

    def _make_cnn_kernel(self, readout: ScaledNetwork, output_stage: object) -> _StreamKernel:
        executor = get_network_executor(readout.network)
        assert isinstance(executor.kernels, CNNKernels)
        layout = executor.kernels.inference_layout
        network = layout.table, executor.parameters

        def create_argument() -> object:
            workspace = layout.create_workspace()
            stream_outputs.prepare_network(workspace, network)
            return (
                output_stage,
                workspace,
                network,
                _get_scaling(readout.input_scaler, self._feature_count),
                np.empty(self._feature_count, np.float32),
                readout.target_scaler.scale.ravel(),
                readout.target_scaler.mean.ravel(),
            )

        return _StreamKernel(stream_outputs.predict_with_network, create_argument, 4 * layout.cost)


def _flatten_segments(buffer: StateBuffer, segments: Ints) -> tuple[Floats, Doubles, Ints]:
    return buffer.states.ravel(), buffer.feedback_buffers.ravel(), segments.ravel()


def _get_scaling(scaler: ColumnScaler | None, column_count: int) -> Scaling:
    if scaler is None:
        return np.zeros(column_count), np.ones(column_count), math.inf
    return scaler.mean.ravel(), scaler.inverse_scale.ravel(), LINEAR_LIMIT
