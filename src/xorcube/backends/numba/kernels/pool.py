"""Antipodal pooling of one sample.

Each vertex in the lower half of the hypercube is pooled with its antipode in the upper half. The
antipodes of a block are another block with its lanes reversed.
"""

from xorcube.backends.numba.kernels.activations import apply_activation, backpropagate_activation
from xorcube.backends.numba.kernels.arithmetic import (
    mask_lanes,
    select_greater,
    store_comparison_mask,
    xor_lanes,
)
from xorcube.backends.numba.kernels.jit import Bits, Floats, inline, subroutine
from xorcube.backends.numba.kernels.table import MAX_POOL, Layer
from xorcube.backends.numba.kernels.tiles import (
    LANE_BITS,
    LANES,
    ROWS,
    Tile,
    load_tile,
    load_vector,
    store_tile,
)


@inline
def _reverse_lanes(tile: Tile, n_vertices: int) -> Tile:
    return xor_lanes(tile, LANES - 1) if n_vertices >= LANES else xor_lanes(tile, n_vertices - 1)


@inline
def pool_tiles(
    layer: Layer, lower: Tile, upper: Tile, start: int, out: Floats, argmax_masks: Bits
) -> None:
    """Pool ROWS channels of block `lower` with its antipodal block `upper` into `out[start:]`.

    A max pool also sets a bit in `argmax_masks` for each lane whose antipode is greater.
    """
    n_vertices = 1 << layer.dim
    stride = layer.output_channel_stride
    antipodes = _reverse_lanes(upper, n_vertices)
    if layer.kind == MAX_POOL:
        store_comparison_mask(
            argmax_masks, start >> LANE_BITS, stride >> LANE_BITS, antipodes, lower
        )
        pooled = apply_activation(
            layer.activation, select_greater(antipodes, lower, antipodes, lower)
        )
    else:
        pooled = (lower + antipodes) * 0.5
    if n_vertices <= LANES:  # padding lanes must stay zero
        pooled = mask_lanes(pooled, (1 << (n_vertices // 2)) - 1)
    store_tile(out, start, stride, pooled)


@subroutine
def pool_forward(layer: Layer, x: Floats, out: Floats, argmax_masks: Bits) -> None:
    n_vertices = 1 << layer.dim
    stride = layer.input_channel_stride
    for channel in range(0, layer.n_inputs, ROWS):
        for vertex in range(0, n_vertices >> 1, LANES):
            lower = load_tile(x, channel * stride + vertex, stride, ROWS)
            antipode = vertex ^ ((n_vertices - 1) & -LANES)
            upper = load_tile(x, channel * stride + antipode, stride, ROWS)
            out_start = channel * layer.output_channel_stride + vertex
            pool_tiles(layer, lower, upper, out_start, out, argmax_masks)


@subroutine
def pool_backward(layer: Layer, x: Floats, out_gradient: Floats, argmax_masks: Bits) -> None:
    """Overwrite `x` with its gradient."""
    n_vertices = 1 << layer.dim
    is_max_pool = layer.kind == MAX_POOL
    activation = layer.input_activation
    antipode_mask = (n_vertices - 1) & -LANES
    for channel in range(layer.n_inputs):
        input_start = channel * layer.input_channel_stride
        output_start = channel * layer.output_channel_stride
        channel_masks = argmax_masks[output_start >> LANE_BITS :]
        for vertex in range(0, n_vertices >> 1, LANES):
            lower_start = input_start + vertex
            upper_start = input_start + (vertex ^ antipode_mask)
            delta = load_vector(out_gradient, output_start + vertex)
            if is_max_pool:
                argmax_mask = channel_masks[vertex >> LANE_BITS]
                upper = mask_lanes(delta, argmax_mask)
                lower = delta - upper
                upper = _reverse_lanes(upper, n_vertices)
            else:
                half = delta * 0.5
                lower = backpropagate_activation(activation, load_vector(x, lower_start), half)
                upper = backpropagate_activation(
                    activation, load_vector(x, upper_start), _reverse_lanes(half, n_vertices)
                )
            if n_vertices <= LANES:  # both halves are in one vector
                store_tile(x, lower_start, 0, lower + upper)
            else:
                store_tile(x, lower_start, 0, lower)
                store_tile(x, upper_start, 0, upper)
