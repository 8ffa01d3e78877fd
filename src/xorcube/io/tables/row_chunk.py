"""Rows of text cells, before the header and the footer have been identified."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xorcube.utils.typing import Array


class RowChunk(NamedTuple):
    """Consecutive rows of a file. In `cells`, short rows are padded with nulls."""

    cells: pa.Table
    cell_counts: Array
    lines: Array

    @property
    def row_count(self) -> int:
        return len(self.lines)

    def take_rows(self, rows: Array | slice) -> "RowChunk":
        """Select rows by a slice or a mask."""
        if isinstance(rows, slice):
            cells = self.cells[rows]
        else:
            cells = self.cells if rows.all() else self.cells.filter(rows)
        return RowChunk(cells, self.cell_counts[rows], self.lines[rows])

    def drop_blank_rows(self) -> "RowChunk":
        is_filled = np.zeros(self.row_count, bool)
        for column in self.cells.itercolumns():
            is_filled |= _find_filled_cells(column)
            if is_filled.all():
                break
        return self.take_rows(is_filled)

    def list_rows(self) -> list[list[str]]:
        rows = zip(*(column.to_pylist() for column in self.cells.itercolumns()), strict=True)
        return [list(row[:count]) for row, count in zip(rows, self.cell_counts, strict=True)]

    def get_row(self, row: int) -> list[str]:
        return self.take_rows(slice(row, row + 1)).list_rows()[0]

    def count_filled_cells(self, first_column: int = 0) -> Array:
        """For each row, count the non-empty cells from `first_column` on."""
        counts = np.zeros(self.row_count, np.int32)
        for index in range(first_column, self.cells.num_columns):
            counts += _find_filled_cells(self.cells.column(index))
        return counts


def find_dominant_width(cell_counts: Array) -> int:
    """Return the width of the rows that hold the largest number of cells."""
    return int(np.bincount(cell_counts, cell_counts).argmax())


def _find_filled_cells(column: pa.ChunkedArray) -> Array:
    return pc.binary_length(column).to_numpy() > 0  # a null becomes NaN
