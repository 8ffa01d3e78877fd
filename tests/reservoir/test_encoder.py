import pickle

import equations
import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import xorcube as xc


def fit_encoder(dim, **params):
    return xc.ReservoirEncoder(dim, **{"input_scaling": 1, **params}).fit(np.zeros((1, 2)))


def test_transform_matches_reference():
    X = np.random.default_rng(0).normal(size=(11, 13))
    encoder = xc.ReservoirEncoder(
        n_steps=21, history_depth=3, n_slices=2, leak_rate=0.3, input_scaling=0.8, random_state=0
    ).fit(X)
    expected = equations.run_episodes(encoder.weights_, X, 0.3, 21, 2)
    np.testing.assert_allclose(encoder.transform(X), expected, atol=3e-6)
    assert encoder.dim_ == 4


def test_weight_ranges():
    weights = fit_encoder(9, input_scaling=0.6, bias_scaling=0.1, random_state=0).weights_
    for values, limit in (weights.input, 0.2), (weights.bias, 0.1), (weights.start, 0.5):
        np.testing.assert_allclose([values.min(), values.max()], [-limit, limit], rtol=0.03)


@pytest.mark.parametrize("depth", [1, 2, 4, 16])
def test_spectral_radius_at_minimum_dim(depth):
    for seed in range(100):
        encoder = fit_encoder(2, history_depth=depth, spectral_radius=0.9, random_state=seed)
        radius = equations.compute_spectral_radius(encoder.weights_.recurrent)
        assert radius == pytest.approx(0.9, rel=0.01)


@pytest.mark.parametrize(("dim", "depth"), [(3, 1), (4, 32), (5, 8), (7, 4), (9, 1)])
@pytest.mark.parametrize("radius", [0.4, 0.999, 1.5])
def test_spectral_radius(dim, depth, radius):
    weights = fit_encoder(dim, history_depth=depth, spectral_radius=radius, random_state=0).weights_
    assert equations.compute_spectral_radius(weights.recurrent) == pytest.approx(radius, rel=0.01)


def test_zero_spectral_radius_disables_recurrence():
    assert not fit_encoder(4, spectral_radius=0).weights_.recurrent.any()


def test_spectral_radius_underflow_raises():
    with pytest.raises(ValueError, match="too small for float32"):
        fit_encoder(4, spectral_radius=0.01, history_depth=32)


@pytest.mark.parametrize("n_slices", [3, 8])
def test_invalid_n_slices_raises(n_slices):
    with pytest.raises(ValueError, match="power of two up to history_depth=4"):
        fit_encoder(4, history_depth=4, n_slices=n_slices)


def test_too_many_features_error_suggests_dim():
    with pytest.raises(ValueError, match=r"17 values .* Use dim=5"):
        xc.ReservoirEncoder(4).fit(np.zeros((1, 17)))


def test_channels_map_to_high_address_bits():
    X = np.random.default_rng(0).normal(size=(5, 3, 7))
    flat = np.pad(X, [(0, 0), (0, 1), (0, 1)]).reshape(5, 32)
    encoder = xc.ReservoirEncoder(input_scaling=1, random_state=0)
    np.testing.assert_array_equal(encoder.fit_transform(X), encoder.fit_transform(flat))


def test_default_parameters_on_unscaled_table(wine):
    X, y = wine
    model = make_pipeline(
        xc.ReservoirEncoder(random_state=0), xc.RidgeReadout(task="classification")
    )
    assert model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93


def test_transform_deterministic_across_n_jobs_and_pickle():
    X = np.random.default_rng(0).normal(size=(203, 1024))
    expected = xc.ReservoirEncoder(random_state=3, n_jobs=1).fit_transform(X)
    for n_jobs in 2, 5, -1:
        encoder = xc.ReservoirEncoder(random_state=3, n_jobs=n_jobs).fit(X)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(encoder)).transform(X), expected)
    assert not np.array_equal(xc.ReservoirEncoder(random_state=4).fit_transform(X), expected)
