"""Read a sheet of a workbook: its numbers as they are stored, and the text of every cell."""

import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xorcube.io.tables.row_chunk import RowChunk
from xorcube.preprocessing.parsing.names import find_names
from xorcube.preprocessing.source_table import make_arrow_table
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Doubles

EXCEL_SUFFIXES = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"


def read_excel(path: Path, sheet_name: str | None) -> tuple[RowChunk, Doubles]:
    """Read the named sheet, or else the largest visible one.

    Return the texts, which give the layout and spell labels, and `TableSource.stored_numbers`.
    """
    # GPU machines lack it, and Python 3.12 ignores __lazy_modules__.
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [
                metadata.name
                for metadata in book.sheets_metadata
                if metadata.visible == SheetVisibleEnum.Visible
            ]
            if sheet_name is not None:
                [index] = find_names(book.sheet_names, [sheet_name], path, "sheet")
                names = [book.sheet_names[index]]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
            largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
            rows = largest.to_python()
    except CalamineError as error:
        raise ValueError(f"{path} is damaged, or is not a spreadsheet: {error}.") from error
    if sum(sheet.height > 0 for sheet in sheets) > 1:
        logger.info("Read %r, the largest sheet. `sheet` selects another.", largest.name)

    first_line = 1 + (largest.start[0] if largest.start else 0)
    columns = []
    numbers = np.full((len(rows[0]) if rows else 0, first_line + len(rows)), np.nan)
    for index, values in enumerate(zip(*rows, strict=True)):
        columns.append(
            pc.utf8_trim_whitespace(pa.array(list(map(_format_cell, values)), pa.string()))
        )
        numbers[index, first_line:] = [
            value if type(value) in (float, int) else np.nan for value in values
        ]
    lines = first_line + np.arange(len(rows))
    chunk = RowChunk(make_arrow_table(columns), np.full(len(rows), len(columns)), lines)
    return chunk.drop_blank_rows(), numbers


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)
