"""Split delimited text into cells with Arrow's CSV parser, a few megabytes at a time."""

__lazy_modules__ = ["pyarrow.csv"]

import codecs
import gzip
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from xorcube.io.tables.formulas import unescape_formulas
from xorcube.io.tables.row_chunk import RowChunk, find_dominant_width
from xorcube.preprocessing.parsing.arrow_types import merge_chunks
from xorcube.preprocessing.source_table import make_arrow_table
from xorcube.utils.memory import check_memory
from xorcube.utils.typing import Array

# In order of preference. A comma comes last, since it may be the decimal mark.
_SEPARATORS = "\t;|,"
_SINGLE_COLUMN_SEPARATOR = "\x1f"
_SNIFF_LINE_COUNT = 200
_SNIFF_CHARACTER_COUNT = 1 << 20
_FIRST_CHUNK_CHARACTERS = 1 << 17
_FIRST_CHUNK_EXTRA_LINES = 50
_CHUNK_CHARACTERS = 1 << 22
_MIN_LAST_CHUNK_LINES = 500
_MAX_QUOTED_CHARACTERS = 1 << 17
# Arrow accepts an unclosed quote. It is detected by a last row that is then not parsed as one.
_SENTINEL = "\x01end\x01"
_QUOTED_CELL = r'"(?:[^"]++|"")*+"?'
_DECIMAL_COMMA_NUMBER = re.compile(r"[-+]?[\d.]+,\d+([eE][-+]?\d+)?")


class DelimitedFile:
    """Iterates over a text file's rows in chunks. `separator` is set before the first chunk."""

    def __init__(self, path: Path, encoding: str, allow_spaces: bool = True) -> None:
        self._path = path
        self._encoding = encoding
        self._allow_spaces = allow_spaces
        self.separator = ""

    def __iter__(self) -> Iterator[RowChunk]:
        path = self._path
        open_file = gzip.open if path.suffix.lower() == ".gz" else open
        try:
            codec = codecs.lookup(self._encoding).name
            with open_file(path, "rt", encoding="utf-8-sig" if codec == "utf-8" else codec) as file:
                yield from (chunk for chunk in self._iter_chunks(file) if chunk.row_count)
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {self._encoding.upper()} text. Save it as CSV in UTF-8, or name "
                "its encoding, such as `encoding='cp1252'` or `encoding='utf-16'`."
            ) from error
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is damaged: {error}.") from error
        except LookupError as error:
            raise ValueError(f"{self._encoding} is not a text encoding.") from error

    def _iter_chunks(self, file: TextIO) -> Iterator[RowChunk]:
        """The first chunk holds the entire title, and the last one the entire footer."""
        lines = file.readlines(_FIRST_CHUNK_CHARACTERS)
        lines += islice(file, _FIRST_CHUNK_EXTRA_LINES)
        if not lines:
            return
        if "\0" in lines[0]:  # UTF-16 without a byte-order mark
            raise UnicodeError
        self.separator, width = _sniff_format(lines, self._allow_spaces)
        text = "".join(lines)
        first_line = 1
        while text:
            next_text = file.read(_CHUNK_CHARACTERS) + file.readline()
            is_last = len(next_text) < _CHUNK_CHARACTERS
            if is_last and next_text.count("\n") < _MIN_LAST_CHUNK_LINES:
                text += next_text
                next_text = ""
            chunk, remainder, first_line = self._parse_chunk(text, width, first_line)
            if remainder and (not next_text or len(remainder) > _MAX_QUOTED_CHARACTERS):
                raise self._make_quote_error(first_line)
            text = remainder + next_text
            yield chunk

    def _parse_chunk(self, text: str, width: int, first_line: int) -> tuple[RowChunk, str, int]:
        """Return the complete rows, the text of one that ends inside quotes, and its line."""
        if not text.endswith("\n"):
            text += "\n"
        content = _remove_padding(text, self.separator) + _SENTINEL + self.separator * (width - 1)
        cells, cell_counts = _parse_ragged_rows(content, self.separator, width)
        line_counts = np.ones(len(cells), np.int64)
        is_closed = cells.column(0)[-1].as_py() == _SENTINEL
        has_multiline_cells = '"' in text and len(cells) <= text.count("\n")
        if has_multiline_cells:
            for column in cells.itercolumns():
                line_counts += pc.count_substring(column, "\n").fill_null(0).to_numpy()
        lines = first_line + line_counts.cumsum() - line_counts
        if has_multiline_cells:
            # A stray quote may be closed by another one, much later.
            for column in cells.itercolumns():
                is_too_long = pc.utf8_length(column).to_numpy() > _MAX_QUOTED_CHARACTERS
                if is_too_long.any():
                    raise self._make_quote_error(lines[is_too_long.argmax()])
        remainder = "" if is_closed else text.split("\n", lines[-1] - first_line)[-1]

        columns = list(map(merge_chunks, cells[:-1].columns))
        if not text.isascii() or any(space in text for space in ' \t"'.replace(self.separator, "")):
            columns = list(map(pc.utf8_trim_whitespace, columns))
        if "'" in text:
            columns = list(map(unescape_formulas, columns))
        chunk = RowChunk(make_arrow_table(columns), cell_counts[:-1], lines[:-1])
        return chunk.drop_blank_rows(), remainder, int(lines[-1])

    def _make_quote_error(self, line: int) -> ValueError:
        return ValueError(
            f"Line {line} of {self._path} has a quote that is never closed, or a quoted cell of "
            f"over {_MAX_QUOTED_CHARACTERS:,} characters."
        )


