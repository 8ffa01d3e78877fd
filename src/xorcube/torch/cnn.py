"""The convolution, the antipodal pool, and the CNN that stacks them."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from xorcube.backends.torch.dispatch import HAS_TRITON, uses_triton
from xorcube.backends.torch.operations import (
    TensorWeights,
    apply_head,
    apply_rational_tanh,
    convolve_fields,
    pad_fields,
    pool_antipodes,
)
from xorcube.core.architecture import CNNArchitecture, LayerWeights, Stage, Weights
from xorcube.core.hypercube import MAX_DIM
from xorcube.core.layers import Conv, Pool, check_layers
from xorcube.torch.base import NetworkModule, make_module_rng, make_parameter
from xorcube.utils.parameters import check_flag, check_integer
from xorcube.utils.typing import Seed

if HAS_TRITON:
    from xorcube.backends.triton import cnn_operators


class CubeConv(nn.Module):
    """The convolution of `xorcube.Conv`, without an activation.

    Parameters
    ----------
    in_channels : int
        Number of input channels.
    out_channels : int
        Number of output channels.
    dim : int
        Dimension of the hypercube, which has `2**dim` vertices.
    self_tap : bool, default=True
        Whether a vertex also reads its own value.
    random_state : int, Generator or RandomState, default=None
        Seeds the initial weights. None follows `torch.manual_seed`.

    Attributes
    ----------
    weight : Parameter of shape (out_channels, in_channels, dim + self_tap)
        One tap for each axis, and then the self tap.
    bias : Parameter of shape (out_channels,)
        The bias of each output channel.

    Examples
    --------
    >>> import torch
    >>> CubeConv(1, 8, dim=6)(torch.ones(5, 1, 64)).shape
    torch.Size([5, 8, 64])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        dim: int,
        self_tap: bool = True,
        *,
        random_state: Seed = None,
    ) -> None:
        super().__init__()
        self.in_channels = check_integer("in_channels", in_channels, 1)
        self.out_channels = check_integer("out_channels", out_channels, 1)
        self.dim = check_integer("dim", dim, 1, MAX_DIM)
        self.self_tap = check_flag("self_tap", self_tap)
        stage = Stage("conv", self.dim, self.in_channels, self.out_channels, "none", self.self_tap)
        weights = stage.draw_weights(make_module_rng(random_state))
        self.weight, self.bias = map(make_parameter, weights)

    def forward(self, fields: Tensor) -> Tensor:
        """Convolve along the hypercube's edges.

        Parameters
        ----------
        fields : Tensor of shape (n_samples, in_channels, n_vertices)
            Input fields, which are padded with zeros to `2**dim` vertices. The channel axis is
            optional for one channel.

        Returns
        -------
        Tensor of shape (n_samples, out_channels, 2**dim)
            Output fields.
        """
        fields = pad_fields(fields, self.dim, self.in_channels, self.weight.dtype)
        weight = self.weight
        # The kernels do not check shapes, so PyTorch handles parameters of any other shape.
        expected_shape = self.out_channels, self.in_channels, self.dim + self.self_tap
        has_expected_shapes = weight.shape == expected_shape and self.bias.shape == weight.shape[:1]
        if has_expected_shapes and _can_use_kernels(fields, weight, self.bias):
            return cnn_operators.apply_convolution(fields.mT, weight, self.bias, "none").mT
        return convolve_fields(fields, weight, self.bias, self.dim)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, dim={self.dim}, self_tap={self.self_tap}"


