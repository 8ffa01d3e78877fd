"""The Triton back end."""

from functools import partial

from xorcube.backends.interface import ExecutorCache, StreamExecutor, Trainer
from xorcube.backends.torch.backend import TorchBackend
from xorcube.backends.torch.executors import NetworkOperations
from xorcube.backends.triton import episodes, networks, streams, trainer
from xorcube.backends.triton.arrays import TritonArrayOperations
from xorcube.core.architecture import Architecture
from xorcube.core.network import Network, OptimizerConfig, OptimizerState
from xorcube.core.streams import StreamParameters


class TritonBackend(TorchBackend):
    """Inherits the transfers, the memory checks and the float64 moments of the PyTorch back end."""

    def __init__(self, device_name: str) -> None:
        super().__init__(device_name)
        self.arrays = TritonArrayOperations(self.device)
        self._episodes = ExecutorCache(partial(episodes.create_executor, self.device))
        self._streams = ExecutorCache(partial(streams.create_executor, self.device))

    def get_stream_executor(self, parameters: StreamParameters) -> StreamExecutor:
        return self._streams.get_executor(parameters)

    def create_trainer(
        self,
        network: Network,
        config: OptimizerConfig,
        state: OptimizerState | None,
        batch_size: int,
        n_jobs: int | None,
    ) -> Trainer:
        return trainer.TritonTrainer(
            network, config, state, batch_size, self._networks, self._optimizer_moments
        )

    def _make_operations(self, architecture: Architecture) -> NetworkOperations:
        return networks.make_triton_operations(architecture)
