"""Parse numbers with either decimal mark, thousands separators, or a currency symbol."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xorcube.preprocessing.parsing.arrow_types import cast_column, factorize_texts, has_numeric_type
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Array

# The texts that denote a missing value in a numeric column, in lower case.
MISSING_TEXTS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "missing", "unknown", "\\n"}
    | {"-", "--", "\u2013", "\u2014", "?", ".", ".."}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!"}
)
# The mark in such a number may be a decimal mark or a thousands separator.
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_INTEGER = re.compile(r"([-+]?[0-9]{1,100})(?:\.0?)?")
_FREQUENT_MISSING_TEXTS = pa.array(["", "NA"])
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_CURRENCY = re.compile(r"^([-+]?)[$€£¥₹] ?|\s?[$€£¥₹]$")
_SPACE_GROUPED = re.compile(r"[-+]?\d{1,3}([ '\u2019\u00a0\u202f\u2009]\d{3})+([.,]\d*)?")
_GROUPED_BY_DECIMAL_MARK = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
# Full-width characters, and the typographic minus.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: ord("-")}
_OTHER_MARK = {".": ",", ",": "."}
_MARK_BY_SEPARATOR = {";": ",", ",": ".", "": "."}


class Number(NamedTuple):
    """A cell's value and its decimal mark, which `is_ambiguous` if it may separate thousands."""

    value: float
    mark: str = ""
    is_ambiguous: bool = False


class NumericColumn(NamedTuple):
    values: Array  # NaN for missing and invalid cells
    is_invalid: Array


class AmbiguousDecimalError(ValueError):
    def __init__(self, row: int, column: int) -> None:
        self.row = row
        self.column = column


def is_missing_text(text: str) -> bool:
    return text.lower() in MISSING_TEXTS


def parse_number(text: str) -> Number | None:
    """Return None unless `text` is a number or missing. An ambiguous mark is read as decimal."""
    if is_missing_text(text):
        return Number(math.nan)
    if not text.isascii():
        text = text.translate(_TO_ASCII)
    divisor = 1
    if text.endswith("-"):  # as accounting systems write it
        text = f"-{text[:-1]}"
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1]
        divisor = -1
    if text.endswith("%"):
        text = text[:-1].rstrip()
        divisor *= 100
    text = _CURRENCY.sub(lambda match: match[1] or "", text)
    mark = "," if "," in text else "." if "." in text else ""
    is_ambiguous = bool(_AMBIGUOUS_NUMBER.fullmatch(text))
    if _SPACE_GROUPED.fullmatch(text):
        text = re.sub(r"[^-\d.,]", "", text)
    for decimal_mark, pattern in _GROUPED_BY_DECIMAL_MARK.items():
        if not is_ambiguous and pattern.fullmatch(text):
            text = text.replace(_OTHER_MARK[decimal_mark], "")
            mark = decimal_mark
    if "_" in text:  # `float` accepts it
        return None
    try:
        return Number(float(text.replace(",", ".")) / divisor, mark, is_ambiguous)
    except ValueError:
        return None


def parse_floats(texts: Sequence[str] | Array) -> Array:
    """Parse each text independently, with NaN for one that is not a number."""
    values = {text: _parse_float(text) for text in set(texts)}
    return np.fromiter(map(values.__getitem__, texts), np.float64, len(texts))


def _parse_float(text: str) -> float:
    if _PLAIN_NUMBER.fullmatch(text):  # most cells, for which `parse_number` is ten times slower
        return float(text)
    return (parse_number(text) or Number(math.nan)).value


def parse_exact(text: str) -> float:
    """Parse a number. An integer is returned as an `int`, since floats merge those past 2**53."""
    if match := _INTEGER.fullmatch(text):
        return int(match[1])
    return (parse_number(text) or Number(math.nan)).value


def are_merged_by_rounding(cells: pa.Array, values: Array) -> bool:
    """Whether distinct integers in `cells` have equal float64 `values`, as long identifiers do."""
    is_long = np.abs(values) >= 2**53
    if not is_long.any():
        return False
    texts = cells.filter(is_long).unique().cast(pa.string()).to_pylist()
    return len(set(map(parse_exact, texts))) > len(np.unique(values[is_long]))


