"""Arrays whose rows are computed on access, because they do not all fit in memory."""

import math
from contextlib import suppress
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from xorcube.utils.batching import iter_row_slices
from xorcube.utils.exceptions import TooLargeError
from xorcube.utils.memory import get_array_byte_limit
from xorcube.utils.out_of_core import (
    BATCH_VALUE_COUNT,
    RowFunction,
    RowSource,
    allocate_array,
    apply_in_batches,
    is_memory_mapped,
)
from xorcube.utils.typing import Array


class LazyArray:
    """A read-only array whose `[rows]` evaluates `function(source[rows])`.

    `source` is an array or another `LazyArray`. `max_row_size` is the largest number of values
    per row in this array or any of its sources, which determines the batch size.
    """

    def __init__(self, function: RowFunction, source: RowSource) -> None:
        first_row = function(source[:1])
        self._function = function
        self._source = source
        # A reordered copy of `source`, and the index in it of each row of `source`.
        self._reordered: tuple[Array, NDArray[np.intp]] | None = None
        self.shape = (len(source), *first_row.shape[1:])
        self.ndim = first_row.ndim
        self.dtype = first_row.dtype
        self.nbytes = len(source) * first_row.nbytes
        source_row_size = math.prod(source.shape[1:])
        if isinstance(source, LazyArray):
            source_row_size = source.max_row_size
        self.max_row_size: int = max(first_row.size, source_row_size)

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, rows: int | slice | Array) -> Array:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        if np.ndim(rows) == 0:
            return self[np.array([rows])][0]
        return apply_in_batches(self._compute_rows, cast(Array, rows), self.max_row_size)

    def set_access_order(self, order: NDArray[np.intp]) -> None:
        """Prepare for the rows to be read in `order`.

        Random access to a memory map larger than the page cache costs one seek per row. Such a
        source is copied sequentially into cache-sized groups of rows that are adjacent in `order`.
        """
        source = self._source
        self._reordered = None
        if isinstance(source, LazyArray):
            source.set_access_order(order)
        elif is_memory_mapped(source) and source.nbytes > 2 * get_array_byte_limit():
            group_size = max(get_array_byte_limit() // 2 // source[0].nbytes, 1)
            groups = np.full(len(source), len(source))
            groups[order] = np.arange(len(order)) // group_size
            indices = groups.argsort(kind="stable").argsort()
            with suppress(TooLargeError):  # without disk space for a copy, fall back to seeking
                copy = allocate_array(source.shape, source.dtype)
                for rows in iter_row_slices(len(source), source[0].size, BATCH_VALUE_COUNT):
                    copy[indices[rows]] = source[rows]
                self._reordered = (copy, indices)

    def _compute_rows(self, rows: NDArray[np.intp]) -> Array:
        if self._reordered is None:
            return self._function(self._source[rows])
        copy, indices = self._reordered
        return self._function(copy[indices[rows]])


def materialize_if_small(function: RowFunction, source: RowSource) -> Any:
    """Return `function(source)` as an array, or as a `LazyArray` above the array byte limit."""
    if len(source) == 1:  # measuring the first row would compute all of it twice
        return function(source[:])
    lazy = LazyArray(function, source)
    byte_limit = get_array_byte_limit()
    if lazy.nbytes > byte_limit:
        return lazy
    if isinstance(source, np.ndarray) and 4 * len(lazy) * lazy.max_row_size <= byte_limit:
        return function(source)
    return lazy[:]
