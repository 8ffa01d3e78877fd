"""The weighted sum over a vertex's neighbors, with one weight per edge, and its backward pass.

Reservoirs and locally connected networks both use it. A field has the layout
`[block][sample][lane]`, with `n_rows` samples, and a block's weights are `[axis][lane]`.
"""

from xorcube.backends.numba.kernels.arithmetic import dot_rows, xor_lanes
from xorcube.backends.numba.kernels.jit import ConstFloats, Floats, inline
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
def accumulate_neighbors(
    total: Tile, weights: ConstFloats, offset: int, x: Floats, vertex: int, n_axes: int, n_rows: int
) -> Tile:
    """Return `total[v] + sum_j weights[j, v] * x[v ^ 2**j]`, for the block at `vertex`."""
    center = load_tile(x, vertex * n_rows, LANES, n_rows)
    total += load_vector(weights, offset) * xor_lanes(center, 1)
    total += load_vector(weights, offset + LANES) * xor_lanes(center, 2)
    total += load_vector(weights, offset + 2 * LANES) * xor_lanes(center, 4)
    total += load_vector(weights, offset + 3 * LANES) * xor_lanes(center, 8)
    for axis in range(LANE_BITS, n_axes):
        neighbors = load_tile(x, (vertex ^ (1 << axis)) * n_rows, LANES, n_rows)
        total += load_vector(weights, offset + axis * LANES) * neighbors
    return total


@inline
def backpropagate_neighbors(
    total: Tile, weights: ConstFloats, deltas: Floats, vertex: int, n_axes: int
) -> Tile:
    """Add the gradient of the block at `vertex` to `total`, given `deltas`, that of the sums."""
    offset = vertex * n_axes
    center = load_tile(deltas, vertex * ROWS, LANES, ROWS)
    total += xor_lanes(load_vector(weights, offset), 1) * xor_lanes(center, 1)
    total += xor_lanes(load_vector(weights, offset + LANES), 2) * xor_lanes(center, 2)
    total += xor_lanes(load_vector(weights, offset + 2 * LANES), 4) * xor_lanes(center, 4)
    total += xor_lanes(load_vector(weights, offset + 3 * LANES), 8) * xor_lanes(center, 8)
    for axis in range(LANE_BITS, n_axes):
        neighbor = vertex ^ (1 << axis)
        delta = load_tile(deltas, neighbor * ROWS, LANES, ROWS)
        total += load_vector(weights, neighbor * n_axes + axis * LANES) * delta
    return total


@inline
def add_products(gradient: Floats, offset: int, left: Tile, right: Tile) -> None:
    """Add the sum over rows of `left * right` to the vector at `offset`."""
    store_tile(gradient, offset, 0, dot_rows(load_vector(gradient, offset), left, right))


@inline
def accumulate_edge_gradient(
    gradient: Floats, x: Floats, deltas: Floats, vertex: int, n_axes: int
) -> None:
    """Add one tile's gradient of the weights of the block at `vertex` to `gradient`."""
    offset = vertex * n_axes
    delta = load_tile(deltas, vertex * ROWS, LANES, ROWS)
    start = vertex * ROWS
    add_products(gradient, offset, delta, xor_lanes(load_tile(x, start, LANES, ROWS), 1))
    add_products(gradient, offset + LANES, delta, xor_lanes(load_tile(x, start, LANES, ROWS), 2))
    add_products(
        gradient, offset + 2 * LANES, delta, xor_lanes(load_tile(x, start, LANES, ROWS), 4)
    )
    add_products(
        gradient, offset + 3 * LANES, delta, xor_lanes(load_tile(x, start, LANES, ROWS), 8)
    )
    for axis in range(LANE_BITS, n_axes):
        neighbors = load_tile(x, (vertex ^ (1 << axis)) * ROWS, LANES, ROWS)
        add_products(gradient, offset + axis * LANES, delta, neighbors)
