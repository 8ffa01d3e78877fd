"""The shape convention of images, and statistics of their pixels."""

import math

import numpy as np

from xorcube.utils.typing import Array, Doubles

_SAMPLE_VALUE_COUNT = 1 << 20


def reshape_to_images(X: Array) -> Array:
    """Return `X` with shape (n_samples, height, width, channels).

    A flat sample is a square image if its length is a perfect square, and otherwise has height 1.
    """
    if X.ndim == 2:
        side = math.isqrt(X.shape[1])
        height = side if side * side == X.shape[1] else 1
        return X.reshape(len(X), height, -1, 1)
    if X.ndim == 4 and X.shape[1] in (1, 3, 4) and X.shape[2] > 4 and X.shape[3] > 4:
        raise ValueError(
            f"X has shape {X.shape}, which looks like (n, channels, height, width). Images must be "
            "(n, height, width, channels): pass X.transpose(0, 2, 3, 1)."
        )
    return X.reshape(*X.shape[:3], -1)


def compute_pixel_range(X: Array) -> tuple[float, float]:
    """Return the values that are scaled to -1 and 1. They differ even if `X` is constant."""
    low = float(X.min())
    high = float(X.max())
    if high == low:
        high = low + max(1.0, abs(low))
    return low, high


def has_full_contrast(X: Array) -> bool:
    """Return False if outliers, or a channel in other units, dominate the pixel range."""
    low, high = compute_pixel_range(X)
    lower, upper = np.percentile(_sample_images(X), [0.5, 99.5], axis=(0, 1, 2))
    return bool((upper - lower).min() > (high - low) / 4)


def estimate_background(X: Array) -> Doubles:
    """Return the median of the border pixels, for each channel."""
    images = _sample_images(X)
    is_border = np.ones(images.shape[1:3], bool)
    is_border[1:-1, 1:-1] = False
    return np.median(images[:, is_border], axis=(0, 1))


def _sample_images(X: Array) -> Doubles:
    stride = 1 + X.size // _SAMPLE_VALUE_COUNT
    return reshape_to_images(X[::stride]).astype(np.float64)
