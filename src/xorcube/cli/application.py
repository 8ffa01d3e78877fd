"""The Typer application, and the entry point of the process."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from xorcube.cli.commands import (
    compress,
    compression,
    decompress,
    evaluate,
    fit,
    forecast,
    info,
    plot,
    predict,
    study,
)
from xorcube.cli.errors import handle_user_errors, print_error, show_log_records
from xorcube.cli.lazy_imports import defer_imports
from xorcube.utils.version import __version__

_COMMANDS_BY_PANEL = {
    "On your data": (fit, predict, evaluate, forecast, compress, decompress, info),
    "Studies and figures": (study, compression, plot),
}
_EXAMPLES = """Examples:

xorcube fit wine.csv --target quality -o wine.xcube

xorcube predict wine.xcube new.csv

xorcube forecast sales.csv --horizon 12
"""


def _print_version(show_version: bool) -> None:
    if show_version:
        typer.echo(f"xorcube {__version__}")
        raise typer.Exit


def _accept_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Neural computation on the Boolean hypercube."""


def _build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(epilog=_EXAMPLES)(_accept_global_options)
    for panel, modules in _COMMANDS_BY_PANEL.items():
        for module in modules:
            name = module.__name__.rpartition(".")[2]
            register = app.command(name, epilog=module.EXAMPLES, rich_help_panel=panel)
            command = show_log_records()(module.run_command)
            register(handle_user_errors()(command))
    return app


app = _build_app()


def run() -> None:
    """Run the command line, and exit."""
    status = None

    def exit_without_teardown() -> None:
        """Skip the deallocation of all modules, which takes 5% of a short command."""
        if status is None:  # an exception has ended the command
            return
        with suppress(OSError):  # the regular exit reports it
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(status)

    atexit.register(exit_without_teardown)  # it runs after the handlers of later imports
    gc.set_threshold(200_000)  # imports allocate many objects and no garbage
    defer_imports()
    try:
        status = app(prog_name="xorcube", standalone_mode=False) or 0
    except typer.TyperException as error:
        status = error.exit_code
        if message := error.format_message():  # it is empty if the help has been shown
            print_error(message)
    if status == 128 + signal.SIGINT:
        os._exit(status)  # Python would wait for a compilation or a decomposition to end
    sys.exit(status)
