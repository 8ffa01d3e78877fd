"""The launchers of the CNN's kernels. Fields are float32 (sample, vertex, channel).

They accept any strides and return contiguous tensors. None synchronizes with the host.
"""

import torch
import triton
from torch import Tensor

from xorcube.backends.triton.kernels import convolution, normalization, pooling

_BLOCK_ROWS = 64
_BLOCK_SIZE = 1024  # values per block of a pool or a normalization
# The weight gradient splits the rows among about this many programs, whatever the GPU. So the
# order of summation depends only on the shapes.
_TARGET_PROGRAM_COUNT = 1024
_MIN_BLOCKS_PER_SPLIT = 4


def get_dim(fields: Tensor) -> int:
    return int(fields.shape[1]).bit_length() - 1


def apply_convolution(fields: Tensor, weight: Tensor, bias: Tensor, activation: str) -> Tensor:
    return _launch_convolution(fields, weight, bias.contiguous(), activation)


def compute_convolution_gradients(
    fields: Tensor,
    weight: Tensor,
    outputs: Tensor | None,
    gradient: Tensor,
    activation: str,
    needs_input_gradient: bool,
) -> tuple[Tensor, Tensor]:
    """Return the input gradient, or an empty tensor, and the flat weight and bias gradients."""
    output_count, input_count, tap_count = weight.shape
    row_count = fields.shape[0] * fields.shape[1]
    block_columns = _get_dot_block_size(tap_count * input_count, 64)
    block_outputs = _get_dot_block_size(output_count, 32)
    column_block_count = triton.cdiv(tap_count * input_count, block_columns)
    output_block_count = triton.cdiv(output_count, block_outputs)
    row_block_count = triton.cdiv(row_count, _BLOCK_ROWS)
    max_split_count = triton.cdiv(_TARGET_PROGRAM_COUNT, column_block_count * output_block_count)
    blocks_per_split = max(triton.cdiv(row_block_count, max_split_count), _MIN_BLOCKS_PER_SPLIT)
    split_count = triton.cdiv(row_block_count, blocks_per_split)
    partial_sums = fields.new_empty((split_count, weight.numel() + output_count))
    gradient = gradient.contiguous()
    preactivation_gradient = None
    if needs_input_gradient and activation != "none":
        preactivation_gradient = torch.empty_like(gradient)
    _launch_kernel(
        convolution.compute_weight_gradient_kernel,
        (column_block_count, output_block_count, split_count),
        fields.contiguous(),
        None if outputs is None else outputs.contiguous(),
        gradient,
        preactivation_gradient,
        partial_sums,
        row_count,
        min(blocks_per_split, row_block_count),
        get_dim(fields),
        tap_count,
        INPUT_COUNT=input_count,
        OUTPUT_COUNT=output_count,
        ACTIVATION=activation,
        BLOCK_ROWS=_BLOCK_ROWS,
        BLOCK_COLUMNS=block_columns,
        BLOCK_OUTPUTS=block_outputs,
    )
    if not needs_input_gradient:
        return fields.new_empty(0), partial_sums.sum(0)
    if preactivation_gradient is not None:
        gradient = preactivation_gradient
    return _launch_convolution(gradient, weight, None, "none"), partial_sums.sum(0)


def apply_normalization(
    fields: Tensor, gain: Tensor, bias: Tensor, activation: str, epsilon: float
) -> tuple[Tensor, Tensor]:
    """Return the outputs, and each sample's mean and inverse standard deviation."""
    outputs = fields.new_empty(fields.shape)
    statistics = fields.new_empty((len(fields), 2))
    _launch_kernel(
        normalization.normalize_kernel,
        (len(fields),),
        fields.contiguous(),
        gain.contiguous(),
        bias.contiguous(),
        outputs,
        statistics,
        fields.shape[1],
        epsilon,
        ACTIVATION=activation,
        **_get_normalization_constants(fields),
    )
    return outputs, statistics


