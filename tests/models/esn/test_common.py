"""Validation, determinism, concurrency and interruption of every sequence estimator."""

import _thread
import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import xorcube as xc
from xorcube.utils import threads

X = list(np.random.default_rng(0).normal(size=(6, 40, 3)))
MODEL_CLASSES = [xc.StreamReservoir, xc.ESNRegressor, xc.ESNClassifier, xc.ESNForecaster]
RESUME_STREAM_SCRIPT = """
import pickle, sys
stream, X = pickle.load(sys.stdin.buffer)
pickle.dump(stream.run(X), sys.stdout.buffer)
"""


@pytest.fixture(params=MODEL_CLASSES, ids=lambda model_class: model_class.__name__)
def model_class(request):
    return request.param


def make_model(model_class, dim=5, n_jobs=None, **reservoir_params):
    if model_class is xc.StreamReservoir:
        return model_class(dim, random_state=0, n_jobs=n_jobs, **reservoir_params)
    reservoir = xc.StreamReservoir(dim, **reservoir_params)
    return model_class(reservoir=reservoir, random_state=0, n_jobs=n_jobs)


def fit_model(model, sequences=X):
    targets_by_class = {
        xc.ESNRegressor: [np.sin(np.arange(len(sequence))) for sequence in sequences],
        xc.ESNClassifier: np.arange(len(sequences)) % 2,
    }
    return model.fit(sequences, targets_by_class.get(type(model)))


def compute_outputs(model, sequences=X):
    name = next(name for name in ("transform", "predict_proba", "predict") if hasattr(model, name))
    return np.array(getattr(model, name)(sequences))


def fit_and_compute_outputs(model_class):
    return compute_outputs(fit_model(make_model(model_class)))


def test_nan_raises_with_location_and_preserves_fit(model_class):
    model = fit_model(make_model(model_class, np.int64(5)))
    expected = compute_outputs(model)
    corrupted = [sequence.copy() for sequence in X]
    corrupted[4][7, 2] = np.nan
    for function in fit_model, compute_outputs:
        with pytest.raises(ValueError, match=r"X\[4\] contains NaN at row 7, column 2"):
            function(model, corrupted)
    np.testing.assert_array_equal(compute_outputs(model), expected)


def test_feature_names_validated(model_class):
    frames = [pd.DataFrame(sequence, columns=list("abc")) for sequence in X]
    model = fit_model(make_model(model_class), frames)
    expected = fit_and_compute_outputs(model_class)
    np.testing.assert_array_equal(compute_outputs(model, frames), expected)
    with pytest.raises(ValueError, match="same order"):
        compute_outputs(model, [frame[list("cba")] for frame in frames])


def test_invalid_shape_raises(model_class):
    model = fit_model(make_model(model_class))
    with pytest.raises(ValueError, match=r"\(3, 40\); \w+ was fitted on \(n, 3\)"):
        compute_outputs(model, [sequence.T for sequence in X])
    with pytest.raises(ValueError, match="empty"):
        fit_model(make_model(model_class), [])


def test_unfitted_model_raises(model_class):
    with pytest.raises(NotFittedError):
        compute_outputs(make_model(model_class))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("leak_rate", 0),
        ("spectral_radius", np.nan),
        ("input_scaling", -1),
        ("n_slices", 2),
        ("settle", "no"),
        ("n_jobs", 0),
    ],
)
def test_invalid_parameter_raises(model_class, name, value):
    with pytest.raises(ValueError, match=name):
        fit_model(make_model(model_class, **{name: value}))


@pytest.mark.parametrize("params", [{"dim": 40}, {"dim": 20, "history_depth": 5000}], ids=str)
def test_oversized_reservoir_raises(model_class, params):
    with pytest.raises(MemoryError, match=r"needs .*iB of memory.*limit"):
        fit_model(make_model(model_class, **params))


def test_fit_deterministic_across_n_jobs_and_refits(model_class, monkeypatch):
    global_rng_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    model = model_class(random_state=3, n_jobs=1)
    expected = compute_outputs(fit_model(model))
    monkeypatch.setattr(threads, "_MIN_WORK_PER_THREAD", 1e5)
    fit_model(model.set_params(n_jobs=3))
    np.testing.assert_array_equal(compute_outputs(model), expected)
    np.testing.assert_array_equal(compute_outputs(pickle.loads(pickle.dumps(model))), expected)
    assert pickle.dumps(np.random.get_state()) == global_rng_state  # noqa: NPY002
    assert clone(model).get_params() == model.get_params()


def test_predict_thread_safe_and_does_not_mutate_model(model_class):
    model = fit_model(make_model(model_class))
    original_pickle = pickle.dumps(model)
    expected = compute_outputs(model)
    with ThreadPoolExecutor(6) as pool:
        outputs = list(pool.map(compute_outputs, [model] * 30))
    np.testing.assert_array_equal(outputs, [expected] * 30)
    assert pickle.dumps(model) == original_pickle


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_fit_in_forked_process(model_class):
    expected = fit_and_compute_outputs(model_class)
    reader, writer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: writer.send(fit_and_compute_outputs(model_class))
    )
    child.start()
    assert reader.poll(60)
    np.testing.assert_array_equal(reader.recv(), expected)
    child.join()


def test_pickled_stream_resumes_in_new_process():
    model = fit_model(make_model(xc.ESNForecaster, history_depth=3))
    stream = model.stream(learn=True, forgetting=0.01)
    stream.run(X[0])
    stream.step(X[1][0])
    process = subprocess.run(
        [sys.executable, "-c", RESUME_STREAM_SCRIPT],
        input=pickle.dumps((stream, X[2])),
        capture_output=True,
        check=True,
    )
    np.testing.assert_array_equal(pickle.loads(process.stdout), stream.run(X[2]))


def test_model_and_stream_from_read_only_memory_map(tmp_path):
    model = fit_model(make_model(xc.ESNForecaster))
    stream = model.stream(learn=True)
    path = tmp_path / "model.joblib"
    joblib.dump((model, stream), path)
    mapped_model, mapped_stream = joblib.load(path, mmap_mode="r")
    np.testing.assert_array_equal(mapped_model.forecast(3), model.forecast(3))
    for values in X[0]:
        np.testing.assert_array_equal(mapped_stream.step(values), stream.step(values))


def test_keyboard_interrupt_rolls_back_fit_and_run():
    model = fit_model(make_model(xc.ESNForecaster, 10, history_depth=16))
    stream = model.stream(learn=True)
    stream.run(X[0])
    expected_stream_forecast = stream.forecast(3)
    expected_model_forecast = model.forecast(3)
    long_series = np.broadcast_to(X[0][:1], (2_000_000, 3))
    for method in stream.run, model.fit:
        threading.Timer(0.3, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            method(long_series)
    np.testing.assert_array_equal(stream.forecast(3), expected_stream_forecast)
    np.testing.assert_array_equal(model.forecast(3), expected_model_forecast)
