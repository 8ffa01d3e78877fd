"""Bilinear image resampling, at coordinates that are smooth functions of the row and column."""

import math

from xorcube.backends.numba.kernels.arithmetic import clip, copy_vectors, truncate_fraction, zeros
from xorcube.backends.numba.kernels.jit import (
    ConstDoubles,
    ConstFloats,
    Doubles,
    Floats,
    inline,
    kernel,
    subroutine,
)
from xorcube.backends.numba.kernels.tiles import LANES, Tile, gather_pairs, load_vector, store_tile

# (row basis as [row][function], column basis as [column // LANES][function][column % LANES]).
# Both have the same number of functions.
Basis = tuple[ConstFloats, ConstFloats]
# (zero-padded input plane, output plane with rows padded to LANES, two vectors per function)
Scratch = tuple[Floats, Floats, Floats]

# Padding pixels per axis: one before, and two after because interpolation reads the next pixel.
BORDER = 1 + 2


@inline
def _map_to_range(uniform: float, limit: float) -> float:
    return 2 * limit * uniform - limit


@inline
def _interpolate(a: Tile, b: Tile, fraction: Tile) -> Tile:
    return a + fraction * (b - a)


@inline
def _sum_weighted_vectors(
    weights: ConstFloats, weight_start: int, vectors: ConstFloats, vector_start: int, n_vectors: int
) -> Tile:
    total = zeros(1)
    for i in range(n_vectors):
        total += weights[weight_start + i] * load_vector(vectors, vector_start + i * LANES)
    return total


@subroutine
def _warp_plane(
    scratch: Scratch, height: int, width: int, basis: Basis, coefficients: ConstFloats
) -> None:
    padded, warped, column_terms = scratch
    row_basis, column_basis = basis
    n_functions = row_basis.size // height
    padded_stride = width + BORDER
    warped_stride = warped.size // height
    for column in range(0, width, LANES):
        for i in range(2 * n_functions):
            term = _sum_weighted_vectors(
                coefficients, i * n_functions, column_basis, column * n_functions, n_functions
            )
            store_tile(column_terms, i * LANES, 0, term)
        for row in range(height):
            start = row * n_functions
            y = _sum_weighted_vectors(row_basis, start, column_terms, 0, n_functions)
            y = clip(y + 1.0, 0.0, height + 1.0)
            x = _sum_weighted_vectors(
                row_basis, start, column_terms, n_functions * LANES, n_functions
            )
            x = clip(x + 1.0, 0.0, width + 1.0)
            top = truncate_fraction(y)
            left = truncate_fraction(x)
            top_left, top_right = gather_pairs(padded, 0, padded_stride, top, left)
            bottom_left, bottom_right = gather_pairs(
                padded, padded_stride, padded_stride, top, left
            )
            top_value = _interpolate(top_left, top_right, x - left)
            bottom_value = _interpolate(bottom_left, bottom_right, x - left)
            value = _interpolate(top_value, bottom_value, y - top)
            store_tile(warped, row * warped_stride + column, 0, value)


@kernel
def invert_transforms(
    uniforms: ConstDoubles,
    limits: tuple[float, float, float],
    shifts: ConstDoubles,
    shape: tuple[int, int],
    matrices: Doubles,
) -> None:
    """Write the inverse of scale, shear, rotation and then shift to `matrices`, (n, 2, 3).

    `uniforms`, (3, n), are in [0, 1). They select each image's angle in degrees, change of scale
    and shear, within `limits` of zero. `shifts` is (n, 2), and `shape` is (height, width).
    """
    image_count = shifts.size // 2
    for image in range(image_count):
        angle = math.radians(_map_to_range(uniforms[image], limits[0]))
        scale = 1 + _map_to_range(uniforms[image_count + image], limits[1])
        shear = _map_to_range(uniforms[2 * image_count + image], limits[2])
        cos = math.cos(angle)
        sin = math.sin(angle)
        matrix = matrices[6 * image :]
        matrix[0] = cos / scale
        matrix[1] = sin / scale
        matrix[3] = (-sin - shear * cos) / scale
        matrix[4] = (cos - shear * sin) / scale
        # The shifted center maps to the center.
        row = (shape[0] - 1) / 2 + shifts[2 * image]
        column = (shape[1] - 1) / 2 + shifts[2 * image + 1]
        matrix[2] = (shape[0] - 1) / 2 - (matrix[0] * row + matrix[1] * column)
        matrix[5] = (shape[1] - 1) / 2 - (matrix[3] * row + matrix[4] * column)


@kernel
def warp_planes(
    scratch: Scratch,
    planes: Floats,
    shape: tuple[int, int, int, int],
    basis: Basis,
    coefficients: ConstFloats,
) -> None:
    """Warp `planes` of `shape` (n_images, n_channels, height, width) in place, with zero padding.

    `coefficients` holds two square matrices per image, `A` and `B`. The output pixel (r, c) is
    sampled at row `row_basis[r] @ A @ column_basis[c]`, and at the column that `B` gives likewise.
    """
    n_images, n_channels, height, width = shape
    padded, warped, _ = scratch
    warped_stride = warped.size // height
    n_coefficients = coefficients.size // n_images
    for image in range(n_images):
        for plane in range(image * n_channels, (image + 1) * n_channels):
            start = plane * height * width
            for row in range(height):
                target = (row + 1) * (width + BORDER) + 1
                copy_vectors(planes, start + row * width, LANES, padded, target, LANES, width)
            _warp_plane(scratch, height, width, basis, coefficients[image * n_coefficients :])
            for row in range(height):
                copy_vectors(
                    warped, row * warped_stride, LANES, planes, start + row * width, LANES, width
                )
