"""The PyTorch back end."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

from xorcube.backends.interface import (
    ArrayOperations,
    EpisodeExecutor,
    ExecutorCache,
    MomentBatch,
    StreamExecutor,
    Trainer,
)
from xorcube.backends.numba.backend import NUMBA_BACKEND
from xorcube.backends.torch.devices import (
    check_device_memory,
    get_tensor_byte_limit,
    resolve_device,
    upload_array,
)
from xorcube.backends.torch.executors import (
    NetworkOperations,
    TorchEpisodeExecutor,
    TorchNetworkExecutor,
    make_network_operations,
    upload_weights,
)
from xorcube.backends.torch.moments import accumulate_moments
from xorcube.backends.torch.trainer import TorchTrainer
from xorcube.core.architecture import Architecture
from xorcube.core.episodes import EpisodeParameters
from xorcube.core.moments import Moments
from xorcube.core.network import Network, OptimizerConfig, OptimizerState
from xorcube.core.streams import StreamParameters
from xorcube.utils.typing import Array

# The parameters, both moments, the gradient, the decay mask, and a step's temporaries.
_PARAMETER_COPY_COUNT = 10


class TorchBackend:
    """Its arrays are tensors on `device`. PyTorch manages its threads, so `n_jobs` is unused."""

    def __init__(self, device_name: str) -> None:
        self.device = resolve_device(device_name)
        # Preprocessing is delegated to the CPU kernels, so samples stay in NumPy arrays.
        self.arrays: ArrayOperations = NUMBA_BACKEND.arrays
        self._episodes: ExecutorCache[EpisodeParameters, EpisodeExecutor] = ExecutorCache(
            partial(TorchEpisodeExecutor, self.device)
        )
        self._networks = ExecutorCache(self._create_network_executor)
        self._optimizer_moments = ExecutorCache(self._upload_optimizer_moments)

    def get_episode_executor(self, parameters: EpisodeParameters) -> EpisodeExecutor:
        return self._episodes.get_executor(parameters)

    def get_stream_executor(self, parameters: StreamParameters) -> StreamExecutor:
        """Delegate to the CPU kernels: a stream's steps are too small for eager operations."""
        return NUMBA_BACKEND.get_stream_executor(parameters)

    def get_network_executor(self, network: Network) -> TorchNetworkExecutor:
        return self._networks.get_executor(network)

    def check_training_memory(
        self, architecture: Architecture, batch_size: int, n_jobs: int | None
    ) -> None:
        value_count = _PARAMETER_COPY_COUNT * architecture.n_weights
        value_count += batch_size * self._make_operations(architecture).training_row_size
        check_device_memory(
            self.device,
            4 * value_count,
            f"Training {architecture.n_weights:,} weights on a cube of dim={architecture.dim}",
            "Use a smaller cube, a smaller batch_size, or fewer or smaller layers.",
        )

    def create_trainer(
        self,
        network: Network,
        config: OptimizerConfig,
        state: OptimizerState | None,
        batch_size: int,
        n_jobs: int | None,
    ) -> Trainer:
        return TorchTrainer(
            network, config, state, batch_size, self._networks, self._optimizer_moments
        )

    def accumulate_moments(self, batches: Iterable[MomentBatch], n_jobs: int | None) -> Moments:
        return accumulate_moments(batches, self.device)

    def get_array_byte_limit(self) -> int:
        """Return the maximum combined size of an executor's input and output."""
        return get_tensor_byte_limit(self.device)

    def to_device(self, array: Array | Tensor) -> Tensor:
        if isinstance(array, Tensor):
            return array.to(self.device, torch.float32).contiguous()
        return upload_array(array, self.device)

    def to_numpy(self, array: Tensor) -> Array:
        return array.numpy(force=True)

    def _make_operations(self, architecture: Architecture) -> NetworkOperations:
        return make_network_operations(architecture)

    def _create_network_executor(self, network: Network) -> TorchNetworkExecutor:
        operations = self._make_operations(network.architecture)
        return TorchNetworkExecutor(operations, upload_weights(network.weights, self.device))

    def _upload_optimizer_moments(self, state: OptimizerState) -> list[Tensor]:
        return [upload_weights(moment, self.device) for moment in state.moments]
