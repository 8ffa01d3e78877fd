import dask
import dask.array as da
import numpy as np
import pytest
from fitted_models import DRIVE, FIELDS, IMAGES, LABELS, TABLE, VALUES, WAVES, get_fitted_model
from sklearn.base import clone

import xorcube as xc
from xorcube.core.moments import Moments

CALLS = [
    ("TablePacker", "transform", TABLE),
    ("ImagePacker", "transform", IMAGES),
    ("Augment", "transform", IMAGES),
    ("ReservoirEncoder", "transform", TABLE),
    ("CNNClassifier", "predict", TABLE),
    ("CNNClassifier", "predict_proba", TABLE),
    ("CNNRegressor", "predict", TABLE),
    ("LCNRegressor", "predict", TABLE),
    ("CubeClassifier", "predict", IMAGES),
    ("CubeClassifier", "decision_function", IMAGES),
    ("FaceCodec", "transform", FIELDS),
    ("FaceCodec", "inverse_transform", FIELDS[:, :4]),
    ("ESNClassifier", "predict", WAVES),
    ("ESNRegressor", "predict", DRIVE),
    ("ESNRegressor", "predict", WAVES[..., None]),
    ("StreamReservoir", "transform", DRIVE),
    ("StreamReservoir", "transform", WAVES[..., None]),
]


def fail_on_call(*_, **__):
    raise AssertionError("Unexpected computation.")


@pytest.mark.parametrize(
    ("name", "method", "X"), CALLS, ids=lambda value: str(np.shape(value) or value)
)
def test_output_is_lazy_and_matches_numpy(name, method, X):
    bound_method = getattr(get_fitted_model(name), method)
    with dask.config.set(scheduler=fail_on_call):
        lazy = bound_method(da.from_array(X, chunks=(7, *[3] * (X.ndim - 1))))
    expected = bound_method(X)
    actual = lazy.compute()
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    if method == "inverse_transform":  # BLAS rounding depends on the row's index
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)
    else:
        np.testing.assert_array_equal(actual, expected)


def test_empty_and_unknown_size_chunks():
    X = da.from_array(TABLE, chunks=(2, 5))
    model = get_fitted_model("CNNClassifier")
    with dask.config.set(scheduler=fail_on_call):
        lazy = model.predict(X[X[:, 0] > 0.5])
    np.testing.assert_array_equal(lazy.compute(), model.predict(TABLE[TABLE[:, 0] > 0.5]))


def test_lazy_output_unaffected_by_later_training():
    model = xc.CNNRegressor(random_state=0).partial_fit(TABLE, VALUES)
    expected = model.predict(TABLE)
    lazy = model.predict(da.from_array(TABLE))
    model.partial_fit(TABLE, -VALUES)
    np.testing.assert_array_equal(lazy.compute(), expected)


def test_shape_checked_eagerly_and_nan_lazily():
    model = get_fitted_model("CNNClassifier")
    X = TABLE.copy()
    with pytest.raises(ValueError, match="4 features"):
        model.predict(da.from_array(X[:, :4]))
    X[61, 2] = np.nan
    lazy = model.predict(da.from_array(X, chunks=(30, 5)))
    with pytest.raises(ValueError, match=r"chunk 2 .* NaN at row 1, column 2"):
        lazy.compute()


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (xc.RidgeReadout(), LABELS),
        (xc.RidgeReadout(), VALUES),
        (xc.CubeClassifier(reservoir=xc.ReservoirEncoder(5), random_state=0), LABELS),
        (xc.CubeClassifier(random_state=0), LABELS),
        (xc.CubeRegressor(readout=xc.CNNRegressor(epochs=2), random_state=0), VALUES),
        (xc.CNNClassifier(epochs=2, random_state=0), LABELS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_chunked_fit_matches_in_memory_fit(model, y):
    weights = np.arange(len(y)) // 20 % 3  # some chunks have only zero weights
    chunked = clone(model).fit(da.from_array(TABLE, (10, 3)), da.from_array(y, 50), weights)
    reference = clone(model).fit(TABLE, y, weights)
    actual = getattr(chunked, "predict_proba", chunked.predict)(TABLE)
    expected = getattr(reference, "predict_proba", reference.predict)(TABLE)
    np.testing.assert_allclose(actual, expected, atol=1e-7)


def test_ridge_moments_accumulated_on_workers(client, monkeypatch):
    X = da.random.default_rng(0).normal(size=(20_000, 8), chunks=(2500, 8))
    y = np.sin(X[:, 0].compute())
    components = {"packer": xc.TablePacker(6), "reservoir": xc.ReservoirEncoder(6)}
    model = xc.CubeRegressor(**components, readout=xc.RidgeReadout(0.1))
    expected = model.set_params(random_state=0).fit(X.compute(), y).predict(X.compute())
    monkeypatch.setattr(Moments, "from_samples", fail_on_call)  # only in this process
    np.testing.assert_allclose(model.fit(X, y).predict(X).compute(), expected, atol=1e-8)
