"""`xorcube plot`."""

__lazy_modules__ = ["xorcube.datasets.loaders", "xorcube.io.trajectories"]

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import xorcube as xc
from xorcube.cli import options
from xorcube.cli.output import check_figure_suffix, print_messages, print_report, write_figure
from xorcube.cli.overwriting import Output, match_figure, prepare_outputs
from xorcube.datasets.loaders import read_unlabeled_rows
from xorcube.io.options import ReadOptions
from xorcube.io.trajectories import read_trajectory
from xorcube.utils.data_log import collect_messages

EXAMPLES = """Examples:

xorcube plot spins.npy -o spins.png

xorcube plot samples.csv --labels phase --chain shot -o samples.pdf

xorcube plot states.npy --labels tokens.txt --basis weights.npy -o states.svg
"""
_SUMMARY_FIELDS = [
    "structure",
    "relaxation_time",
    "period",
    "top_shares",
    "separability",
    "p_value",
]


class Kind(StrEnum):
    cube = "cube"
    panels = "panels"


@options.add_read_options("drop")
def run_command(
    read_options: ReadOptions,
    file: Annotated[Path, typer.Argument(help="A sample in each row, in a table, .npy or .npz.")],
    out: Annotated[
        Path, typer.Option("--out", "-o", help="The figure: .png, .svg or .pdf.")
    ] = Path("states.png"),
    labels: Annotated[
        str | None,
        typer.Option(help="A column or an array of FILE, or a file with a label on each line."),
    ] = None,
    chain: Annotated[
        str | None,
        typer.Option(
            help="The column that identifies each row's chain.",
            show_default="chain, shot, run, replica or walker",
        ),
    ] = None,
    n_pbits: Annotated[int | None, typer.Option(help="The number of bits, as a check.")] = None,
    basis: Annotated[
        Path | None, typer.Option(help="A file of directions to project on, one in each row.")
    ] = None,
    kind: Annotated[
        Kind | None,
        typer.Option(case_sensitive=False, help="The figure.", show_default="cube, up to 12 bits"),
    ] = None,
    title: Annotated[str | None, typer.Option(help="The figure's title.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the null models.")] = 0,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Draw the state space of spins or reservoir states, and print what it shows."""
    check_figure_suffix("--out", out)
    for path in file, basis:
        if path and not path.is_file():
            raise ValueError(f"{path} {'is a directory' if path.exists() else 'does not exist'}.")
    prepare_outputs([Output(out, match_figure("plot"))], [file, labels, basis], force)
    with collect_messages() as messages:
        recording = read_trajectory(file, labels, chain, read_options)
    print_messages(*messages)
    directions = None
    if basis:
        directions, _ = read_unlabeled_rows(basis, replace(read_options, drop=()))
    result = xc.state_space(
        recording.output,
        n_pbits,
        recording.labels,
        basis=directions,
        random_state=seed,
        n_jobs=jobs,
    )
    write_figure(out, xc.hypercube_plot(result, kind=kind, title=title), "plot")
    summary = {name: getattr(result, name) for name in _SUMMARY_FIELDS} | {"out": str(out)}
    print_report(as_json, summary, f"{result}\n\nWrote {out}")
