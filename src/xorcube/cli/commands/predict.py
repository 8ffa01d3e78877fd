"""`xorcube predict`."""

__lazy_modules__ = ["xorcube.analysis.workflows.predict"]

import re
import sys
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Annotated

import typer

from xorcube.analysis.workflows.predict import FilePredictions
from xorcube.cli import options
from xorcube.cli.model_loading import check_device, load_model
from xorcube.cli.output import print_messages, should_show_progress, write_rows
from xorcube.cli.overwriting import Output, match_columns, prepare_outputs
from xorcube.io.options import ReadOptions
from xorcube.utils.data_log import collect_messages

EXAMPLES = """Examples:

xorcube predict wine.xcube new.csv

xorcube predict wine.xcube new.csv --proba --copy id -o predictions.xlsx

xorcube predict photos.xcube unsorted/ --json
"""
_FIRST_OUTPUT_NAME = re.compile("prediction(_.*)?", re.DOTALL)


@options.add_read_options("drop", "day_first")
def run_command(
    read_options: ReadOptions,
    model: options.Model,
    data: options.Data,
    out: options.OutputTable = None,
    proba: Annotated[
        bool, typer.Option("--proba", "--probabilities", help="Add each class's probability.")
    ] = False,
    copy: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Columns of DATA to put first, such as an id."),
    ] = None,
    jobs: options.Jobs = None,
    device: options.Device = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Write a prediction for each row, in order. Columns are matched by name."""
    check_device(device)
    with collect_messages() as messages:
        predictions = FilePredictions(
            load_model(model, jobs, device),
            data,
            replace(read_options, n_jobs=jobs),
            with_probabilities=proba,
            copy=options.parse_names(copy),
        )
        is_replaceable = match_columns(partial(_is_prediction_header, predictions))
        prepare_outputs([Output(out, is_replaceable)], [model, data], force)
        prints_to_terminal = not out and sys.stdout.isatty()
        blocks = predictions.iter_blocks(should_show_progress() and not prints_to_terminal)
        write_rows(out, as_json, predictions.column_names, blocks)
    print_messages(*messages)


def _is_prediction_header(predictions: "FilePredictions", header: list[str]) -> bool:
    """Whether `header` is that of predictions for the same data, with any model or --proba.

    A copy of a feature that this run does not copy indicates a data set.
    """
    copied = list(takewhile(lambda name: not _FIRST_OUTPUT_NAME.fullmatch(name), header))
    outputs = header[len(copied) :]
    if outputs[:1] == ["prediction"]:
        is_expected = all(name.startswith("probability_") for name in outputs[1:])
    else:
        is_expected = len(outputs) > 1 and all(name.startswith("prediction_") for name in outputs)
    return is_expected and set(copied) <= {
        *predictions.column_names,
        *predictions.unused_input_names,
    }
