"""`xorcube study`."""

__lazy_modules__ = ["xorcube.analysis.sensitivity.study", "xorcube.analysis.workflows.study"]

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import xorcube as xc
from xorcube.analysis.sensitivity.study import NOISE_LEVELS
from xorcube.analysis.workflows.study import load_study_data
from xorcube.cli import options
from xorcube.cli.model_loading import check_device
from xorcube.cli.output import (
    prepare_directory,
    print_messages,
    print_report,
    should_show_progress,
    write_figure,
    write_text,
)
from xorcube.cli.overwriting import Output, match_figure, match_report, prepare_outputs
from xorcube.io.options import ReadOptions
from xorcube.utils.data_log import collect_messages

EXAMPLES = """Examples:

xorcube study

xorcube study --data mnist --seeds 3 --out mnist-study

xorcube study --recipe robust

xorcube study --seeds 8 --scheduler tcp://127.0.0.1:8786

xorcube study --data mine.csv --target species --label-noise 0.2 --noise 0,0.5,2
"""


class Recipe(StrEnum):
    published = "published"
    robust = "robust"


@options.add_read_options("drop", "keep", "categorical", "image_size", "day_first")
def run_command(
    read_options: ReadOptions,
    data: Annotated[
        str, typer.Option(help="digits, mnist, or any file or directory that xorcube fit takes.")
    ] = "digits",
    target: options.Target = None,
    out: Annotated[Path, typer.Option(help="The directory for results.json and study.png.")] = Path(
        "study"
    ),
    recipe: Annotated[
        Recipe,
        typer.Option(case_sensitive=False, help="robust adds our best noise-trained model."),
    ] = Recipe.published,
    seeds: Annotated[
        int, typer.Option(min=1, help="Run this many seeds, for means and standard deviations.")
    ] = 1,
    seed: Annotated[int, typer.Option(min=0, help="The first seed.")] = 0,
    noise: Annotated[
        str | None,
        typer.Option(help="Test noise levels, separated by commas.", show_default="0 to 1"),
    ] = None,
    label_noise: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Corrupt this fraction of the labels, and not the inputs."),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, help="Train every arm this long, for a quick look.")
    ] = None,
    jobs: options.Jobs = None,
    device: options.Device = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Distribute arms and seeds over this Dask cluster."),
    ] = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Measure what test noise and a poor training set cost, with and without a reservoir.

    After an interruption, the same command resumes from the arms that had finished.
    """
    check_device(device)
    noise_levels = list(NOISE_LEVELS)
    if noise is not None:
        noise_levels = options.parse_list("--noise", noise, float, "numbers such as 0,0.25,0.5")
    with collect_messages() as messages:
        X, y, test = load_study_data(data, replace(read_options, target=target, n_jobs=jobs))
    prepare_directory(out)
    json_path = out / "results.json"
    figure_path = out / "study.png"
    checkpoint_path = out / "unfinished.ckpt"
    outputs = [
        Output(json_path, match_report("accuracy")),
        Output(figure_path, match_figure("study")),
        Output(checkpoint_path, lambda _: True),  # xc.checkpoint rejects any other file itself
    ]
    prepare_outputs(outputs, [data, target], force)
    print_messages(*messages)
    if checkpoint_path.exists():
        print_messages(f"Resuming from the arms in {checkpoint_path}")
    with xc.checkpoint(checkpoint_path), xc.cluster(scheduler):
        result = xc.sensitivity_study(
            X,
            y,
            test=test,
            recipe=recipe.value,
            corrupt=None if label_noise is None else xc.LabelNoise(label_noise),
            noise=noise_levels,
            seeds=range(seed, seed + seeds),
            epochs=epochs,
            n_jobs=jobs,
            device=device,
            verbose=should_show_progress(),
        )

    name = Path(data).resolve().name
    result.settings["data"] = name
    write_text(json_path, result.to_json())
    title = f"Sensitivity to noise and poor training data: {name}"
    write_figure(figure_path, xc.plot_study(result, title), "study")
    checkpoint_path.unlink()
    print_report(as_json, vars(result), f"{result}\n\nWrote {json_path} and {figure_path}")