class NumberParser:
    """Parses one table's columns. 1,234 follows the decimal mark of its column, or of the table."""

    def __init__(self, separator: str, decimal: str | None) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.', ',' or None, not {decimal!r}.")
        self._separator = separator
        self._decimal = decimal
        self._observed_marks = defaultdict[int, set[str]](set)
        self._assumed_marks: dict[int, str] = {}

    def parse_columns(
        self, columns: dict[int, pa.Array], stored_numbers: dict[int, Array]
    ) -> dict[int, NumericColumn]:
        """Parse one block of rows. Both dictionaries are keyed by column index.

        `stored_numbers` has a workbook's numeric cells, and NaN for those that need parsing.
        """
        parsed = {
            index: self._parse_workbook_column(index, cells, stored_numbers[index])
            if stored_numbers
            else self._parse_column(index, cells)
            for index, cells in columns.items()
        }
        table_marks = set[str]().union(*self._observed_marks.values())
        for index, ((values, _), rows_by_mark) in parsed.items():
            marks = {self._decimal} if self._decimal else self._observed_marks[index] or table_marks
            for mark, rows in rows_by_mark.items():
                if len(marks) > 1 or not (marks or self._is_plausible(mark, values, rows)):
                    raise AmbiguousDecimalError(int(rows[0]), index)
                if not marks:
                    if mark == "," and not self._assumed_marks:
                        logger.info(
                            "Read the comma in %s as a decimal mark.", columns[index][rows[0]]
                        )
                    self._assumed_marks[index] = mark
                elif mark not in marks:
                    values[rows] = np.round(1000 * values[rows], 2)
        return {index: column for index, (column, _) in parsed.items()}

    def find_contradicted_column(self) -> int | None:
        """Return a column whose assumed decimal mark proved to be a thousands separator."""
        if not self._assumed_marks:
            return None
        table_marks = set[str]().union(*self._observed_marks.values())
        for index, mark in self._assumed_marks.items():
            if (self._observed_marks[index] or table_marks) == {_OTHER_MARK[mark]}:
                return index
        return None

    def _is_plausible(self, mark: str, values: Array, ambiguous_rows: Array) -> bool:
        """Whether `mark` can be assumed to be decimal, although no cell proves it."""
        if self._separator in _MARK_BY_SEPARATOR:
            return mark == _MARK_BY_SEPARATOR[self._separator]
        # In a column that also has 987, the point in 1.234 may well separate thousands.
        return mark == "." and len(ambiguous_rows) == int(np.count_nonzero(np.nan_to_num(values)))

    def _parse_workbook_column(
        self, index: int, cells: pa.Array, numbers: Array
    ) -> tuple[NumericColumn, dict[str, Array]]:
        """Take the stored `numbers`, and parse only the other cells."""
        is_stored = ~np.isnan(numbers)
        if (np.modf(numbers[is_stored])[0] != 0).any():
            self._observed_marks[index].add(".")
        column, rows_by_mark = self._parse_column(index, pc.if_else(is_stored, None, cells))
        np.copyto(column.values, numbers, where=is_stored)
        return column, rows_by_mark

    def _parse_column(self, index: int, cells: pa.Array) -> tuple[NumericColumn, dict[str, Array]]:
        """Return the numbers, and for each mark the rows in which it is ambiguous."""
        none_invalid = np.zeros(len(cells), bool)
        if has_numeric_type(cells):
            return NumericColumn(_cast_to_floats(cells), none_invalid), {}
        has_short_text = pc.min(pc.binary_length(cells)).as_py() in (0, 1, 2)
        if has_short_text and (is_missing := pc.is_in(cells, _FREQUENT_MISSING_TEXTS)).true_count:
            cells = pc.if_else(is_missing, None, cells)
        if plain := _parse_plain_numbers(cells):
            values, mark = plain
            is_known = self._observed_marks[index] == {mark} and self._decimal in (None, mark)
            rows = np.empty(0) if is_known else self._find_ambiguous(index, cells, values, mark)
            return NumericColumn(values, none_invalid), {mark: rows} if len(rows) else {}

        texts, codes = factorize_texts(cells.fill_null(""))
        results = [parse_number(text.strip()) for text in texts]
        numbers = [result or Number(math.nan) for result in results]
        self._observed_marks[index] |= {
            number.mark for number in numbers if number.mark and not number.is_ambiguous
        }
        ambiguous_marks = [number.mark if number.is_ambiguous else "" for number in numbers]
        rows_by_mark = {
            mark: np.flatnonzero((np.array(ambiguous_marks) == mark)[codes])
            for mark in set(ambiguous_marks) - {""}
        }
        values = np.array([number.value for number in numbers])
        is_invalid = np.array([result is None for result in results])
        return NumericColumn(values[codes], is_invalid[codes]), rows_by_mark

    def _find_ambiguous(self, index: int, cells: pa.Array, values: Array, mark: str) -> Array:
        """Return the rows that match `_AMBIGUOUS_NUMBER`, without applying it to all."""
        if cells.null_count:
            cells = cells.fill_null("")
        offsets = pc.find_substring(cells, mark).to_numpy()
        if offsets.max() < 0:
            return np.empty(0)
        has_three_decimals = pc.binary_length(cells).to_numpy() - offsets == 4
        is_candidate = (offsets > 0) & (offsets < 5) & has_three_decimals
        rows = np.flatnonzero(is_candidate & (abs(values) >= 1) & (abs(values) < 1000))
        match = _AMBIGUOUS_NUMBER.fullmatch
        if len(rows) and not all(map(match, cells.take(rows[:8]).to_pylist())):
            rows = rows[[bool(match(text)) for text in cells.take(rows).to_pylist()]]
        if len(rows) < np.count_nonzero(offsets >= 0):
            self._observed_marks[index].add(mark)
        return rows


def _cast_to_floats(cells: pa.Array) -> Array:
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())  # the direct cast is not correctly rounded
    floats = cast_column(cells, pa.float64(), safe=False)
    return floats.to_numpy(zero_copy_only=False, writable=True)


def _parse_plain_numbers(cells: pa.Array) -> tuple[Array, str] | None:
    """Return the values and the mark, if all cells are plain numbers with one decimal mark."""
    with suppress(pa.ArrowInvalid):
        _cast_to_floats(cells[:32])  # Arrow is slow to fail on a long column
        return _cast_to_floats(cells), "."
    with suppress(pa.ArrowInvalid):
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            _cast_to_floats(pc.replace_substring(cells[:32], ",", "."))
            return _cast_to_floats(pc.replace_substring(cells, ",", ".")), ","
    return None
