"""Operations on Dask arrays. Dask is imported only after a caller passes such an array."""

import math
import operator
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from itertools import pairwise
from typing import Any

import numpy as np

from xorcube.utils.batching import iter_row_slices
from xorcube.utils.exceptions import TooLargeError
from xorcube.utils.memory import get_array_byte_limit
from xorcube.utils.out_of_core import allocate_array
from xorcube.utils.typing import Array

type DaskArray = Any  # Dask is optional and untyped

# Output rows can be much wider than input rows, so input chunks are split to bound the output.
_MAX_OUTPUT_CHUNK_BYTES = 1 << 27

_is_in_chunk_task = ContextVar("is_in_chunk_task", default=False)


def is_dask_array(X: object) -> bool:
    return type(X) is not np.ndarray and type(X).__module__.startswith("dask.array")


def is_in_dask_task() -> bool:
    """Return whether the caller runs in a Dask task, where every core already has one."""
    if get_worker := getattr(sys.modules.get("distributed"), "get_worker", None):
        with suppress(ValueError):  # raised outside a worker
            return get_worker() is not None
    return _is_in_chunk_task.get()


def resolve_chunk_sizes(X: DaskArray) -> DaskArray:
    """Return `X` with known chunk sizes, computing them if necessary."""
    return X.copy().compute_chunk_sizes() if math.isnan(X.size) else X


def map_chunks(
    function: Callable[[Array], Array], X: DaskArray, is_rowwise: bool = True
) -> DaskArray:
    """Return `function(X)` lazily. Unless `is_rowwise`, a single task receives all of `X`."""
    import dask

    if not is_rowwise or math.isnan(sum(X.shape[1:])):
        X = resolve_chunk_sizes(X)
    # This gives the output shape and dtype, and raises on an invalid shape before any computation.
    output_row = function(np.zeros((1, *X.shape[1:]), X.dtype))
    if hasattr(output_row, "columns"):
        raise ValueError(
            "DataFrame output is not supported when X is a Dask array. "
            "Use set_output(transform='default')."
        )
    first_merged_axis = 1 if is_rowwise else 0
    X = X.rechunk(dict.fromkeys(range(first_merged_axis, X.ndim), -1))
    if is_rowwise and not math.isnan(X.size):
        max_rows = max(_MAX_OUTPUT_CHUNK_BYTES // output_row.nbytes, 1)
        chunk_sizes = [
            min(max_rows, n_rows - start)
            for n_rows in X.chunks[0]
            for start in range(0, n_rows, max_rows)
        ]
        X = X.rechunk({0: tuple(chunk_sizes) or -1})
    return X.map_blocks(
        _apply_to_chunk,
        dask.delayed(function, traverse=False),  # sends the model to each worker only once
        dask.delayed(output_row[:0]),
        drop_axis=range(1, X.ndim),
        new_axis=range(1, output_row.ndim),
        chunks=(X.chunks[0], *output_row.shape[1:]),
        meta=output_row[:0],
    )


def _apply_to_chunk(
    chunk: Array,
    function: Callable[[Array], Array],
    empty_output: Array,
    block_id: tuple[int, ...] = (),  # Dask passes this by name
) -> Array:
    token = _is_in_chunk_task.set(True)
    try:
        return function(chunk) if len(chunk) else empty_output
    except TooLargeError:
        raise
    except ValueError as error:
        raise ValueError(f"In chunk {block_id[0]} of the result: {error}") from error
    finally:
        _is_in_chunk_task.reset(token)


def sum_chunks[T](function: Callable[..., T], X: DaskArray, *arrays: Array) -> T:
    """Sum `function(X[rows], *(array[rows] for array in arrays))` over the row chunks of `X`.

    The workers add the results pairwise.
    """
    import dask

    X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    bounds = pairwise(np.cumsum([0, *X.chunks[0]]))
    terms = [
        dask.delayed(function)(chunk, *(array[start:stop] for array in arrays))
        for chunk, (start, stop) in zip(X.to_delayed().flat, bounds, strict=True)
    ]
    while len(terms) > 1:
        pair_sums = map(dask.delayed(operator.add), terms[::2], terms[1::2])
        unpaired = terms[len(terms) // 2 * 2 :]
        terms = [*pair_sums, *unpaired]
    return terms[0].compute()


def collect_array(X: DaskArray) -> Array:
    """Compute `X` into a local array, which is memory-mapped above the array byte limit."""
    X = resolve_chunk_sizes(X)
    if X.nbytes <= get_array_byte_limit():
        return np.asarray(X)
    result = allocate_array(X.shape, X.dtype)
    for rows in iter_row_slices(len(X), X.nbytes // len(X), get_array_byte_limit() // 2):
        result[rows] = X[rows].compute()
    return result
