"""Encode one column of a table as numeric features."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xorcube.preprocessing.column_types import Column, ColumnType, TypedTable
from xorcube.preprocessing.parsing.arrow_types import factorize_texts, has_numeric_type
from xorcube.preprocessing.parsing.dates import parse_date_candidates
from xorcube.preprocessing.parsing.names import (
    BOOLEAN_DIGITS,
    format_name_list,
    hash_level,
    match_levels,
)
from xorcube.preprocessing.parsing.numbers import MISSING_TEXTS, is_missing_text
from xorcube.preprocessing.source_table import SourceTable
from xorcube.utils.data_log import logger
from xorcube.utils.memory import check_memory
from xorcube.utils.typing import Array, Doubles

MAX_LEVEL_COUNT = 64
_CYCLE_DAYS = {"year": 365.2425, "week": 7, "day": 1}
_BOOLEAN_WORDS = BOOLEAN_DIGITS.keys() - {"0", "1"}


@dataclass
class EncodingStatistics:
    """For each column, the number of missing cells, and of cells with an unknown category."""

    missing: Counter[str] = field(default_factory=Counter)
    unknown: Counter[str] = field(default_factory=Counter)

    def log_counts(self) -> None:
        _log_counts("Imputed %s missing %s: %s.", self.missing)
        _log_counts("Encoded %s rare or new text %s as 'other': %s.", self.unknown)


@dataclass(frozen=True)
class ColumnEncoding:
    """The fitted encoding of one column.

    A missing number or date becomes `fill_value`. An unknown category is encoded as the training
    `frequencies` of the levels, and so is a missing one, unless `add_missing_indicator` is set.
    """

    name: str
    column_type: str
    fill_value: float | None = None
    add_missing_indicator: bool = False
    level_digests: list[tuple[str, str]] = field(default_factory=list)  # from `hash_level`
    frequencies: list[float] = field(default_factory=list)

    @classmethod
    def from_column(cls, table: SourceTable, index: int, column: Column) -> Self:
        name = table.source.column_names[index]
        if column.type == ColumnType.CATEGORY:
            value_counts = pc.value_counts(table.get_texts(index))
            is_missing = pc.equal(value_counts.field("values"), "")
            value_counts = value_counts.filter(pc.invert(is_missing))
            counts = value_counts.field("counts").to_numpy()
            frequent = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVEL_COUNT])
            levels = value_counts.field("values").take(frequent).to_pylist()
            return cls(
                name,
                column.type.value,
                add_missing_indicator=is_missing.true_count > 0,
                level_digests=list(map(hash_level, levels)),
                frequencies=(counts[frequent] / counts.sum()).tolist(),
            )
        values = _parse_days(table, index) if column.values is None else column.values
        present = values[~np.isnan(values)]
        median = float(np.median(present)) if len(present) else 0.0  # all may be held out
        return cls(name, column.type.value, median, len(present) < len(values))

    @cached_property
    def width(self) -> int:
        return len(self.list_suffixes())

    def list_suffixes(self) -> list[str]:
        """Return what each output feature's name appends to the column's name."""
        suffixes = [""]
        if self.column_type == ColumnType.CATEGORY:
            suffixes = [f"_{level}" for level in range(len(self.level_digests))]
        elif self.column_type == ColumnType.DATE:
            suffixes += [f"_{cycle}_{wave}" for wave in ("sin", "cos") for cycle in _CYCLE_DAYS]
        if self.add_missing_indicator:
            suffixes.append("_missing")
        return suffixes

    def write_features(
        self,
        out: Array,
        table: SourceTable,
        index: int,
        values: Array | None,
        statistics: EncodingStatistics,
    ) -> None:
        """Fill `out`, zeros of shape (width, n_rows). `values` is a parsed numeric column."""
        if self.column_type == ColumnType.CATEGORY:
            is_missing = self._write_one_hot(out, table.get_texts(index), statistics)
        else:
            out[0] = _parse_days(table, index) if values is None else values
            is_missing = np.isnan(out[0])
            if self.fill_value is None and is_missing.any():
                hint = "This model cannot impute missing values."
                raise table.make_cell_error(int(is_missing.argmax()), index, "not a number", hint)
            out[0, is_missing] = self.fill_value or 0
        if self.column_type == ColumnType.DATE:
            periods = np.array(list(_CYCLE_DAYS.values()))[:, None]
            angles = 2 * np.pi * (out[0] % periods) / periods
            out[1 : 1 + 2 * len(periods)] = np.concatenate([np.sin(angles), np.cos(angles)])
        if self.add_missing_indicator:
            out[-1] = is_missing
        statistics.missing[self.name] += int(np.count_nonzero(is_missing))

    def _write_one_hot(self, out: Array, cells: pa.Array, statistics: EncodingStatistics) -> Array:
        """Fill `out`, and return the mask of the missing cells."""
        texts, codes = factorize_texts(cells)
        levels = np.array(match_levels(self.level_digests, texts))
        is_missing = (levels < 0) & np.array(list(map(is_missing_text, texts)))
        is_unknown = (levels < 0) & ~is_missing
        rows = np.flatnonzero(levels[codes] >= 0)
        out[levels[codes[rows]], rows] = 1
        needs_frequencies = is_unknown if self.add_missing_indicator else levels < 0
        out[: len(self.frequencies), needs_frequencies[codes]] = np.array(self.frequencies)[:, None]
        statistics.unknown[self.name] += int(np.count_nonzero(is_unknown[codes]))
        return is_missing[codes]


def encode_rows(
    encodings: Sequence[ColumnEncoding],
    table: SourceTable,
    indices: Sequence[int],
    statistics: EncodingStatistics,
    numbers: dict[int, Array] | None = None,
) -> Doubles:
    """Encode the columns at `indices`, one for each encoding. `numbers` may be already parsed."""
    shape = sum(encoding.width for encoding in encodings), len(table)
    check_memory(
        16 * math.prod(shape), f"Encoding {len(table):,} rows", "Use fewer rows or columns."
    )
    pairs = list(zip(encodings, indices, strict=True))
    if numbers is None:
        numbers = _parse_numeric_features(
            table, [index for encoding, index in pairs if encoding.column_type == ColumnType.NUMBER]
        )
        for encoding, index in pairs:
            if encoding.column_type == ColumnType.DURATION:
                numbers[index] = table.parse_seconds(index)
    features = np.zeros(shape)
    start = 0
    for encoding, index in pairs:
        out = features[start : start + encoding.width]
        encoding.write_features(out, table, index, numbers.get(index), statistics)
        start += encoding.width
    del numbers  # before the transposed copy is allocated
    return np.ascontiguousarray(features.T)


def encode_typed_table(
    encodings: Sequence[ColumnEncoding], typed: TypedTable, statistics: EncodingStatistics
) -> Doubles:
    """Encode rows of the table that `encodings` were fitted on."""
    columns = typed.columns
    numbers = {index: values for index, (_, values) in columns.items() if values is not None}
    return encode_rows(encodings, typed.table, typed.feature_indices, statistics, numbers)


def find_category_slices(encodings: Sequence[ColumnEncoding]) -> list[slice]:
    """Return the one-hot columns of each category whose training values all have a level."""
    slices = []
    start = 0
    for encoding in encodings:
        if math.isclose(sum(encoding.frequencies), 1):
            slices.append(slice(start, start + len(encoding.level_digests)))
        start += encoding.width
    return slices


def _parse_numeric_features(table: SourceTable, indices: Sequence[int]) -> dict[int, Array]:
    """Parse columns that were numeric in training, and may now have True or yes for 1."""
    digit_columns = {}
    for index in indices:
        column = table.get_column(index)
        if not has_numeric_type(column) and str(column[0]).lower() in _BOOLEAN_WORDS:
            texts, codes = factorize_texts(table.get_texts(index))
            digits = [BOOLEAN_DIGITS.get(text.lower(), text) for text in texts]
            digit_columns[index] = pa.array(digits).take(codes)
    return table.replace_columns(digit_columns).parse_numbers(indices)


def _parse_days(table: SourceTable, index: int) -> Array:
    """Return days since 1970 in local time, with NaN for a missing date."""
    texts = table.get_texts(index)
    dates, *alternatives = parse_date_candidates(texts, table.source.day_first)
    is_missing = pc.is_in(pc.utf8_lower(texts), pa.array(sorted(MISSING_TEXTS)))
    is_invalid = np.isnat(dates.local) & ~is_missing.to_numpy(zero_copy_only=False)
    if is_invalid.any():
        raise table.make_cell_error(int(is_invalid.argmax()), index, "not a date like the others")
    if alternatives:
        raise table.make_day_order_error(index, dates, alternatives[0])
    return (dates.local - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _log_counts(template: str, counts: Counter[str]) -> None:
    if total := counts.total():
        entries = [f"{count:,} in {name}" for name, count in counts.items() if count]
        noun = "cell" if total == 1 else "cells"
        logger.info(template, f"{total:,}", noun, format_name_list(entries))
