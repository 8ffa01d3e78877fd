"""The LCN on the Triton kernels, as a custom operator.

Each layer takes one launch in each direction, and one more launch computes all weight gradients.
Nothing synchronizes or copies from the host, so a CUDA graph can capture both passes.
"""

from typing import Any

import torch
from torch import Tensor

from xorcube.backends.torch import operations
from xorcube.backends.torch.operations import TensorWeights
from xorcube.backends.triton.kernels import lcn as kernels
from xorcube.backends.triton.kernels.neighbors import (
    count_blocks,
    count_vertex_blocks,
    get_block_constants,
)
from xorcube.backends.triton.operands import check_operand
from xorcube.core.architecture import LCNArchitecture


def compute_lcn_scores(
    architecture: LCNArchitecture, weights: TensorWeights, fields: Tensor
) -> Tensor:
    """Compute `operations.compute_lcn_scores` for float32 weights."""
    fields = operations.pad_fields(fields, architecture.dim, 1, torch.float32).squeeze(1)
    layer_weights = [weight for weight, _ in weights]
    biases = [bias for _, bias in weights]
    is_training = torch.is_grad_enabled() and any(
        tensor.requires_grad for tensor in [fields, *layer_weights, *biases]
    )
    scores, _ = run_lcn(
        fields,
        layer_weights,
        biases,
        architecture.tanh_last,
        architecture.has_bias,
        architecture.n_outputs,
        is_training,
    )
    return scores


@torch.library.custom_op("xorcube::run_lcn", mutates_args=())
def run_lcn(
    fields: Tensor,
    weights: list[Tensor],
    biases: list[Tensor],
    tanh_last: bool,
    has_bias: bool,
    n_outputs: int,
    is_training: bool,
) -> tuple[Tensor, Tensor]:
    """Return the scores and the history, which holds all fields only if `is_training` is True.

    `fields` has the shape (n, 2**dim). The biases are always added, and their gradient is zero if
    `has_bias` is False.
    """
    scores, history = _allocate_outputs(
        fields, weights, biases, tanh_last, has_bias, n_outputs, is_training
    )
    slot_count, vertex_count, sample_count = history.shape
    dim, span, _ = weights[0].shape
    constants = get_block_constants(dim)
    history[0] = fields.T
    device = fields.device
    with torch.cuda.device_of(fields):
        for layer, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            weight = check_operand(f"weights[{layer}]", weight, (dim, span, 1 << dim), device)
            bias = check_operand(f"biases[{layer}]", bias, (vertex_count,), device)
            has_tanh = tanh_last or layer < len(weights) - 1
            kernels.run_layer[count_blocks(dim, sample_count),](
                history, weight, bias, sample_count, slot_count, span, layer, int(has_tanh),
                **constants, enable_fp_fusion=True,
            )  # fmt: skip
    scores.copy_(history[len(weights) % slot_count, :n_outputs].T)
    return scores, history


def _allocate_outputs(
    fields: Tensor,
    weights: list[Tensor],
    biases: list[Tensor],
    tanh_last: bool,
    has_bias: bool,
    n_outputs: int,
    is_training: bool,
) -> tuple[Tensor, Tensor]:
    _, span, vertex_count = weights[0].shape
    sample_count = fields.shape[0]
    slot_count = 1 + (len(weights) if is_training else min(span, len(weights)))
    history = fields.new_empty((slot_count, vertex_count, sample_count), dtype=torch.float32)
    return history.new_empty((sample_count, n_outputs)), history


