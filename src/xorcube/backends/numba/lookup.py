"""Gather operations, which are faster than NumPy's `take`."""

import numpy as np

from xorcube.backends.numba.kernels.lookup import gather_columns, gather_scaled
from xorcube.utils.out_of_core import allocate_array
from xorcube.utils.typing import Bits, Floats, Ints


def take_columns(rows: Floats, columns: Ints, out: Floats | None = None) -> Floats:
    """Return `rows[..., columns]`, where the index -1 is the last column."""
    if out is None:
        out = allocate_array((*rows.shape[:-1], *columns.shape), np.float32)
    column_count = rows.shape[-1]
    if not gather_columns(rows.ravel(), column_count, columns.ravel(), out.ravel()):
        check_column_indices(columns, column_count)
    return out


def check_column_indices(columns: Ints, column_count: int) -> None:
    if columns.min() < -1 or columns.max() >= column_count:
        raise ValueError(
            f"The model's column indices must be from -1 to {column_count - 1}, but range from "
            f"{columns.min()} to {columns.max()}."
        )


def take_scaled(table: Floats, indices: Bits, factor: float) -> Floats:
    """Return `factor * table[indices]`, for a table with an entry for each 16-bit index."""
    values = np.empty(indices.shape, np.float32)
    gather_scaled(table, indices.ravel(), factor, values.ravel())
    return values