def compute_normalization_gradients(
    fields: Tensor,
    gain: Tensor,
    outputs: Tensor | None,
    statistics: Tensor,
    gradient: Tensor,
    activation: str,
) -> tuple[Tensor, Tensor]:
    """Return the input gradient, and the gain and bias gradients as (2, channel)."""
    input_gradient = fields.new_empty(fields.shape)
    partial_sums = fields.new_empty((len(fields), 2, len(gain)))
    _launch_kernel(
        normalization.compute_normalization_gradients_kernel,
        (len(fields),),
        fields.contiguous(),
        gain.contiguous(),
        None if outputs is None else outputs.contiguous(),
        statistics.contiguous(),
        gradient.contiguous(),
        input_gradient,
        partial_sums,
        fields.shape[1],
        ACTIVATION=activation,
        **_get_normalization_constants(fields),
    )
    return input_gradient, partial_sums.sum(0)


def apply_pool(fields: Tensor, kind: str) -> Tensor:
    sample_count, vertex_count, channel_count = fields.shape
    outputs = fields.new_empty((sample_count, vertex_count // 2, channel_count))
    _launch_pool(pooling.pool_kernel, kind, fields.contiguous(), outputs)
    return outputs


def compute_pool_gradient(fields: Tensor, gradient: Tensor, kind: str) -> Tensor:
    input_gradient = fields.new_empty(fields.shape)
    kernel = pooling.compute_pool_gradient_kernel
    _launch_pool(kernel, kind, fields.contiguous(), gradient.contiguous(), input_gradient)
    return input_gradient


def _launch_convolution(
    fields: Tensor, weight: Tensor, bias: Tensor | None, activation: str
) -> Tensor:
    """If `bias` is None, compute the transposed convolution."""
    sample_count, vertex_count, input_count = fields.shape
    output_count = weight.shape[1] if bias is None else weight.shape[0]
    tap_count = weight.shape[2]
    row_count = sample_count * vertex_count
    block_outputs = _get_dot_block_size(output_count, 32)
    outputs = fields.new_empty((sample_count, vertex_count, output_count))
    _launch_kernel(
        convolution.convolve_kernel,
        (triton.cdiv(row_count, _BLOCK_ROWS), triton.cdiv(output_count, block_outputs)),
        fields.contiguous(),
        weight.contiguous(),
        bias,
        outputs,
        row_count,
        get_dim(fields),
        tap_count,
        INPUT_COUNT=input_count,
        OUTPUT_COUNT=output_count,
        ACTIVATION=activation,
        IS_TRANSPOSED=bias is None,
        BLOCK_ROWS=_BLOCK_ROWS,
        BLOCK_COLUMNS=_get_dot_block_size(tap_count * input_count, 32),
        BLOCK_OUTPUTS=block_outputs,
    )
    return outputs


def _launch_pool(kernel: triton.JITFunction, kind: str, fields: Tensor, *tensors: Tensor) -> None:
    sample_count, vertex_count, channel_count = fields.shape
    _launch_kernel(
        kernel,
        (triton.cdiv(fields.numel() // 2, _BLOCK_SIZE),),
        fields,
        *tensors,
        sample_count * vertex_count // 2,
        get_dim(fields),
        CHANNEL_COUNT=channel_count,
        KIND=kind,
        BLOCK_SIZE=_BLOCK_SIZE,
    )


def _launch_kernel(
    kernel: triton.JITFunction,
    grid: tuple[int, ...],
    fields: Tensor,
    *arguments: object,
    **constants: object,
) -> None:
    if all(grid):
        with torch.cuda.device_of(fields):
            kernel[grid](fields, *arguments, **constants, num_stages=2, enable_fp_fusion=True)


def _get_dot_block_size(size: int, max_size: int) -> int:
    """`tl.dot` needs powers of two of at least 16."""
    return min(max(triton.next_power_of_2(size), 16), max_size)


def _get_normalization_constants(fields: Tensor) -> dict[str, int]:
    block_channels = min(triton.next_power_of_2(fields.shape[2]), 64)
    return {
        "CHANNEL_COUNT": fields.shape[2],
        "BLOCK_VERTICES": _BLOCK_SIZE // block_channels,
        "BLOCK_CHANNELS": block_channels,
    }
