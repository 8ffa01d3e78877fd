"""Infer whether each column of a table is a number, a category, a date, or not a feature."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xorcube.preprocessing.parsing.arrow_types import has_numeric_type
from xorcube.preprocessing.parsing.dates import is_date
from xorcube.preprocessing.parsing.names import find_names, format_name_list
from xorcube.preprocessing.parsing.numbers import (
    are_merged_by_rounding,
    is_missing_text,
    parse_floats,
)
from xorcube.preprocessing.source_table import SourceTable
from xorcube.utils.batching import sample_row_indices
from xorcube.utils.typing import Array

# These are matched against the result of `_split_words`.
_ID_NAME = re.compile(r"(.* )?(id|uuid|guid)( \d*)?|id .*|unnamed \d+|index level \d+|index")
_POSSIBLE_ID_NAME = re.compile(r"(.* )?(index|idx|no|nr|num|number|key|code|row|serial)|.*id|")
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|datum|fecha)( .*)?")
_POSSIBLE_DATE_NAME = re.compile(r"(.* )?(time|ts|epoch|at|created|updated|day)")

_ZERO_PADDED = re.compile(r"0\d\d+")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_MIN_SAMPLE_ROWS = 50
_MAX_SAMPLE_ROWS = 1000
_SAMPLE_CELL_COUNT = 200_000
_MAX_CODE_COUNT = 12
_MIN_IDENTIFIER_ROWS = 8
_INVALID_FEATURE_HINT = "Fix the cell, or name the column in `categorical` or `drop`."


class ColumnType(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    DATE = "date"
    DURATION = "duration"
    ID = "identifier"
    TEXT = "identifier or free text"
    EMPTY = "empty"
    DROPPED = "dropped"


_FEATURE_TYPES = ColumnType.NUMBER, ColumnType.CATEGORY, ColumnType.DURATION


class ColumnOverrides(NamedTuple):
    """The names of the columns whose inferred treatment the user overrides."""

    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()


class Column(NamedTuple):
    type: ColumnType
    values: Array | None = None  # if its cells are numbers


@dataclass(frozen=True)
class TypedTable:
    """A table whose features are selected and parsed. A subset of its rows has the same features.

    `columns` describes every column but the targets, by index.
    """

    table: SourceTable
    columns: dict[int, Column]
    feature_indices: list[int]
    target_indices: list[int]

    @classmethod
    def from_columns(
        cls,
        table: SourceTable,
        columns: dict[int, Column],
        target_indices: list[int],
        keep: Sequence[str],
        rows: Array | None = None,
    ) -> Self:
        """Select the features, among the given `rows` or else all."""
        source = table.source
        # Parsed numbers replace their text, which is larger.
        numbers = {
            index: pa.array(column.values)
            for index, column in columns.items()
            if column.values is not None
        }
        typed = cls(table.replace_columns(numbers), dict(columns), [], target_indices)
        if rows is not None:
            typed = typed.take_rows(rows)
        keep_indices = set(source.find_columns(keep))
        for index, (column_type, values) in typed.columns.items():
            is_requested_date = column_type == ColumnType.DATE and index in keep_indices
            if values is not None and np.isnan(values).all():
                typed.columns[index] = Column(ColumnType.EMPTY, values)
            elif column_type in _FEATURE_TYPES or is_requested_date:
                typed.feature_indices.append(index)

        if not typed.feature_indices:
            message = f"{source.name} has no column to learn from."
            if excluded := typed.find_excluded_columns():
                message += f" {format_excluded_columns(excluded)} To use one, name it in `keep`."
            raise ValueError(message)
        feature_names = [source.column_names[index] for index in typed.feature_indices]
        find_names(source.column_names, feature_names, source.name)  # rejects repeated names
        return typed

    def __len__(self) -> int:
        return len(self.table)

    def take_rows(self, rows: Array) -> Self:
        table = self.table.take_rows(rows)
        columns = dict(self.columns)
        for index, column in self.columns.items():
            if column.values is not None:
                columns[index] = Column(column.type, table.get_original(index).to_numpy())
        return replace(self, table=table, columns=columns)

    def find_excluded_columns(self) -> dict[str, str]:
        """Return the type of each column that is not a feature, unless it is unnamed and empty."""
        source = self.table.source
        feature_indices = set(self.feature_indices)
        return {
            source.column_names[index]: column.type.value
            for index, column in self.columns.items()
            if index not in feature_indices
            if source.headings[index] or column.type != ColumnType.EMPTY
        }


def format_excluded_columns(types_by_name: dict[str, str], max_count: int = 100) -> str:
    entries = [f"{name} ({column_type})" for name, column_type in types_by_name.items()]
    return f"Left out: {format_name_list(entries, max_count)}."


def infer_columns(
    table: SourceTable,
    indices: Sequence[int],
    overrides: ColumnOverrides,
    hint: str = _INVALID_FEATURE_HINT,
) -> dict[int, Column]:
    """Infer the types of the columns at `indices`, and parse the numeric ones.

    An identifier in `overrides.keep` becomes a number or a category, and a date remains a date.
    `hint` ends the error for an invalid cell in a numeric column.
    """
    source = table.source
    drop_indices, keep_indices, categorical_indices = (
        set(source.find_columns(names)) for names in overrides
    )
    sample_size = _SAMPLE_CELL_COUNT // len(source.column_names)
    rows = sample_row_indices(len(table), min(max(sample_size, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS))
    types = {}
    for index in indices:
        if index in drop_indices:
            types[index] = ColumnType.DROPPED
        elif index in categorical_indices:
            types[index] = ColumnType.CATEGORY
        else:
            types[index] = _infer_from_cells(table.get_column(index), rows)
            has_id_name = _ID_NAME.fullmatch(_split_words(source.headings[index]))
            if index in keep_indices:
                if types[index] == ColumnType.TEXT:
                    types[index] = ColumnType.CATEGORY
            elif has_id_name and types[index] != ColumnType.EMPTY:
                types[index] = ColumnType.ID

    numeric_indices = [index for index in indices if types[index] == ColumnType.NUMBER]
    columns = {index: Column(column_type) for index, column_type in types.items()}
    for index, values in table.parse_numbers(numeric_indices, hint).items():
        if np.isnan(values).all():
            columns[index] = Column(ColumnType.EMPTY, values)
        elif index in keep_indices:
            columns[index] = Column(ColumnType.NUMBER, values)
        else:
            columns[index] = _refine_numeric_column(table, index, values)
    return columns


def _split_words(name: str) -> str:
    """Return "passenger id" for PassengerId, passenger_id and "Passenger ID"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _infer_from_cells(cells: pa.Array, sample_rows: Array) -> ColumnType:
    if has_numeric_type(cells) and not _COMPACT_DATE.fullmatch(f"{pc.max(cells)}".split(".")[0]):
        return ColumnType.NUMBER
    texts = _list_present_texts(cells.take(sample_rows))
    if len(texts) < min(len(sample_rows), 20):  # a sample of a sparse column is uninformative
        texts = _list_present_texts(pc.unique(cells)[:_MAX_SAMPLE_ROWS])
    if not texts:
        return ColumnType.EMPTY
    if all(map(_COMPACT_DATE.fullmatch, texts)) and len(set(texts)) > 1:
        return ColumnType.DATE
    values = parse_floats(texts)
    has_fractions = (np.modf(values[~np.isnan(values)])[0] != 0).any()
    non_numbers = [texts[row] for row in np.flatnonzero(np.isnan(values))]
    if 2 * len(non_numbers) < len(texts) and (has_fractions or not _are_codes(texts, non_numbers)):
        return ColumnType.NUMBER
    tested = non_numbers[:50]
    if 2 * sum(map(is_date, tested)) > len(tested) and 2 * len(non_numbers) > len(texts):
        return ColumnType.DATE
    distinct_count = len(pc.unique(cells))
    present_count = pc.not_equal(cells, "").true_count
    is_rarely_repeated = 2 * distinct_count > present_count and distinct_count > 2 * _MAX_CODE_COUNT
    is_unique = distinct_count == len(cells) >= _MIN_IDENTIFIER_ROWS
    return ColumnType.TEXT if is_rarely_repeated or is_unique else ColumnType.CATEGORY


