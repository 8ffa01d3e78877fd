"""Layer normalization of (sample, vertex, channel) fields. Each program handles one sample."""

import triton
import triton.language as tl

from xorcube.backends.triton.kernels.activations import (
    apply_activation,
    load_preactivation_gradient,
)


@triton.jit
def locate_block(
    vertex_block: tl.tensor,
    channel: tl.tensor,
    vertex_count: tl.tensor,
    CHANNEL_COUNT: tl.constexpr,
    BLOCK_VERTICES: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Return the offsets and the mask of a block of this program's sample."""
    vertex = vertex_block * BLOCK_VERTICES + tl.arange(0, BLOCK_VERTICES)
    row = tl.program_id(0).to(tl.int64) * vertex_count + vertex
    offset = row[:, None] * CHANNEL_COUNT + channel[None, :]
    return offset, (vertex < vertex_count)[:, None] & (channel < CHANNEL_COUNT)[None, :]


@triton.jit(do_not_specialize=["vertex_count"])
def normalize_kernel(
    input_ptr: tl.tensor,
    gain_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    output_ptr: tl.tensor,
    statistics_ptr: tl.tensor,
    vertex_count: tl.tensor,
    epsilon: tl.tensor,
    CHANNEL_COUNT: tl.constexpr,
    ACTIVATION: tl.constexpr,
    BLOCK_VERTICES: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """Also write each sample's mean and inverse standard deviation to `statistics_ptr`."""
    vertex_block_count = tl.cdiv(vertex_count, BLOCK_VERTICES)
    # In float64, one pass gives the variance without harmful cancellation.
    total = tl.zeros((BLOCK_VERTICES, BLOCK_CHANNELS), tl.float64)
    square_total = tl.zeros((BLOCK_VERTICES, BLOCK_CHANNELS), tl.float64)
    for channel_start in range(0, CHANNEL_COUNT, BLOCK_CHANNELS):
        channel = channel_start + tl.arange(0, BLOCK_CHANNELS)
        for vertex_block in range(vertex_block_count):
            offset, mask = locate_block(
                vertex_block, channel, vertex_count, CHANNEL_COUNT, BLOCK_VERTICES
            )
            values = tl.load(input_ptr + offset, mask, other=0.0).to(tl.float64)
            total += values
            square_total += values * values
    value_count = vertex_count.to(tl.float64) * CHANNEL_COUNT
    exact_mean = tl.sum(tl.sum(total, 1), 0) / value_count
    variance = tl.sum(tl.sum(square_total, 1), 0) / value_count - exact_mean * exact_mean
    mean = exact_mean.to(tl.float32)
    scale = (1.0 / tl.sqrt(tl.abs(variance) + epsilon)).to(tl.float32)
    sample = tl.program_id(0).to(tl.int64)
    tl.store(statistics_ptr + 2 * sample, mean)
    tl.store(statistics_ptr + 2 * sample + 1, scale)
    for channel_start in range(0, CHANNEL_COUNT, BLOCK_CHANNELS):
        channel = channel_start + tl.arange(0, BLOCK_CHANNELS)
        gain = tl.load(gain_ptr + channel, channel < CHANNEL_COUNT, other=0.0)
        bias = tl.load(bias_ptr + channel, channel < CHANNEL_COUNT, other=0.0)
        for vertex_block in range(vertex_block_count):
            offset, mask = locate_block(
                vertex_block, channel, vertex_count, CHANNEL_COUNT, BLOCK_VERTICES
            )
            standardized = (tl.load(input_ptr + offset, mask, other=0.0) - mean) * scale
            outputs = apply_activation(standardized * gain[None, :] + bias[None, :], ACTIVATION)
            tl.store(output_ptr + offset, outputs, mask)


@triton.jit(do_not_specialize=["vertex_count"])
def compute_normalization_gradients_kernel(
    input_ptr: tl.tensor,
    gain_ptr: tl.tensor,
    output_ptr: tl.tensor,
    statistics_ptr: tl.tensor,
    output_gradient_ptr: tl.tensor,
    input_gradient_ptr: tl.tensor,
    partial_sum_ptr: tl.tensor,
    vertex_count: tl.tensor,
    CHANNEL_COUNT: tl.constexpr,
    ACTIVATION: tl.constexpr,
    BLOCK_VERTICES: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
) -> None:
    """The partial sums are (sample, 2, channel): the gradients of the gain and of the bias."""
    vertex_block_count = tl.cdiv(vertex_count, BLOCK_VERTICES)
    sample = tl.program_id(0).to(tl.int64)
    mean = tl.load(statistics_ptr + 2 * sample)
    scale = tl.load(statistics_ptr + 2 * sample + 1)
    gradient_total = tl.zeros((BLOCK_CHANNELS,), tl.float32)
    projection_total = tl.zeros((BLOCK_CHANNELS,), tl.float32)
    for channel_start in range(0, CHANNEL_COUNT, BLOCK_CHANNELS):
        channel = channel_start + tl.arange(0, BLOCK_CHANNELS)
        gain_total = tl.zeros((BLOCK_VERTICES, BLOCK_CHANNELS), tl.float32)
        bias_total = tl.zeros((BLOCK_VERTICES, BLOCK_CHANNELS), tl.float32)
        for vertex_block in range(vertex_block_count):
            offset, mask = locate_block(
                vertex_block, channel, vertex_count, CHANNEL_COUNT, BLOCK_VERTICES
            )
            standardized = (tl.load(input_ptr + offset, mask, other=0.0) - mean) * scale
            gradient = load_preactivation_gradient(
                output_gradient_ptr, output_ptr, offset, mask, ACTIVATION
            )
            gain_total += gradient * standardized
            bias_total += gradient
        gain_gradient = tl.sum(gain_total, 0)
        bias_gradient = tl.sum(bias_total, 0)
        channel_mask = channel < CHANNEL_COUNT
        tl.store(
            partial_sum_ptr + 2 * sample * CHANNEL_COUNT + channel, gain_gradient, channel_mask
        )
        bias_offset = (2 * sample + 1) * CHANNEL_COUNT + channel
        tl.store(partial_sum_ptr + bias_offset, bias_gradient, channel_mask)
        gain = tl.load(gain_ptr + channel, channel_mask, other=0.0)
        gradient_total += gain * bias_gradient
        projection_total += gain * gain_gradient
    value_count = vertex_count.to(tl.float32) * CHANNEL_COUNT
    mean_gradient = tl.sum(gradient_total, 0) / value_count
    mean_projection = tl.sum(projection_total, 0) / value_count
    for channel_start in range(0, CHANNEL_COUNT, BLOCK_CHANNELS):
        channel = channel_start + tl.arange(0, BLOCK_CHANNELS)
        gain = tl.load(gain_ptr + channel, channel < CHANNEL_COUNT, other=0.0)
        for vertex_block in range(vertex_block_count):
            offset, mask = locate_block(
                vertex_block, channel, vertex_count, CHANNEL_COUNT, BLOCK_VERTICES
            )
            standardized = (tl.load(input_ptr + offset, mask, other=0.0) - mean) * scale
            gradient = load_preactivation_gradient(
                output_gradient_ptr, output_ptr, offset, mask, ACTIVATION
            )
            residual = gradient * gain[None, :] - mean_gradient - standardized * mean_projection
            tl.store(input_gradient_ptr + offset, scale * residual, mask)
