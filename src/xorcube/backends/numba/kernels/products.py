"""A linear readout's outputs in float64: products with its coefficients, and probabilities.

The rounding of a BLAS matrix product depends on a row's index in its batch. Here it does not.
"""

import numpy as np

from xorcube.backends.numba.kernels.arithmetic import sum_lanes, to_float64, zeros
from xorcube.backends.numba.kernels.jit import (
    ConstDoubles,
    ConstFloats,
    Doubles,
    inline,
    kernel,
)
from xorcube.backends.numba.kernels.limits import are_within
from xorcube.backends.numba.kernels.tiles import LANES, load_vector, prefetch
from xorcube.core.scaling import MAX_VALUE

# Samples are range-checked in chunks of about this size, while they are in the L1 cache.
_CHUNK_VALUE_COUNT = 1024


@inline
def _compute_dot_product(
    samples: ConstFloats | ConstDoubles, start: int, coef: ConstDoubles, coef_start: int, width: int
) -> float:
    tail_start = width & -LANES
    total = 0.0
    if tail_start:
        sums = to_float64(zeros(1))
        for i in range(0, tail_start, LANES):
            prefetch(samples, start + i + _CHUNK_VALUE_COUNT)
            prefetch(samples, start + i + _CHUNK_VALUE_COUNT + LANES // 2)
            sums += to_float64(load_vector(samples, start + i)) * load_vector(coef, coef_start + i)
        total = sum_lanes(sums)
    for i in range(tail_start, width):
        # Unsigned indices avoid Numba's negative-index check.
        total += samples[np.uint64(start + i)] * coef[np.uint64(coef_start + i)]
    return total


@inline
def _multiply_samples(
    samples: ConstFloats | ConstDoubles, width: int, coef: ConstDoubles, out: Doubles
) -> None:
    n_rows = samples.size // width
    n_outputs = coef.size // width
    chunk_size = max(1, _CHUNK_VALUE_COUNT // width)
    for start in range(0, n_rows, chunk_size):
        stop = min(start + chunk_size, n_rows)
        is_chunk_invalid = not are_within(samples[start * width : stop * width], MAX_VALUE)
        for row in range(start, stop):
            for output in range(n_outputs):
                product = _compute_dot_product(samples, row * width, coef, output * width, width)
                out[row * n_outputs + output] = product
            if is_chunk_invalid and not are_within(samples[row * width :][:width], MAX_VALUE):
                out[row * n_outputs] = np.nan


@kernel
def multiply_floats(samples: ConstFloats, width: int, coef: ConstDoubles, out: Doubles) -> None:
    """Write `samples @ coef.T` to `out`. A sample beyond MAX_VALUE gets a NaN output."""
    _multiply_samples(samples, width, coef, out)


@kernel
def multiply_doubles(samples: ConstDoubles, width: int, coef: ConstDoubles, out: Doubles) -> None:
    """As `multiply_floats`, for float64 samples."""
    _multiply_samples(samples, width, coef, out)


@kernel
def apply_softmax(
    products: Doubles, intercept: ConstDoubles, sharpness: float, offsets: ConstDoubles
) -> bool:
    """Replace each row by `softmax(sharpness * (products + intercept) + offsets)`.

    `offsets` may have one element. Stop and return False at a logit that is not finite.
    """
    n_classes = intercept.size
    for start in range(0, products.size, n_classes):
        row = products[start : start + n_classes]
        largest = -np.inf
        for i in range(n_classes):
            row[i] = sharpness * (row[i] + intercept[i]) + offsets[min(i, offsets.size - 1)]
            if not np.isfinite(row[i]):
                return False
            largest = max(largest, row[i])
        total = 0.0
        for i in range(n_classes):
            row[i] = np.exp(row[i] - largest)
            total += row[i]
        for i in range(n_classes):
            row[i] /= total
    return True
