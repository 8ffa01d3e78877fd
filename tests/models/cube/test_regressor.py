"""`CubeRegressor`: default components, target shapes and extrapolation."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xorcube as xc


@pytest.mark.parametrize(
    ("data", "margin"),
    [
        (datasets.load_diabetes(return_X_y=True, scaled=False), -0.02),
        (datasets.make_friedman1(500, noise=1, random_state=0), 0.1),
    ],
    ids=["diabetes", "friedman1"],
)
def test_default_score_against_scaled_ridge(data, margin):
    baseline = cross_val_score(make_pipeline(StandardScaler(), RidgeCV()), *data).mean()
    assert cross_val_score(xc.CubeRegressor(random_state=0), *data).mean() > baseline + margin


def test_default_readout_for_large_table():
    X, y = datasets.make_friedman1(9500, random_state=0)
    model = xc.CubeRegressor(random_state=0).fit(X[500:], y[500:])
    assert type(model.readout_) is xc.CNNRegressor
    assert model.score(X[:500], y[:500]) > 0.98


@pytest.mark.parametrize("readout", [None, xc.RidgeReadout()], ids=repr)
@pytest.mark.parametrize("augment", [None, xc.Augment(pixel_noise=0.1)], ids=repr)
def test_blob_localization_in_color_images(readout, augment):
    centers = np.random.default_rng(0).uniform(2, [7, 11], (400, 2))
    distances = np.square(np.mgrid[:9, :13] - centers[..., None, None]).sum(axis=1)
    images = np.exp(-distances / 4)[..., None] * [255, 200, 150]
    model = xc.CubeRegressor(readout=readout, augment=augment, random_state=0)
    assert model.fit(images[:300], centers[:300]).score(images[300:], centers[300:]) > 0.95


def test_integer_and_boolean_targets_are_continuous(wine):
    X, labels = wine
    for y in labels, labels > 0:
        assert (xc.CubeRegressor().fit(X, y).predict(X) % 1).any()


def test_predict_preserves_column_target_shape(wine):
    X, y = wine
    model = xc.CubeRegressor(readout=Ridge()).fit(X, y[:, None])
    assert model.predict(X).shape == (178, 1)


def test_classifier_readout_raises(wine):
    with pytest.raises(ValueError, match=r"must be a regressor.*LogisticRegression"):
        xc.CubeRegressor(readout=LogisticRegression(max_iter=999)).fit(*wine)


@pytest.mark.parametrize("seed", range(3))
def test_trend_extrapolation(seed):
    t = np.linspace(0, 1, 200)
    drift = 0.01 * np.random.default_rng(0).normal(size=(200, 2)).cumsum(axis=0)
    X = np.exp(np.outer(t, [1, 1.1])) + drift
    y = X.sum(axis=1) + 0.05 * np.sin(40 * t)
    assert xc.CubeRegressor(random_state=seed).fit(X[:160], y[:160]).score(X[160:], y[160:]) > 0.8
