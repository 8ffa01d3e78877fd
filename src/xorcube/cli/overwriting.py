"""Decide whether a command may replace an existing file.

Without --force, a command replaces only a file that it could have written itself.
"""

__lazy_modules__ = [
    "xorcube.io.arrays",
    "xorcube.io.tables.reader",
    "xorcube.storage.atomic",
    "xorcube.storage.container",
]

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xorcube.io.arrays import is_part_of
from xorcube.io.tables.reader import open_table
from xorcube.storage.atomic import check_writable
from xorcube.storage.container import read_description
from xorcube.utils.data_log import collect_messages

_DIGEST_ATTRIBUTE = "user.xorcube.sha256"
_MAX_JSON_RECORD_BYTES = 1 << 20


class Output(NamedTuple):
    """An output path, and a test for an existing file there that the command may replace."""

    path: Path | None
    is_replaceable: Callable[[Path], bool]


def prepare_outputs(
    outputs: Iterable[Output], inputs: Iterable[Path | str | None], force: bool
) -> None:
    """Reject an output that is an input, is unwritable or would destroy a file, before any work."""
    checks = [(path, is_replaceable) for path, is_replaceable in outputs if path]
    sources = [Path(source) for source in inputs if source]
    sources += [path.with_suffix(".arch.json") for path in sources if path.suffix == ".hcnw"]
    if len({path.resolve() for path, _ in checks}) < len(checks):
        raise ValueError("Two outputs have the same name. Give each its own.")
    for path, is_replaceable in checks:
        if not path.is_file():
            continue
        if any(is_part_of(path, source) for source in sources):
            raise ValueError(f"{path} is an input. Give the output another name.")
        if not force and path.stat().st_size and not _apply_test(is_replaceable, path):
            raise ValueError(
                f"{path} exists, and is not recognized as an earlier output of this command. "
                "Give the output another name, or replace the file with --force."
            )
    for path, _ in checks:
        path.parent.mkdir(parents=True, exist_ok=True)
        check_writable(path)


def _apply_test(is_replaceable: Callable[[Path], bool], path: Path) -> bool:
    try:
        return is_replaceable(path)
    except (ValueError, LookupError, TypeError, OSError):  # the file has another format
        return False


def match_stored(*content_types: str) -> Callable[[Path], bool]:
    """Match an xorcube file by its model's class name, or by what else it holds."""

    def is_match(path: Path) -> bool:
        description = read_description(path)
        return description["tree"].get("part", description["holds"]) in content_types

    return is_match


def match_columns(is_expected: Callable[[list[str]], bool]) -> Callable[[Path], bool]:
    """Match a table by its column names."""

    def is_match(path: Path) -> bool:
        if path.suffix.lower() == ".json":
            start = _read_start(path).decode(errors="ignore").removeprefix("[")
            return is_expected(list(json.JSONDecoder().raw_decode(start)[0]))
        with collect_messages() as messages:  # a written table has no units or other sheets
            headings = open_table(path).source.headings
        return not messages and is_expected(headings)

    return is_match


def match_report(column_name: str) -> Callable[[Path], bool]:
    """Match the JSON of a `Report` whose rows have the key `column_name`."""

    def is_match(path: Path) -> bool:
        report = json.loads(path.read_bytes())
        return list(report) == ["settings", "rows"] and column_name in report["rows"][0]

    return is_match


def format_figure_creator(command_name: str) -> str:
    return f"xorcube {command_name} command"


def match_figure(command_name: str) -> Callable[[Path], bool]:
    """Match a figure by the creator in its metadata, which PNG, SVG and PDF store as plain text."""
    return lambda path: format_figure_creator(command_name).encode() in path.read_bytes()


def record_digest(path: Path | None, command_name: str) -> None:
    """Mark an output whose content cannot be distinguished from the user's own data.

    The mark is an extended attribute. Where those are unsupported, a rerun needs --force.
    """
    if path and path.is_file() and hasattr(os, "setxattr"):
        with suppress(OSError):
            os.setxattr(path, _DIGEST_ATTRIBUTE, _compute_digest(path, command_name))


def match_digest(command_name: str) -> Callable[[Path], bool]:
    """Match a file that `record_digest` has marked, and that has not changed since."""

    def is_match(path: Path) -> bool:
        recorded = os.getxattr(path, _DIGEST_ATTRIBUTE) if hasattr(os, "getxattr") else None
        return recorded is not None and recorded == _compute_digest(path, command_name)

    return is_match


def _compute_digest(path: Path, command_name: str) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(command_name.encode())).digest()


def _read_start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MAX_JSON_RECORD_BYTES)
