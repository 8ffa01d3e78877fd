"""The arguments and options that several commands share."""

import csv
import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from xorcube.io.options import ReadOptions

type Command = Callable[..., None]

Data = Annotated[
    Path,
    typer.Argument(
        help="CSV, TSV, Parquet, Excel, .npy, .npz, IDX, or a directory of images or IDX."
    ),
]
Model = Annotated[Path, typer.Argument(help="A file from xorcube fit or xc.save, or an .hcnw.")]
OutputTable = Annotated[
    Path | None,
    typer.Option(
        "--out",
        "-o",
        help="A .csv, .tsv, .json, .parquet or .xlsx file.",
        show_default="standard output",
    ),
]
Target = Annotated[
    str | None,
    typer.Option(
        "--target",
        "-t",
        metavar="COLUMN",
        help="By name or number (-1 is the last), or an array of an .npz, or a file of targets.",
    ),
]
Jobs = Annotated[int | None, typer.Option(min=1, help="Threads.", show_default="all cores")]
Device = Annotated[
    str | None,
    typer.Option(
        help="cpu, or with PyTorch cuda, cuda:N, torch:cuda or torch:cpu.", show_default="cpu"
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace an existing file that this command did not write.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


_DECIMAL_CHARACTERS = {DecimalMark.point: ".", DecimalMark.comma: ","}


def _define_read_option(
    name: str, value_type: object, *flags: str, default: str | None = None, **settings: Any
) -> inspect.Parameter:
    option = typer.Option(*flags, rich_help_panel="Reading the file", **settings)
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=Annotated[value_type, option])


_COLUMN_OPTION_HELP = {
    "drop": "A table's columns to leave out, separated by commas.",
    "keep": "Columns to use although they look like dates or identifiers.",
    "categorical": "Columns whose numbers are categories.",
}
# Each has the name of a field of `ReadOptions`.
_READ_OPTIONS = [
    *(
        _define_read_option(name, list[str] | None, metavar="COLUMNS", help=text)
        for name, text in _COLUMN_OPTION_HELP.items()
    ),
    _define_read_option(
        "image_size",
        int | None,
        min=1,
        help="The longer side of images, in pixels.",
        show_default="up to 64",
    ),
    _define_read_option("encoding", str, default="utf-8", help="A text file's encoding."),
    _define_read_option(
        "sheet", str | None, help="A workbook's sheet.", show_default="the largest"
    ),
    _define_read_option(
        "decimal",
        DecimalMark | None,
        case_sensitive=False,
        help="The decimal mark, where 1,234 is ambiguous.",
    ),
    _define_read_option(
        "day_first",
        bool | None,
        "--day-first/--month-first",
        help="The order of day and month, where 01/02/2024 is ambiguous.",
    ),
]


def add_read_options(*extra_names: str) -> Callable[[Command], Command]:
    """Replace a command's parameter `read_options` with options, and pass it their values.

    Every such command gets --encoding, --sheet and --decimal, in addition to `extra_names`.
    """
    names = {"encoding", "sheet", "decimal", *extra_names}

    def decorate_command(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in names}
            for name in names & _COLUMN_OPTION_HELP.keys():
                values[name] = parse_names(values[name])
            values["decimal"] = _DECIMAL_CHARACTERS.get(values["decimal"])
            command(read_options=ReadOptions(**values), **arguments)

        parameters = dict(inspect.signature(command).parameters)
        del parameters["read_options"]
        parameters |= {option.name: option for option in _READ_OPTIONS if option.name in names}
        # Typer reads the options from the signature and the annotations.
        vars(wrapper)["__signature__"] = inspect.Signature(list(parameters.values()))
        wrapper.__annotations__ = {name: value.annotation for name, value in parameters.items()}
        return wrapper

    return decorate_command


def parse_list[T](flag: str, text: str, parse_item: Callable[[str], T], expected: str) -> list[T]:
    try:
        return [parse_item(item) for item in text.split(",")]
    except ValueError:
        raise ValueError(f"{flag} takes {expected}, not {text!r}.") from None


def parse_names(texts: list[str] | None) -> list[str]:
    """Split the values of a repeatable option. A name that contains a comma is in double quotes."""
    rows = csv.reader(texts or [], skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]
