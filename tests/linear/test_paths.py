import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

import xorcube as xc
from xorcube.core.moments import Moments, WeightedSamples
from xorcube.linear import alpha_search
from xorcube.linear.calibration import Calibrator
from xorcube.linear.householder import reduce_to_tridiagonal
from xorcube.linear.solver import RidgePath, factorize_ridge
from xorcube.linear.statistics import RunningSums
from xorcube.linear.tridiagonal import TridiagonalPath

SHAPES = st.tuples(st.integers(3, 150), st.integers(2, 150))


def make_samples(sample_count, feature_count):
    rng = np.random.default_rng(sample_count)
    X = rng.normal(5, 2, (sample_count, feature_count))
    Y = X @ rng.normal(size=(feature_count, 2)) + rng.normal(size=(sample_count, 2))
    return WeightedSamples(X, Y, rng.uniform(0.5, 3, sample_count))


@pytest.mark.parametrize("size", [2, 3, 128, 129, 130, 300])
@pytest.mark.parametrize("is_diagonal", [False, True])
def test_reduction_reconstructs_matrix(size, is_diagonal):
    X = np.random.default_rng(size).normal(size=(size, size))
    matrix = np.diag(X[0]) if is_diagonal else X + X.T
    diagonal, subdiagonal, basis = reduce_to_tridiagonal(matrix.copy())
    Q = basis.rotate_rows(np.eye(size, order="F"))
    T = np.diag(diagonal) + np.diag(subdiagonal, 1) + np.diag(subdiagonal, -1)
    np.testing.assert_allclose(Q @ T @ Q.T, matrix, atol=1e-12)
    np.testing.assert_allclose(basis.to_float32(), Q, atol=2e-6)
    np.testing.assert_allclose(basis.rotate_rows(Q, inverse=True), np.eye(size), atol=1e-13)


@given(SHAPES, st.booleans())
def test_decompositions_agree(shape, standardize):
    sums = RunningSums().add_samples(make_samples(*shape))
    path = TridiagonalPath(sums, standardize)
    reference = RidgePath(sums, standardize)
    np.testing.assert_allclose(path.make_alpha_grid(), reference.make_alpha_grid())
    alphas = path.make_alpha_grid()[:10]
    for alpha, predicted, expected in zip(
        alphas, path.iter_leave_one_out(alphas), reference.iter_leave_one_out(alphas), strict=True
    ):
        factor = factorize_ridge(sums, alpha, standardize)
        np.testing.assert_allclose(predicted, expected, atol=1e-3 * expected.std())
        np.testing.assert_allclose(factor.predict_leave_one_out(), expected, atol=1e-6)
        for coef, _ in path.solve(alpha), factor.solve():
            np.testing.assert_allclose(coef, reference.solve(alpha)[0], atol=1e-9)


@pytest.mark.parametrize("shape", [(90, 200), (90, 89), (300, 60)])
@pytest.mark.parametrize(
    "case", ["collinear", "unique features", "dominant weight", "tiny", "huge", "constant"]
)
def test_tridiagonal_losses_match_on_ill_conditioned_data(shape, case):
    X, Y, weights = make_samples(*shape)
    if case == "collinear":
        X = np.tanh(0.1 * X[:, :3] @ np.random.default_rng(0).normal(size=(3, shape[1])))
        Y = X[:, :1] * X[:, 1:2]
    elif case == "unique features":
        X[:, :5] = np.eye(len(X), 5)
    elif case == "dominant weight":
        weights[0] = 1e5
    else:
        X *= {"tiny": 1e-60, "huge": 1e28, "constant": 0}[case]
    sums = RunningSums().add_samples(WeightedSamples(X, Y, weights))
    losses = alpha_search.compute_alpha_losses(TridiagonalPath(sums, False), has_classes=False)
    expected = alpha_search.compute_alpha_losses(RidgePath(sums, False), has_classes=False)
    np.testing.assert_allclose(losses, expected, rtol=1e-2)


def test_search_falls_back_for_indefinite_gram_matrix(monkeypatch):
    monkeypatch.setattr(alpha_search, "_MIN_TRIDIAGONAL_SIZE", 2)
    moments = Moments(9, np.zeros(2), np.zeros(1), np.diag([1, -1e-9]), np.ones((2, 1)))
    assert isinstance(alpha_search.create_search_path(RunningSums(9, moments), False), RidgePath)


@pytest.mark.parametrize("shape", [(60, 200), (200, 40)])
@pytest.mark.parametrize("labels", ["values", "classes", "singletons"])
def test_fit_independent_of_decomposition(shape, labels, monkeypatch):
    X, Y, weights = make_samples(*shape)
    y = {"values": Y, "classes": Y[:, 0] > Y[:, 0].mean(), "singletons": np.arange(len(X))}[labels]
    ridge = xc.RidgeReadout(task="regression" if labels == "values" else "classification")
    method = "predict" if labels == "values" else "predict_proba"
    expected = getattr(ridge.fit(X, y, weights), method)(X + 1)
    monkeypatch.setattr(alpha_search, "_MIN_TRIDIAGONAL_SIZE", 2)
    np.testing.assert_allclose(
        getattr(ridge.fit(X, y, weights), method)(X + 1), expected, atol=1e-4
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_unweighted_moments_match_weighted(dtype):
    X, Y, _ = make_samples(5000, 37)
    X = (100 * X).astype(dtype)
    X[:, 3] = X[0, 0]
    unweighted = xc.RidgeReadout(2.0, standardize=True).fit(X, Y)
    weighted = xc.RidgeReadout(4.0, standardize=True).fit(X, Y, np.full(len(X), 2.0))
    np.testing.assert_allclose(unweighted.coef_, weighted.coef_, atol=1e-12)
    assert not unweighted.coef_[:, 3].any()


@given(st.integers(2, 40), st.floats(1e-3, 10))
def test_calibration_independent_of_previous_fit(class_count, previous_noise):
    rng = np.random.default_rng(class_count)
    one_hot = np.eye(class_count)[rng.integers(class_count, size=200)]
    weights = rng.uniform(0.5, 3, 200)
    scores = 0.1 * (one_hot + rng.normal(0, 0.5, one_hot.shape))
    calibrator = Calibrator(one_hot, weights)
    calibrator.fit_scores(one_hot + rng.normal(0, previous_noise, one_hot.shape))
    calibration, loss = calibrator.fit_scores(scores)
    targets = (200 * one_hot + 1 / class_count) / 201
    sample_losses = -(targets * log_softmax(calibration.compute_logits(scores), axis=1)).sum(axis=1)
    assert loss == pytest.approx(np.average(sample_losses, weights=weights))
    assert loss == pytest.approx(Calibrator(one_hot, weights).fit_scores(scores)[1])
