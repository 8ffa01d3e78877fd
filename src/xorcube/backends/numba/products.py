"""A linear readout's outputs: products with its coefficients, and probabilities."""

import numpy as np

from xorcube.backends.numba.kernels.products import apply_softmax, multiply_doubles, multiply_floats
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.out_of_core import allocate_array, apply_in_batches
from xorcube.utils.threads import run_tasks
from xorcube.utils.typing import Array, Doubles

_TASK_VALUE_COUNT = 1 << 18
# Reading a value from memory takes about as long as this many multiply-adds.
_WORK_PER_VALUE = 16


def multiply_rows(X: Array, coef: Doubles) -> Doubles:
    """Return `X @ coef.T`. A row of `X` beyond MAX_VALUE, or with NaN, gets a NaN output."""
    if X.shape[1:] != coef.shape[-1:]:
        raise ValueError(f"X has shape {X.shape}, but coef_ has shape {coef.shape}.")
    if not isinstance(X, np.ndarray):
        return apply_in_batches(lambda batch: multiply_rows(batch, coef), X, X.shape[1])
    shape = X.shape[:1] + coef.shape[:-1]
    if len(X) * coef.size <= _TASK_VALUE_COUNT:
        outputs = np.empty(shape)
        _multiply_batch(X, coef, outputs)
        return outputs
    outputs = allocate_array(shape, np.float64)
    run_tasks(
        lambda rows: _multiply_batch(X[rows], coef, outputs[rows]),
        iter_row_slices(len(X), X.shape[1], _TASK_VALUE_COUNT),
        len(X) * coef.size + _WORK_PER_VALUE * X.size,
        n_jobs=None,
    )
    return outputs


def convert_to_probabilities(
    products: Doubles, intercept: Doubles, sharpness: float, offsets: Doubles
) -> bool:
    """Apply a calibrated softmax to contiguous `products` in place. Return False on overflow."""
    if intercept.shape != products.shape[1:] or offsets.size not in (1, intercept.size):
        raise ValueError(
            f"The outputs have shape {products.shape}, but intercept_ has shape "
            f"{intercept.shape}, and the calibration's offsets have shape {offsets.shape}."
        )
    return apply_softmax(products.ravel(), intercept, sharpness, offsets)


def _multiply_batch(X: Array, coef: Doubles, outputs: Doubles) -> None:
    flat_coef = np.asarray(coef, np.float64).ravel()
    if X.dtype == np.float32:
        multiply_floats(X.ravel(), X.shape[1], flat_coef, outputs.ravel())
    else:
        multiply_doubles(np.asarray(X, np.float64).ravel(), X.shape[1], flat_coef, outputs.ravel())
