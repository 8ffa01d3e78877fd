"""Split rows into batches, or subsample them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray


def iter_row_slices(n_rows: int, row_size: int, values_per_batch: int = 1 << 16) -> Iterator[slice]:
    """Yield row slices of about `values_per_batch` values. The default size fits in cache."""
    batch_size = values_per_batch // row_size or 1
    if 0 < n_rows <= batch_size:  # a generator would cost more than most operations on one row
        return iter((slice(0, batch_size),))
    return (slice(start, start + batch_size) for start in range(0, n_rows, batch_size))


def sample_row_indices(n_rows: int, max_rows: int = 2048) -> NDArray[np.intp]:
    """Return at most `max_rows` sorted row indices, drawn with a fixed seed."""
    if n_rows <= max_rows:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:max_rows])
