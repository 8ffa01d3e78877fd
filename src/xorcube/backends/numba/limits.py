"""The range check of validation."""

import numpy as np

from xorcube.backends.numba.kernels.limits import are_doubles_within, are_floats_within
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.typing import Array

# Bounds the copy of an array that is strided, or whose dtype no kernel takes.
_BATCH_VALUE_COUNT = 1 << 18


def is_within_limit(values: Array, limit: float) -> bool:
    """Return whether every magnitude is at most `limit`. NaN is not."""
    if values.size > _BATCH_VALUE_COUNT and len(values) > 1:
        slices = iter_row_slices(len(values), values.size // len(values), _BATCH_VALUE_COUNT)
        return all(is_within_limit(values[rows], limit) for rows in slices)
    if values.dtype == np.float32:
        return are_floats_within(values.ravel("K"), limit)
    return are_doubles_within(np.asarray(values, np.float64).ravel("K"), limit)
