"""`xorcube decompress`."""

__lazy_modules__ = ["xorcube.io.archives", "xorcube.io.npz"]

from pathlib import Path
from typing import Annotated

import typer

from xorcube.cli import options
from xorcube.cli.model_loading import check_device
from xorcube.cli.output import print_messages, print_report, write_rows
from xorcube.cli.overwriting import Output, prepare_outputs
from xorcube.io.archives import Archive
from xorcube.io.npz import write_npy
from xorcube.utils.data_log import collect_messages

EXAMPLES = """Examples:

xorcube decompress spectra.xcube -o restored.csv

xorcube decompress fields.xcube -o restored.npy
"""


def run_command(
    file: Annotated[Path, typer.Argument(help="A file from xorcube compress.")],
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            help="An .npy, .csv, .tsv, .json, .parquet or .xlsx file.",
            show_default="standard output",
        ),
    ] = None,
    device: options.Device = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Restore the rows in a compressed file."""
    check_device(device)
    # No file is replaceable: it may be the original, which this lossy copy resembles.
    prepare_outputs([Output(out, lambda _: False)], [file], force)
    archive = Archive.load(file)
    archive.codec.set_params(device=device)
    if not out or out.suffix.lower() != ".npy":
        with collect_messages() as messages:
            write_rows(out, as_json, archive.column_names, archive.iter_blocks())
        print_messages(*messages)
        return
    if archive.metadata.exact_columns is not None:
        print_messages(
            "An .npy file gets only the compressed columns. CSV gets the exact ones too."
        )
    X = archive.decode_rows()
    write_npy(out, X)
    if as_json:
        print_report(as_json, {"rows": len(X), "shape": X.shape, "out": str(out)}, "")
    else:
        print_messages(f"Wrote an array of shape {X.shape} to {out}")
