"""A module for each operation of `xorcube.export.operations`, which defines what they compute.

The names of parameters, buffers and submodules are `state_dict` keys, and must not change.
"""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from xorcube.core.architecture import CNNArchitecture, LCNArchitecture
from xorcube.core.scaling import LINEAR_LIMIT
from xorcube.export import operations
from xorcube.preprocessing.images.resize import FLAT_GRADIENT_THRESHOLD
from xorcube.torch.base import NetworkModule, TrainableModule, copy_to_numpy, make_parameter
from xorcube.torch.cnn import CNN
from xorcube.torch.lcn import LCN
from xorcube.torch.reservoir import Reservoir


def lower_operations(operation_list: Iterable[operations.Operation]) -> nn.Sequential:
    """Return modules with copies of the operations' arrays."""
    modules = [_MODULE_FACTORIES[type(operation)](operation) for operation in operation_list]
    return nn.Sequential(*modules)


class CheckShape(nn.Module):
    """A sample of another shape would be broadcast or gathered without an error."""

    def __init__(self, operation: operations.CheckShape) -> None:
        super().__init__()
        self.sample_shape = operation.sample_shape

    def forward(self, samples: Tensor) -> Tensor:
        if not isinstance(samples, Tensor):
            raise TypeError(
                f"The input must be a tensor, not {type(samples).__name__}. Pass torch.tensor(X)."
            )
        if samples.shape[1:] != self.sample_shape:
            raise ValueError(
                f"The input must be a batch of samples of shape {self.sample_shape}, but its "
                f"shape is {tuple(samples.shape)}."
            )
        return samples


class Standardize(nn.Module):
    def __init__(self, operation: operations.Standardize) -> None:
        super().__init__()
        scaler = operation.scaler
        _register_float64_buffers(self, mean=scaler.mean, gain=scaler.inverse_scale)

    def forward(self, samples: Tensor) -> Tensor:
        z_scores = (samples.to(self.mean.dtype) - self.mean) * self.gain
        clipped = z_scores.clamp(-LINEAR_LIMIT, LINEAR_LIMIT)
        return clipped + z_scores.sign() * (z_scores - clipped).abs().log1p()


class Gather(nn.Module):
    def __init__(self, operation: operations.Gather) -> None:
        super().__init__()
        self.register_buffer("places", torch.tensor(np.array(operation.indices)))

    def forward(self, samples: Tensor) -> Tensor:
        return _gather_values(samples.flatten(1), self.places, 0)


class PackImages(nn.Module):
    def __init__(self, operation: operations.PackImages) -> None:
        super().__init__()
        self.image_shape = operation.image_shape
        self.is_resized = operation.resize_matrices is not None
        self.has_gradient = operation.has_gradient
        self.padding = operation.padding
        _register_float64_buffers(self, pixel_range=operation.pixel_range)
        self.register_buffer("addresses", torch.tensor(operation.addresses))
        if operation.resize_matrices:
            left, right = operation.resize_matrices
            _register_float64_buffers(self, down=left, across=right)

    def forward(self, images: Tensor) -> Tensor:
        low, high = self.pixel_range.unbind()
        planes = images.reshape(-1, *self.image_shape).permute(0, 3, 1, 2).to(low.dtype)
        planes = (planes - low) / ((high - low) / 2) - 1
        if self.is_resized:
            planes = self.down @ planes @ self.across.T
        values = planes.flatten(2)
        if self.has_gradient:
            values = torch.cat([values, _compute_gradient_magnitude(planes).flatten(2)], dim=2)
        return _gather_values(values, self.addresses, self.padding).flatten(1, -2).squeeze(1)


class Linear(TrainableModule):
    def __init__(self, operation: operations.Linear) -> None:
        super().__init__()
        self.weight = make_parameter(operation.coefficients)
        self.bias = make_parameter(operation.intercepts)

    def forward(self, features: Tensor) -> Tensor:
        return torch.inner(features.to(self.weight.dtype), self.weight) + self.bias

    def _export_operation(self) -> operations.Linear:
        return operations.Linear(
            copy_to_numpy(self.weight, torch.float64), copy_to_numpy(self.bias, torch.float64)
        )

    def _describe_layers(self) -> str:
        return "linear"


class Rescale(nn.Module):
    def __init__(self, operation: operations.Rescale) -> None:
        super().__init__()
        _register_float64_buffers(self, factor=operation.factor, offset=operation.offset)
        self.output_shape = operation.output_shape

    def forward(self, scores: Tensor) -> Tensor:
        outputs = scores.flatten(1) * self.factor.ravel() + self.offset.ravel()
        return outputs.view(-1, *self.output_shape)


class Extrapolate(nn.Module):
    def __init__(self, operation: operations.Extrapolate) -> None:
        super().__init__()
        self.inner = lower_operations(operation.operations)
        self.scaler = Standardize(operations.Standardize(operation.scaler))
        _register_float64_buffers(
            self,
            low=operation.feature_min,
            high=operation.feature_max,
            slope=operation.slope,
            least=operation.prediction_min,
            most=operation.prediction_max,
        )

    def forward(self, samples: Tensor) -> Tensor:
        clipped = samples.to(self.low.dtype).clamp(self.low, self.high)
        predictions = self.inner(clipped).clamp(self.least, self.most)
        excess = self.scaler(samples) - self.scaler(clipped)
        return predictions + (excess @ self.slope).view_as(predictions)


def _create_network_module(operation: operations.RunNetwork) -> NetworkModule:
    network = operation.network
    return _NETWORK_CLASSES[type(network.architecture)]._from_network(network)


_NETWORK_CLASSES: dict[type, type[NetworkModule]] = {CNNArchitecture: CNN, LCNArchitecture: LCN}
_MODULE_FACTORIES: dict[type, Callable[..., nn.Module]] = {
    operations.CheckShape: CheckShape,
    operations.Flatten: lambda operation: nn.Flatten(),
    operations.Standardize: Standardize,
    operations.Gather: Gather,
    operations.PackImages: PackImages,
    operations.RunEpisodes: lambda operation: Reservoir._from_parameters(operation.parameters),
    operations.RunNetwork: _create_network_module,
    operations.Linear: Linear,
    operations.Rescale: Rescale,
    operations.Extrapolate: Extrapolate,
}


def _register_float64_buffers(module: nn.Module, **arrays: ArrayLike) -> None:
    for name, array in arrays.items():
        module.register_buffer(name, torch.tensor(array, dtype=torch.float64))


def _gather_values(values: Tensor, indices: Tensor, padding: float) -> Tensor:
    """Index the last axis. Index -1 gives `padding`."""
    return nn.functional.pad(values, (1, 0), value=padding)[..., indices + 1]


def _compute_gradient_magnitude(planes: Tensor) -> Tensor:
    vertical = planes.diff(dim=-2, append=planes[..., -1:, :])
    horizontal = planes.diff(dim=-1, append=planes[..., -1:])
    magnitude = torch.linalg.vector_norm(torch.stack([vertical, horizontal]), dim=0)
    max_magnitude = magnitude.amax((1, 2, 3), keepdim=True)
    threshold = FLAT_GRADIENT_THRESHOLD * planes[..., :1, :1].abs().amax(1, keepdim=True)
    return 2 * magnitude / max_magnitude.masked_fill(max_magnitude <= threshold, torch.inf) - 1
