"""Tests on a Dask cluster of local process_ids."""

import os
import signal
import socket
import threading
from pathlib import Path

import dask.array as da
import joblib
import numpy as np
import pytest
from command_line import run_cli_expect_error, run_cli_json
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info

import xorcube as xc
from xorcube.utils.threads import compute_thread_count


def make_crashing_classifier(log_path, crash_numbers):
    """Return a classifier that logs each fit's process ID, and kills it at `crash_numbers`.

    The class is local, so that it is pickled by value.
    """

    class CrashingClassifier(ClassifierMixin, BaseEstimator):
        def __init__(self, epochs=3):
            self.epochs = epochs

        def fit(self, X, y):
            with Path(log_path).open("a") as file:
                file.write(f"{os.getpid():>9}\n")
                file.flush()
                fit_number = file.tell() // 10
            if fit_number in crash_numbers:
                os.kill(os.getpid(), signal.SIGKILL)
            self.cnn_ = xc.CNNClassifier(epochs=self.epochs, random_state=0).fit(X, y)
            self.classes_ = self.cnn_.classes_
            return self

        def predict(self, X):
            return self.cnn_.predict(X)

    return CrashingClassifier()


def test_study_command_matches_local_result(client, tmp_path):
    options = "study", "--epochs", 2, "--seeds", 2, "--out", tmp_path
    assert run_cli_json(*options, "--scheduler", client.scheduler.address) == run_cli_json(*options)
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == 12


@pytest.mark.parametrize("use_xc_cluster", [True, False], ids=["xc.cluster", "parallel_config"])
def test_study_survives_killed_worker(use_xc_cluster, client, wine, tmp_path):
    log_path = tmp_path / "fits.log"
    with xc.cluster(client.scheduler.address) if use_xc_cluster else joblib.parallel_config("dask"):
        actual = xc.sensitivity_study(
            *wine, arms={"cnn": make_crashing_classifier(log_path, [3])}, seeds=4
        )
    process_ids = list(map(int, log_path.read_text().split()))
    assert len(process_ids) > 8
    assert os.getpid() not in process_ids
    assert (
        actual.rows
        == xc.sensitivity_study(
            *wine, arms={"cnn": make_crashing_classifier(log_path, [])}, seeds=4
        ).rows
    )


def test_grid_search_survives_killed_worker(client, wine, tmp_path):
    def run_search(crash_numbers):
        search = GridSearchCV(
            make_crashing_classifier(tmp_path / "fits.log", crash_numbers),
            {"epochs": [1, 2, 4]},
            refit=False,
        )
        return search.fit(*wine).cv_results_["mean_test_score"].tolist()

    with xc.cluster(client.scheduler.address):
        actual = run_search([1, 6])
    assert actual == run_search([])


def test_task_that_kills_every_worker_raises(client, wine, tmp_path):
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 1))
    arms = {"cnn": make_crashing_classifier(tmp_path / "fits.log", range(99))}
    with pytest.raises(OSError, match="killed 2 workers"), xc.cluster(client.scheduler.address):
        xc.sensitivity_study(*wine, arms=arms)


def test_lost_scheduler_raises(client, wine):
    close_timer = threading.Timer(1, client.cluster.close)
    address = client.scheduler.address
    close_timer.start()
    with pytest.raises(ConnectionError, match="Lost the scheduler"), xc.cluster(address):
        xc.sensitivity_study(*wine, seeds=50)
    close_timer.join()


def test_unreachable_scheduler_raises(tmp_path, monkeypatch):
    monkeypatch.setattr("xorcube.utils.dask_cluster._SCHEDULER_TIMEOUT_SECONDS", 1)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        assert address in run_cli_expect_error("study", "--scheduler", address, "--out", tmp_path)


def test_task_uses_one_thread(client):
    def count_threads():
        xc.RidgeReadout().fit(np.eye(3), [1.0, 2.0, 4.0])
        blas_thread_counts = {pool["num_threads"] for pool in threadpool_info()}
        return compute_thread_count(1e12, 64, None), blas_thread_counts

    with xc.cluster(client.scheduler.address):
        assert (
            joblib.Parallel()(joblib.delayed(count_threads)() for _ in range(4)) == [(1, {1})] * 4
        )


def test_lazy_prediction_survives_killed_worker(client, wine, tmp_path):
    X, y = wine
    model = xc.CubeClassifier(random_state=0).fit(X, y)
    marker_path = tmp_path / "crashed"

    def crash_once(chunk, block_id=None):
        if block_id[0] == 5 and not marker_path.exists():
            marker_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    chunks = da.from_array(X, (20, 13)).map_blocks(crash_once, meta=X[:0])
    np.testing.assert_array_equal(model.predict_proba(chunks).compute(), model.predict_proba(X))
    assert marker_path.exists()
