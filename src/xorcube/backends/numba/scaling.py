"""The scaling of a table's columns."""

import numpy as np

from xorcube.backends.numba.kernels.scaling import scale_rows
from xorcube.core.scaling import LINEAR_LIMIT, ColumnScaler
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.out_of_core import allocate_array
from xorcube.utils.typing import Array, Floats


def scale_columns(X: Array, scaler: ColumnScaler) -> Floats:
    """Return `scaler(X)`."""
    if X.shape[1:] != scaler.mean.shape:  # the kernel checks no bounds
        raise ValueError(f"X has shape {X.shape}, but the scaler has shape {scaler.mean.shape}.")
    scaling = scaler.mean.ravel(), scaler.inverse_scale.ravel(), LINEAR_LIMIT
    scaled = allocate_array(X.shape, np.float32)
    for rows in iter_row_slices(len(X), scaler.mean.size):
        scale_rows(np.ascontiguousarray(X[rows], float).ravel(), scaling, scaled[rows].ravel())
    return scaled
