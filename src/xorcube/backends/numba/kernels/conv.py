"""Direct hypercube convolution of one sample, ROWS output channels at a time.

The weight layout is `[output // ROWS][input][tap][output % ROWS]`. There is one tap per axis,
zero-padded to at least LANE_BITS axes, then the self tap. Padding channels have zero weights.
"""

from xorcube.backends.numba.kernels.activations import apply_activation, backpropagate_activation
from xorcube.backends.numba.kernels.arithmetic import mask_lanes, xor_lanes, zeros
from xorcube.backends.numba.kernels.jit import Bits, Floats, inline, subroutine
from xorcube.backends.numba.kernels.pool import pool_tiles
from xorcube.backends.numba.kernels.table import Layer
from xorcube.backends.numba.kernels.tiles import (
    LANE_BITS,
    LANES,
    ROWS,
    Tile,
    add_row_sums,
    broadcast,
    load_tile,
    load_vector,
    store_tile,
)

# Vertices per chunk of the weight gradient. Every tap rereads the chunk, so it must fit in cache.
_CHUNK_SIZE = 4096 // ROWS


@inline
def _accumulate_taps(
    total: Tile,
    weights: Floats,
    offset: int,
    x: Floats,
    vertex: int,
    shape: tuple[int, int, int, int],
) -> Tile:
    """Add the taps of all channels of `x`, for the block at `vertex` and ROWS outputs."""
    n_channels, channel_stride, n_axes, self_tap = shape
    channel_start = 0
    for _ in range(n_channels):
        center = load_vector(x, channel_start + vertex)
        total += broadcast(weights, offset) * xor_lanes(center, 1)
        total += broadcast(weights, offset + ROWS) * xor_lanes(center, 2)
        total += broadcast(weights, offset + 2 * ROWS) * xor_lanes(center, 4)
        total += broadcast(weights, offset + 3 * ROWS) * xor_lanes(center, 8)
        for axis in range(LANE_BITS, n_axes):
            weight = broadcast(weights, offset + axis * ROWS)
            total += weight * load_vector(x, channel_start + (vertex ^ (1 << axis)))
        if self_tap:
            total += broadcast(weights, offset + n_axes * ROWS) * center
        offset += (n_axes + 1) * ROWS
        channel_start += channel_stride
    return total


@subroutine
def conv_forward(layer: Layer, parameters: Floats, x: Floats, out: Floats) -> None:
    dim = layer.dim
    n_inputs = layer.n_inputs
    n_outputs = layer.n_outputs
    activation = layer.activation
    weight_offset = layer.weight_offset
    bias_offset = layer.bias_offset
    stride = layer.output_channel_stride
    n_axes = max(dim, LANE_BITS)
    shape = (n_inputs, layer.input_channel_stride, n_axes, layer.self_tap)
    for vertex in range(0, 1 << dim, LANES):
        for output in range(0, n_outputs, ROWS):
            offset = weight_offset + output * n_inputs * (n_axes + 1)
            bias = broadcast(parameters, bias_offset + output)
            total = _accumulate_taps(bias, parameters, offset, x, vertex, shape)
            if dim < LANE_BITS:  # padding lanes must stay zero
                total = mask_lanes(total, (1 << (1 << dim)) - 1)
            store_tile(out, output * stride + vertex, stride, apply_activation(activation, total))


@subroutine
def conv_pool_forward(
    layer: Layer, pool: Layer, parameters: Floats, x: Floats, out: Floats, argmax_masks: Bits
) -> None:
    """Fuse a convolution with the next max pool, so that its output is never stored."""
    n_vertices = 1 << layer.dim
    n_inputs = layer.n_inputs
    n_axes = max(layer.dim, LANE_BITS)
    shape = (n_inputs, layer.input_channel_stride, n_axes, layer.self_tap)
    for vertex in range(0, n_vertices >> 1, LANES):
        for output in range(0, layer.n_outputs, ROWS):
            offset = layer.weight_offset + output * n_inputs * (n_axes + 1)
            bias_offset = layer.bias_offset + output
            lower = broadcast(parameters, bias_offset)
            lower = _accumulate_taps(lower, parameters, offset, x, vertex, shape)
            antipode = vertex ^ ((n_vertices - 1) & -LANES)
            upper = broadcast(parameters, bias_offset)
            upper = _accumulate_taps(upper, parameters, offset, x, antipode, shape)
            out_start = output * pool.output_channel_stride + vertex
            pool_tiles(pool, lower, upper, out_start, out, argmax_masks)


