"""`xorcube info`."""

__lazy_modules__ = ["xorcube.preprocessing.parsing.names", "xorcube.serialization.description"]

from pathlib import Path
from typing import Annotated

import typer

from xorcube.cli import options
from xorcube.cli.output import print_report
from xorcube.preprocessing.parsing.names import format_name_list
from xorcube.serialization.description import describe_file

EXAMPLES = """Examples:

xorcube info wine.xcube

xorcube info net.hcnw --json
"""


def run_command(
    file: Annotated[
        Path, typer.Argument(help="A model, a checkpoint, compressed data or an .hcnw.")
    ],
    as_json: options.Json = False,
) -> None:
    """Check a stored file, and summarize its content."""
    summary = describe_file(file)
    width = max(map(len, summary))
    lines = [
        f"{key.replace('_', ' '):{width}}  {_format_value(value)}" for key, value in summary.items()
    ]
    print_report(as_json, summary, "\n".join(lines))


def _format_value(value: object) -> str:
    if isinstance(value, dict):  # column types by name
        value = [name if kind == "number" else f"{name} ({kind})" for name, kind in value.items()]
    if isinstance(value, list):
        return format_name_list(value, 50)
    return f"{value:,}" if type(value) is int else str(value)
