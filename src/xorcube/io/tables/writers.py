"""Write a table a block at a time: as CSV, TSV, JSON, Parquet or Excel."""

__lazy_modules__ = ["pyarrow.parquet"]

import io
import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from xorcube.io.tables.formulas import escape_formulas
from xorcube.preprocessing.parsing.arrow_types import (
    format_with_pandas,
    has_numeric_type,
    normalize_column,
)
from xorcube.preprocessing.parsing.names import deduplicate_names
from xorcube.utils.typing import Array

_SUFFIXES = ".csv", ".tsv", ".txt", ".json", ".parquet", ".xlsx"
_EXCEL_MAX_ROWS = 1_048_576
_EXCEL_MAX_COLUMNS = 16_384
_EXCEL_MAX_CHARACTERS = 32_767
# Excel rounds a number to this many significant digits, which a float64 always preserves.
_EXACT_DIGIT_COUNT = 15
# The control characters that `json.dumps` leaves unescaped.
_JSON_CONTROLS = re.compile("[\x7f-\x9f]")

type Columns = Sequence[pa.Array | Array]


def get_table_format(path: Path | None) -> str:
    """Return the suffix that selects the writer. Standard output, or no suffix, is CSV."""
    suffix = (path and path.suffix.lower()) or ".csv"
    if suffix not in _SUFFIXES:
        raise ValueError(f"{path} must end in one of {', '.join(_SUFFIXES)}.")
    return suffix


def write_table(
    file: BinaryIO, suffix: str, names: Sequence[str], blocks: Iterable[Columns]
) -> int:
    """Write `blocks` and return the row count. Nothing is written before the first block."""
    row_count = 0
    if suffix in (".json", ".parquet"):  # their readers address columns by name
        names = deduplicate_names(names)

    def iter_batches() -> Iterator[pa.RecordBatch]:
        nonlocal row_count
        for columns in blocks:
            arrays = [_convert_column(column, suffix) for column in columns]
            row_count += len(arrays[0])
            yield pa.record_batch(arrays, names=list(names))

    source = iter_batches()
    batches = chain([next(source)], source)
    if suffix == ".parquet":
        _write_parquet(file, batches)
    elif suffix == ".xlsx":
        _write_excel(file, names, batches)
    elif suffix == ".json":
        _write_json(file, batches)
    else:
        _write_delimited(file, names, batches, "\t" if suffix == ".tsv" else ",")
    return row_count


def _convert_column(column: pa.Array | Array, suffix: str) -> pa.Array:
    """Return an Arrow array of a type that the format can hold."""
    if not isinstance(column, pa.Array):
        column = pa.array(column, from_pandas=True)
    if suffix == ".parquet" or column.type in (pa.string(), pa.bool_()):
        return column
    if pa.types.is_duration(column.type):
        return format_with_pandas(column)
    return normalize_column(column)


def _write_delimited(
    file: BinaryIO, names: Sequence[str], batches: Iterator[pa.RecordBatch], separator: str
) -> None:
    file.write(f"{separator.join(_format_cells(pa.array(names)).to_pylist())}\n".encode())
    for batch in batches:
        lines = pc.binary_join_element_wise(*map(_format_cells, batch.columns), separator)
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
        file.writelines([text[0].as_buffer(), b"\n"])


def _format_cells(column: pa.Array) -> pa.Array:
    cells = column.cast(pa.string()).fill_null("")
    if has_numeric_type(column):
        return cells
    cells = escape_formulas(cells)
    # Every common separator is quoted, since a reader may have to detect the separator.
    needs_quotes = pc.match_substring_regex(cells, '[,;|\t"\r\n]')
    if not needs_quotes.true_count:
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, cells)


def _list_values(column: pa.Array) -> list[object]:
    """Return Python values, with None for NaN and infinity, which JSON and Excel lack."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None)
    return column.to_pylist()


def _convert_number(value: int | Decimal) -> float | str:
    """Return a float if that preserves every digit of `value`, and otherwise its text."""
    is_exact = Decimal(f"{float(value):.{_EXACT_DIGIT_COUNT}g}") == value
    return float(value) if is_exact and abs(value) < 10**_EXACT_DIGIT_COUNT else str(value)


def _write_json(file: BinaryIO, batches: Iterator[pa.RecordBatch]) -> None:
    def convert_decimal(value: Decimal) -> float | str:
        return int(value) if value == int(value) else _convert_number(value)

    for index, batch in enumerate(batches):
        names = batch.schema.names
        rows = zip(*map(_list_values, batch.columns), strict=True)
        records = [dict(zip(names, row, strict=True)) for row in rows]
        text = json.dumps(records, ensure_ascii=False, default=convert_decimal)[1:-1]
        text = _JSON_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
        file.write(f"{', ' if index else '['}{text}".encode())
    file.write(b"]\n")


def _write_parquet(file: BinaryIO, batches: Iterator[pa.RecordBatch]) -> None:
    first_batch = next(batches)
    with pq.ParquetWriter(file, first_batch.schema) as writer:
        for batch in chain([first_batch], batches):
            writer.write_batch(batch)


def _write_excel(file: BinaryIO, names: Sequence[str], batches: Iterator[pa.RecordBatch]) -> None:
    import xlsxwriter  # GPU machines lack it, and Python 3.12 ignores __lazy_modules__

    rows = (row for batch in batches for row in zip(*map(_list_values, batch.columns), strict=True))
    # After a failed write, XlsxWriter leaves its archive open and its temporary files on disk.
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="xorcube-") as directory:
        workbook = xlsxwriter.Workbook(archive, {"constant_memory": True, "tmpdir": directory})
        sheet = workbook.add_worksheet()
        try:
            with closing(sheet.row_data_fh):
                for row_index, row in enumerate(chain([names], rows)):
                    _write_excel_row(sheet, row_index, row)
                workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
    file.write(archive.getbuffer())


def _write_excel_row(sheet: Any, row_index: int, row: Sequence[object]) -> None:
    for column_index, value in enumerate(row):
        if isinstance(value, int | Decimal) and not isinstance(value, bool):
            value = _convert_number(value)
        # `write` would turn some strings into formulas and links.
        write = sheet.write_string if isinstance(value, str) else sheet.write
        if write(row_index, column_index, value):
            raise ValueError(
                f"A sheet holds {_EXCEL_MAX_ROWS:,} rows, {_EXCEL_MAX_COLUMNS:,} columns and "
                f"{_EXCEL_MAX_CHARACTERS:,} characters in a cell. Write CSV or Parquet."
            )
