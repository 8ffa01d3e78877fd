import pickle

import equations
import numpy as np
import pytest
from sklearn.datasets import load_diabetes, make_friedman1

import xorcube as xc


@pytest.fixture
def fields():
    return xc.datasets.make_two_sines(300, dim=6, random_state=0)


def test_predict_matches_reference(fields):
    model = xc.LCNRegressor(depth=4, span=3, tanh_last=True, standardize=False, epochs=2)
    model.fit(fields[:, :40], fields[:, :5] / 2)
    assert model.weights_[0][0].shape == (6, 3, 64)
    expected = equations.run_lcn(model.weights_, fields[:, :40], tanh_last=True)[:, :5]
    np.testing.assert_allclose(model.predict(fields[:, :40]), expected, atol=1e-5)


def test_published_architecture_weight_count_and_std():
    model = xc.LCNRegressor(depth=24, span=5, bias=False, epochs=1, learning_rate=1e-9)
    model.fit(np.eye(32), np.eye(32, 256))
    assert model.n_weights_ == 245_760
    assert "245,760" in model.summary()
    weights, biases = map(np.array, zip(*model.weights_, strict=True))
    assert weights.std() == pytest.approx(40**-0.5, rel=0.01)
    assert not biases.any()


def test_default_parameters_on_unscaled_tables():
    X, y = make_friedman1(800, random_state=0)
    assert xc.LCNRegressor().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.95
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert xc.LCNRegressor().fit(X[:330], y[:330]).score(X[330:], y[330:]) > 0.4


def test_tanh_last_with_large_targets(fields):
    targets = 1000 + 100 * fields[:, ::-1]
    assert xc.LCNRegressor(tanh_last=True).fit(fields, targets).score(fields, targets) > 0.98


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_default_learning_rate_per_optimizer(fields, optimizer):
    model = xc.LCNRegressor(optimizer=optimizer).fit(fields[:250], fields[:250, ::-1])
    assert model.score(fields[250:], fields[250:, ::-1]) > 0.95


@pytest.mark.parametrize("tanh_last", [False, True])
def test_divergence_raises(fields, tanh_last):
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        xc.LCNRegressor(learning_rate=100, tanh_last=tanh_last).fit(fields, fields)


def test_partial_fit_continues_after_pickle(fields):
    model = xc.LCNRegressor(random_state=0).partial_fit(fields, fields)
    unpickled = pickle.loads(pickle.dumps(model))
    for _ in range(3):
        model.partial_fit(fields, fields)
        unpickled.partial_fit(fields, fields)
    np.testing.assert_array_equal(unpickled.predict(fields), model.predict(fields))
    assert model.history_[-1]["loss"] < model.history_[0]["loss"]
    assert xc.plot_learning_curves(model).axes


def test_targets_wider_than_hypercube_raise(fields):
    with pytest.raises(ValueError, match="64 values do not fit on a cube of dim=5"):
        xc.LCNRegressor(dim=5).fit(fields[:, :3], fields)
