"""A default model file holds no training row, category text, exact extreme or series."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from command_line import run_cli
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import xorcube as xc
from xorcube.core.scaling import round_outward
from xorcube.linear.fitting import solve_sums
from xorcube.linear.rbf import RBFNetwork
from xorcube.storage.container import read_file

RNG = np.random.default_rng(0)
X_WIDE = RNG.normal(size=(80, 100))
Y_WIDE = X_WIDE[:, 0] + RNG.normal(size=80)
SERIES = 50 + RNG.normal(size=300).cumsum()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.xcube"


def reload_model(model, path):
    xc.save(model, path)
    return xc.load(path)


def assert_values_absent(model, path, values):
    xc.save(model, path)
    for name, tensor in read_file(path).tensors.items():
        assert not np.isclose(tensor.reshape(-1, 1), np.ravel(values), 1e-9, 0).any(), name


def measure_null_space_residuals(ridge, X):
    """Return each row's distance from the span of the Gram matrix's first `n_samples` axes."""
    moments = ridge.sums_.compute_moments()
    axes = np.linalg.eigh(moments.gram)[1][:, : -ridge.sums_.n_samples]
    return np.linalg.norm((X - moments.x_mean) @ axes, axis=1)


@pytest.mark.parametrize("uses_pickle", [False, True])
def test_ridge_sums_do_not_span_training_rows(uses_pickle, path):
    X = X_WIDE[:40]
    y = Y_WIDE[:40]
    ridge = xc.RidgeReadout().fit(X, y)
    assert measure_null_space_residuals(ridge, X).max() < 1e-6
    stored = pickle.loads(pickle.dumps(ridge)) if uses_pickle else reload_model(ridge, path)
    assert stored.sums_.subsample is None
    assert measure_null_space_residuals(stored, X).min() > 1
    assert X[1].tobytes() not in pickle.dumps(ridge)
    np.testing.assert_array_equal(stored.predict(X_WIDE), ridge.predict(X_WIDE))


@pytest.mark.parametrize("standardize", [False, True])
def test_redacted_sums_preserve_solution_and_partial_fit(standardize, path):
    ridge = xc.RidgeReadout(3.0, standardize=standardize).fit(X_WIDE[:40], Y_WIDE[:40])
    loaded = reload_model(ridge, path)
    solution = solve_sums(loaded.sums_, 3.0, standardize, is_univariate=True)
    np.testing.assert_allclose(solution.coef, ridge.coef_, atol=1e-9)
    X = np.random.default_rng(1).normal(size=(1000, 100))
    assert loaded.partial_fit(X, X[:, 0]).score(X_WIDE, X_WIDE[:, 0]) > 0.95


def test_copy_and_incremental_pickle_keep_exact_sums():
    expected = xc.RidgeReadout(1.0).fit(X_WIDE, Y_WIDE).coef_
    for ridge in (
        copy.deepcopy(xc.RidgeReadout(1.0).fit(X_WIDE[:40], Y_WIDE[:40])),
        pickle.loads(pickle.dumps(xc.RidgeReadout(1.0).partial_fit(X_WIDE[:40], Y_WIDE[:40]))),
    ):
        np.testing.assert_allclose(ridge.partial_fit(X_WIDE[40:], Y_WIDE[40:]).coef_, expected)


def test_loaded_stream_models_are_redacted_and_still_learn(path):
    inputs = np.random.default_rng(1).uniform(-1, 1, 1500)
    model = xc.ESNRegressor(random_state=0).fit(inputs[:150], np.roll(inputs, 1)[:150])
    loaded = reload_model(model, path)
    assert loaded.readout_.sums_.is_redacted
    assert_values_absent(model, path, [inputs[29:149].min(), inputs[29:149].max()])
    targets = np.roll(inputs, 1) + 0.5 * np.roll(inputs, 2)
    errors = loaded.stream(learn=True, forgetting=0.01).run(inputs, targets) - targets
    assert errors[-200:].std() < 0.1
    incremental = xc.ESNRegressor(random_state=0).partial_fit(inputs[:150], targets[:150])
    assert not reload_model(incremental, path).readout_.sums_.is_redacted


def test_forecaster_omits_error_order_and_extremes(path):
    model = xc.ESNForecaster(random_state=0).fit(SERIES)
    loaded = reload_model(model, path)
    assert not (np.diff(loaded.errors_, axis=0) < 0).any()
    assert loaded.readout_.sums_.is_redacted
    assert model.lags_ == (1,)
    assert_values_absent(model, path, [*SERIES[:-1], *np.diff(SERIES)[:-1]])


def test_rbf_centers_do_not_reveal_training_rows():
    train, test = np.random.default_rng(1).normal(size=(2, 200, 8))
    centers = RBFNetwork.fit(train, train, 0.1, np.random.default_rng(0)).centers
    train_distances, test_distances = (cdist(X, centers).min(axis=1) for X in (train, test))
    assert train_distances.min() > 0.3
    assert train_distances.mean() > 0.9 * test_distances.mean()


def test_table_model_omits_category_text(path):
    addresses = [f"person{index}@example.com" for index in range(20)]
    table = pd.DataFrame({"email": addresses * 3, "y": np.tile(np.arange(20) % 2, 3)})
    data_path = path.with_suffix(".csv")
    table.to_csv(data_path, index=False)
    run_cli("fit", data_path, "-t", "y", "--holdout", 0, "-o", path)
    model = xc.load(path)
    assert b"example" not in path.read_bytes() + pickle.dumps(model)
    assert model.score(table.assign(email=table.email.str.upper()), table.y) == 1


def test_regressor_omits_exact_extreme(path):
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.lognormal(10, 1, 300), rng.normal(size=300), np.zeros(300)])
    X[7, 2] = 12345.678
    y = rng.lognormal(11, 1, 300)
    model = xc.CubeRegressor(random_state=0).fit(X, y)
    assert_values_absent(model, path, [*X[:, :2].min(axis=0), *X.max(axis=0), 3 / X.max(axis=0)[2]])
    extrapolator = model.extrapolator_
    margin = (extrapolator.prediction_max - extrapolator.prediction_min) / 4
    assert 100 < extrapolator.prediction_max - margin - y.max() < np.ptp(y) / 16


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6))
def test_round_outward_encloses_range_tightly(low, width):
    high = low + width
    rounded_low, rounded_high = round_outward(low, high)
    assert rounded_low <= low
    assert high <= rounded_high
    assert rounded_high - rounded_low <= 1.13 * width
