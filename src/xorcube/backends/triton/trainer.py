"""Training with one CUDA graph replay for each step, and one download for each chunk."""

import torch
from torch import Tensor

from xorcube.backends.torch.devices import upload_array
from xorcube.backends.torch.precision import use_full_precision
from xorcube.backends.torch.trainer import BaseTensorTrainer
from xorcube.backends.triton import graphs
from xorcube.backends.triton.training_step import TrainingStep
from xorcube.core.network import TrainingChunk
from xorcube.utils.typing import Floats

# A capture costs several eager steps and a synchronization, which fewer steps would not recover.
_MIN_CAPTURE_STEP_COUNT = 32
_MAX_WINDOW_BATCH_COUNT = 128


class TritonTrainer(BaseTensorTrainer):
    """The step updates its own buffers in place. They are copied before and after each chunk."""

    _step: TrainingStep | None = None
    _graph: torch.cuda.CUDAGraph | None = None
    _requested_step_count = 0  # unlike `_step_count`, excludes the steps of earlier trainers

    def train_chunk(self, chunk: TrainingChunk, learning_rates: Floats) -> float:
        parameters = self.executor.parameters
        with (
            torch.cuda.device_of(parameters),
            use_full_precision(parameters.device, enable_grad=True),
        ):
            step = self._prepare_step(chunk)
            for buffer, values in zip(step.state, [parameters, *self._moments], strict=True):
                buffer.copy_(values)
            loss = self._train_windows(step, chunk, learning_rates)
            parameters, *self._moments = [buffer.clone() for buffer in step.state]
            self.executor = self.executor._replace(parameters=parameters)
            self._step_count += len(learning_rates)
            return loss.item()

    def _prepare_step(self, chunk: TrainingChunk) -> TrainingStep:
        """Return the previous chunk's step, unless the shape of a sample has changed."""
        sample_shapes = [tuple(array.shape[1:]) for array in (chunk.fields, chunk.targets)]
        if self._step is None or self._step.sample_shapes != sample_shapes:
            self._graph = None
            self._step = TrainingStep(
                self._operations,
                self._config,
                self._decay_mask,
                sample_shapes,
                min(self._count_window_batches(chunk), _MAX_WINDOW_BATCH_COUNT),
                self._batch_size,
            )
        return self._step

    def _train_windows(
        self, step: TrainingStep, chunk: TrainingChunk, learning_rates: Floats
    ) -> Tensor:
        device = step.batch_index.device
        coefficients = upload_array(
            self._compute_update_coefficients(learning_rates), device, non_blocking=True
        )
        self._requested_step_count += len(learning_rates)
        is_long_run = self._requested_step_count >= _MIN_CAPTURE_STEP_COUNT
        uses_graph = is_long_run and graphs.supports_graphs(device)
        limiter = graphs.QueueLimiter(device)
        loss = coefficients.new_zeros((), dtype=torch.float64)
        for samples, window_coefficients in zip(
            self._loader.iter_windows(chunk, step.batch_count * self._batch_size),
            coefficients.split(step.batch_count),
            strict=True,
        ):
            step.load_window(samples, window_coefficients)
            if uses_graph and self._graph is None:
                self._graph = graphs.capture_graph(step.run_step, [*step.state, step.batch_index])
            run_step = step.run_step if self._graph is None else self._graph.replay
            for _ in range(len(window_coefficients)):
                run_step()
                limiter.record_step()
            loss += step.sum_losses(len(window_coefficients))
        return loss
