"""Run joblib tasks on a Dask cluster."""

import pickle
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from importlib.util import find_spec
from types import SimpleNamespace
from typing import TYPE_CHECKING

import joblib

if TYPE_CHECKING:
    from distributed import Client
    from distributed.deploy import Cluster
    from joblib.parallel import BatchedCalls, ParallelBackendBase

_SCHEDULER_TIMEOUT_SECONDS = 10


@contextmanager
def cluster(scheduler: "str | Cluster | None") -> Iterator[None]:
    """Run `sensitivity_study` and scikit-learn's searches on a Dask cluster.

    This selects joblib's Dask back end, with two changes: the tasks of a lost worker are rerun,
    and a task that repeatedly kills its worker raises an error instead of blocking indefinitely.

    Parameters
    ----------
    scheduler : str, Dask cluster or None
        The scheduler's address, such as "tcp://192.0.2.1:8786", or a cluster object. If None,
        tasks run on the local machine.

    Returns
    -------
    context manager
        Applies to the joblib calls made inside its `with` block.

    Raises
    ------
    ValueError
        If Dask is not installed.
    OSError
        If the scheduler is unreachable, the connection to it is lost, or a task repeatedly kills
        its worker.
    """
    if scheduler is None:
        yield
        return
    if not find_spec("distributed"):
        raise ValueError(
            f"scheduler={scheduler!r} requires Dask, which is not installed. "
            "Install the extra 'dask'."
        )
    from distributed import Client, KilledWorker

    with (
        Client(scheduler, timeout=_SCHEDULER_TIMEOUT_SECONDS, set_as_default=False) as client,
        joblib.parallel_config(_create_backend(client)),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            yield
        except KilledWorker as error:
            raise OSError(
                f"A task killed {error.allowed_failures + 1} workers in succession. They may have "
                "run out of memory: check the worker logs."
            ) from error
        except CancelledError as error:
            raise ConnectionError(f"Lost the scheduler at {scheduler}.") from error


def _create_backend(client: "Client") -> "ParallelBackendBase":
    import cloudpickle
    from joblib._dask import DaskDistributedBackend

    class FaultTolerantBackend(DaskDistributedBackend):
        def submit(
            self, func: "BatchedCalls", callback: Callable[[object], None]
        ) -> Future[object]:
            def forward_exception(future: Future[object]) -> None:
                if error := future.exception():
                    callback(error)

            # joblib scatters array arguments to one worker, so they would be lost with it. If
            # they are pickled into the task, the scheduler retains them.
            calls: list[object] = [
                (_run_pickled_call, (cloudpickle.dumps(call),), {}) for call in func.items
            ]
            future = super().submit(SimpleNamespace(items=calls), callback)
            future.add_done_callback(forward_exception)
            return future

    return FaultTolerantBackend(client=client)


def _run_pickled_call(pickled_call: bytes) -> object:
    function, args, kwargs = pickle.loads(pickled_call)
    return function(*args, **kwargs)
