"""Print and write results. Results go to standard output, and messages to standard error."""

__lazy_modules__ = [
    "matplotlib",
    "matplotlib.figure",
    "xorcube.io.tables.writers",
    "xorcube.storage.atomic",
]

import io
import json
import math
import os
import re
import sys
import tempfile
from collections.abc import Buffer, Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, cast

import matplotlib
import typer
from matplotlib.figure import Figure

from xorcube.cli.overwriting import format_figure_creator
from xorcube.io.tables.writers import Columns, get_table_format, write_table
from xorcube.storage.atomic import open_atomic
from xorcube.utils.data_log import logger
from xorcube.utils.display import align_columns

_FIGURE_SUFFIXES = ".png", ".svg", ".pdf"
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
# In UTF-8. Tabs and line endings are part of a table's format.
_TABLE_CONTROLS = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|\r(?!\n)|\xc2[\x80-\x9f]")
# Bytes that start no match of that pattern. Deleting them is far faster than searching for it.
_SAFE_BYTES = bytes({*b"\t\n", *range(0x20, 0x100)} - {0x7F, 0xC2})
_SCORE_TITLES = {"r2": "R²", "rmse": "RMSE", "mae": "MAE", "balanced_accuracy": "balanced accuracy"}
# The library's messages name a parameter as `name` or `name='value'`.
_PARAMETER = re.compile(
    r"`(target|task|drop|keep|categorical|exact|known|source|encoding|sheet|image_size)"
    r"(?:='([^'`]*)')?`"
)
_IRREGULAR_FLAGS = {
    "`decimal='.'`": "--decimal point",
    "`decimal=','`": "--decimal comma",
    "`day_first=True`": "--day-first",
    "`day_first=False`": "--month-first",
}


def replace_parameters_with_flags(message: str) -> str:
    def format_flag(match: re.Match[str]) -> str:
        name = "data" if match[1] == "source" else match[1].replace("_", "-")
        return f"--{name} {match[2]}" if match[2] else f"--{name}"

    for parameter, flag in _IRREGULAR_FLAGS.items():
        message = message.replace(parameter, flag)
    return _PARAMETER.sub(format_flag, message)


def escape_control_characters(text: str) -> str:
    """Prevent a name from a user's file from controlling the terminal."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def print_messages(*messages: str) -> None:
    for message in filter(None, messages):
        typer.echo(escape_control_characters(replace_parameters_with_flags(message)), err=True)


def print_report(as_json: bool, summary: Mapping[str, object], text: str) -> None:
    if as_json:
        typer.echo(json.dumps(_replace_non_finite(dict(summary)), indent=1))
    else:
        typer.echo(escape_control_characters(text))


def should_show_progress() -> bool:
    return sys.stderr.isatty()


def format_score_table(scores_by_label: Mapping[str, Mapping[str, float]]) -> str:
    rows: list[list[str]] = []
    for label, scores in scores_by_label.items():
        if not rows:
            rows.append(["", *(_SCORE_TITLES.get(name, name) for name in scores)])
        formats = [".5g" if name in ("rmse", "mae") else ".4f" for name in scores]
        rows.append([label, *map(format, scores.values(), formats)])
    return align_columns(rows, n_left_aligned=1)


def prepare_directory(output_directory: Path) -> None:
    """Create the directory, and fail before any work if it is not writable."""
    output_directory.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=output_directory).close()


def write_rows(
    path: Path | None, as_json: bool, names: Sequence[str], blocks: "Iterable[Columns]"
) -> None:
    """Write a table to `path` in the format of its suffix, or as CSV or JSON to standard output."""
    suffix = ".json" if as_json and not path else get_table_format(path)
    with open_atomic(path) if path else _StandardOutput() as file:
        row_count = write_table(cast(BinaryIO, file), suffix, names, blocks)
    if path and as_json:
        print_report(as_json, {"rows": row_count, "columns": list(names), "out": str(path)}, "")
    elif path:
        logger.info(
            "Wrote %s %s to %s", f"{row_count:,}", "row" if row_count == 1 else "rows", path
        )


def write_text(path: Path, text: str) -> None:
    with open_atomic(path) as file:
        file.write(text.encode())


def check_figure_suffix(flag: str, path: Path | None) -> None:
    if path and path.suffix.lower() not in _FIGURE_SUFFIXES:
        raise ValueError(f"{flag} must end in .png, .svg or .pdf, and {path} does not.")


def write_figure(path: Path, figure: "Figure", command_name: str) -> None:
    metadata = {"Creator": format_figure_creator(command_name)}
    content = io.BytesIO()  # some of Matplotlib's writers do not handle a failed write
    # TrueType, since publishers reject the default Type 3 fonts.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(content, format=path.suffix[1:], metadata=metadata)
    with open_atomic(path) as file:
        file.write(content.getbuffer())


def _replace_non_finite(value: object) -> object:
    """Replace NaN and infinity, which JSON lacks, with None."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_replace_non_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class _StandardOutput(io.RawIOBase):
    """Escapes control characters, also in a pipe, whose reader may pass them to a terminal."""

    def write(self, data: Buffer) -> int:
        content = bytes(data)
        byte_count = len(content)
        if content.translate(None, _SAFE_BYTES):
            content = _TABLE_CONTROLS.sub(
                lambda match: escape_control_characters(match[0].decode()).encode(), content
            )
        try:
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
        except OSError as error:
            # Python flushes again at exit, which would report the failure a second time.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            error.filename = "standard output"
            raise
        return byte_count
