"""Select the data rows of a table, without comments, repeated headers, totals and footnotes."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from xorcube.io.tables.comments import is_comment
from xorcube.io.tables.header import Header
from xorcube.io.tables.row_chunk import RowChunk
from xorcube.preprocessing.parsing.dates import is_date
from xorcube.preprocessing.parsing.numbers import parse_number
from xorcube.preprocessing.source_table import SourceTable
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Array

_SUMMARY_LABEL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_MAX_FOOTER_ROWS = 20
_MIN_SUMMED_VALUES = 4


def iter_data_rows(
    chunks: Iterable[RowChunk], header: Header, path: Path, separator: str
) -> Iterator[RowChunk]:
    """Filter the `chunks` after the header. Each row that remains has the header's width."""
    for chunk, next_chunk in pairwise(chain(chunks, [None])):
        assert chunk is not None
        if next_chunk is None:
            chunk = _drop_footer(chunk, header.width, path)
        has_surplus = chunk.count_filled_cells(header.width) > 0
        has_width = (chunk.cell_counts >= header.width) & ~has_surplus
        for row in np.flatnonzero(~has_width).tolist():
            if not chunk.cells.column(0)[row].as_py().startswith("#"):
                raise ValueError(
                    f"Line {chunk.lines[row]} of {path} has {chunk.cell_counts[row]} cells, and "
                    f"most have {header.width}."
                )
        chunk = chunk.take_rows(has_width & ~_find_comments(chunk, header, separator))
        if chunk.row_count:
            chunk = chunk.take_rows(~_find_repeated_headers(chunk, header.names))
        if chunk.row_count:
            yield chunk


def ends_with_totals(table: SourceTable) -> bool:
    """Whether the last row holds only sums, and possibly means, of the rows above."""
    if table.cells.num_columns < 2:
        return False
    has_sum = False
    for index, column in enumerate(table.cells.itercolumns()):
        if not (text := column[-1].as_py()):
            continue
        if not parse_number(text):
            return False
        try:
            values = table.parse_columns([index])[index].values
        except ValueError:
            return False
        above = values[:-1][np.isfinite(values[:-1])]
        if np.count_nonzero(above) < _MIN_SUMMED_VALUES:
            return False
        is_sum, is_mean = np.isclose(values[-1], [above.sum(), above.mean()], rtol=1e-3, atol=0)
        if not (is_sum or is_mean):
            return False
        has_sum |= bool(is_sum and abs(values[-1]) > 2 * np.abs(above).max())
    return has_sum


def _drop_footer(chunk: RowChunk, width: int, path: Path) -> RowChunk:
    end = chunk.row_count
    while end > max(chunk.row_count - _MAX_FOOTER_ROWS, 1) and _is_footer(chunk, end - 1, width):
        end -= 1
    if end < chunk.row_count:
        logger.info(
            "Skipped footer rows from line %d of %s (totals or footnotes).", chunk.lines[end], path
        )
    return chunk.take_rows(slice(end))


def _is_footer(chunk: RowChunk, row: int, width: int) -> bool:
    cells = chunk.get_row(row)
    text = cells[0]
    is_single_cell = sum(map(bool, cells)) == 1 or len(cells) < width / 2
    is_prose = not (parse_number(text) or is_date(text)) and bool(re.search("[ :`=]", text))
    is_separated = len(cells) < width or chunk.lines[row] > chunk.lines[row - 1] + 1
    is_footnote = is_single_cell and is_prose and (is_separated or width > 3)
    if not (is_footnote or _SUMMARY_LABEL.fullmatch(text)):
        return False
    return not pc.any(pc.equal(chunk.cells.column(0)[:row], text)).as_py()  # it may be a label


def _find_comments(chunk: RowChunk, header: Header, separator: str) -> Array:
    """Return the mask of the comments that could be mistaken for rows."""
    is_marked = pc.starts_with(chunk.cells.column(0), "#").to_numpy().copy()
    if is_marked.any():
        rows = chunk.take_rows(is_marked).list_rows()
        is_marked[is_marked] = [is_comment(cells, separator, header.is_numeric) for cells in rows]
    return is_marked


def _find_repeated_headers(chunk: RowChunk, names: list[str] | None) -> Array:
    """Return the mask of the headers that concatenating files has left."""
    is_header = np.zeros(chunk.row_count, bool)
    if names and len(names) > 1 and not parse_number(names[-1]):
        has_last_name = pc.equal(chunk.cells.column(len(names) - 1), names[-1])
        for row in np.flatnonzero(has_last_name.to_numpy()).tolist():
            first, *others = chunk.get_row(row)[: len(names)]
            is_header[row] = [first.lstrip("\ufeff"), *others] == names
    return is_header
