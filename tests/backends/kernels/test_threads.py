"""Thread safety, child processes and SIGINT handling."""

import multiprocessing
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import xorcube as xc
from xorcube.utils import threads
from xorcube.utils.threads import run_interruptible

X = np.random.default_rng(0).standard_normal((300, 512), np.float32)
y = np.arange(300) % 3
MODEL = xc.CubeClassifier(
    reservoir=xc.ReservoirEncoder(), readout=xc.CNNClassifier(epochs=2), random_state=0, n_jobs=3
)


@pytest.fixture(autouse=True)
def install_default_sigint_handler():
    # A background process, as in CI, may inherit an ignored SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def test_predict_thread_safety():
    model = MODEL.fit(X, y)
    batches = [X[: 1 + 9 * i] for i in range(32)]
    with ThreadPoolExecutor(8) as pool:
        actual = list(pool.map(model.predict_proba, batches))
    np.testing.assert_equal(actual, [model.predict_proba(batch) for batch in batches])


@pytest.mark.parametrize(
    "start_method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_in_child_process_matches_parent(start_method):
    expected = MODEL.fit(X, y).predict_proba(X)
    with multiprocessing.get_context(start_method).Pool(2) as pool:
        for model in pool.starmap_async(MODEL.fit, [(X, y)] * 2).get(120):
            np.testing.assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("workload", ["episode", "epoch"])
def test_sigint_stops_running_kernel(workload, n_jobs):
    MODEL.fit(X, y)  # compile the kernels before the timer starts
    if workload == "episode":
        model = xc.ReservoirEncoder(n_steps=10**9, n_jobs=n_jobs)
        fit = model.fit_transform
    else:
        model = xc.CNNClassifier(
            [xc.Conv(64)] * 4, dim=13, epochs=10**4, batch_size=4, n_jobs=n_jobs
        )
        fit = model.fit
    initial_thread_count = threading.active_count()
    timer = threading.Timer(0.5, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        fit(X, y)
    timer.join()
    assert threading.active_count() == initial_thread_count
    assert not hasattr(model, "classes_")


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_run_interruptible_raises_on_sigint():
    main_thread_id = threading.get_ident()
    release = threading.Event()

    def block_uninterruptibly():
        time.sleep(0.1)
        signal.pthread_kill(main_thread_id, signal.SIGINT)
        release.wait()

    with pytest.raises(KeyboardInterrupt):
        run_interruptible(block_uninterruptibly)
    release.set()


def test_run_workers_exception_stops_other_threads():
    def fail_or_wait(queue, thread_index):
        if thread_index == 1:
            raise RuntimeError("worker failed")
        while not queue.any():
            time.sleep(0.001)

    with pytest.raises(RuntimeError, match="worker failed"):
        threads.run_workers(fail_or_wait, 3, 1e12)


def test_compute_thread_count():
    assert threads.compute_thread_count(1e5, 100, 8) == 1
    assert threads.compute_thread_count(1e12, 100, 8) == 8
    assert threads.compute_thread_count(1e12, 3, 8) == 3


def test_blas_limit_applies_to_ridge_kernels(monkeypatch):
    thread_counts = []
    compute_thread_count = threads.compute_thread_count

    def record_thread_count(*arguments):
        thread_counts.append(compute_thread_count(*arguments))
        return thread_counts[-1]

    monkeypatch.setattr(threads, "_count_usable_cores", lambda process_id: 4)
    monkeypatch.setattr(threads, "compute_thread_count", record_thread_count)
    model = xc.RidgeReadout(1.0).fit(X, y)
    for limit in 1, 3:
        with threadpool_limits(limit):
            model.predict(np.tile(X, (20, 1)))
        assert thread_counts[-1] == limit
