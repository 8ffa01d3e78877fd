"""The base classes of the trainable modules, and their seeding."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from xorcube.backends.torch.operations import TensorWeights
from xorcube.base.estimator import make_rng
from xorcube.core.architecture import Architecture, Weights
from xorcube.core.network import Network
from xorcube.export.operations import RunNetwork, TrainableOperation
from xorcube.utils.typing import Array, Seed


def make_module_rng(random_state: Seed) -> np.random.Generator:
    """Return a generator. None follows `torch.manual_seed`, as PyTorch's own modules do."""
    return make_rng(int(torch.randint(2**62, ())) if random_state is None else random_state)


def make_parameter(array: Array) -> nn.Parameter:
    return nn.Parameter(torch.tensor(array))


def copy_to_numpy(tensor: Tensor, dtype: torch.dtype = torch.float32) -> Array:
    return tensor.detach().to("cpu", dtype, copy=True).numpy()


class TrainableModule(nn.Module, ABC):
    """A module whose weights can return to an estimator."""

    @abstractmethod
    def _export_operation(self) -> TrainableOperation:
        """Return an operation with a copy of the current weights."""

    @abstractmethod
    def _describe_layers(self) -> object:
        """Return a value that is equal for modules that differ only in weights, dtype or device."""


class NetworkModule(TrainableModule):
    """A network whose weights have the order and the shapes of an estimator's."""

    def __init__(self, architecture: Architecture, weights: Weights) -> None:
        super().__init__()
        self.architecture = architecture
        self._create_layers(weights)

    @classmethod
    def _from_network(cls, network: Network) -> Self:
        module = cls.__new__(cls)
        NetworkModule.__init__(module, network.architecture, network.weights)
        return module

    @abstractmethod
    def _create_layers(self, weights: Weights) -> None: ...

    @abstractmethod
    def _list_weights(self) -> TensorWeights: ...

    def _export_operation(self) -> RunNetwork:
        weights = [
            (copy_to_numpy(weight), copy_to_numpy(bias)) for weight, bias in self._list_weights()
        ]
        return RunNetwork(Network(self.architecture, weights))
