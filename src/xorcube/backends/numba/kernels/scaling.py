"""Elementwise scaling of table columns and of pixels."""

import math

import numpy as np

from xorcube.backends.numba.kernels.jit import ConstDoubles, ConstFloats, Floats, inline, kernel

# (means, inverse scales, magnitude above which a scaled value grows logarithmically)
Scaling = tuple[ConstDoubles, ConstDoubles, float]

type Real = float | np.float32

# The number of values that one vectorized comparison searches for a tail.
_CHUNK_SIZE = 32


@inline
def _compute_z_score(value: float, scaling: Scaling, column: int) -> float:
    mean, inverse_scale, _ = scaling
    return (value - mean[column]) * inverse_scale[column]


@inline
def scale_value(value: float, scaling: Scaling, column: int) -> float:
    linear_limit = scaling[2]
    z = _compute_z_score(value, scaling, column)
    if abs(z) <= linear_limit:
        return z
    return math.copysign(linear_limit + math.log1p(abs(z) - linear_limit), z)


@kernel
def scale_rows(rows: ConstDoubles, scaling: Scaling, out: Floats) -> None:
    """Write `scale_value` of each value to `out`.

    The logarithm prevents vectorization, so a second pass applies it to the few tail values.
    """
    width = scaling[0].size
    for start in range(0, rows.size, width):
        source = rows[start:]
        target = out[start:]
        for column in range(width):
            target[column] = _compute_z_score(source[column], scaling, column)

    linear_limit = np.float32(scaling[2])
    for start in range(0, rows.size, _CHUNK_SIZE):
        chunk = out[start : start + _CHUNK_SIZE]
        has_tail = False
        for i in range(chunk.size):
            has_tail |= abs(chunk[i]) >= linear_limit
        for i in range(chunk.size if has_tail else 0):
            if abs(chunk[i]) >= linear_limit:
                chunk[i] = scale_value(rows[start + i], scaling, (start + i) % width)


@inline
def _scale_pixels(
    planes: ConstFloats | ConstDoubles, pixel_count: int, low: Real, radius: Real, out: Floats
) -> None:
    for plane in range(planes.size // pixel_count):
        source = planes[plane * pixel_count :]
        target = out[plane * (pixel_count + 1) :]
        for i in range(pixel_count):
            target[i] = (source[i] - low) / radius - np.float32(1)


@kernel
def scale_float_pixels(
    planes: ConstFloats, pixel_count: int, low: float, radius: float, out: Floats
) -> None:
    """Write `(planes - low) / radius - 1` to `out`, skipping one value after each plane."""
    _scale_pixels(planes, pixel_count, np.float32(low), np.float32(radius), out)


@kernel
def scale_double_pixels(
    planes: ConstDoubles, pixel_count: int, low: float, radius: float, out: Floats
) -> None:
    """Do `scale_float_pixels` in float64, for pixels that float32 cannot represent."""
    _scale_pixels(planes, pixel_count, low, radius, out)
