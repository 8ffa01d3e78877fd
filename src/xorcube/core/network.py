"""The state of a trained network and of its optimizer, independent of any back end."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from xorcube.core.architecture import Architecture, Weights
from xorcube.core.scaling import ColumnScaler, TargetScaler
from xorcube.utils.typing import Array, Floats, Ints

OPTIMIZER_NAMES = ("adam", "sgd")


class Network:
    """An architecture and its weights, as the equations index them. Immutable.

    A trainer passes a function as `weights`, so that it converts them only if they are read.
    """

    def __init__(
        self, architecture: Architecture, weights: Weights | Callable[[], Weights]
    ) -> None:
        self.architecture = architecture
        self._weights = weights

    @cached_property
    def weights(self) -> Weights:
        return self._weights() if callable(self._weights) else self._weights

    def copy_weights(self) -> Weights:
        return [(weight.copy(), bias.copy()) for weight, bias in self.weights]

    def __reduce__(self) -> tuple[object, ...]:
        return Network, (self.architecture, self.weights)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class ScaledNetwork(NamedTuple):
    """A regression network with the scalers of its input and its targets."""

    network: Network
    input_scaler: ColumnScaler | None
    target_scaler: TargetScaler


@dataclass(frozen=True)
class OptimizerConfig:
    """The update rule and the loss. The field order is part of a checkpoint's fingerprint."""

    optimizer: str = "adam"
    momentum: float = 0.9
    weight_decay: float = 0.0
    label_smoothing: float = 0.0


class OptimizerState:
    """The gradient's first and second moments, each shaped like the weights. Immutable.

    For SGD the first moment is a moving average of the gradients, and the second is zero.
    """

    def __init__(
        self,
        optimizer: str,
        step_count: int,
        moments: list[Weights] | Callable[[], list[Weights]],
    ) -> None:
        self.optimizer = optimizer
        self.step_count = step_count
        self._moments = moments

    @cached_property
    def moments(self) -> list[Weights]:
        return self._moments() if callable(self._moments) else self._moments

    def __reduce__(self) -> tuple[object, ...]:
        return OptimizerState, (self.optimizer, self.step_count, self.moments)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class TrainingChunk(NamedTuple):
    """Consecutive batches of an epoch: the samples at `indices`, in that order.

    Integer `targets` of shape (n,) select cross-entropy. Floats, (n, n_outputs), select squared
    error.
    """

    fields: Floats  # (n, channels, width)
    targets: Array
    sample_weight: Floats
    indices: Ints


def check_weight_shapes(architecture: Architecture, weights: Weights) -> None:
    """Validate weights from a file, since the kernels check no bounds."""
    if len(weights) != architecture.layer_count:
        raise ValueError(f"there are {len(weights)} layers; expected {architecture.layer_count}")
    for index, expected in enumerate(architecture.list_weight_shapes()):
        shapes = tuple(array.shape for array in weights[index])
        if shapes != expected:
            raise ValueError(f"weights[{index}] has the shapes {shapes}; expected {expected}")
