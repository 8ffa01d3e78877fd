import pickle
import tracemalloc

import equations
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.datasets import load_diabetes

import xorcube as xc
from xorcube.core.moments import WeightedSamples
from xorcube.linear.solver import RidgePath
from xorcube.linear.statistics import RunningSums

SHAPES = st.tuples(st.integers(3, 40), st.integers(1, 40))


def make_regression(n_samples, n_features):
    rng = np.random.default_rng(n_samples)
    X = rng.normal(5, 2, (n_samples, n_features))
    return X, X @ rng.normal(size=(n_features, 2)) + rng.normal(size=(n_samples, 2))


@given(SHAPES, st.floats(1e-4, 1e3))
def test_primal_and_dual_match_svd(shape, alpha):
    X, Y = make_regression(*shape)
    predicted = xc.RidgeReadout(alpha).fit(X, Y).predict(X + 1)
    np.testing.assert_allclose(predicted, equations.predict_ridge(X, Y, alpha, X + 1), atol=1e-6)


@pytest.mark.parametrize("n_samples", [40, 3000])
@pytest.mark.parametrize("relative_alpha", [1e-6, 1e-9, 1e-12])
def test_collinear_float32_features_with_small_alpha(n_samples, relative_alpha):
    t = np.arange(n_samples + 20)[:, None]
    rng = np.random.default_rng(0)
    X = np.float32(np.tanh(rng.uniform(-1, 1, 100) * np.sin(0.1 * t + rng.uniform(0, 1, 100))))
    y = np.sin(0.1 * (t[:n_samples] + 1))
    alpha = relative_alpha * np.linalg.norm(np.float64(X[:n_samples]), 2) ** 2
    predicted = xc.RidgeReadout(alpha).fit(X[:n_samples], y).predict(X)
    np.testing.assert_allclose(
        predicted, equations.predict_ridge(X[:n_samples], y, alpha, X), atol=1e-4
    )


@pytest.mark.parametrize("shape", [(30, 5), (8, 20)])
def test_zero_alpha_gives_minimum_norm_solution(shape):
    X, Y = make_regression(*shape)
    X[:, 1] = X[:, 0]
    expected = np.linalg.lstsq(X - X.mean(0), Y - Y.mean(0), rcond=1e-9)[0].T
    np.testing.assert_allclose(xc.RidgeReadout(0).fit(X, Y).coef_, expected, atol=1e-7)


@given(SHAPES, st.data())
def test_partial_fit_matches_fit(shape, data):
    X, Y = make_regression(*shape)
    weights = np.linspace(0.5, 3, len(X))
    split_index = data.draw(st.integers(1, len(X) - 1))
    incremental = xc.RidgeReadout(0.5)
    for rows in slice(split_index), slice(split_index, None):
        incremental.partial_fit(X[rows], Y[rows], sample_weight=weights[rows])
        incremental = pickle.loads(pickle.dumps(incremental))
    np.testing.assert_allclose(
        incremental.coef_, xc.RidgeReadout(0.5).fit(X, Y, weights).coef_, atol=1e-9
    )


def test_partial_fit_accepts_declared_classes_later(wine):
    X, y = wine
    incremental = xc.RidgeReadout().partial_fit(X[:50], y[:50], classes=[0, 1, 2])
    with pytest.raises(ValueError, match=r"new classes \[7\]"):
        incremental.partial_fit(X[:1], [7])
    reference = xc.RidgeReadout(task="classification").fit(X, y)
    np.testing.assert_allclose(
        incremental.partial_fit(X[50:], y[50:]).predict_proba(X),
        reference.predict_proba(X),
        atol=1e-6,
    )


@given(SHAPES)
def test_leave_one_out_matches_refit(shape):
    X, Y = make_regression(*shape)
    weights = np.linspace(0.5, 3, len(X))
    sums = RunningSums().add_samples(WeightedSamples(X, Y, weights))
    [predicted] = RidgePath(sums, standardize=False).iter_leave_one_out(np.array([2.0]))
    for row in 0, len(X) - 1:
        masked_weights = np.where(np.arange(len(X)) == row, 0, weights)
        refitted = xc.RidgeReadout(2.0).fit(X, Y, masked_weights)
        np.testing.assert_allclose(predicted[row], refitted.predict(X[[row]])[0], atol=1e-7)


@pytest.mark.parametrize("category_count", [2, 8, 50])
def test_few_distinct_samples_are_learned(category_count):
    categories = np.random.default_rng(0).integers(category_count, size=400)
    X = np.eye(category_count)[categories]
    for model in xc.RidgeReadout(), xc.CubeClassifier(random_state=0):
        assert model.fit(X, categories % 3 == 0).score(X, categories % 3 == 0) == 1
    assert xc.RidgeReadout().fit(X, 1.0 * categories).score(X, categories) > 0.999


def test_fit_invariant_to_sample_weight_scale(wine):
    X, y = wine
    readout = xc.RidgeReadout(task="classification")
    weights = np.where(y == 0, 10.0, 1)
    small, large = (readout.fit(X, y, weights * scale).predict_proba(X) for scale in (1e-3, 1e3))
    np.testing.assert_allclose(small, large, atol=1e-6)