@subroutine
def transpose_weights(layer: Layer, parameters: Floats, transposed: Floats) -> None:
    """Swap the input and output axes of the weights, for `conv_backward`."""
    n_inputs = layer.n_inputs
    n_outputs = layer.n_outputs
    weight_offset = layer.weight_offset
    n_taps = max(layer.dim, LANE_BITS) + 1
    for output in range(n_outputs):
        for i in range(n_inputs):
            source = weight_offset + (output // ROWS * n_inputs + i) * n_taps * ROWS + output % ROWS
            target = (i // ROWS * n_outputs + output) * n_taps * ROWS + i % ROWS
            for tap in range(0, n_taps * ROWS, ROWS):
                transposed[target + tap] = parameters[source + tap]


@subroutine
def conv_backward(layer: Layer, transposed: Floats, x: Floats, out_gradient: Floats) -> None:
    """Overwrite `x` with its gradient.

    Flipping an axis is an involution, so this is a convolution with the transposed weights.
    """
    n_inputs = layer.n_inputs
    n_outputs = layer.n_outputs
    stride = layer.input_channel_stride
    n_axes = max(layer.dim, LANE_BITS)
    activation = layer.input_activation
    shape = (n_outputs, layer.output_channel_stride, n_axes, layer.self_tap)
    for vertex in range(0, 1 << layer.dim, LANES):
        for channel in range(0, n_inputs, ROWS):
            offset = channel * n_outputs * (n_axes + 1)
            start = channel * stride + vertex
            total = _accumulate_taps(zeros(ROWS), transposed, offset, out_gradient, vertex, shape)
            values = load_tile(x, start, stride, ROWS)
            store_tile(x, start, stride, backpropagate_activation(activation, values, total))


@inline
def _correlate_tap(
    deltas: Floats, stride: int, x: Floats, start: int, stop: int, block_mask: int, lane_mask: int
) -> Tile:
    """Sum `deltas[r, v] * x[v ^ block_mask ^ lane_mask]` per lane, for `start <= v < stop`."""
    total = zeros(ROWS)
    for vertex in range(start, stop, LANES):
        delta = load_tile(deltas, vertex, stride, ROWS)
        total += delta * xor_lanes(load_vector(x, vertex ^ block_mask), lane_mask)
    return total


@subroutine
def accumulate_conv_gradient(
    layer: Layer, x: Floats, out_gradient: Floats, gradient: Floats
) -> None:
    """Add one sample's weight and bias gradients to `gradient`."""
    dim = layer.dim
    n_inputs = layer.n_inputs
    stride = layer.output_channel_stride
    n_axes = max(dim, LANE_BITS)
    for start in range(0, 1 << dim, _CHUNK_SIZE):
        stop = min(start + _CHUNK_SIZE, 1 << dim)
        offset = layer.weight_offset
        for output in range(0, layer.n_outputs, ROWS):
            deltas = out_gradient[output * stride :]
            total = zeros(ROWS)
            for vertex in range(start, stop, LANES):
                total += load_tile(deltas, vertex, stride, ROWS)
            add_row_sums(gradient, layer.bias_offset + output, total)
            for channel in range(n_inputs):
                field = x[channel * layer.input_channel_stride :]
                for tap in range(n_axes + layer.self_tap):
                    # A constant lane mask compiles to a single shuffle.
                    if tap == 0:
                        total = _correlate_tap(deltas, stride, field, start, stop, 0, 1)
                    elif tap == 1:
                        total = _correlate_tap(deltas, stride, field, start, stop, 0, 2)
                    elif tap == 2:
                        total = _correlate_tap(deltas, stride, field, start, stop, 0, 4)
                    elif tap == 3:
                        total = _correlate_tap(deltas, stride, field, start, stop, 0, 8)
                    else:
                        block_mask = 1 << tap if tap < n_axes else 0
                        total = _correlate_tap(deltas, stride, field, start, stop, block_mask, 0)
                    add_row_sums(gradient, offset + tap * ROWS, total)
                offset += (n_axes + 1) * ROWS
