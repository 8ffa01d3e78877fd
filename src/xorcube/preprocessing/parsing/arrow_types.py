"""Reduce the Arrow types of Parquet files and data frames to numbers and text."""

__lazy_modules__ = ["pandas"]

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from xorcube.utils.typing import Array

_NUMERIC_TYPE_CHECKS = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_null,
)


def register_pandas_types() -> None:
    """Make Arrow read pandas' periods and intervals as such, and not as their storage types."""
    pa.array(pd.array([], dtype="period[D]"))  # pandas registers them at its first conversion


def has_numeric_type(column: pa.Array) -> bool:
    return any(check(column.type) for check in _NUMERIC_TYPE_CHECKS)


def cast_column(column: pa.Array, data_type: pa.DataType, safe: bool = True) -> pa.Array:
    """Cast unless `column` has that type, for which Arrow still takes about 10 µs."""
    return column if column.type == data_type else column.cast(data_type, safe=safe)


def merge_chunks(column: pa.ChunkedArray) -> pa.Array:
    """Return `column` as one array. Unlike `combine_chunks`, this does not copy a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def normalize_column(column: pa.Array) -> pa.Array:
    """Return a numeric column unchanged, and any other as the text that a CSV file would hold."""
    if pa.types.is_dictionary(column.type):
        return normalize_column(column.dictionary).take(column.indices)
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    if has_numeric_type(column) and not pa.types.is_null(column.type):
        return column
    if pa.types.is_boolean(column.type):
        return pc.if_else(column, "True", "False")
    if isinstance(column.type, pa.ExtensionType):
        return format_with_pandas(column)
    try:
        return pc.utf8_trim_whitespace(cast_column(column, pa.string()))
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, records or bytes
        texts = [None if value is None else str(value) for value in column.to_pylist()]
        return pa.array(texts, pa.string())


def format_with_pandas(column: pa.Array) -> pa.Array:
    """Return the text of periods, intervals or durations, which Arrow prints as bare counts."""
    return pa.array(column.to_pandas().astype("string[python]"), pa.string())


def factorize_texts(texts: pa.Array) -> tuple[list[str], Array]:
    """Return the distinct texts, and each cell's index among them."""
    encoded = texts.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
