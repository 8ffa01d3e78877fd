"""The stream kernels as differentiable PyTorch operators."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from xorcube.backends.triton import stream_launchers


def run_streams(
    weights: Sequence[Tensor], inputs: Tensor, leak_rate: float, n_slices: int
) -> Tensor:
    """Compute `backends.torch.streams.run_streams`, with a gradient only for `inputs`."""
    features, _ = run_streams_operator(inputs, *weights, leak_rate, n_slices)
    return features


def _allocate_outputs(
    inputs: Tensor,
    recurrent: Tensor,
    input_weights: Tensor,
    bias: Tensor,
    initial_state: Tensor,
    leak_rate: float,
    n_slices: int,
) -> tuple[Tensor, Tensor]:
    stream_count, step_count, _ = inputs.shape
    vertex_count = bias.shape[0]
    features = inputs.new_empty(stream_count, step_count, n_slices * vertex_count)
    return features, inputs.new_empty(stream_count, step_count, vertex_count)


@torch.library.custom_op("xorcube::run_streams", mutates_args=())
def run_streams_operator(
    inputs: Tensor,
    recurrent: Tensor,
    input_weights: Tensor,
    bias: Tensor,
    initial_state: Tensor,
    leak_rate: float,
    n_slices: int,
) -> tuple[Tensor, Tensor]:
    """Return the features, and each step's tanh for the backward pass."""
    weights = recurrent.contiguous(), input_weights.contiguous(), bias.contiguous()
    features, activations = _allocate_outputs(inputs, *weights, initial_state, leak_rate, n_slices)
    if features.numel():
        stream_count, step_count, _ = inputs.shape
        stream_launchers.run_segments(
            stream_launchers.ReservoirTensors(*weights, leak_rate, n_slices),
            step_count * torch.arange(stream_count + 1, device=inputs.device),
            inputs.contiguous(),
            initial_state,
            features=features,
            activations=activations,
        )
    return features, activations


@torch.library.custom_op("xorcube::backpropagate_streams", mutates_args=())
def _backpropagate_streams(
    feature_grad: Tensor, activations: Tensor, recurrent: Tensor, leak_rate: float
) -> Tensor:
    if not activations.numel():
        return activations.new_empty(activations.shape)
    return stream_launchers.backpropagate_streams(
        feature_grad.contiguous(), activations.contiguous(), recurrent.contiguous(), leak_rate
    )


@_backpropagate_streams.register_fake
def _allocate_sum_grad(
    feature_grad: Tensor, activations: Tensor, recurrent: Tensor, leak_rate: float
) -> Tensor:
    return activations.new_empty(activations.shape)


def _save_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    _, recurrent, input_weights, _, _, ctx.leak_rate, _ = inputs
    # The tanh stays differentiable, so that a second derivative raises instead of omitting a term.
    ctx.save_for_backward(output[1], recurrent, input_weights)


def _compute_input_grad(
    ctx: Any, feature_grad: Tensor, activation_grad: Tensor
) -> tuple[Tensor | None, ...]:
    activations, recurrent, input_weights = ctx.saved_tensors
    sum_grad = _backpropagate_streams(feature_grad, activations, recurrent, ctx.leak_rate)
    return sum_grad @ input_weights.T, None, None, None, None, None, None


run_streams_operator.register_fake(_allocate_outputs)
run_streams_operator.register_autograd(_compute_input_grad, setup_context=_save_context)
