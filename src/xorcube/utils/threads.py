"""Worker threads, with waits that KeyboardInterrupt can interrupt."""

__lazy_modules__ = ["threadpoolctl"]

import functools
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, wait

import joblib
import numpy as np
import threadpoolctl

from xorcube.utils.dask_arrays import is_in_dask_task
from xorcube.utils.parameters import check_n_jobs
from xorcube.utils.typing import Ints

# Indices of the task queue's counters, one cache line apart to avoid false sharing.
NEXT_INDEX = 0  # the next task to start
DONE_INDEX = 8  # the number of finished tasks
STOP_INDEX = 16  # nonzero once the work is canceled

# Held while a kernel compiles, which cannot be interrupted.
compilation_lock = threading.Lock()

# Minimum multiply-adds per worker thread.
_MIN_WORK_PER_THREAD = 1e7
# Maximum multiply-adds run on the calling thread, which cannot handle SIGINT inside a kernel.
_MAX_CALLING_THREAD_WORK = 2e9


def run_interruptible[T](function: Callable[[], T]) -> T:
    """Call a `function` that does not handle SIGINT, such as a LAPACK routine, on a new thread.

    KeyboardInterrupt is raised in the caller immediately, while `function` runs to completion.
    """
    future = submit_to_thread(function)
    wait_for_futures([future])
    return future.result()


def submit_to_thread[T](function: Callable[..., T], *args: object) -> Future[T]:
    """Call `function` on a new thread. Unlike a pool, this works after the main thread exits."""
    future: Future[T] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future).start()
    return future


def wait_for_futures[T](pending: Collection[Future[T]]) -> None:
    """Wait for all `pending` futures, or until one of them raises an exception."""
    while pending:
        done, pending = wait(pending, timeout=0.2)
        for future in done:
            future.result()


def compute_thread_count(work: float, n_tasks: int, n_jobs: int | None) -> int:
    """Return the thread count for `work` multiply-adds in `n_tasks` tasks, limited by `n_jobs`."""
    check_n_jobs(n_jobs)
    max_threads = min(n_tasks, int(work / _MIN_WORK_PER_THREAD))
    if max_threads <= 1:
        return 1
    if n_jobs is None or n_jobs < 0:
        n_jobs = 1 if is_in_dask_task() else _count_usable_cores(os.getpid()) + 1 + (n_jobs or -1)
    return max(1, min(int(n_jobs), max_threads))


@functools.cache
def _count_usable_cores(process_id: int) -> int:
    """Return the core count. `process_id` is a cache key, so that a forked child recomputes it."""
    # `joblib.cpu_count` respects CPU affinity and cgroup quotas. In its worker processes, joblib
    # sets NUMBA_NUM_THREADS to the cores per worker.
    return min(joblib.cpu_count(), int(os.environ.get("NUMBA_NUM_THREADS") or sys.maxsize))


def get_blas_n_jobs() -> int | None:
    """Return the `n_jobs` for a kernel that replaces a BLAS call, so that one limit covers both."""
    core_count = _count_usable_cores(os.getpid())
    thread_count = min((blas.num_threads for blas in _find_blas_libraries()), default=core_count)
    return thread_count if thread_count < core_count else None


@functools.cache
def _find_blas_libraries() -> "list[threadpoolctl.LibController]":
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


def create_task_queue() -> Ints:
    return np.zeros(STOP_INDEX + 1, np.int64)


def run_workers(worker: Callable[[Ints, int], None], n_threads: int, work: float) -> None:
    """Call `worker(queue, thread_index)` on `n_threads` threads, and wait for all of them.

    Kernels do not handle SIGINT, so the calling thread is a worker only if `work`, the number of
    multiply-adds, is small.
    """
    queue = create_task_queue()
    run_on_calling_thread = work < _MAX_CALLING_THREAD_WORK
    if run_on_calling_thread and n_threads == 1:
        worker(queue, 0)
        return
    futures: list[Future[None]] = []
    try:
        for thread_index in range(1 if run_on_calling_thread else 0, n_threads):
            futures.append(submit_to_thread(worker, queue, thread_index))
        if run_on_calling_thread:
            worker(queue, 0)
        wait_for_futures(futures)
    finally:
        queue[STOP_INDEX] = 1
        # Do not wait for a compilation: its thread exits when it finds the queue stopped.
        while wait(futures, timeout=0.5).not_done and not compilation_lock.locked():
            pass


def run_tasks[T](
    task: Callable[[T], None], items: Iterable[T], work: float, n_jobs: int | None
) -> None:
    """Call `task` on all `items` in parallel. The calls must be short and independent."""
    item_list = list(items)
    shared_iterator = iter(item_list)

    def run_tasks(queue: Ints, thread_index: int) -> None:
        for item in shared_iterator:
            if queue[STOP_INDEX]:
                return
            task(item)

    run_workers(run_tasks, compute_thread_count(work, len(item_list), n_jobs), work)
