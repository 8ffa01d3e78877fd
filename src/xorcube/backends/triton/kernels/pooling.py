"""The antipodal pools of (sample, vertex, channel) fields. `dim` is that of the input."""

import triton
import triton.language as tl


@triton.jit
def locate_antipodes(
    index: tl.tensor, dim: tl.tensor, CHANNEL_COUNT: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return the offsets of the lower vertex and of its antipode, for an index of the output."""
    output_row = index // CHANNEL_COUNT
    channel = index % CHANNEL_COUNT
    vertex_count = (1 << dim).to(tl.int64)
    vertex = output_row & (vertex_count // 2 - 1)
    row = 2 * output_row - vertex
    return row * CHANNEL_COUNT + channel, (row ^ (vertex_count - 1)) * CHANNEL_COUNT + channel


@triton.jit(do_not_specialize=["output_row_count", "dim"])
def pool_kernel(
    input_ptr: tl.tensor,
    output_ptr: tl.tensor,
    output_row_count: tl.tensor,
    dim: tl.tensor,
    CHANNEL_COUNT: tl.constexpr,
    KIND: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    index = tl.program_id(0).to(tl.int64) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = index < output_row_count.to(tl.int64) * CHANNEL_COUNT
    lower_offset, antipode_offset = locate_antipodes(index, dim, CHANNEL_COUNT)
    lower = tl.load(input_ptr + lower_offset, mask, other=0.0)
    antipode = tl.load(input_ptr + antipode_offset, mask, other=0.0)
    if KIND == "mean":
        tl.store(output_ptr + index, 0.5 * (lower + antipode), mask)
    else:
        tl.store(output_ptr + index, tl.where(antipode > lower, antipode, lower), mask)


@triton.jit(do_not_specialize=["output_row_count", "dim"])
def compute_pool_gradient_kernel(
    input_ptr: tl.tensor,
    output_gradient_ptr: tl.tensor,
    input_gradient_ptr: tl.tensor,
    output_row_count: tl.tensor,
    dim: tl.tensor,
    CHANNEL_COUNT: tl.constexpr,
    KIND: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    index = tl.program_id(0).to(tl.int64) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = index < output_row_count.to(tl.int64) * CHANNEL_COUNT
    lower_offset, antipode_offset = locate_antipodes(index, dim, CHANNEL_COUNT)
    gradient = tl.load(output_gradient_ptr + index, mask, other=0.0)
    if KIND == "mean":
        lower_gradient = 0.5 * gradient
        antipode_gradient = lower_gradient
    else:
        lower = tl.load(input_ptr + lower_offset, mask, other=0.0)
        antipode = tl.load(input_ptr + antipode_offset, mask, other=0.0)
        # As in the CPU kernels, the whole gradient of a tie goes to the lower vertex.
        lower_gradient = tl.where(antipode > lower, 0.0, gradient)
        antipode_gradient = tl.where(antipode > lower, gradient, 0.0)
    tl.store(input_gradient_ptr + lower_offset, lower_gradient, mask)
    tl.store(input_gradient_ptr + antipode_offset, antipode_gradient, mask)
