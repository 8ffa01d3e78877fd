"""Open a table file or an array, and read its rows as Arrow tables."""

__lazy_modules__ = ["pyarrow.parquet"]

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from xorcube.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from xorcube.io.tables.body import ends_with_totals, iter_data_rows
from xorcube.io.tables.delimited import DelimitedFile
from xorcube.io.tables.excel import EXCEL_SUFFIXES, read_excel
from xorcube.io.tables.header import find_header
from xorcube.io.tables.row_chunk import RowChunk
from xorcube.preprocessing.parsing.arrow_types import register_pandas_types
from xorcube.preprocessing.parsing.numbers import parse_number
from xorcube.preprocessing.source_table import (
    SourceTable,
    TableSource,
    convert_array,
    make_arrow_table,
)
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Array

_PARQUET_SUFFIXES = ".parquet", ".pq"
_BLOCK_CELL_COUNT = 1 << 20


@dataclass(frozen=True)
class TableReader:
    """An open table, whose `blocks` of rows can be iterated once."""

    source: TableSource
    blocks: Iterator[SourceTable]

    def read_all(self) -> SourceTable:
        """Return all rows, without a last one of unlabeled totals."""
        blocks = list(self.blocks)
        if not sum(map(len, blocks)):
            raise ValueError(f"{self.source.name} has no rows.")
        cells = pa.concat_tables([block.cells for block in blocks]).combine_chunks()
        table = SourceTable(self.source, cells, np.concatenate([block.lines for block in blocks]))
        del blocks
        if self.source.is_trimmed_text and ends_with_totals(table):
            logger.info("Skipped line %d (totals).", table.lines[-1])
            return table.take_rows(slice(-1))
        return table


def open_table(
    path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS, expected_names: Collection[str] = ()
) -> TableReader:
    """Open a delimited, Excel or Parquet file. `expected_names` help to locate the header."""
    suffix = path.suffix.lower()
    if suffix in _PARQUET_SUFFIXES:
        return _open_parquet(path, options)
    file = DelimitedFile(path, options.encoding)
    chunks: Iterator[RowChunk] = iter(file)
    stored_numbers = None
    if suffix in EXCEL_SUFFIXES:
        sheet, stored_numbers = read_excel(path, options.sheet)
        chunks = iter([sheet])
    first_chunk = next(chunks, None)
    if first_chunk is None or not first_chunk.row_count:
        raise ValueError(f"{path} is empty.")

    header = find_header(first_chunk, file.separator, expected_names)
    last_header_line = first_chunk.lines[header.first_data_row - 1]
    if header.units:
        logger.info("Skipped line %d (units).", last_header_line)
    elif header.names and all(map(parse_number, header.names)):
        logger.info("Read the numbers in line %d as the header.", last_header_line)
    source = TableSource(
        str(path),
        [" ".join(name.split()) for name in header.names or [""] * header.width],
        options.decimal,
        options.day_first,
        file.separator,
        is_trimmed_text=True,
        units=header.units,
        stored_numbers=stored_numbers,
    )
    chunks = chain([first_chunk.take_rows(slice(header.first_data_row, None))], chunks)
    blocks = (
        SourceTable(source, chunk.cells.select(range(header.width)), chunk.lines)
        for chunk in iter_data_rows(chunks, header, path, file.separator)
    )
    return TableReader(source, blocks)


def open_array(array: Array, name: object) -> TableReader:
    """Treat an array of shape (n_rows, n_columns) as a table without a header."""
    source = TableSource(str(name), [""] * array.shape[1])
    blocks = (
        SourceTable(source, convert_array(array[rows]), 1 + np.arange(*rows.indices(len(array))))
        for rows in iter_row_slices(len(array), array.shape[1], _BLOCK_CELL_COUNT)
    )
    return TableReader(source, blocks)


def _open_parquet(path: Path, options: ReadOptions) -> TableReader:
    def make_error(error: Exception) -> ValueError:
        return ValueError(f"{path} is damaged, or is not a Parquet file: {error}")

    def iter_blocks() -> Iterator[SourceTable]:
        first_line = 1
        try:
            with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
                batch_size = max(_BLOCK_CELL_COUNT // (len(file.schema) or 1), 256)
                for batch in file.iter_batches(batch_size):
                    lines = first_line + np.arange(len(batch))
                    yield SourceTable(source, make_arrow_table(batch.columns), lines)
                    first_line += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise make_error(error) from error

    register_pandas_types()
    try:
        headings = [name.strip() for name in pq.read_schema(path).names]
    except (pa.ArrowException, OSError) as error:
        raise make_error(error) from error
    source = TableSource(str(path), headings, options.decimal, options.day_first)
    return TableReader(source, iter_blocks())
