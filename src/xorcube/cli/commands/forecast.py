"""`xorcube forecast`."""

__lazy_modules__ = ["xorcube.analysis.workflows.forecast", "xorcube.io.tables.writers"]

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import xorcube as xc
from xorcube.analysis.workflows.forecast import forecast_file
from xorcube.cli import options
from xorcube.cli.model_loading import check_device, load_model
from xorcube.cli.output import (
    check_figure_suffix,
    print_messages,
    should_show_progress,
    write_figure,
    write_rows,
)
from xorcube.cli.overwriting import (
    Output,
    match_digest,
    match_figure,
    match_stored,
    prepare_outputs,
    record_digest,
)
from xorcube.io.options import ReadOptions
from xorcube.io.tables.writers import get_table_format
from xorcube.utils.data_log import collect_messages

EXAMPLES = """Examples:

xorcube forecast sales.csv --horizon 12

xorcube forecast load.xlsx --horizon 48 --target kW --interval 0.9 --plot load.png -o load.csv

xorcube forecast sales.csv --horizon 12 --known price --save sales.xcube
"""


@options.add_read_options("drop", "day_first")
def run_command(
    read_options: ReadOptions,
    series: Annotated[
        Path, typer.Argument(help="A step in each row: CSV, TSV, Parquet, Excel, .npy or .npz.")
    ],
    horizon: Annotated[int, typer.Option(min=1, help="How many steps to forecast.")],
    out: options.OutputTable = None,
    targets: Annotated[
        list[str] | None,
        typer.Option(
            "--target",
            "-t",
            metavar="COLUMNS",
            help="What to forecast.",
            show_default="all columns of numbers",
        ),
    ] = None,
    known: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMNS",
            help="Inputs known in advance. The file's last rows hold their future values.",
        ),
    ] = None,
    date: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The dates or times.", show_default="found in the file"
        ),
    ] = None,
    lags: Annotated[
        str | None,
        typer.Option(help="Autoregressive lags, such as 1,12.", show_default="by a back-test"),
    ] = None,
    interval: Annotated[
        float | None, typer.Option(help="Add a prediction interval of this level, such as 0.9.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="A figure: .png, .svg or .pdf.")] = None,
    save: Annotated[Path | None, typer.Option(help="Store the fitted model here.")] = None,
    model: Annotated[Path | None, typer.Option(help="Use this model, and fit none.")] = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    device: options.Device = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Continue a series, and its dates if it has any."""
    check_device(device)
    check_figure_suffix("--plot", plot)
    if interval is not None and not 0 < interval < 1:
        raise ValueError(f"--interval must be between 0 and 1, such as 0.9, not {interval:g}.")
    if lags and model:
        raise ValueError("--model has its own lags.")
    outputs = [
        Output(out, match_digest("forecast")),
        Output(plot, match_figure("forecast")),
        Output(save, match_stored("ESNForecaster")),
    ]
    prepare_outputs(outputs, [series, model], force)
    get_table_format(out)  # rejects an unknown suffix before the fit
    with collect_messages() as messages:
        result = forecast_file(
            series,
            horizon,
            replace(read_options, n_jobs=jobs),
            targets=options.parse_names(targets),
            known=options.parse_names(known),
            time_column=date,
            level=interval,
            model=load_model(model, jobs, device, "ESNForecaster") if model else None,
            lags=options.parse_list("--lags", lags, int, "integers such as 1,12") if lags else None,
            seed=seed,
            device=device,
            verbose=should_show_progress(),
        )
    print_messages(*messages)

    if save:
        xc.save(result.model, save)
    if plot:
        history = result.series.to_frame()
        title = f"Forecast of {series.name}"
        figure = xc.plot_forecast(history, result.values, interval=result.bounds, title=title)
        write_figure(plot, figure, "forecast")
    columns = result.to_columns()
    with collect_messages() as messages:
        write_rows(out, as_json, list(columns), [list(columns.values())])
    record_digest(out, "forecast")
    print_messages(*messages, *(f"Wrote {path}" for path in (plot, save) if path))