@torch.library.custom_op("xorcube::compute_lcn_deltas", mutates_args=())
def compute_lcn_deltas(
    score_gradient: Tensor, history: Tensor, weights: Tensor, tanh_last: bool
) -> Tensor:
    """Return the gradient of each field before its tanh, in the shape of `history`.

    `weights` are stacked over the layers, because `is_grads_batched` supports no list of tensors.
    """
    depth, dim, span, _ = weights.shape
    sample_count, n_outputs = score_gradient.shape
    constants = get_block_constants(dim)
    history = history.contiguous()
    deltas = torch.zeros_like(history)
    output_delta = score_gradient.T
    if tanh_last:
        output_delta = output_delta * (1 - history[-1, :n_outputs].square())
    deltas[-1, :n_outputs] = output_delta
    with torch.cuda.device_of(history):
        for layer in reversed(range(depth)):
            kernels.backpropagate_layer[count_blocks(dim, sample_count), min(span, layer + 1)](
                history, deltas, weights[layer].contiguous(), sample_count, span, layer,
                **constants, enable_fp_fusion=True,
            )  # fmt: skip
    return deltas


def _allocate_deltas(
    score_gradient: Tensor, history: Tensor, weights: Tensor, tanh_last: bool
) -> Tensor:
    return history.new_empty(history.shape)


@torch.library.custom_op("xorcube::compute_lcn_weight_gradients", mutates_args=())
def compute_lcn_weight_gradients(
    history: Tensor, deltas: Tensor, dim: int, span: int, has_bias: bool
) -> tuple[Tensor, Tensor]:
    """Return the gradients of the weights and of the biases, each stacked over the layers."""
    weight_gradients, bias_gradients = _allocate_weight_gradients(
        history, deltas, dim, span, has_bias
    )
    with torch.cuda.device_of(history):
        kernels.compute_weight_gradients[count_vertex_blocks(dim), len(weight_gradients), span](
            history.contiguous(), deltas.contiguous(), weight_gradients, bias_gradients,
            history.shape[2], span, **get_block_constants(dim), enable_fp_fusion=True,
        )  # fmt: skip
    if not has_bias:
        # Zeros take one launch. For None, autograd would fill each view of a flat tensor in turn.
        bias_gradients.zero_()
    return weight_gradients, bias_gradients


def _allocate_weight_gradients(
    history: Tensor, deltas: Tensor, dim: int, span: int, has_bias: bool
) -> tuple[Tensor, Tensor]:
    field_count, vertex_count, _ = history.shape
    depth = field_count - 1
    weight_gradients = history.new_empty((depth, dim, span, vertex_count))
    return weight_gradients, history.new_empty((depth, vertex_count))


def _save_history(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    _, weights, _, ctx.tanh_last, ctx.has_bias, _, ctx.is_training = inputs
    _, history = output
    ctx.mark_non_differentiable(history)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(history, *weights)


def _compute_gradients(
    ctx: Any, score_gradient: Tensor | None, history_gradient: None
) -> tuple[Any, ...]:
    if not ctx.is_training:
        raise RuntimeError("The backward pass of run_lcn requires is_training=True, not False.")
    history, *weights = ctx.saved_tensors
    needs_field_gradient, needs_weight_gradients, needs_bias_gradients, *_ = ctx.needs_input_grad
    field_gradient = None
    weight_gradients = [None] * len(weights)
    bias_gradients = [None] * len(weights)
    if score_gradient is not None:
        deltas = compute_lcn_deltas(score_gradient, history, torch.stack(weights), ctx.tanh_last)
        if needs_field_gradient:
            field_gradient = deltas[0].T.contiguous()
        if any(needs_weight_gradients) or any(needs_bias_gradients):
            dim, span, _ = weights[0].shape
            stacked_gradients = compute_lcn_weight_gradients(
                history, deltas, dim, span, ctx.has_bias
            )
            weight_gradients, bias_gradients = map(list, map(torch.unbind, stacked_gradients))
    return field_gradient, weight_gradients, bias_gradients, None, None, None, None


run_lcn.register_fake(_allocate_outputs)
compute_lcn_deltas.register_fake(_allocate_deltas)
compute_lcn_weight_gradients.register_fake(_allocate_weight_gradients)
run_lcn.register_autograd(_compute_gradients, setup_context=_save_history)
