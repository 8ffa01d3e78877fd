"""An Arrow table with its origin, so that a message can name the file, the line and the column."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xorcube.core.scaling import MAX_VALUE
from xorcube.preprocessing.parsing.arrow_types import cast_column, merge_chunks, normalize_column
from xorcube.preprocessing.parsing.names import find_names, make_column_names, match_names
from xorcube.preprocessing.parsing.numbers import AmbiguousDecimalError, NumberParser, NumericColumn
from xorcube.preprocessing.time_index import Dates
from xorcube.utils.typing import Array

_DECIMAL_HINT = "Specify the decimal mark with `decimal='.'` or `decimal=','`."
_DAY_ORDER_HINT = (
    "Specify the order with `day_first=True` or `day_first=False`, or write the year in full "
    "and first."
)


@dataclass(eq=False)
class TableSource:
    """What all blocks of rows from one file, frame or array have in common."""

    name: str
    headings: list[str]  # "" for a column without a name
    decimal: str | None = None
    day_first: bool | None = None
    separator: str = ""  # of a text file
    is_trimmed_text: bool = False  # whether all cells are strings without surrounding whitespace
    units: list[str] | None = None
    # Of a workbook, indexed by [column, line], with NaN for a cell that is not a number.
    stored_numbers: Array | None = None

    def __post_init__(self) -> None:
        self.column_names = make_column_names(self.headings)
        self.has_header = any(self.headings)
        self.number_parser = NumberParser(self.separator, self.decimal)

    def has_column(self, name: str) -> bool:
        return bool(match_names(self.column_names, [name])[0])

    def find_columns(self, requested: Sequence[str]) -> list[int]:
        """Return column indices, by name or else by number: from 1, or backward from -1."""
        if not requested:
            return []
        names = list(requested)
        for position, indices in enumerate(match_names(self.column_names, requested)):
            if not indices and re.fullmatch(r"-?[1-9]\d*", names[position]):
                number = int(names[position])
                if abs(number) <= len(self.column_names):
                    names[position] = self.column_names[number - 1 if number > 0 else number]
        return find_names(self.column_names, names, self.name)


@dataclass(frozen=True, eq=False)
class SourceTable:
    """Rows of a source. `cells` has the source's own types, and `lines` each row's number there."""

    source: TableSource
    cells: pa.Table
    lines: Array
    _normalized_columns: dict[int, pa.Array] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.lines)

    def get_original(self, index: int) -> pa.Array:
        """Return a column in its own type, for copying to an output."""
        return merge_chunks(self.cells.column(index))

    def get_column(self, index: int) -> pa.Array:
        """Return a column as numbers or as trimmed text."""
        if self.source.is_trimmed_text:
            return self.get_original(index)
        if index not in self._normalized_columns:
            self._normalized_columns[index] = normalize_column(self.get_original(index))
        return self._normalized_columns[index]

    def get_texts(self, index: int) -> pa.Array:
        """Return a column as text, with "" for a missing value."""
        column = self.get_column(index)
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        return cast_column(column, pa.string()).fill_null("")

    def take_rows(self, rows: Array | slice) -> "SourceTable":
        cells = self.cells[rows] if isinstance(rows, slice) else self.cells.take(rows)
        return SourceTable(self.source, cells, self.lines[rows])

    def replace_columns(self, columns: dict[int, pa.Array]) -> "SourceTable":
        if not columns:
            return self
        merged = [columns.get(index, column) for index, column in enumerate(self.cells.columns)]
        return SourceTable(self.source, make_arrow_table(merged), self.lines)

    def parse_columns(self, indices: Iterable[int]) -> dict[int, NumericColumn]:
        """Parse columns as numbers. Only an ambiguous decimal mark is an error."""
        source = self.source
        columns = {index: self.get_column(index) for index in indices}
        stored = {}
        if source.stored_numbers is not None:
            stored = {index: source.stored_numbers[index, self.lines] for index in columns}
        try:
            parsed = source.number_parser.parse_columns(columns, stored)
        except AmbiguousDecimalError as error:
            problem = "in which the mark could stand for decimals or thousands"
            raise self.make_cell_error(error.row, error.column, problem, _DECIMAL_HINT) from None
        if (index := source.number_parser.find_contradicted_column()) is not None:
            raise ValueError(
                f"The first numbers for {source.column_names[index]} in {source.name} could have "
                f"decimals or thousands. {_DECIMAL_HINT}"
            )
        return parsed

    def parse_numbers(self, indices: Iterable[int], hint: str = "") -> dict[int, Array]:
        """Parse columns as numbers, with NaN for a missing value. Any other cell is an error."""
        parsed = self.parse_columns(indices)
        for index, (values, is_invalid) in parsed.items():
            is_rejected = is_invalid | (np.abs(values) > MAX_VALUE)
            if is_rejected.any():
                row = int(is_rejected.argmax())
                if is_invalid[row]:
                    raise self.make_cell_error(row, index, "not a number", hint)
                raise self.make_cell_error(row, index, f"outside ±{MAX_VALUE:g}")
        return {index: column.values for index, column in parsed.items()}

    def parse_seconds(self, index: int) -> Array:
        """Return durations of any unit, or numbers, as seconds, with NaN for a missing value."""
        column = self.get_original(index)
        if pa.types.is_duration(column.type):
            return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
        return self.parse_numbers([index])[index]

    def make_cell_error(self, row: int, index: int, problem: str, hint: str = "") -> ValueError:
        text = self.get_texts(index)[int(row)].as_py()
        noun = "Line" if self.source.separator else "Row"
        content = repr(text[:80]) if text else "nothing"
        return ValueError(
            f"{noun} {self.lines[row]} of {self.source.name} has {content} for "
            f"{self.source.column_names[index]}, {problem}. {hint}".strip()
        )

    def make_day_order_error(self, index: int, first: Dates, second: Dates) -> ValueError:
        row = int(((first.local != second.local) & ~np.isnat(first.local)).argmax())
        days = " or ".join(str(dates.local[row].astype("M8[D]")) for dates in (first, second))
        return self.make_cell_error(row, index, f"which could be {days}", _DAY_ORDER_HINT)


def make_arrow_table(columns: Sequence[pa.Array]) -> pa.Table:
    """Name the columns by index, since headings may be empty or repeated."""
    return pa.Table.from_arrays(list(columns), list(map(str, range(len(columns)))))


def convert_array(array: Array) -> pa.Table:
    """Convert an array of shape (n_rows, n_columns)."""
    columns = np.ascontiguousarray(array.T, array.dtype.newbyteorder("="))
    if columns.dtype.char in "?e":  # bool or float16
        columns = columns.astype(np.float32)
    return make_arrow_table([pa.array(column) for column in columns])


def convert_frame(frame: Any) -> pa.Table:
    """Convert a pandas frame without its index, or any frame with the Arrow stream interface."""
    if not hasattr(frame, "iloc"):
        return pa.table(frame)
    columns = [_convert_series(series) for _, series in frame.items()]
    return pa.Table.from_arrays(columns, list(map(str, frame.columns)))


def _convert_series(series: Any) -> pa.Array:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return pa.array(series.values, from_pandas=True)  # skips Arrow's slow checks of a series
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers and text in one column
        return pa.array(series.astype("string"), from_pandas=True)
