"""The layouts that assign an image's pixels to the hypercube's vertices."""

import math

import numpy as np

from xorcube.core.hypercube import MAX_DIM, check_dim, compute_gray_code, compute_min_dimension
from xorcube.utils.typing import Ints

LAYOUTS = ("gray", "patches", "rows", "rows_center", "resize", "resize_gradient")
PADDING_ADDRESS = -1

_SCALABLE_LAYOUTS = ("patches", "resize", "resize_gradient")  # these fit any dimension
_MAX_DEFAULT_PATCH_STRIDE = 4
_PATCH_SIZE_PER_STRIDE = 1.4


def count_required_vertices(layout: str, height: int, width: int) -> int:
    """Count the vertices that hold every pixel, or every patch at the default stride."""
    if layout == "patches":
        height = math.ceil(height / _MAX_DEFAULT_PATCH_STRIDE)
        width = math.ceil(width / _MAX_DEFAULT_PATCH_STRIDE)
    if layout in ("gray", "patches"):
        return 1 << (compute_min_dimension(height) + compute_min_dimension(width))
    return height * width * _count_planes(layout)


def resolve_layout_dim(dim: int | None, layout: str, height: int, width: int) -> int:
    """Validate `dim`, or for None return the smallest dimension that holds the layout."""
    vertex_count = count_required_vertices(layout, height, width)
    if layout in _SCALABLE_LAYOUTS:
        vertex_count = min(vertex_count, 1 << MAX_DIM) if dim is None else 1
    return check_dim(dim, vertex_count)


def compute_resized_side(layout: str, dim: int) -> int | None:
    """Return the side length of the resized image, or None if `layout` does not resize."""
    if layout not in ("resize", "resize_gradient"):
        return None
    return math.isqrt((1 << dim) // _count_planes(layout))


def compute_pixel_addresses(layout: str, height: int, width: int, dim: int) -> Ints:
    """Return the row-major index of each vertex's pixel, or `PADDING_ADDRESS`.

    A gradient's indices follow those of the resized image. For "patches", the shape is
    (pixels per patch, 2**dim).
    """
    if layout == "patches":
        return _compute_patch_addresses(height, width, dim)
    addresses = np.full(1 << dim, PADDING_ADDRESS, np.intp)
    if side := compute_resized_side(layout, dim):
        plane_count = _count_planes(layout)
        indices = np.arange(plane_count * side * side).reshape(plane_count, -1)
        addresses.reshape(plane_count, -1)[:, : side * side] = indices
        return addresses
    pixels = np.arange(height * width).reshape(height, width)
    if layout == "gray":
        row_codes = _compute_centered_gray_code(height)
        column_codes = _compute_centered_gray_code(width)
        addresses[(row_codes[:, None] << compute_min_dimension(width)) | column_codes] = pixels
        return addresses
    addresses[: pixels.size] = pixels.ravel()
    if layout == "rows_center":
        crop = _crop_center(pixels, len(addresses) - pixels.size)
        addresses[pixels.size : pixels.size + crop.size] = crop.ravel()
    return addresses


def _count_planes(layout: str) -> int:
    return 2 if layout == "resize_gradient" else 1


def _compute_patch_addresses(height: int, width: int, dim: int) -> Ints:
    # Split the address bits so that the patches are as nearly square as possible.
    row_bits = min(max(round((dim + math.log2(height / width)) / 2), 0), dim)
    rows = _compute_window_indices(height, 1 << row_bits)
    columns = _compute_window_indices(width, 1 << (dim - row_bits))
    return (rows[:, None, :, None] * width + columns[:, None, :]).reshape(-1, 1 << dim)


def _compute_window_indices(size: int, count: int) -> Ints:
    """Return `count` windows that cover `range(size)`, as (offset in the window, address)."""
    length = min(math.ceil(_PATCH_SIZE_PER_STRIDE * size / count), size)
    starts = np.linspace(0, size - length, count).round().astype(np.intp)
    windows = starts[:, None] + np.arange(length)
    # In Gray code, flipping the lowest bit moves right from one window and left from the next.
    # Mirroring alternate windows puts that neighbor on the same side for the shared weights.
    windows[1::2] = windows[1::2, ::-1]
    return windows[compute_gray_code(np.arange(count)).argsort()].T


def _compute_centered_gray_code(size: int) -> Ints:
    margin = ((1 << compute_min_dimension(size)) - size) // 2
    return compute_gray_code(np.arange(size) + margin)


def _crop_center(pixels: Ints, max_size: int) -> Ints:
    """Return the largest crop within `max_size`. Ties go to the most square, then the widest."""
    height, width = pixels.shape

    def rank_shape(shape: tuple[int, int]) -> tuple[int, int, int]:
        rows, columns = shape
        return rows * columns, -abs(rows - columns), columns

    shapes = ((rows, min(max_size // rows, width)) for rows in range(1, height + 1))
    crop_height, crop_width = max(shapes, key=rank_shape)
    top = (height - crop_height) // 2
    left = (width - crop_width) // 2
    return pixels[top : top + crop_height, left : left + crop_width]
