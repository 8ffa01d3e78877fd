"""The Walsh-Hadamard transform: `out[s] = sum_v (-1)**popcount(s & v) * x[v]`.

Flipping axis j of `x` negates `out[s]` wherever bit j of `s` is set. The transform is its own
inverse, up to a factor of the number of vertices.
"""

from xorcube.backends.numba.kernels.arithmetic import mask_lanes, xor_lanes, zeros
from xorcube.backends.numba.kernels.jit import Floats, inline, subroutine
from xorcube.backends.numba.kernels.tiles import LANE_BITS, LANES, Tile, load_vector, store_tile

MIN_DIM = LANE_BITS + 1
# For each axis, the mask of the lanes whose index has that bit set.
_AXIS_LANE_MASKS = (0xAAAA, 0xCCCC, 0xF0F0, 0xFF00)


@inline
def make_lane_signs(axis: int) -> Tile:
    """Return a vector with -1 in the lanes whose index has bit `axis` set, and 1 elsewhere."""
    return 1.0 - mask_lanes(zeros(1) + 2.0, _AXIS_LANE_MASKS[axis])


@inline
def _transform_lanes(x: Tile) -> Tile:
    x = xor_lanes(x, 1) + make_lane_signs(0) * x
    x = xor_lanes(x, 2) + make_lane_signs(1) * x
    x = xor_lanes(x, 4) + make_lane_signs(2) * x
    return xor_lanes(x, 8) + make_lane_signs(3) * x


@inline
def _store_radix4_butterfly(
    out: Floats, start: int, stride: int, a: Tile, b: Tile, c: Tile, d: Tile
) -> None:
    ab_sum = a + b
    ab_difference = a - b
    cd_sum = c + d
    cd_difference = c - d
    store_tile(out, start, 0, ab_sum + cd_sum)
    store_tile(out, start + stride, 0, ab_difference + cd_difference)
    store_tile(out, start + 2 * stride, 0, ab_sum - cd_sum)
    store_tile(out, start + 3 * stride, 0, ab_difference - cd_difference)


@subroutine
def apply_walsh_transform(x: Floats, out: Floats, dim: int) -> None:
    """Transform `x[:2**dim]` into `out`, which may be the same array."""
    n_vertices = 1 << dim
    stride = LANES << (2 - dim % 2)
    # The first pass covers the lane axes and one or two more, which leaves an even number.
    for vertex in range(0, n_vertices, stride):
        a = _transform_lanes(load_vector(x, vertex))
        b = _transform_lanes(load_vector(x, vertex + LANES))
        if dim % 2:
            store_tile(out, vertex, 0, a + b)
            store_tile(out, vertex + LANES, 0, a - b)
        else:
            c = _transform_lanes(load_vector(x, vertex + 2 * LANES))
            d = _transform_lanes(load_vector(x, vertex + 3 * LANES))
            _store_radix4_butterfly(out, vertex, LANES, a, b, c, d)
    while stride < n_vertices:
        for i in range(0, n_vertices >> 2, LANES):
            vertex = i + 3 * (i & -stride)  # inserts two zero bits at `stride`
            a = load_vector(out, vertex)
            b = load_vector(out, vertex + stride)
            c = load_vector(out, vertex + 2 * stride)
            d = load_vector(out, vertex + 3 * stride)
            _store_radix4_butterfly(out, vertex, stride, a, b, c, d)
        stride <<= 2
