"""Conversion of convolution weights to per-frequency factors, and its backward pass.

A factor is the sum of a lane term, from the first LANE_BITS axes and the self tap, and a block
term, from the other axes. It includes the `1 / 2**dim` of the inverse transform. With (input,
output) channel pairs in the order of the weights, the buffer contains

    lane terms:   [pair][lane]
    block terms:  [block][pair]

Inputs and outputs are both padded to ROWS, so that the transposed factors have the same size.
"""

from xorcube.backends.numba.kernels.arithmetic import fill_zeros, zeros
from xorcube.backends.numba.kernels.jit import Floats, inline, subroutine
from xorcube.backends.numba.kernels.table import Layer
from xorcube.backends.numba.kernels.tiles import (
    LANE_BITS,
    LANES,
    ROWS,
    add_row_sums,
    broadcast,
    load_tile,
    load_vector,
    round_up,
    store_tile,
)
from xorcube.backends.numba.kernels.walsh import make_lane_signs


def compute_factor_buffer_size(dim: int, n_inputs: int, n_outputs: int) -> int:
    n_pairs = round_up(round_up(n_inputs, ROWS) * round_up(n_outputs, ROWS), LANES)
    return n_pairs * (LANES + (1 << dim) // LANES)


@inline
def pad_channels(n_channels: int) -> int:
    return (n_channels + ROWS - 1) & -ROWS


@inline
def count_pairs(n_inputs: int, n_outputs: int) -> int:
    """Count the pairs of padded channels, and pad that to LANES."""
    return (pad_channels(n_inputs) * pad_channels(n_outputs) + LANES - 1) & -LANES


@subroutine
def write_factors(layer: Layer, weights: Floats, buffer: Floats) -> None:
    """Write the factors, and if the layer needs its input gradient also their transpose."""
    _write_factors(layer, weights, buffer[layer.factor_offset :], False)
    if layer.needs_input_gradient:
        _write_factors(layer, weights, buffer[layer.transposed_factor_offset :], True)


@inline
def _locate_pairs(layer: Layer, output: int, channel: int, is_transposed: bool) -> tuple[int, int]:
    """Return the index and the stride of the pairs of an input `channel` with ROWS outputs."""
    if is_transposed:
        tile_start = (channel & -ROWS) * pad_channels(layer.n_outputs)
        return tile_start + output * ROWS + (channel & (ROWS - 1)), ROWS
    return output * pad_channels(layer.n_inputs) + channel * ROWS, 1


@subroutine
def _write_factors(layer: Layer, weights: Floats, factors: Floats, is_transposed: bool) -> None:
    dim = layer.dim
    n_inputs = layer.n_inputs
    n_pairs = count_pairs(n_inputs, layer.n_outputs)
    scale = 1 / (1 << dim)
    block_terms = factors[LANES * n_pairs :]
    fill_zeros(block_terms, 0, n_pairs << (dim - LANE_BITS))
    for output in range(0, layer.n_outputs, ROWS):
        for channel in range(n_inputs):
            taps = (output * n_inputs + channel * ROWS) * (dim + 1)
            pair, stride = _locate_pairs(layer, output, channel, is_transposed)
            total = broadcast(weights, taps + dim * ROWS)
            for axis in range(LANE_BITS):
                total += broadcast(weights, taps + axis * ROWS) * make_lane_signs(axis)
            store_tile(factors, pair * LANES, stride * LANES, total * scale)
            # Until the loop below reads them, an axis's taps are kept in its first block.
            for axis in range(LANE_BITS, dim):
                target = block_terms[(n_pairs << (axis - LANE_BITS)) + pair :]
                source = weights[taps + axis * ROWS :]
                for row in range(ROWS):
                    target[row * stride] = source[row]

    # Each axis doubles the block count: its tap is added to one half and subtracted from the other.
    for axis in range(LANE_BITS, dim):
        half = n_pairs << (axis - LANE_BITS)
        for block in range(half - n_pairs, -1, -n_pairs):
            for pair in range(0, n_pairs, LANES):
                previous = load_vector(block_terms, block + pair)
                tap = load_vector(block_terms, half + pair) * scale
                store_tile(block_terms, block + pair, 0, previous + tap)
                store_tile(block_terms, half + block + pair, 0, previous - tap)


@subroutine
def backpropagate_factors(
    factor_gradient: Floats,
    gradient: Floats,
    dim: int,
    n_inputs: int,
    n_outputs: int,
    self_tap: int,
) -> None:
    """Add the weight gradient that `factor_gradient` implies, and overwrite that buffer."""
    n_pairs = count_pairs(n_inputs, n_outputs)
    scale = 1 / (1 << dim)
    block_terms = factor_gradient[LANES * n_pairs :]
    # Undo the doubling, which leaves each axis's gradient in its first block.
    for axis in range(dim - 1, LANE_BITS - 1, -1):
        half = n_pairs << (axis - LANE_BITS)
        for pair in range(0, n_pairs, LANES):
            tap = zeros(1)
            for i in range(pair, half, n_pairs):
                lower = load_vector(block_terms, i)
                upper = load_vector(block_terms, half + i)
                tap += lower - upper
                store_tile(block_terms, i, 0, lower + upper)
            store_tile(block_terms, half + pair, 0, tap * scale)

    for output in range(0, n_outputs, ROWS):
        for channel in range(n_inputs):
            taps = (output * n_inputs + channel * ROWS) * (dim + 1)
            pair = output * pad_channels(n_inputs) + channel * ROWS
            total = load_tile(factor_gradient, pair * LANES, LANES, ROWS) * scale
            for axis in range(LANE_BITS):
                add_row_sums(gradient, taps + axis * ROWS, total * make_lane_signs(axis))
            if self_tap:
                add_row_sums(gradient, taps + dim * ROWS, total)
            for axis in range(LANE_BITS, dim):
                target = gradient[taps + axis * ROWS :]
                source = block_terms[(n_pairs << (axis - LANE_BITS)) + pair :]
                for row in range(ROWS):
                    target[row] += source[row]
