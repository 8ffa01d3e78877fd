"""The convolution as an implicit GEMM, and its gradients.

Fields are contiguous (sample, vertex, channel), indexed as (row, channel). A row's neighbor along
an axis is `row ^ (1 << axis)`, in the same sample. The GEMM reduces over the columns of the
unfolded input, `tap * INPUT_COUNT + channel`. Weights are contiguous (output, input, tap).
"""

import triton
import triton.language as tl

from xorcube.backends.triton.kernels.activations import (
    apply_activation,
    load_preactivation_gradient,
)


@triton.jit
def load_unfolded_input(
    input_ptr: tl.tensor,
    row: tl.tensor,
    column: tl.tensor,
    mask: tl.tensor,
    dim: tl.tensor,
    INPUT_COUNT: tl.constexpr,
) -> tl.tensor:
    tap = (column // INPUT_COUNT) & 31  # a masked column must not cause an undefined shift
    axis_bit = (1 << tap) & ((1 << dim) - 1)  # zero for the self tap, whose index is `dim`
    source_row = row[:, None] ^ axis_bit.to(tl.int64)[None, :]
    offset = source_row * INPUT_COUNT + (column % INPUT_COUNT)[None, :]
    return tl.load(input_ptr + offset, mask, other=0.0)


@triton.jit(do_not_specialize=["row_count", "dim", "tap_count"])
def convolve_kernel(
    input_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    output_ptr: tl.tensor,
    row_count: tl.tensor,
    dim: tl.tensor,
    tap_count: tl.tensor,
    INPUT_COUNT: tl.constexpr,
    OUTPUT_COUNT: tl.constexpr,
    ACTIVATION: tl.constexpr,
    IS_TRANSPOSED: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr,
    BLOCK_OUTPUTS: tl.constexpr,
) -> None:
    """XOR is its own inverse, so `IS_TRANSPOSED`, without a bias, gives the input gradient."""
    row = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    output = tl.program_id(1).to(tl.int64) * BLOCK_OUTPUTS + tl.arange(0, BLOCK_OUTPUTS)
    row_mask = row < row_count
    output_mask = output < OUTPUT_COUNT
    column_count = tap_count * INPUT_COUNT
    total = tl.zeros((BLOCK_ROWS, BLOCK_OUTPUTS), tl.float32)
    for block_index in range(tl.cdiv(column_count, BLOCK_COLUMNS)):
        column = block_index * BLOCK_COLUMNS + tl.arange(0, BLOCK_COLUMNS)
        column_mask = column < column_count
        channel = (column % INPUT_COUNT).to(tl.int64)
        if IS_TRANSPOSED:
            channel_pair = channel[:, None] * OUTPUT_COUNT + output[None, :]
        else:
            channel_pair = channel[:, None] + output[None, :] * INPUT_COUNT
        weight_offset = channel_pair * tap_count + (column // INPUT_COUNT)[:, None]
        weight_mask = column_mask[:, None] & output_mask[None, :]
        weight = tl.load(weight_ptr + weight_offset, weight_mask, other=0.0)
        input_mask = row_mask[:, None] & column_mask[None, :]
        inputs = load_unfolded_input(input_ptr, row, column, input_mask, dim, INPUT_COUNT)
        total = tl.dot(inputs, weight, total, input_precision="tf32x3")
    if not IS_TRANSPOSED:
        total += tl.load(bias_ptr + output, output_mask, other=0.0)[None, :]
    offset = row[:, None] * OUTPUT_COUNT + output[None, :]
    mask = row_mask[:, None] & output_mask[None, :]
    tl.store(output_ptr + offset, apply_activation(total, ACTIVATION), mask)


@triton.jit(do_not_specialize=["row_count", "blocks_per_split", "dim", "tap_count"])
def compute_weight_gradient_kernel(
    input_ptr: tl.tensor,
    output_ptr: tl.tensor,
    output_gradient_ptr: tl.tensor,
    preactivation_gradient_ptr: tl.tensor,
    partial_sum_ptr: tl.tensor,
    row_count: tl.tensor,
    blocks_per_split: tl.tensor,
    dim: tl.tensor,
    tap_count: tl.tensor,
    INPUT_COUNT: tl.constexpr,
    OUTPUT_COUNT: tl.constexpr,
    ACTIVATION: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_COLUMNS: tl.constexpr,
    BLOCK_OUTPUTS: tl.constexpr,
) -> None:
    """Write the flat weight gradient and then the bias gradient, for each split of the rows.

    Unless `preactivation_gradient_ptr` is None, also write the gradient before the activation.
    Only the programs of the first column block write that gradient and the bias gradient.
    """
    is_first_column_block = tl.program_id(0) == 0
    stored_row_count = tl.where(is_first_column_block, row_count, 0)
    column = tl.program_id(0) * BLOCK_COLUMNS + tl.arange(0, BLOCK_COLUMNS)
    output = tl.program_id(1).to(tl.int64) * BLOCK_OUTPUTS + tl.arange(0, BLOCK_OUTPUTS)
    split_index = tl.program_id(2).to(tl.int64)
    column_count = tap_count * INPUT_COUNT
    column_mask = column < column_count
    output_mask = output < OUTPUT_COUNT
    weight_total = tl.zeros((BLOCK_COLUMNS, BLOCK_OUTPUTS), tl.float32)
    bias_total = tl.zeros((BLOCK_ROWS, BLOCK_OUTPUTS), tl.float32)
    for block_index in range(blocks_per_split):
        row = (split_index * blocks_per_split + block_index) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
        row_mask = row < row_count
        offset = row[:, None] * OUTPUT_COUNT + output[None, :]
        mask = row_mask[:, None] & output_mask[None, :]
        gradient = load_preactivation_gradient(
            output_gradient_ptr, output_ptr, offset, mask, ACTIVATION
        )
        if preactivation_gradient_ptr is not None:
            store_mask = (row < stored_row_count)[:, None] & output_mask[None, :]
            tl.store(preactivation_gradient_ptr + offset, gradient, store_mask)
        input_mask = row_mask[:, None] & column_mask[None, :]
        inputs = load_unfolded_input(input_ptr, row, column, input_mask, dim, INPUT_COUNT)
        weight_total = tl.dot(tl.trans(inputs), gradient, weight_total, input_precision="tf32x3")
        bias_total += gradient
    weight_count = column_count.to(tl.int64) * OUTPUT_COUNT
    split_ptr = partial_sum_ptr + split_index * (weight_count + OUTPUT_COUNT)
    column_offset = column % INPUT_COUNT * tap_count + column // INPUT_COUNT
    weight_offset = column_offset[:, None] + output[None, :] * column_count
    tl.store(split_ptr + weight_offset, weight_total, column_mask[:, None] & output_mask[None, :])
    bias_gradient = tl.sum(bias_total, 0)
    if is_first_column_block:
        tl.store(split_ptr + weight_count + output, bias_gradient, output_mask)
