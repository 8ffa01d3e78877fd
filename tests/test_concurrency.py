"""Thread safety, oversubscription, forking, resource leaks, and SIGINT in commands."""

import gc
import multiprocessing
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
import pytest
from fitted_models import CASES, LABELS, TABLE, compute_outputs, get_fitted_model

import xorcube as xc

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, signals and affinity")

OVERSUBSCRIPTION_SCRIPT = """
import hashlib, os, numpy as np, xorcube as xc
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{core_count}])
X = np.random.default_rng(0).normal(size=(600, 512))
params = dict(reservoir=xc.ReservoirEncoder(), readout=xc.CNNClassifier(epochs=2, batch_size=256))
model = xc.CubeClassifier(**params, random_state=0, n_jobs={n_jobs}).fit(X, X[:, 0] > 0)
lcn = xc.LCNRegressor(depth=3, epochs=2, batch_size=512, random_state=0, n_jobs={n_jobs}).fit(X, X)
print(hashlib.sha256(model.predict_proba(X).tobytes() + lcn.predict(X).tobytes()).hexdigest())
"""
# Another thread sends SIGINT when the first kernel starts.
SIGINT_SCRIPT = """
import os, signal, threading
from xorcube import cli
from xorcube.utils import threads
signal.signal(signal.SIGINT, signal.default_int_handler)
create_task_queue = threads.create_task_queue
def interrupt_once():
    threads.create_task_queue = create_task_queue
    threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGINT)).start()
    return create_task_queue()
threads.create_task_queue = interrupt_once
cli.run()
"""


def run_python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


@pytest.mark.parametrize("name", CASES)
def test_predict_thread_safety(name):
    model = get_fitted_model(name)
    with ThreadPoolExecutor(8) as pool:
        actual = list(pool.map(compute_outputs, [name] * 64, [model] * 64))
    np.testing.assert_equal(actual, [compute_outputs(name, model)] * 64)


def fit_and_compute_outputs(name):
    return compute_outputs(name, CASES[name][0]())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_in_forked_child_matches_parent():
    expected = list(map(fit_and_compute_outputs, CASES))
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(list(map(fit_and_compute_outputs, CASES))))
    child.start()
    np.testing.assert_equal(results.get(timeout=300), expected)
    child.join()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_ignores_parent_checkpoint(tmp_path):
    with xc.checkpoint(tmp_path / "checkpoint"):
        fit = xc.CNNClassifier(epochs=2).fit
        child = multiprocessing.get_context("fork").Process(target=fit, args=(TABLE, LABELS))
        child.start()
        child.join()
    assert child.exitcode == 0
    assert not (tmp_path / "checkpoint").exists()


@pytest.mark.slow
def test_fit_deterministic_across_n_jobs_and_affinity():
    digests = set()
    for core_count, n_jobs in (1, None), (1, 16), (None, 64):
        script = OVERSUBSCRIPTION_SCRIPT.format(core_count=core_count, n_jobs=n_jobs)
        digests.add(run_python(script, check=True).stdout)
    assert len(digests) == 1


def test_fit_after_main_thread_exits():
    script = """import threading, xorcube as xc
ridge = xc.RidgeReadout()
def fit_after_exit():
    threading.main_thread().join()
    print(ridge.fit([[0], [1], [2]], [0.0, 1.5, 3.0]).n_features_in_)
threading.Thread(target=fit_after_exit).start()"""
    assert run_python(script).stdout == "1\n"


def test_repeated_fits_leak_no_resources():
    def fit_and_measure():
        for name in "CubeClassifier", "CubeRegressor", "ESNRegressor", "LCNRegressor":
            for _ in range(5):
                fit_and_compute_outputs(name)
        gc.collect()
        for thread in threading.enumerate():
            if thread is not threading.current_thread() and not thread.daemon:
                thread.join(timeout=1)  # a worker exits shortly after it delivers its result
        byte_count = tracemalloc.get_traced_memory()[0]
        return byte_count, threading.active_count(), psutil.Process().num_fds()

    tracemalloc.start()
    try:
        _, before, after = (np.array(fit_and_measure()) for _ in range(3))
    finally:
        tracemalloc.stop()
    added_bytes, added_threads, added_descriptors = after - before
    assert added_bytes < 100_000
    assert added_threads <= 0
    assert added_descriptors <= 0


@pytest.mark.parametrize(
    "command",
    [
        "fit rows.csv --target c0 -o out",
        "predict model rows.csv -o out.csv",
        "evaluate model rows.csv --target c0",
        "forecast rows.csv --target c0 --horizon 5 -o out.csv",
        "compress rows.csv -o out",
        "compression --data rows.csv --out .",
        "plot rows.csv -o out.png",
        "study --out .",
    ],
    ids=lambda command: command.split()[0],
)
@pytest.mark.slow
def test_sigint_exits_without_traceback_or_output(command, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 9))).add_prefix("c")
    table.to_csv(tmp_path / "rows.csv", index=False)
    training_table = table[:50]
    xc.save(
        xc.CubeRegressor().fit(training_table.drop(columns="c0"), training_table.c0),
        tmp_path / "model",
    )
    result = run_python(SIGINT_SCRIPT, *command.split(), cwd=tmp_path)
    assert result.returncode == 128 + signal.SIGINT
    assert "Traceback" not in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"rows.csv", "model"}
