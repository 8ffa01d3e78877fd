import equations
import numpy as np
import pytest
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.model_selection import cross_val_score

import xorcube as xc
from xorcube import Conv, Pool
from xorcube.networks.training import DivergenceError


@pytest.fixture
def sine_task():
    return xc.datasets.make_sine(64, 400, 200, random_state=0)


def test_predict_matches_reference_in_target_units():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 3, 13))
    Y = rng.normal([5, -300], [0.1, 20], (50, 2))
    layers = [Conv(5, "tanh", normalize=True), Pool()]
    model = xc.CNNRegressor(layers, epochs=3, standardize=False, random_state=0).fit(X, Y)
    expected = equations.compute_cnn_scores(layers, model.weights_, X, 4) * Y.std(0) + Y.mean(0)
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-5)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize(("dim", "epochs"), [(None, None), (9, 25)])
def test_default_learning_rate_on_friedman1(optimizer, dim, epochs):
    X, y = make_friedman1(1200, random_state=0)
    X = xc.TablePacker(dim, random_state=0).fit_transform(X)
    model = xc.CNNRegressor(optimizer=optimizer, epochs=epochs, random_state=0)
    assert model.fit(X[200:], y[200:]).score(X[:200], y[:200]) > 0.85


def test_score_invariant_to_feature_scale():
    model = xc.CNNRegressor(random_state=0)
    raw_score = cross_val_score(model, *load_diabetes(return_X_y=True, scaled=False)).mean()
    scaled_score = cross_val_score(model, *load_diabetes(return_X_y=True, scaled=True)).mean()
    assert raw_score == pytest.approx(scaled_score, abs=0.02)
    assert raw_score > 0.35


def test_sample_weight_sets_mean():
    X = np.zeros((300, 4))
    y = np.tile([10, 20, 1e20], 100)
    model = xc.CNNRegressor([], validation_fraction=0, random_state=0)
    assert model.fit(X, y, np.tile([3, 1, 0], 100)).predict(X[:1]) == pytest.approx(12.5, abs=0.1)


def test_loss_equals_unexplained_variance(sine_task):
    X, y, _ = sine_task
    model = xc.CNNRegressor(epochs=4, rate_floor=0, validation_fraction=0, random_state=0)
    y = 1000 * y + np.random.default_rng(0).normal(0, 300, len(y))
    assert model.fit(X, y).history_[-1]["loss"] == pytest.approx(1 - model.score(X, y), rel=0.1)


@pytest.mark.parametrize(
    "layers", [[Conv(4, "tanh"), Pool()], [Conv(16, "tanh")]], ids=["primal", "dual"]
)
def test_refit_head_reduces_error(sine_task, layers):
    X, y, test_set = sine_task
    baseline = xc.CNNRegressor(layers, epochs=10, refit_head=False, random_state=0).fit(X, y)
    refitted = xc.CNNRegressor(layers, epochs=10, refit_head=True, random_state=0).fit(X, y)
    assert not baseline.head_refitted_
    assert refitted.head_refitted_
    assert 1 - refitted.score(*test_set) < (1 - baseline.score(*test_set)) / 1000
    np.testing.assert_equal(refitted.weights_[:-1], baseline.weights_[:-1])


def test_refit_head_discarded_if_validation_loss_increases(sine_task, monkeypatch):
    monkeypatch.setattr("xorcube.networks.refit.select_alpha", lambda path, has_classes: 1e12)
    X, y, test_set = sine_task
    model = xc.CNNRegressor(epochs=10, refit_head=True, random_state=0).fit(X, y)
    assert not model.head_refitted_
    assert model.score(*test_set) > 0.99


def test_refit_head_memory_checked_before_training(monkeypatch):
    monkeypatch.setattr("xorcube.utils.memory.get_memory_limit", lambda: 100 << 20)
    model = xc.CNNRegressor(dim=9, epochs=10**9, refit_head=True)
    with pytest.raises(xc.TooLargeError, match="refit_head=False"):
        model.fit(np.zeros((3000, 4)), np.arange(3000))


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_divergence_raises(sine_task, optimizer):
    with pytest.raises(DivergenceError, match="Lower learning_rate from 100"):
        xc.CNNRegressor(optimizer=optimizer, learning_rate=100, epochs=5).fit(
            sine_task.X, sine_task.y
        )


def test_make_sine_matches_equation():
    X, y, (X_test, y_test) = xc.datasets.make_sine(5, 30, 10, random_state=0)
    states = np.float64(np.r_[X, X_test])
    t = np.arange(200, 240)
    np.testing.assert_allclose(np.r_[y, y_test], np.sin(0.1 * (t + 1)))
    rng = np.random.default_rng(0)
    leak_rates = rng.uniform(0.05, 0.45, 5)
    weights = rng.uniform(-1, 1, 5)
    biases = rng.uniform(-0.5, 0.5, 5)
    activations = np.tanh(weights * np.sin(0.1 * t[1:, None]) + biases)
    expected = (1 - leak_rates) * states[:-1] + leak_rates * activations
    np.testing.assert_allclose(states[1:], expected, atol=1e-6)
