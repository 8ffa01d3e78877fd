"""Report errors, warnings and log records on one line each."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from xorcube.cli.output import print_messages
from xorcube.utils import data_log


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.name != data_log.logger.name:  # a command adds those messages to its report
            print_messages(record.getMessage())


@contextmanager
def show_log_records() -> Iterator[None]:
    """Print the library's records of level INFO and above to standard error, as they occur."""
    logger = logging.getLogger("xorcube")
    handler = _MessageHandler()
    previous_level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def print_error(message: str) -> None:
    print_messages(f"Error: {' '.join(message.split())}")


@contextmanager
def handle_user_errors() -> Iterator[None]:
    """Print an error about the input or a file without a traceback, and exit with status 1."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print_messages(f"Warning: {message}")
            yield
    except BrokenPipeError:  # a reader such as head has closed the pipe, and Typer exits silently
        raise
    except (ValueError, OSError, MemoryError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename and error.strerror:
            message = f"{error.filename}: {error.strerror}."
        print_error(message or type(error).__name__)
        raise typer.Exit(1) from error
