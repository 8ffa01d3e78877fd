"""Training steps through autograd, with the weights, the moments and the data on a device."""

import math
import operator
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from xorcube.backends.interface import ExecutorCache
from xorcube.backends.torch.devices import (
    get_batch_value_count,
    get_tensor_byte_limit,
    upload_array,
)
from xorcube.backends.torch.executors import NetworkOperations, TorchNetworkExecutor
from xorcube.backends.torch.precision import use_full_precision
from xorcube.core.architecture import Weights
from xorcube.core.network import Network, OptimizerConfig, OptimizerState, TrainingChunk
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.typing import Array, Doubles, Floats, Ints

BETA2 = 0.999
_EPSILON = 1e-8


class BaseTensorTrainer:
    """Training replaces `executor` and `_moments`, so earlier results share them safely."""

    def __init__(
        self,
        network: Network,
        config: OptimizerConfig,
        state: OptimizerState | None,
        batch_size: int,
        executor_cache: ExecutorCache[Network, TorchNetworkExecutor],
        moment_cache: ExecutorCache[OptimizerState, list[Tensor]],
    ) -> None:
        self.executor = executor_cache.get_executor(network)
        self._operations = self.executor.operations
        parameters = self.executor.parameters
        self._config = config
        self._batch_size = batch_size
        self._executor_cache = executor_cache
        self._moment_cache = moment_cache
        self._loader = _SampleLoader(parameters.device)
        self._step_count = state.step_count if state else 0
        moments = moment_cache.get_executor(state) if state else []
        self._moments = moments or [torch.zeros_like(parameters)] * 2

    def get_network(self) -> Network:
        network = Network(self._operations.architecture, self.executor.download_weights)
        self._executor_cache.set_executor(network, self.executor)
        return network

    def get_optimizer_state(self) -> OptimizerState:
        download = partial(_download_moments, self._operations, self._moments)
        state = OptimizerState(self._config.optimizer, self._step_count, download)
        self._moment_cache.set_executor(state, self._moments)
        return state

    @cached_property
    def _decay_mask(self) -> Tensor:
        mask = torch.zeros_like(self.executor.parameters)
        for weight, _ in self._operations.split_parameters(mask):
            if weight.ndim > 1:  # a normalization's gain is not decayed
                weight.fill_(1)
        return mask

    def _compute_update_coefficients(self, learning_rates: Floats) -> Doubles:
        """Return the weight decay, the step size and Adam's epsilon of the next steps, (n, 3)."""
        momentum = self._config.momentum
        rates = learning_rates.astype(np.float64)
        step_numbers = self._step_count + 1 + np.arange(len(rates))
        corrections = np.sqrt(1 - BETA2**step_numbers)
        if self._config.optimizer == "sgd":
            # SGD's velocity is a decayed sum of gradients, but the first moment is a decayed mean.
            step_sizes = rates / (1 - momentum)
        else:
            step_sizes = rates * corrections / (1 - momentum**step_numbers)
        decays = rates * self._config.weight_decay
        return np.stack([decays, step_sizes, _EPSILON * corrections], axis=1)

    def _count_window_batches(self, chunk: TrainingChunk) -> int:
        """Return how many batches may be gathered at once."""
        row_size = math.prod(chunk.fields.shape[1:]) + math.prod(chunk.targets.shape[1:])
        value_count = get_batch_value_count(self.executor.parameters.device)
        return max(value_count // row_size // self._batch_size, 1)


class TorchTrainer(BaseTensorTrainer):
    def train_chunk(self, chunk: TrainingChunk, learning_rates: Floats) -> float:
        coefficients = self._compute_update_coefficients(learning_rates).tolist()
        with use_full_precision(self.executor.parameters.device, enable_grad=True):
            steps = zip(self._iter_batches(chunk), coefficients, strict=True)
            losses = [self._train_batch(*step) for step in steps]
            return torch.stack(losses).sum(dtype=torch.float64).item()

    def _iter_batches(self, chunk: TrainingChunk) -> Iterator[tuple[Tensor, ...]]:
        window_size = self._count_window_batches(chunk) * self._batch_size
        for window in self._loader.iter_windows(chunk, window_size):
            yield from zip(*(tensor.split(self._batch_size) for tensor in window), strict=True)

    def _train_batch(self, batch: tuple[Tensor, ...], coefficients: list[float]) -> Tensor:
        fields, targets, sample_weight = batch
        parameters = self.executor.parameters.detach().requires_grad_()
        weights = self._operations.split_parameters(parameters)
        scores = self._operations.compute_scores(weights, fields)
        loss = (sample_weight * self._compute_losses(scores, targets)).sum()
        gradient_scale = self._operations.gradient_scale / self._batch_size
        [gradient] = torch.autograd.grad(gradient_scale * loss, parameters)
        self._update_parameters(gradient, *coefficients)
        return loss.detach()

    def _compute_losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        if targets.is_floating_point():
            return (scores - targets).square().mean(1)
        return functional.cross_entropy(
            scores, targets, reduction="none", label_smoothing=self._config.label_smoothing
        )

    def _update_parameters(
        self, gradient: Tensor, decay: float, step_size: float, epsilon: float
    ) -> None:
        """Apply Adam or SGD with momentum, both with decoupled weight decay."""
        self._step_count += 1
        first_moment, second_moment = self._moments
        first_moment = first_moment.lerp(gradient, 1 - self._config.momentum)
        parameters = self.executor.parameters
        parameters = parameters.addcmul(parameters, self._decay_mask, value=-decay)
        if self._config.optimizer == "sgd":
            parameters.add_(first_moment, alpha=-step_size)
        else:
            second_moment = (BETA2 * second_moment).addcmul_(gradient, gradient, value=1 - BETA2)
            parameters.addcdiv_(first_moment, second_moment.sqrt().add_(epsilon), value=-step_size)
        self._moments = [first_moment, second_moment]
        self.executor = self.executor._replace(parameters=parameters)


class _SampleLoader:
    """Keeps a chunk's arrays on the device, if they fit, while later chunks have the same ones."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._arrays: list[Array | Tensor | None] = [None] * 3
        self._sources: list[Array | Tensor] = []

    def iter_windows(self, chunk: TrainingChunk, window_size: int) -> Iterator[list[Tensor]]:
        """Yield the fields, the targets and the weights of up to `window_size` samples in order."""
        arrays = [chunk.fields, chunk.targets, chunk.sample_weight]
        if not all(map(operator.is_, arrays, self._arrays)):
            self._arrays = [*arrays]
            self._sources = [*arrays]  # frees the previous chunk's tensors
            byte_count = sum(array.nbytes for array in arrays if not torch.is_tensor(array))
            if byte_count <= get_tensor_byte_limit(self._device):
                self._sources = list(map(self._upload_samples, arrays))
        for rows in iter_row_slices(len(chunk.indices), 1, window_size):
            yield self._gather_samples(chunk.indices[rows])

    def _gather_samples(self, indices: Ints) -> list[Tensor]:
        device_indices = self._upload_samples(indices)
        return [
            self._upload_samples(source[device_indices if torch.is_tensor(source) else indices])
            for source in self._sources
        ]

    def _upload_samples(self, samples: Array | Tensor) -> Tensor:
        if torch.is_tensor(samples):
            return samples
        dtype = np.float32 if samples.dtype.kind == "f" else np.int64
        return upload_array(samples, self._device, dtype, non_blocking=True)


def _download_moments(operations: NetworkOperations, moments: list[Tensor]) -> list[Weights]:
    return [operations.download_weights(moment) for moment in moments]
