"""Distinguish a table's header from the title above it, and from the units and data below."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from xorcube.io.tables.comments import has_comment_marker, is_comment
from xorcube.io.tables.row_chunk import RowChunk, find_dominant_width
from xorcube.preprocessing.parsing.dates import is_date
from xorcube.preprocessing.parsing.names import normalize_name
from xorcube.preprocessing.parsing.numbers import MISSING_TEXTS, is_missing_text, parse_floats
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Array, Mask

_MIN_SAMPLE_ROWS = 40
_MAX_SAMPLE_ROWS = 2000
_SAMPLE_CELL_COUNT = 10_000
_MAX_TITLE_ROWS = 100
_UNIT = re.compile(
    r"[\[(].*[\])]|.{0,3}|\S{1,5}/\S{1,5}|[-=: ]+"
    r"|(unit|second|minute|hour|day|year|degree|volt|met(er|re)|gram|euro|dollar)s?|percent|mbar",
    re.IGNORECASE,
)
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}


class Header(NamedTuple):
    is_numeric: Mask  # for each column
    names: list[str] | None  # with "" for an unnamed column
    first_data_row: int
    units: list[str] | None = None

    @property
    def width(self) -> int:
        return len(self.is_numeric)


class _Sample:
    """The first rows that have the table's width."""

    def __init__(self, rows: list[list[str]], lines: Array, is_commented: Mask) -> None:
        self.cells = np.array(rows, object)
        self.lines = lines  # without counting comments
        self.is_commented = is_commented
        shape = self.cells.shape
        texts = [_BOOLEAN_DIGITS.get(text, text) for text in map(str.lower, self.cells.flat)]
        self.numbers = parse_floats(texts).reshape(shape)
        self.filled_counts = (self.cells != "").sum(axis=1)
        is_present = np.array([text not in MISSING_TEXTS for text in texts]).reshape(shape)
        self.is_word = is_present & np.isnan(self.numbers)
        # The second half is assumed to be data.
        start = len(rows) // 2
        number_counts = (~np.isnan(self.numbers[start:])).sum(axis=0)
        self.is_numeric = 2 * number_counts > is_present[start:].sum(axis=0)

    def find_row_with_names(self, expected_names: Collection[str]) -> int | None:
        """Return the first row with the largest number of `expected_names`."""
        keys = set(map(normalize_name, expected_names))
        if not keys:
            return None
        cells = self.cells[:_MAX_TITLE_ROWS]
        non_numbers = set(cells[np.isnan(self.numbers[:_MAX_TITLE_ROWS])])
        normalized = {text: normalize_name(text) for text in non_numbers}
        best_row = None
        best_match_count = 0
        for row, texts in enumerate(cells.tolist()):
            match_count = len({normalized.get(text) for text in texts} & keys)
            # Numeric names could be data, unless all of them are present.
            if len(keys) > 2 and keys <= set(texts):
                match_count = len(keys)
            filled_count = self.filled_counts[row]
            is_better = match_count > best_match_count and 2 * filled_count >= len(texts)
            is_tie = match_count == best_match_count
            if is_better or (is_tie and best_row is not None and self._replaces_row(row, best_row)):
                best_row = row
                best_match_count = match_count
        return best_row

    def find_first_data_row(self) -> int:
        """A row of numbers and missing values is data, even if nearly all are missing."""
        has_number = ~np.isnan(self.numbers).compress(self.is_numeric, axis=1)
        number_counts = np.count_nonzero(has_number, axis=1)
        row = int((2 * number_counts >= self.is_numeric.sum()).argmax())
        if _is_numeric_header(self.numbers[row:, self.is_numeric]) and not self.is_like_data(row):
            return row + 1
        while row:
            texts = np.array([text.lower() for text in self.cells[row - 1, self.is_numeric]])
            is_valid = np.isin(texts, list(MISSING_TEXTS)) | has_number[row - 1]
            is_sparse_data = is_valid.all() and not np.isin(texts, ("", "-")).all()
            if self._is_first_heading_row(row - 1) or not (
                is_sparse_data or self.is_like_data(row - 1)
            ):
                break
            row -= 1
        return row

    def find_header_above(self, data_row: int) -> int | None:
        """Return the last half-filled row before `data_row`, unless that holds the units."""
        width = self.cells.shape[1]
        is_candidate = 2 * self.filled_counts[:data_row] >= width
        is_uncommented = ~self.is_commented[:data_row]
        if (2 * self.filled_counts[:data_row][is_uncommented] > width).any():
            is_candidate &= is_uncommented  # NumPy's header is a comment, but it is the only one
        candidates = np.flatnonzero(is_candidate).tolist()
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        previous_row, row = candidates[-2:]
        follows_names = (
            self.filled_counts[row] <= self.filled_counts[previous_row]
            and self.lines[row] <= self.lines[previous_row] + 1
            and self.find_units_below(previous_row) == row
        )
        return previous_row if follows_names and width > 1 else row

    def find_units_below(self, header_row: int) -> int | None:
        """Return the row of units, which is a comment only if the header is one."""
        row = header_row + 1
        while (
            row < len(self.cells) and self.is_commented[row] and not self.is_commented[header_row]
        ):
            row += 1
        return row if self._is_unit_row(row) else None

    def _is_unit_row(self, row: int) -> bool:
        if row + 1 >= len(self.cells) or not self.is_numeric.any():
            return False
        if not np.isnan(self.numbers[row]).all():
            return False
        texts = self.cells[row, self.is_numeric]
        has_units = not all(map(is_missing_text, texts)) and all(map(_UNIT.fullmatch, texts))
        has_only_dashes = all(text in ("", "-") for text in self.cells[row])
        return (has_units or has_only_dashes) and not self.is_like_data(row)

    def _replaces_row(self, row: int, previous_row: int) -> bool:
        """Whether `row` is the header, and `previous_row` a title or a comment with its names."""
        if self.is_commented[previous_row] and not self.is_commented[row]:
            return self._has_headings(row) if self.is_numeric.any() else not self.is_like_data(row)
        return bool(self.filled_counts[row] > self.filled_counts[previous_row] == 1)

    def _has_headings(self, row: int) -> bool:
        """Whether most of the filled cells in numeric columns are words that do not recur."""
        columns = np.flatnonzero(self.is_numeric & self.is_word[row]).tolist()
        heading_count = sum(not self._has_recurring_text(row, column) for column in columns)
        return bool(2 * heading_count > np.count_nonzero(self.cells[row, self.is_numeric] != ""))

    def _is_first_heading_row(self, row: int) -> bool:
        """Such a row is the header, even if another of its headings is also a value."""
        if not self._has_headings(row) or any(map(is_date, self.cells[row, ~self.is_numeric])):
            return False
        return not any(
            2 * self.is_word[above].sum() > self.cells.shape[1] and self._has_headings(above)
            for above in np.flatnonzero(~self.is_commented[:row]).tolist()
        )

    def is_like_data(self, row: int) -> bool:
        """Whether `row` has a date above another date, or a word that recurs in its column."""
        for column in np.flatnonzero(~self.is_numeric).tolist():
            texts = self.cells[row : row + 2, column]
            if len(texts) == 2 and all(map(is_date, texts)):
                return True
            if self._has_recurring_text(row, column):
                return True
        return False

    def _has_recurring_text(self, row: int, column: int) -> bool:
        below = self.cells[row + 1 :]
        text = self.cells[row, column]
        repeat_count = (below[:, column] == text).sum() if text else 0
        # A repeated header repeats the entire row.
        return repeat_count > 1 and repeat_count > (below == self.cells[row]).all(axis=1).sum()


