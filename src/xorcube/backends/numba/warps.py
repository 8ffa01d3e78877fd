"""Affine and elastic warps, expressed as coefficients of the warp kernel's basis functions."""

import functools

import numpy as np

from xorcube.backends.numba.kernels.tiles import LANES, round_up
from xorcube.backends.numba.kernels.warp import BORDER, Basis, invert_transforms, warp_planes
from xorcube.utils.typing import Array, Doubles, Floats

# The number of evenly spaced control points of an elastic warp, along each axis.
ELASTIC_GRID_SIZE = 4


def compute_affine_matrices(
    uniforms: Doubles, limits: tuple[float, float, float], shifts: Array, shape: tuple[int, int]
) -> Doubles:
    """Return the `matrices` of `warp_images`. `invert_transforms` describes the parameters."""
    matrices = np.empty((len(shifts), 2, 3))
    flat_shifts = shifts.astype(np.float64).ravel()
    invert_transforms(uniforms.ravel(), limits, flat_shifts, shape, matrices.ravel())
    return matrices


def warp_images(planes: Floats, matrices: Doubles, displacements: Doubles | None) -> None:
    """Resample contiguous `planes`, (n, channels, height, width), in place, with zero padding.

    `matrices`, (n, 2, 3), map an output pixel's (row, column, 1) to its source coordinates.
    `displacements`, (n, 2, ELASTIC_GRID_SIZE, ELASTIC_GRID_SIZE), are added to those.
    """
    image_count, _, height, width = planes.shape
    function_count = 2 if displacements is None else 2 + ELASTIC_GRID_SIZE
    # The last two axes index the basis functions of the row and of the column.
    coefficients = np.zeros((image_count, 2, function_count, function_count), np.float32)
    coefficients[..., 1, 0] = matrices[..., 0]
    coefficients[..., 0, :2] = matrices[..., :0:-1]
    if displacements is not None:
        coefficients[..., 2:, 2:] = displacements
    scratch = (
        np.zeros((height + BORDER) * (width + BORDER), np.float32),
        np.empty(height * round_up(width, LANES), np.float32),
        np.empty(2 * function_count * LANES, np.float32),
    )
    basis = _build_basis(height, width, function_count)
    warp_planes(scratch, planes.ravel(), planes.shape, basis, coefficients.ravel())


@functools.lru_cache(2)
def _build_basis(height: int, width: int, function_count: int) -> Basis:
    row_basis = _evaluate_basis_functions(height, height)[:, :function_count]
    column_basis = _evaluate_basis_functions(width, round_up(width, LANES))[:, :function_count]
    column_basis = column_basis.reshape(-1, LANES, function_count).swapaxes(1, 2)
    return row_basis.ravel(), column_basis.ravel()


def _evaluate_basis_functions(size: int, padded_size: int) -> Floats:
    """Return for each position: 1, the position, and each control point's smoothstep weight."""
    positions = np.arange(padded_size)[:, None]
    grid_positions = positions * (ELASTIC_GRID_SIZE - 1) / max(size - 1, 1)
    linear = (1 - np.abs(grid_positions - np.arange(ELASTIC_GRID_SIZE))).clip(0)
    smooth = linear * linear * (3 - 2 * linear)
    return np.hstack([np.ones_like(positions), positions, smooth], dtype=np.float32)