def _parse_rows(
    text: str, separator: str, width: int
) -> "tuple[pa.Table, list[arrow_csv.InvalidRow], Array]":
    """Return the rows of `width` cells, the other rows, and the cell count of every row."""
    other_rows = []

    def collect_row(row: "arrow_csv.InvalidRow") -> str:
        other_rows.append(row)
        return "skip"

    content = text.encode()
    names = list(map(str, range(width)))
    cells = arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=collect_row,
        ),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )
    cell_counts = np.full(len(cells) + len(other_rows), width)
    for row in other_rows:
        cell_counts[row.number - 1] = row.actual_columns
    return cells, other_rows, cell_counts


def _parse_ragged_rows(text: str, separator: str, width: int) -> tuple[pa.Table, Array]:
    """Return all rows, padded with nulls, and their cell counts. `width` is the expected count."""
    cells, other_rows, cell_counts = _parse_rows(text + "\n", separator, width)
    if not other_rows:
        return cells, cell_counts
    max_width = int(cell_counts.max())
    check_memory(
        8 * max_width * len(cell_counts), f"A row of {max_width:,} cells", "Check the separators."
    )
    texts_by_width = defaultdict[int, list[str]](list)
    for row in other_rows:
        texts_by_width[row.actual_columns].append(f"{row.text}\n")
    tables = {width: cells}
    for row_width, texts in texts_by_width.items():
        tables[row_width] = _parse_rows("".join(texts), separator, row_width)[0]
    by_width = pa.concat_tables([tables[key] for key in sorted(tables)], promote_options="default")
    return by_width.take(cell_counts.argsort(kind="stable").argsort()), cell_counts


def _remove_padding(text: str, separator: str) -> str:
    """Remove the spaces that align columns, and those before a quote, which Arrow would keep."""
    if separator == " ":
        text = "\n".join(map(str.strip, text.split("\n")))
        if '"' in text:
            return re.sub(rf"(?m)((?:^| ){_QUOTED_CELL})| +(?= )", r"\1", text)
        while "  " in text:
            text = text.replace("  ", " ")
    elif '"' in text and ' "' in text:
        return re.sub(rf"(?m)(^|{re.escape(separator)}) *({_QUOTED_CELL})", r"\1\2", text)
    return text


def _sniff_format(lines: list[str], allow_spaces: bool) -> tuple[str, int]:
    """Return the separator that gives the largest number of rows one width, and that width.

    `csv.Sniffer` fails on a file with a title.
    """
    line_count = min(max(_SNIFF_CHARACTER_COUNT // len(lines[-1]), 20), _SNIFF_LINE_COUNT)
    sample = list(islice(filter(str.strip, lines), line_count))
    if not sample:
        return _SINGLE_COLUMN_SEPARATOR, 1
    text = "".join(sample).removesuffix("\n") + "\n"
    cell_counts = {separator: _count_cells(text, separator) for separator in _SEPARATORS}
    scores = {key: _count_consistent_rows(counts) for key, counts in cell_counts.items()}
    best = max(scores, key=scores.__getitem__)
    if best == "," and _is_decimal_comma_column(sample):
        return _SINGLE_COLUMN_SEPARATOR, 1
    if scores[best]:
        return best, find_dominant_width(cell_counts[best])
    if allow_spaces:
        counts = _count_cells(text, " ")
        if 2 * _count_consistent_rows(counts) > len(sample):
            return " ", find_dominant_width(counts)
    return _SINGLE_COLUMN_SEPARATOR, 1


def _count_cells(text: str, separator: str) -> Array:
    if separator not in text:
        return np.ones(1, np.int64)
    return _parse_rows(_remove_padding(text, separator), separator, 1)[2]


def _count_consistent_rows(cell_counts: Array) -> int:
    """Count the rows of the most frequent width above 1, or return 0 if they make no table."""
    frequencies = Counter(cell_counts[cell_counts > 1].tolist())
    if not frequencies:
        return 0
    width = max(frequencies, key=lambda count: (frequencies[count], count))
    # Otherwise the separator occurs only in a title, or in a few cells.
    is_throughout = np.mean(cell_counts[(cell_counts == width).argmax() :] > 1) > 0.5
    is_repeated = frequencies[width] > 1 or len(cell_counts) < 4
    return frequencies[width] if is_throughout and is_repeated else 0


def _is_decimal_comma_column(lines: list[str]) -> bool:
    """Whether `lines` are a single heading above numbers such as 1,5."""
    comma_rows = [row for row, line in enumerate(lines) if "," in line]
    number_rows = [row for row in comma_rows if _DECIMAL_COMMA_NUMBER.fullmatch(lines[row].strip())]
    if not number_rows or not set(comma_rows[1:]) <= set(number_rows):
        return False
    return number_rows[0] > 0 and "," not in lines[number_rows[0] - 1]
