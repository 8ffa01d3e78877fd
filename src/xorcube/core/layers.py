"""Descriptions of a hypercube CNN's layers. They hold no weights."""

from collections.abc import Sequence
from dataclasses import dataclass

from xorcube.core.hypercube import check_dim
from xorcube.utils.parameters import check_choice, check_flag, check_integer

ACTIVATION_NAMES = ("none", "relu", "leaky_relu", "tanh")


@dataclass(frozen=True)
class Conv:
    """A convolution along the hypercube's edges, with the same weights at every vertex.

    For output channel `o`, input channels `i`, axes `j` and vertex `v`, it computes::

        out[o, v] = act(b[o] + sum_i (self[o, i] x[i, v] + sum_j w[o, i, j] x[i, v ^ 2**j]))

    Parameters
    ----------
    channels : int
        The number of output channels.
    activation : {"relu", "leaky_relu", "tanh", "none"} or None, default="relu"
        The activation function. None is the same as "none".
    self_tap : bool, default=True
        Whether a vertex also reads its own value.
    normalize : bool, default=False
        Whether to apply layer normalization before the activation: each sample is standardized
        over all channels and vertices, and each channel has a trained gain and offset. Training
        and prediction compute the same function.
    """

    channels: int
    activation: str | None = "relu"
    self_tap: bool = True
    normalize: bool = False

    def __post_init__(self) -> None:
        check_integer("channels", self.channels, 1)
        check_choice("activation", self.activation, (*ACTIVATION_NAMES, None))
        check_flag("self_tap", self.self_tap)
        check_flag("normalize", self.normalize)


@dataclass(frozen=True)
class Pool:
    """Merge each vertex with its antipode, which reduces the hypercube's dimension by 1.

    Convolutions treat all vertices alike, so a network with a pool gives the same output for a
    field and for that field in reverse order.

    Parameters
    ----------
    kind : {"max", "mean"}, default="max"
        The reduction of each pair of values.
    """

    kind: str = "max"

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("max", "mean"))


def check_layers(layers: object, dim: int | None, width: int = 1) -> int:
    """Return the validated `dim`, or the smallest that fits `layers` and `width` values."""
    if not isinstance(layers, Sequence) or not all(
        isinstance(layer, Conv | Pool) for layer in layers
    ):
        raise ValueError(f"layers must be a list such as [Conv(16), Pool()], not {layers!r}.")
    min_dim = sum(isinstance(layer, Pool) for layer in layers)
    if layers and isinstance(layers[-1], Conv):  # it needs an axis after the last pool
        min_dim += 1
    dim = check_dim(dim, width, min_default_dim=min_dim)
    if dim < min_dim:
        raise ValueError(f"layers pool too often for dim={dim}: they require dim >= {min_dim}.")
    return dim