@pytest.mark.parametrize("priors", [[0, 0, 0], [0, -4]])
def test_probabilities_are_calibrated(priors):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 8))
    expected = softmax(X @ rng.normal(0, 0.6, (8, len(priors))) + priors, axis=1)
    y = rng.multinomial(1, expected).argmax(axis=1)
    readout = xc.RidgeReadout(task="classification").fit(X[:6000], y[:6000])
    assert np.abs(readout.predict_proba(X[6000:]) - expected[6000:]).mean() < 0.03


@pytest.mark.parametrize("alpha", [0, 1e-12])
def test_interpolating_fit_probabilities_are_calibrated(flat_digits, alpha):
    X, y = flat_digits
    readout = xc.RidgeReadout(alpha, task="classification").fit(X[:40], y[:40])
    assert readout.score(X[:40], y[:40]) > 0.9
    assert readout.predict_proba(X[40:]).max(axis=1).mean() == pytest.approx(
        readout.score(X[40:], y[40:]), abs=0.25
    )


def test_many_class_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    y = np.arange(4000) % 100
    X = rng.normal(size=(100, 20))[y] + rng.normal(0, 1.3, (4000, 20))
    readout = xc.RidgeReadout(task="classification").fit(X[:2000], y[:2000])
    probabilities = readout.predict_proba(X[2000:])
    accuracy = (probabilities.argmax(axis=1) == y[2000:]).mean()
    assert accuracy > 0.5
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.1)


def test_score_invariant_to_feature_and_target_scale():
    scores = []
    for scaled in True, False:
        X, y = load_diabetes(return_X_y=True, scaled=scaled)
        if not scaled:
            y = 1e6 + 100 * y
        scores.append(xc.RidgeReadout().fit(X[:300], y[:300]).score(X[300:], y[300:]))
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)
    assert scores[0] > 0.48


@pytest.mark.parametrize(
    ("y", "has_classes"),
    [
        (["a", "b"] * 3, True),
        ([True, False] * 3, True),
        (pd.Series([1, 2] * 3, dtype="category"), True),
        ([1, 2] * 3, False),
    ],
)
def test_task_inferred_from_target_dtype(y, has_classes):
    assert hasattr(xc.RidgeReadout().fit(np.eye(6), y), "predict_proba") == has_classes


def test_nan_target_error_gives_position():
    with pytest.raises(ValueError, match="y contains NaN at row 2, column 1"):
        xc.RidgeReadout().fit(np.eye(3), [[0, 1], [2, 3], [4, np.nan]])


def test_predict_independent_of_batch():
    X, Y = make_regression(300, 77)
    readout = xc.RidgeReadout().fit(X, Y)
    np.testing.assert_array_equal([readout.predict(row[None])[0] for row in X], readout.predict(X))


def test_fit_peak_memory_below_input_size():
    X = np.random.default_rng(0).standard_normal((400_000, 64), np.float32)
    y = X[:, 0].astype(np.float64)
    tracemalloc.start()
    xc.RidgeReadout().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("has_classes", [True, False])
def test_single_sample_partial_fit_after_load_preserves_score(has_classes, tmp_path):
    X, Y = make_regression(500, 4)
    y = Y[:, 0] > np.median(Y[:, 0]) if has_classes else Y[:, 0]
    ridge = xc.RidgeReadout().fit(X, y)
    xc.save(ridge, tmp_path / "ridge")
    loaded = xc.load(tmp_path / "ridge").partial_fit(X[:1], y[:1])
    assert loaded.score(X, y) == pytest.approx(ridge.score(X, y), abs=0.01)


def test_partial_fit_changed_classes_raises():
    X, _ = make_regression(9, 2)
    ridge = xc.RidgeReadout().partial_fit(X, np.arange(9) % 2, classes=[0, 1])
    with pytest.raises(ValueError, match=r"classes is \[0, 1, 2\], but was \[0, 1\]"):
        ridge.partial_fit(X, np.arange(9) % 2, classes=[0, 1, 2])


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -2e30])
@pytest.mark.parametrize("column", [3, 19])
def test_invalid_value_in_prediction_gives_position(method, value, column):
    X, _ = make_regression(200, 20)
    X[:, column] = 0  # a coefficient of 0 must not hide the value
    ridge = xc.RidgeReadout().fit(X, X[:, 0] > 5)
    X[150, column] = value
    with pytest.raises(ValueError, match=f"X contains .* at row 150, column {column}"):
        getattr(ridge, method)(X)


@pytest.mark.parametrize("shape", [(650, 700), (700, 650)])
def test_large_system_matches_svd(shape):
    X, Y = make_regression(*shape)
    predicted = xc.RidgeReadout(3.0).fit(X, Y).predict(X + 1)
    np.testing.assert_allclose(predicted, equations.predict_ridge(X, Y, 3.0, X + 1), atol=1e-6)
