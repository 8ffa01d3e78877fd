"""The hypercube operations as differentiable functions, for the back end and `xorcube.torch`.

Each computes on the device and in the dtype of its weights.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from xorcube.core.architecture import CNNArchitecture, LCNArchitecture
from xorcube.core.hypercube import check_field_shape

type TensorWeights = Sequence[tuple[Tensor, Tensor]]  # each layer's weight and bias


def pad_fields(fields: Tensor, dim: int, channels: int, dtype: torch.dtype) -> Tensor:
    """Validate `fields`, and pad them with zeros to (n, channels, 2**dim)."""
    if fields.ndim == 1:
        raise ValueError(
            f"fields must have a first axis of samples, but its shape is {tuple(fields.shape)}. "
            "For one sample, pass fields[None]."
        )
    check_field_shape(tuple(fields.shape), dim, channels)
    if padding := (1 << dim) - fields.shape[-1]:
        fields = functional.pad(fields, (0, padding))
    return fields.to(dtype).reshape(-1, channels, 1 << dim)


def convolve_fields(fields: Tensor, weight: Tensor, bias: Tensor, dim: int) -> Tensor:
    """Map (n, in_channels, 2**dim) to (n, out_channels, 2**dim). Tap `dim` is the self tap."""
    out_channels, in_channels, _ = weight.shape
    # With the vertex axis first, the neighbors along an axis are a swap of contiguous blocks.
    x = fields.permute(2, 0, 1).contiguous()
    total = bias
    for axis, tap in enumerate(weight.unbind(2)):
        neighbors = x if axis == dim else x.view(-1, 2, 1 << axis, x[0].numel()).flip(1)
        total = torch.addmm(total, neighbors.view(-1, in_channels), tap.T)
    return total.view(len(x), -1, out_channels).permute(1, 2, 0)


def pool_antipodes(fields: Tensor, kind: str) -> Tensor:
    """Merge each vertex with its antipode by "max" or "mean", which halves the last axis."""
    half = fields.shape[-1] // 2
    lower = fields[..., :half]
    antipodes = fields[..., half:].flip(-1)
    if kind == "mean":
        return (lower + antipodes) / 2
    # As in the CPU kernels, the whole gradient of a tie goes to the lower vertex.
    return torch.where(antipodes > lower, antipodes, lower)


def apply_rational_tanh(x: Tensor) -> Tensor:
    x = x.clamp(-3, 3)
    return x * (27 + x * x) / (27 + 9 * x * x)


def apply_head(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.linear(features, weight.flatten(1), bias)


_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": functional.relu,
    "leaky_relu": functional.leaky_relu,
    "tanh": torch.tanh,
    "rational_tanh": apply_rational_tanh,
}


def compute_cnn_features(
    architecture: CNNArchitecture, weights: TensorWeights, fields: Tensor
) -> Tensor:
    """Return the head's input, (n, n_features)."""
    x = pad_fields(fields, architecture.dim, architecture.channels, weights[0][0].dtype)
    remaining_weights = iter(weights)
    for stage in architecture.stages[:-1]:
        if stage.kind == "conv":
            weight, bias = next(remaining_weights)
            x = convolve_fields(x, weight, bias, stage.dim)
        elif stage.kind == "norm":
            x = functional.group_norm(x, 1, *next(remaining_weights))
        else:
            x = pool_antipodes(x, stage.kind.removesuffix(" pool"))
        x = _ACTIVATIONS[stage.activation](x)
    return x.flatten(1)


def compute_cnn_scores(
    architecture: CNNArchitecture, weights: TensorWeights, fields: Tensor
) -> Tensor:
    return apply_head(compute_cnn_features(architecture, weights, fields), *weights[-1])


def compute_lcn_scores(
    architecture: LCNArchitecture, weights: TensorWeights, fields: Tensor
) -> Tensor:
    x = _transpose_fields(fields, architecture.dim, weights[0][0].dtype)
    neighbors = _make_neighbor_indices(architecture.dim, x.device)
    history = [x]  # the newest field first
    for layer_number, (weight, bias) in enumerate(weights, 1):
        # Without `has_bias` the bias is zero, and must get no gradient.
        total = (bias if architecture.has_bias else bias.detach())[:, None]
        for field, tap in zip(history, weight.unbind(1)[::-1], strict=False):
            total = total + _sum_neighbors(field, neighbors, tap)
        if architecture.tanh_last or layer_number < architecture.depth:
            total = torch.tanh(total)
        history = [total, *history][: architecture.span]
    return history[0][: architecture.n_outputs].T.contiguous()


def run_episodes(
    weights: Sequence[Tensor], fields: Tensor, leak_rate: float, n_steps: int, n_slices: int
) -> Tensor:
    """Return (n, n_slices * 2**dim). `weights` are in the order of `EpisodeWeights`."""
    recurrent_weights, input_weights, bias, initial_state = weights
    dim, vertex_count = input_weights.shape
    x = _transpose_fields(fields, dim, bias.dtype)
    neighbors = _make_neighbor_indices(dim, x.device)
    history = [field[:, None].expand_as(x).contiguous() for field in initial_state]
    for step in range(n_steps):
        total = _sum_neighbors(x, neighbors ^ (step % vertex_count), input_weights)
        for tap, field in zip(recurrent_weights, history, strict=True):
            total = total + _sum_neighbors(field, neighbors, tap)
        newest = torch.lerp(history[0], torch.tanh(total) + bias[:, None], leak_rate)
        history = [newest, *history[:-1]]
    return torch.cat([field.T for field in history[:n_slices]], dim=1)


def _transpose_fields(fields: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    """Return single-channel fields as (vertex, sample)."""
    return pad_fields(fields, dim, 1, dtype)[:, 0].T.contiguous()


def _make_neighbor_indices(dim: int, device: torch.device) -> Tensor:
    """Return the neighbor of each vertex along each axis, as (vertex, axis)."""
    return torch.arange(1 << dim, device=device)[:, None] ^ 2 ** torch.arange(dim, device=device)


def _sum_neighbors(field: Tensor, neighbors: Tensor, weights: Tensor) -> Tensor:
    """Return `sum_j weights[j, v] * field[neighbors[v, j]]`, without copying the neighbors."""
    return functional.embedding_bag(neighbors, field, mode="sum", per_sample_weights=weights.T)
