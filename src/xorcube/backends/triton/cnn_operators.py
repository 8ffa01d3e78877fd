"""The CNN's layers as differentiable custom operators on (sample, vertex, channel) fields.

The gradient kernels are not differentiable. So with `create_graph=True`, a layer without a fused
activation, as in `xorcube.torch`, computes its gradients with PyTorch operations.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.library import custom_op
from torch.nn import functional

from xorcube.backends.torch.operations import convolve_fields, pool_antipodes
from xorcube.backends.triton import cnn_launchers

type _Gradients = tuple[Tensor | None, ...]

apply_convolution = custom_op(
    "xorcube::apply_convolution", cnn_launchers.apply_convolution, mutates_args=()
)
apply_normalization = custom_op(
    "xorcube::apply_normalization", cnn_launchers.apply_normalization, mutates_args=()
)
apply_pool = custom_op("xorcube::apply_pool", cnn_launchers.apply_pool, mutates_args=())
_compute_convolution_gradients = custom_op(
    "xorcube::compute_convolution_gradients",
    cnn_launchers.compute_convolution_gradients,
    mutates_args=(),
)
_compute_normalization_gradients = custom_op(
    "xorcube::compute_normalization_gradients",
    cnn_launchers.compute_normalization_gradients,
    mutates_args=(),
)
_compute_pool_gradient = custom_op(
    "xorcube::compute_pool_gradient", cnn_launchers.compute_pool_gradient, mutates_args=()
)


@apply_convolution.register_fake
def _allocate_convolution_outputs(fields: Tensor, weight: Tensor, *_: object) -> Tensor:
    return fields.new_empty((*fields.shape[:2], weight.shape[0]))


@_compute_convolution_gradients.register_fake
def _allocate_convolution_gradients(
    fields: Tensor,
    weight: Tensor,
    outputs: Tensor | None,
    gradient: Tensor,
    activation: str,
    needs_input_gradient: bool,
) -> tuple[Tensor, Tensor]:
    input_gradient = fields.new_empty(fields.shape if needs_input_gradient else 0)
    return input_gradient, fields.new_empty(weight.numel() + weight.shape[0])


@apply_normalization.register_fake
def _allocate_normalization_outputs(fields: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return fields.new_empty(fields.shape), fields.new_empty((fields.shape[0], 2))


@_compute_normalization_gradients.register_fake
def _allocate_normalization_gradients(fields: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return fields.new_empty(fields.shape), fields.new_empty((2, fields.shape[2]))


@apply_pool.register_fake
def _allocate_pool_outputs(fields: Tensor, kind: str) -> Tensor:
    sample_count, vertex_count, channel_count = fields.shape
    return fields.new_empty((sample_count, vertex_count // 2, channel_count))


@_compute_pool_gradient.register_fake
def _allocate_pool_gradient(fields: Tensor, *_: object) -> Tensor:
    return fields.new_empty(fields.shape)


def _save_convolution_context(
    ctx: FunctionCtx, inputs: tuple[Tensor, Tensor, Tensor, str], output: Tensor
) -> None:
    *tensors, ctx.activation = inputs
    # An output that is not saved can be modified in place, as by `nn.ReLU(inplace=True)`.
    ctx.save_for_backward(*tensors, None if ctx.activation == "none" else output)


def _backpropagate_convolution(ctx: FunctionCtx, gradient: Tensor) -> _Gradients:
    fields, weight, bias, outputs = ctx.saved_tensors
    if torch.is_grad_enabled() and ctx.activation == "none":
        function = partial(convolve_fields, dim=cnn_launchers.get_dim(fields))
        gradients = _backpropagate_with_graph(function, gradient, fields, weight, bias)
        return *gradients, None
    needs_input_gradient = ctx.needs_input_grad[0]
    input_gradient, parameter_gradient = _compute_convolution_gradients(
        fields, weight, outputs, gradient, ctx.activation, needs_input_gradient
    )
    weight_gradient, bias_gradient = parameter_gradient.split([weight.numel(), bias.numel()])
    if not needs_input_gradient:
        input_gradient = None
    return input_gradient, weight_gradient.view(weight.shape), bias_gradient, None


def _save_normalization_context(
    ctx: FunctionCtx,
    inputs: tuple[Tensor, Tensor, Tensor, str, float],
    output: tuple[Tensor, Tensor],
) -> None:
    *tensors, ctx.activation, ctx.epsilon = inputs
    outputs, statistics = output
    ctx.mark_non_differentiable(statistics)
    ctx.set_materialize_grads(False)  # a zero gradient of `statistics` would cost a launch
    ctx.save_for_backward(*tensors, None if ctx.activation == "none" else outputs, statistics)


def _backpropagate_normalization(
    ctx: FunctionCtx, gradient: Tensor | None, statistics_gradient: None
) -> _Gradients:
    if gradient is None:
        return (None,) * 5
    fields, gain, bias, outputs, statistics = ctx.saved_tensors
    if torch.is_grad_enabled() and ctx.activation == "none":
        gradients = _backpropagate_with_graph(
            lambda x, *weights: functional.group_norm(x.contiguous(), 1, *weights, ctx.epsilon),
            gradient,
            fields,
            gain,
            bias,
        )
        return *gradients, None, None
    input_gradient, parameter_gradients = _compute_normalization_gradients(
        fields, gain, outputs, statistics, gradient, ctx.activation
    )
    return input_gradient, *parameter_gradients.unbind(), None, None


def _save_pool_context(ctx: FunctionCtx, inputs: tuple[Tensor, str], output: Tensor) -> None:
    fields, ctx.kind = inputs
    ctx.save_for_backward(fields)


def _backpropagate_pool(ctx: FunctionCtx, gradient: Tensor) -> _Gradients:
    [fields] = ctx.saved_tensors
    if torch.is_grad_enabled():
        gradients = _backpropagate_with_graph(
            lambda x: pool_antipodes(x, ctx.kind), gradient, fields
        )
        return *gradients, None
    return _compute_pool_gradient(fields, gradient, ctx.kind), None


def _backpropagate_with_graph(
    function: Callable[..., Tensor], gradient: Tensor, fields: Tensor, *weights: Tensor
) -> _Gradients:
    """Differentiate `function`, whose input and output are (sample, channel, vertex)."""
    _, compute_gradients = torch.func.vjp(function, fields.mT, *weights)
    input_gradient, *weight_gradients = compute_gradients(gradient.mT.contiguous())
    return input_gradient.mT, *weight_gradients


apply_convolution.register_autograd(
    _backpropagate_convolution, setup_context=_save_convolution_context
)
apply_normalization.register_autograd(
    _backpropagate_normalization, setup_context=_save_normalization_context
)
apply_pool.register_autograd(_backpropagate_pool, setup_context=_save_pool_context)
