"""A progress bar on standard error."""

__lazy_modules__ = ["rich", "rich.console"]

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from xorcube.utils.parameters import check_verbose


@contextmanager
def open_progress_bar(total: int | None, verbose: bool) -> Iterator[Callable[[int, str], None]]:
    """Yield a function `update(completed, text)`, which does nothing unless `verbose`."""
    if not check_verbose(verbose):
        yield lambda completed, text: None
        return
    with progress.Progress(
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        refresh_per_second=4,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda completed, text: bar.update(task, completed=completed, description=text)