def find_header(chunk: RowChunk, separator: str, expected_names: Collection[str] = ()) -> Header:
    """Locate the header in a file's first chunk. It is expected to hold `expected_names`."""
    width = find_dominant_width(chunk.cell_counts)
    sample_size = min(max(_SAMPLE_CELL_COUNT // width, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)
    rows = chunk.take_rows(slice(sample_size)).list_rows()
    while width > 1 and not any(any(cells[width - 1 :]) for cells in rows):
        width -= 1  # each line ends with a separator
    is_commented = np.array([has_comment_marker(cells[0], separator) for cells in rows])
    for row in range(len(rows)):
        rows[row] = _align_header(rows, row, width)
    full_rows = [
        row for row, cells in enumerate(rows) if len(cells) >= width and not any(cells[width:])
    ]
    if not full_rows:
        return Header(np.zeros(width, bool), None, 0)

    lines = chunk.lines[: len(rows)] - is_commented.cumsum()

    def make_sample(indices: list[int]) -> _Sample:
        cells = [rows[row][:width] for row in indices]
        return _Sample(cells, lines[indices], is_commented[indices])

    sample = make_sample(full_rows)
    header_row = sample.find_row_with_names(expected_names)
    if header_row is None:
        # Only an expected name shows that the marker of a comment is a column's heading.
        other_rows = [
            row
            for row in full_rows
            if rows[row][0].strip("#") or not is_comment(rows[row], separator, sample.is_numeric)
        ]
        if 0 < len(other_rows) < len(full_rows):
            full_rows = other_rows
            sample = make_sample(full_rows)
    if header_row is None and not sample.is_numeric.any():
        header_row = int(sample.filled_counts[:_MAX_TITLE_ROWS].argmax())
    if header_row is None:
        data_row = sample.find_first_data_row()
        header_row = sample.find_header_above(data_row)
        if header_row is None:
            title_row_count = _count_title_rows(rows[: full_rows[data_row]], width)
            return Header(sample.is_numeric, None, title_row_count)
        if sample.is_like_data(header_row):  # it may be a row with an invalid number
            line = chunk.lines[full_rows[header_row]]
            logger.info("Read line %d as the header, although a heading is also a value.", line)
    names = sample.cells[header_row].tolist()
    names[0] = re.sub(r"^# +|^#(?=[^\W\d])", "", names[0])  # as np.savetxt starts a header
    if unit_row := sample.find_units_below(header_row):
        units = sample.cells[unit_row].tolist()
        return Header(sample.is_numeric, names, full_rows[unit_row] + 1, units)
    return Header(sample.is_numeric, names, full_rows[header_row] + 1)


def _align_header(rows: list[list[str]], row: int, width: int) -> list[str]:
    """Return the cells of `row`, corrected if it is a header that is off by one cell."""
    cells = rows[row]
    if len(cells) == width + 1 and cells[0] == "#":
        return cells[1:]
    if len(cells) == width - 1 > 1 and _has_unnamed_index_column(rows, row):
        return ["", *cells]
    return cells


def _has_unnamed_index_column(rows: list[list[str]], row: int) -> bool:
    """R writes no heading above its row names."""
    width = len(rows[row]) + 1
    below = rows[row + 1 :]
    if any(len(cells) == width for cells in rows[:row]) or not below or len(below[0]) != width:
        return False
    row_names = [cells[0] for cells in below]
    return bool(
        np.isnan(parse_floats(rows[row])).all()
        and not np.isnan(parse_floats(below[0][1:])).all()
        and all(re.fullmatch(r"\d+|.*[^-\d.,].*", name) for name in row_names)
        and len(set(row_names)) == len(row_names)
    )


def _count_title_rows(leading_rows: list[list[str]], width: int) -> int:
    """A numeric row of the wrong width is invalid data, and not part of a title."""
    for row, cells in enumerate(leading_rows):
        if len(cells) != width and 2 * np.isfinite(parse_floats(cells)).sum() > len(cells):
            return row
    return len(leading_rows)


def _is_numeric_header(values: Array) -> bool:
    """Whether the first row of `values` is a header, such as 0, 1, 2 or wavelengths."""
    has_index_column = np.isnan(values[0, 0])
    values = values[:, ~np.isnan(values[0])]
    first_row = values[0]
    other_rows = values[1:]
    if min(values.shape) < 3:
        # So short a range could be data, except after an index, or above spins, which are never 0.
        is_range = values.size and (first_row == np.arange(len(first_row))).all()
        has_spins = (abs(other_rows) == 1).all()
        return bool(len(other_rows) and is_range and (has_index_column or has_spins))
    with np.errstate(invalid="ignore"):
        steps = np.diff(values)
    if first_row[0] in (0, 1) and (steps[0] == 1).all():
        return True
    is_monotonic = np.abs(np.sign(steps).sum(axis=1)) == steps.shape[1]
    is_in_range = (first_row <= other_rows).any(axis=0) & (first_row >= other_rows).any(axis=0)
    is_exception = len(first_row) > 8 and is_monotonic[1:].mean() < 0.1
    return bool(is_monotonic[0] and (is_exception or (~is_in_range).mean() > 0.8))
