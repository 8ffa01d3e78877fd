"""Gaussian noise from a table of quantiles, which is four times as fast as NumPy's sampler."""

import functools
import math

import numpy as np
from scipy.special import ndtri

from xorcube.core.images import GaussianNoise
from xorcube.utils.typing import Array, Floats

# The extreme quantiles are at 4.3 standard deviations.
_QUANTILE_COUNT = 1 << 16


def draw_noise(shape: tuple[int, ...], std: float, rng: np.random.Generator) -> GaussianNoise:
    size = math.prod(shape)
    words = _draw_words(math.ceil(size / 4), rng)
    return GaussianNoise(_compute_quantiles(), words.view(np.uint16)[:size].reshape(shape), std)


def _draw_words(count: int, rng: np.random.Generator) -> Array:
    # Both calls give the same words, but another generator's raw output may have only 32 bits.
    if isinstance(rng.bit_generator, np.random.PCG64):
        return rng.bit_generator.random_raw(count)
    return rng.integers(1 << 64, size=count, dtype=np.uint64)


@functools.cache
def _compute_quantiles() -> Floats:
    return ndtri((np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT).astype(np.float32)
