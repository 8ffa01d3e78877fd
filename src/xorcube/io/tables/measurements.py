"""Read a table as a matrix of numbers, for the analyses that take no other columns."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from xorcube.io.options import ReadOptions
from xorcube.io.tables.reader import open_table
from xorcube.preprocessing.parsing.arrow_types import factorize_texts, has_numeric_type
from xorcube.preprocessing.parsing.numbers import is_missing_text, parse_floats
from xorcube.preprocessing.source_table import SourceTable
from xorcube.utils.typing import Array, Doubles, Mask

_METADATA_NAME = re.compile(
    r"(.*[ _.])?(id|index)|unnamed: \d+|__index_level_\d+__|label|class|target|date|time(stamp)?"
)
_BOOLEAN_VALUES = {"false": 0.0, "true": 1.0}
_SAMPLE_ROW_COUNT = 16
_MIN_ROW_NUMBER_COUNT = 8


@dataclass(frozen=True, eq=False)
class MeasurementTable:
    """A table, and the numbers in it. Masks select columns."""

    table: SourceTable
    numbers: Doubles  # NaN for a cell without one
    is_measurement: Mask  # numeric, and neither labels nor identifiers

    def make_column_mask(self, names: Collection[str]) -> Mask:
        indices = self.table.source.find_columns(list(names))
        return np.isin(np.arange(len(self.is_measurement)), indices)

    def get_texts(self, index: int) -> Array:
        return self.table.get_texts(index).to_numpy(zero_copy_only=False)

    def select_values(self, is_selected: Mask) -> Doubles:
        """Return the selected columns, which must have a finite number in every cell."""
        values = self.numbers if is_selected.all() else self.numbers.compress(is_selected, axis=1)
        if not values.size:
            raise ValueError(f"{self.table.source.name} has no numbers but labels and row numbers.")
        if len(positions := np.argwhere(~np.isfinite(values))):
            row, column = positions[0]
            index = int(np.flatnonzero(is_selected)[column])
            raise self.table.make_cell_error(row, index, "not a number")
        return values

    def describe_selection(self, is_used: Mask) -> str:
        source = self.table.source
        text = f"Read lines {self.table.lines[0]} to {self.table.lines[-1]} of {source.name}."
        unused = [
            source.column_names[index]
            for index in np.flatnonzero(~is_used).tolist()
            if self.get_texts(index).any()
        ]
        return f"{text} Left out: {', '.join(unused)}." if unused else text


def read_measurements(
    path: Path, options: ReadOptions, *, parse_booleans: bool = False
) -> MeasurementTable:
    """Read a table file. With `parse_booleans`, True and False are the numbers 1 and 0."""
    table = open_table(path, options).read_all()
    source = table.source
    column_count = len(source.column_names)
    numbers = np.full((column_count, len(table)), np.nan)
    is_numeric = np.array([_is_mostly_numeric(table, index) for index in range(column_count)])
    for index, parsed in table.parse_columns(np.flatnonzero(is_numeric).tolist()).items():
        numbers[index] = parsed.values
    if parse_booleans:
        for index in np.flatnonzero(~is_numeric).tolist():
            texts, codes = factorize_texts(table.get_texts(index))
            values = np.array([_BOOLEAN_VALUES.get(text.lower(), np.nan) for text in texts])
            numbers[index] = values[codes]
            is_numeric[index] = np.isfinite(numbers[index]).mean() > 0.5
    if not is_numeric.any():
        raise ValueError(f"{path} has no column of numbers.")

    is_measurement = is_numeric.copy()
    for index in np.flatnonzero(is_numeric).tolist():
        names = [source.headings[index], source.units[index] if source.units else ""]
        has_metadata_name = any(_METADATA_NAME.fullmatch(name.lower()) for name in names)
        is_unnamed_index = index == 0 and source.has_header and not source.headings[0]
        if has_metadata_name or _are_row_numbers(numbers[index], is_unnamed_index):
            is_measurement[index] = False
    return MeasurementTable(table, np.ascontiguousarray(numbers.T), is_measurement)


def _is_mostly_numeric(table: SourceTable, index: int) -> bool:
    if has_numeric_type(table.get_column(index)):
        return True
    sample = table.get_texts(index)[:: 1 + len(table) // _SAMPLE_ROW_COUNT].to_pylist()
    texts = [text for text in sample if not is_missing_text(text)]
    return 2 * int(np.count_nonzero(~np.isnan(parse_floats(texts)))) > len(texts)


def _are_row_numbers(values: Array, allow_any_order: bool) -> bool:
    if len(values) < _MIN_ROW_NUMBER_COUNT or not (allow_any_order or values[1] == values[0] + 1):
        return False
    if not (np.isfinite(values).all() and (values % 1 == 0).all()):
        return False
    if allow_any_order:
        return len(np.unique(values)) == len(values)
    return bool((np.diff(values) == 1).all())