class AntipodalPool(nn.Module):
    """Merge each vertex with its antipode, which removes one dimension of the hypercube.

    Parameters
    ----------
    kind : {"max", "mean"}, default="max"
        How the two values are merged.

    Examples
    --------
    >>> import torch
    >>> AntipodalPool()(torch.tensor([[1.0, 5.0, 2.0, 3.0]]))
    tensor([[3., 5.]])
    """

    def __init__(self, kind: str = "max") -> None:
        super().__init__()
        self.kind = Pool(kind).kind

    def forward(self, fields: Tensor) -> Tensor:
        """Pool the last axis.

        Parameters
        ----------
        fields : Tensor of shape (..., 2**dim)
            Input fields.

        Returns
        -------
        Tensor of shape (..., 2**(dim - 1))
            Pooled fields.
        """
        vertex_count = fields.shape[-1]
        if vertex_count < 2 or vertex_count & (vertex_count - 1):
            raise ValueError(
                f"The last axis of fields must have a length of 2**dim with dim >= 1, not "
                f"{vertex_count}."
            )
        if not _can_use_kernels(fields):
            return pool_antipodes(fields, self.kind)
        if fields.ndim == 3 and fields.mT.is_contiguous():  # the layout of a convolution's output
            return cnn_operators.apply_pool(fields.mT, self.kind).mT
        outputs = cnn_operators.apply_pool(fields.reshape(-1, vertex_count, 1), self.kind)
        return outputs.view(*fields.shape[:-1], vertex_count // 2)

    def extra_repr(self) -> str:
        return repr(self.kind)


class CNN(NetworkModule):
    """The network of `xorcube.CNNClassifier`: layers on a hypercube, and a linear head.

    Parameters
    ----------
    layers : sequence of Conv or Pool
        The layers before the head.
    dim : int
        Dimension of the input's hypercube, which has `2**dim` vertices.
    n_outputs : int
        Number of outputs of the head.
    channels : int, default=1
        Number of input channels.
    random_state : int, Generator or RandomState, default=None
        Seeds the initial weights. None follows `torch.manual_seed`.

    Attributes
    ----------
    body : torch.nn.Sequential
        The convolutions, normalizations, activations and pools.
    head : torch.nn.Module
        The linear head. Its `weight` has the shape (n_outputs, n_channels, n_vertices), with the
        channels and vertices of the last layer.

    Examples
    --------
    >>> import torch
    >>> CNN([Conv(8), Pool()], dim=6, n_outputs=10)(torch.ones(5, 64)).shape
    torch.Size([5, 10])
    """

    architecture: CNNArchitecture

    def __init__(
        self,
        layers: Sequence[Conv | Pool],
        dim: int,
        n_outputs: int,
        channels: int = 1,
        *,
        random_state: Seed = None,
    ) -> None:
        channels = check_integer("channels", channels, 1)
        n_outputs = check_integer("n_outputs", n_outputs, 1)
        dim = check_layers(layers, dim)
        architecture = CNNArchitecture(tuple(layers), dim, channels, n_outputs)
        super().__init__(architecture, architecture.draw_weights(make_module_rng(random_state)))

    def forward(self, fields: Tensor) -> Tensor:
        """Compute the outputs.

        Parameters
        ----------
        fields : Tensor of shape (n_samples, channels, n_vertices)
            Input fields, which are padded with zeros to `2**dim` vertices. The channel axis is
            optional for one channel.

        Returns
        -------
        Tensor of shape (n_samples, n_outputs)
            The head's outputs.
        """
        return self.head(self.features(fields))

    def features(self, fields: Tensor) -> Tensor:
        """Compute the head's input.

        Parameters
        ----------
        fields : Tensor of shape (n_samples, channels, n_vertices)
            Input fields, as for `forward`.

        Returns
        -------
        Tensor of shape (n_samples, n_features)
            The flattened output of the last layer.
        """
        architecture = self.architecture
        fields = pad_fields(fields, architecture.dim, architecture.channels, self.head.weight.dtype)
        return self.body(fields).flatten(1)

    def _create_layers(self, weights: Weights) -> None:
        self.body = nn.Sequential()
        remaining_weights = iter(weights)
        for stage in self.architecture.stages[:-1]:
            layer = _create_layer(stage)
            if stage.weight_shape:
                layer.weight, layer.bias = map(make_parameter, next(remaining_weights))
            self.body.append(layer)
            if stage.activation != "none":
                self.body.append(_ACTIVATION_CLASSES[stage.activation]())
        self.head = _Head(next(remaining_weights))

    def _list_weights(self) -> TensorWeights:
        classes = CubeConv, nn.GroupNorm, _Head
        return [
            (layer.weight, layer.bias) for layer in self.modules() if isinstance(layer, classes)
        ]

    def _describe_layers(self) -> str:
        return repr(self.body)


class _Head(nn.Module):
    def __init__(self, weights: LayerWeights) -> None:
        super().__init__()
        self.weight, self.bias = map(make_parameter, weights)

    def forward(self, features: Tensor) -> Tensor:
        return apply_head(features, self.weight, self.bias)


class _LayerNorm(nn.GroupNorm):
    """A normalization with one group. Its kernels keep the convolution's memory layout."""

    def forward(self, fields: Tensor) -> Tensor:
        weights = self.weight, self.bias
        has_expected_shapes = self.weight.shape == self.bias.shape == fields.shape[1:-1]
        if has_expected_shapes and _can_use_kernels(fields, *weights):
            outputs, _ = cnn_operators.apply_normalization(fields.mT, *weights, "none", self.eps)
            return outputs.mT
        return super().forward(fields)


class _RationalTanh(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return apply_rational_tanh(x)


_ACTIVATION_CLASSES: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "rational_tanh": _RationalTanh,
}


def _can_use_kernels(fields: Tensor, *weights: Tensor) -> bool:
    """Autocast and forward-mode differentiation need the PyTorch operations."""
    tensors = fields, *weights
    return (
        all(uses_triton(tensor) and tensor.device == fields.device for tensor in tensors)
        and not torch.is_autocast_enabled(fields.device.type)
        and all(forward_ad.unpack_dual(tensor).tangent is None for tensor in tensors)
    )


def _create_layer(stage: Stage) -> nn.Module:
    if stage.kind == "conv":
        # The weights are replaced, so drawing them must not advance PyTorch's generator.
        return CubeConv(stage.inputs, stage.outputs, stage.dim, stage.self_tap, random_state=0)
    if stage.kind == "norm":
        return _LayerNorm(1, stage.outputs)
    return AntipodalPool(stage.kind.removesuffix(" pool"))
