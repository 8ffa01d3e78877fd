"""The executor of a CNN or an LCN on the CPU."""

import functools
from typing import NamedTuple, Protocol

from xorcube.backends.interface import ExecutorCache
from xorcube.backends.numba.cnn import CNNKernels
from xorcube.backends.numba.lcn import LCNKernels
from xorcube.backends.numba.training_plan import TrainFunction, TrainingPlan
from xorcube.core.architecture import Architecture, CNNArchitecture, Weights
from xorcube.core.network import Network
from xorcube.utils.typing import Floats


class NetworkKernels(Protocol):
    """The kernels for one architecture, which work on a flat array of packed parameters."""

    parameter_count: int
    decayed_count: int  # weight decay applies to this many parameters, from the first
    sample_work: int  # the multiply-adds of one sample's forward pass

    def pack_weights(self, weights: Weights) -> Floats: ...

    def unpack_weights(self, parameters: Floats) -> Weights: ...

    def compute_scores(self, parameters: Floats, fields: Floats, n_jobs: int | None) -> Floats: ...

    def plan_training(self, batch_size: int) -> TrainingPlan: ...

    def create_train_function(self, plan: TrainingPlan) -> TrainFunction:
        """Return a function with its own buffers, which all threads of one trainer call."""


class NumbaNetworkExecutor(NamedTuple):
    kernels: NetworkKernels
    parameters: Floats

    def compute_scores(self, fields: Floats, n_jobs: int | None) -> Floats:
        return self.kernels.compute_scores(self.parameters, fields, n_jobs)

    def compute_features(self, fields: Floats, n_jobs: int | None) -> Floats:
        assert isinstance(self.kernels, CNNKernels)
        return self.kernels.compute_features(self.parameters, fields, n_jobs)

    def unpack_weights(self) -> Weights:
        return self.kernels.unpack_weights(self.parameters)


@functools.lru_cache(16)
def get_network_kernels(architecture: Architecture) -> NetworkKernels:
    if isinstance(architecture, CNNArchitecture):
        return CNNKernels(architecture)
    return LCNKernels(architecture)


def _create_executor(network: Network) -> NumbaNetworkExecutor:
    kernels = get_network_kernels(network.architecture)
    return NumbaNetworkExecutor(kernels, kernels.pack_weights(network.weights))


_EXECUTORS = ExecutorCache(_create_executor)
get_network_executor = _EXECUTORS.get_executor


def wrap_executor(architecture: Architecture, executor: NumbaNetworkExecutor) -> Network:
    """Return the network of `executor`, whose parameters must not change afterwards."""
    network = Network(architecture, executor.unpack_weights)
    _EXECUTORS.set_executor(network, executor)
    return network
