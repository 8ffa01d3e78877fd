"""Results that are memory-mapped to a temporary file if they exceed the array byte limit."""

import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Callable
from typing import Any, Protocol, TypeGuard

import numpy as np
from numpy.typing import DTypeLike, NDArray

from xorcube.utils.batching import iter_row_slices
from xorcube.utils.exceptions import TooLargeError
from xorcube.utils.memory import format_byte_size, get_array_byte_limit
from xorcube.utils.typing import Array

BATCH_VALUE_COUNT = 1 << 22
_MAX_FREE_DISK_FRACTION = 0.9
# An array of this many values always fits, and is allocated faster than its size is checked.
_MAX_UNCHECKED_SIZE = 1 << 12

# A function in which each output row depends only on the corresponding input row.
type RowFunction = Callable[[Array], Array]


class RowSource(Protocol):
    """An array, or an object such as `LazyArray` that returns one when indexed by rows."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any, /) -> Array: ...


def allocate_array(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Allocate like `np.empty`, but map an anonymous temporary file above the array byte limit."""
    size = math.prod(shape)
    if size <= _MAX_UNCHECKED_SIZE:
        return np.empty(shape, dtype)
    n_bytes = size * np.dtype(dtype).itemsize
    if n_bytes <= get_array_byte_limit() or np.dtype(dtype).hasobject:
        return np.empty(shape, dtype)
    directory = tempfile.gettempdir()
    disk_limit = int(_MAX_FREE_DISK_FRACTION * shutil.disk_usage(directory).free)
    if n_bytes > disk_limit:
        raise TooLargeError(
            f"An array of shape {shape} needs {format_byte_size(n_bytes)}, which does not fit in "
            f"memory, and the limit is {format_byte_size(disk_limit)} in {directory}. Pass fewer "
            "rows per call, use a smaller dim, or set TMPDIR to a larger disk."
        )
    with tempfile.TemporaryFile() as file:
        file.truncate(n_bytes)
        if hasattr(os, "posix_fallocate"):  # writing to a sparse map on a full disk raises SIGBUS
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), n_bytes))


def _allocate_array_like(array: Array, shape: tuple[int, ...]) -> Array:
    return allocate_array(shape, array.dtype)


def apply_in_batches(
    function: RowFunction,
    X: RowSource,
    row_size: int,
    values_per_batch: int = BATCH_VALUE_COUNT,
    allocate_like: Callable[[Array, tuple[int, ...]], Array] = _allocate_array_like,
) -> Array:
    """Compute `function(X)` in batches. `row_size` is the number of values it needs per row.

    `allocate_like(first_output, shape)` creates the result, which may be a tensor.
    """
    if len(X) == 1 or len(X) * row_size <= values_per_batch:
        return function(X[:])
    first_rows, *remaining_batches = iter_row_slices(len(X), row_size, values_per_batch)
    first_output = function(X[first_rows])
    result = allocate_like(first_output, (len(X), *first_output.shape[1:]))
    result[first_rows] = first_output
    for rows in remaining_batches:
        result[rows] = function(X[rows])
    return result


def take_rows(X: RowSource, rows: NDArray[np.intp] | slice) -> Array:
    """Return `X[rows]`. A copy is memory-mapped above the array byte limit."""
    if isinstance(rows, slice):
        return X[rows]
    return apply_in_batches(X.__getitem__, rows, math.prod(X.shape[1:]))


def is_memory_mapped(array: object) -> TypeGuard[Array]:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)
