"""How `n_jobs` reaches the components of a fitted model."""

import copy

import numpy as np
import pytest
from fitted_models import get_fitted_model
from sklearn.base import BaseEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import xorcube as xc


def fit_classifier(data, n_jobs=None, reservoir_n_jobs=None):
    return xc.CubeClassifier(
        reservoir=xc.ReservoirEncoder(6, n_jobs=reservoir_n_jobs),
        readout=xc.CNNClassifier(epochs=1),
        n_jobs=n_jobs,
    ).fit(*data)


def iter_fitted_estimators(value):
    """Yield every fitted estimator that `value` refers to, except those that are parameters."""
    if isinstance(value, BaseEstimator):
        yield value
        children = [child for name, child in vars(value).items() if name.endswith("_")]
    elif isinstance(value, dict):
        children = value.values()
    elif isinstance(value, list | tuple):
        children = value
    else:
        children = getattr(value, "__dict__", {}).values()
    for child in children:
        yield from iter_fitted_estimators(child)


@pytest.mark.parametrize("initial_n_jobs", [None, 1])
def test_set_n_jobs_reaches_fitted_components(initial_n_jobs, digits):
    X, _ = digits
    model = fit_classifier(digits, initial_n_jobs)
    expected = model.predict_proba(X)
    for n_jobs in 2, None, 3:
        model.set_params(n_jobs=n_jobs)
        assert model.packer_.n_jobs == model.reservoir_.n_jobs == model.readout_.n_jobs == n_jobs
    assert model.reservoir.n_jobs is None
    np.testing.assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize("initial_n_jobs", [None, 1, 4])
def test_set_n_jobs_preserves_explicit_component_value(initial_n_jobs, wine):
    model = fit_classifier(wine, initial_n_jobs, reservoir_n_jobs=4)
    for n_jobs in 2, 4, None:
        model.set_params(n_jobs=n_jobs)
        assert model.reservoir_.n_jobs == 4
        assert model.readout_.n_jobs == n_jobs


def test_set_n_jobs_skips_third_party_component(wine):
    model = xc.CubeClassifier(reservoir=xc.ReservoirEncoder(4), readout=KNeighborsClassifier())
    model.fit(*wine).set_params(n_jobs=2)
    assert model.reservoir_.n_jobs == 2
    assert model.readout_.n_jobs is None


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "CubeClassifier",
        "CubeRegressor",
        "ESNClassifier",
        "ESNRegressor",
        "ESNForecaster",
        "FaceCodec",
        "FaceCodec-lcn",
        "WorldModel",
        "WorldModel-lcn",
    ],
)
def test_set_n_jobs_reaches_nested_components(name, is_loaded, tmp_path):
    model = copy.deepcopy(get_fitted_model(name))
    if is_loaded:
        xc.save(model, tmp_path / "model")
        model = xc.load(tmp_path / "model")
    for n_jobs in 3, 2, None:
        _, *components = iter_fitted_estimators(model.set_params(n_jobs=n_jobs))
        values = {component.n_jobs for component in components if hasattr(component, "n_jobs")}
        assert values == {n_jobs}


def test_set_params_reaches_pipeline_steps(wine):
    readout = make_pipeline(xc.TablePacker(), xc.CNNClassifier(epochs=1))
    model = xc.CubeClassifier(reservoir="passthrough", readout=readout, n_jobs=1).fit(*wine)
    assert model.readout_[-1].n_jobs == 1
    assert model.set_params(n_jobs=2).readout_[-1].n_jobs == 2
