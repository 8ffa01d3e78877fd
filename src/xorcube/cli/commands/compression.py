"""`xorcube compression`."""

__lazy_modules__ = ["xorcube.datasets.loaders"]

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import xorcube as xc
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
from xorcube.datasets.loaders import read_unlabeled_rows
from xorcube.io.options import ReadOptions

EXAMPLES = """Examples:

xorcube compression

xorcube compression --recipe published --k 4,5,6,7

xorcube compression --data spectra.csv --drop batch --out spectra
"""
_TWO_SINE = "two-sine"


class Recipe(StrEnum):
    default = "default"
    linear = "linear"
    published = "published"


@options.add_read_options("drop")
def run_command(
    read_options: ReadOptions,
    data: Annotated[
        str,
        typer.Option(
            help="two-sine, digits, mnist, or any file or directory that xorcube compress takes."
        ),
    ] = _TWO_SINE,
    out: Annotated[
        Path, typer.Option(help="The directory for compression.json and compression.png.")
    ] = Path("compression"),
    recipe: Annotated[
        Recipe,
        typer.Option(
            case_sensitive=False,
            help="linear is the quickest. published is the published encoder and LCN.",
        ),
    ] = Recipe.default,
    k: Annotated[
        str | None,
        typer.Option(help="The faces, separated by commas.", show_default="all, up to 9"),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the split and the codec.")] = 0,
    jobs: options.Jobs = None,
    device: options.Device = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Measure the k-face codec's error at each compression ratio, beside PCA's."""
    check_device(device)
    ks = None if k is None else options.parse_list("--k", k, int, "integers such as 3,4,5")
    X = None
    if data.lower() != _TWO_SINE:
        X, description = read_unlabeled_rows(data, read_options)
        print_messages(description)
    elif read_options.drop:
        raise ValueError("--drop needs a table. Specify one with --data.")
    prepare_directory(out)
    json_path = out / "compression.json"
    figure_path = out / "compression.png"
    outputs = [
        Output(json_path, match_report("pca")),
        Output(figure_path, match_figure("compression")),
    ]
    prepare_outputs(outputs, [data], force)
    if recipe == Recipe.published:
        codec = xc.recipe("published-codec")
    else:
        codec = xc.FaceCodec(decoder="linear" if recipe == Recipe.linear else None)
    codec.set_params(n_jobs=jobs, device=device)
    result = xc.compression_curve(
        X, codec, ks=ks, random_state=seed, verbose=should_show_progress()
    )

    name = Path(data).resolve().name
    result.settings.update(data=name, recipe=recipe.value, seed=seed)
    write_text(json_path, result.to_json())
    figure = xc.plot_compression(result, f"Compression to a k-face: {name}")
    write_figure(figure_path, figure, "compression")
    text = f"{result}\n\nWrote {json_path} and {figure_path}"
    print_report(as_json, json.loads(result.to_json()), text)
