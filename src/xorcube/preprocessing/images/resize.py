"""Bilinear resizing and gradients of image planes, (n_samples, channels, height, width)."""

import functools

import numpy as np

from xorcube.utils.typing import Floats

# A smaller relative gradient is the rounding error of resizing, and must not be amplified.
FLAT_GRADIENT_THRESHOLD = 1e-5


def resize_planes(planes: Floats, side: int) -> Floats:
    *_, height, width = planes.shape
    return compute_resize_matrix(height, side) @ planes @ compute_resize_matrix(width, side).T


@functools.lru_cache(2)
def compute_resize_matrix(size: int, new_size: int) -> Floats:
    """Return the (new_size, size) weights of a triangle filter, antialiased for downsampling."""
    stride = size / new_size
    distances = np.abs((np.arange(new_size)[:, None] + 0.5) * stride - 0.5 - np.arange(size))
    weights = (1 - distances / max(stride, 1)).clip(0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def compute_gradient_magnitude(planes: Floats) -> Floats:
    """Return the norm of the forward differences, with each image's [0, max] scaled to [-1, 1]."""
    squares = np.zeros(planes.shape, np.float32)
    squares[..., :-1, :] = np.square(planes[..., 1:, :] - planes[..., :-1, :])
    squares[..., :-1] += np.square(planes[..., 1:] - planes[..., :-1])
    magnitude = np.sqrt(squares, out=squares)
    maximum = magnitude.max(axis=(1, 2, 3), keepdims=True)
    first_pixel = np.abs(planes[..., :1, :1]).max(axis=1, keepdims=True)
    is_flat = maximum <= FLAT_GRADIENT_THRESHOLD * first_pixel
    magnitude *= np.divide(2, maximum, out=np.zeros_like(maximum), where=~is_flat)
    magnitude -= 1
    return magnitude
