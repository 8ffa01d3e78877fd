"""`xorcube compress`."""

__lazy_modules__ = ["xorcube.analysis.workflows.compress"]

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from xorcube.analysis.workflows.compress import CompressionSummary, compress_file
from xorcube.cli import options
from xorcube.cli.model_loading import check_device, load_model
from xorcube.cli.output import print_report, replace_parameters_with_flags, should_show_progress
from xorcube.cli.overwriting import Output, match_stored, prepare_outputs
from xorcube.io.options import ReadOptions
from xorcube.utils.data_log import collect_messages

EXAMPLES = """Examples:

xorcube compress spectra.csv -o spectra.xcube

xorcube compress fields.npy --k 5 -o fields.xcube

xorcube compress runs.parquet --exact batch,weight --model codec.xcube -o runs.xcube
"""


class Decoder(StrEnum):
    linear = "linear"
    nets = "nets"


@options.add_read_options("keep", "image_size")
def run_command(
    read_options: ReadOptions,
    data: options.Data,
    out: Annotated[Path, typer.Option("--out", "-o", help="The compressed file.")],
    k: Annotated[
        int | None,
        typer.Option(
            "--k", "-k", min=1, help="A row becomes 2**k values.", show_default="about a quarter"
        ),
    ] = None,
    decoder: Annotated[
        Decoder | None,
        typer.Option(
            case_sensitive=False,
            help="Nets can lose less, and take up to 3 MB.",
            show_default="nets, from 2 million values",
        ),
    ] = None,
    model: Annotated[Path | None, typer.Option(help="Use this FaceCodec, and fit none.")] = None,
    exact: Annotated[
        list[str] | None,
        typer.Option(
            "--exact", metavar="COLUMNS", help="Columns to keep without loss, as text and ids are."
        ),
    ] = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    device: options.Device = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Store rows as k-face codes, with the codec that restores them. This loses detail."""
    check_device(device)
    if model and (k or decoder):
        raise ValueError("--model has its own k and decoder.")
    prepare_outputs([Output(out, match_stored("compressed data"))], [data, model], force)
    with collect_messages() as messages:
        result = compress_file(
            data,
            out,
            replace(read_options, n_jobs=jobs),
            exact=options.parse_names(exact),
            codec=load_model(model, jobs, device, "FaceCodec") if model else None,
            k=k,
            use_networks=decoder == Decoder.nets if decoder else None,
            seed=seed,
            device=device,
            verbose=should_show_progress(),
        )
    messages = list(map(replace_parameters_with_flags, messages))
    summary = {
        "rows": result.row_count,
        "values": result.value_count,
        "code": result.code_size,
        **result.errors,
        "input_bytes": result.input_byte_count,
        "bytes": result.output_byte_count,
        "notes": messages,
        "out": str(out),
    }
    print_report(as_json, summary, "\n".join([*messages, *_describe_result(result, out)]))


def _describe_result(result: "CompressionSummary", out: Path) -> list[str]:
    errors = result.errors
    accuracy = (
        f"They keep {errors['variance_kept']:.2%} of the variance. The error is "
        f"{errors['rmse']:.3g} in root mean square, and at most {errors['max_error']:.3g}."
    )
    if errors["variance_kept"] < 0.99:
        accuracy += " A larger --k keeps more."
    ratio = result.input_byte_count / max(result.output_byte_count, 1)
    saving = f"{ratio:.1f} times smaller" if ratio > 1 else "which saves nothing"
    return [
        f"{result.row_count:,} rows of {result.value_count:,} values, as codes of "
        f"{result.code_size:,}.",
        accuracy,
        f"Wrote {out}: {result.output_byte_count:,} bytes from {result.input_byte_count:,}, "
        f"{saving}",
    ]