def _list_present_texts(cells: pa.Array) -> list[str]:
    texts = cells.cast(pa.string()).fill_null("").to_pylist()
    return [text for text in texts if not is_missing_text(text)]


def _are_codes(texts: list[str], non_numbers: list[str]) -> bool:
    """Whether mostly numeric `texts` are categories, such as 007, or 2, 4 and "5+"."""
    if any(text[0] == "0" and _ZERO_PADDED.fullmatch(text) for text in texts):
        return True
    if len(set(texts)) <= _MAX_CODE_COUNT and len(non_numbers) > max(len(texts) / 20, 1):
        return True
    return len(set(non_numbers)) > max(len(texts) / 10, _MAX_CODE_COUNT)


def _refine_numeric_column(table: SourceTable, index: int, values: Array) -> Column:
    """Detect identifiers and dates that are written as numbers."""
    source = table.source
    cells = table.get_column(index)
    if are_merged_by_rounding(cells, values):
        if 2 * len(cells.unique()) <= len(values):
            return Column(ColumnType.CATEGORY)
        return Column(ColumnType.ID, values)
    if not (source.separator or source.has_header):  # every column of an array is data
        return Column(ColumnType.NUMBER, values)
    words = _split_words(source.headings[index]) if source.has_header else "column"
    return Column(_infer_from_numbers(words, values[~np.isnan(values)]), values)


def _infer_from_numbers(words: str, values: Array) -> ColumnType:
    has_one_magnitude = values.max() < 10 * values.min()
    is_unix_time = values.min() > 1e8 and has_one_magnitude
    if _DATE_NAME.fullmatch(words) or (_POSSIBLE_DATE_NAME.fullmatch(words) and is_unix_time):
        return ColumnType.DATE
    if len(values) < _MIN_IDENTIFIER_ROWS:
        return ColumnType.NUMBER
    # The first rows usually decide, which avoids sorting the column.
    if not (_are_distinct_integers(values[:_MAX_SAMPLE_ROWS]) and _are_distinct_integers(values)):
        return ColumnType.NUMBER
    # Random integers in so small a range would collide.
    is_dense = np.ptp(values) < max(len(values) ** 2 / 30, len(values))
    is_long = values.min() >= 1e7 and has_one_magnitude
    if is_dense or is_long or _POSSIBLE_ID_NAME.fullmatch(words):
        return ColumnType.ID
    return ColumnType.NUMBER


def _are_distinct_integers(values: Array) -> bool:
    return not (values % 1).any() and len(np.unique(values)) == len(values)
