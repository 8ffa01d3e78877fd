import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from xorcube.core.scaling import ColumnScaler


def test_column_scaler_standardizes():
    X = np.random.default_rng(0).normal([0, 1e9, -3], [1e-6, 1, 500], (5000, 3))
    scaled = ColumnScaler.fit(X)(X)
    np.testing.assert_allclose(scaled.mean(axis=0), 0, atol=0.06)
    np.testing.assert_allclose(scaled.std(axis=0), 1, atol=0.06)


def test_column_scaler_robust_to_outliers():
    X = np.random.default_rng(0).normal(size=(5000, 1))
    X[::500] = 99999
    scaled = ColumnScaler.fit(X)(X)
    assert 0.9 < scaled[X < 10].std() < 1.1
    assert 3 < scaled.max() < 15


def test_column_scaler_single_nonzero_value():
    X = np.zeros((50_000, 1))
    X[31_415] = 0.001
    np.testing.assert_allclose(ColumnScaler.fit(X)(X[31_414:31_416]), [[0], [3]], rtol=1 / 16)


@given(st.integers(0, 2**32), st.integers(2, 80))
def test_column_scaler_weights_match_repeats_and_preserve_order(seed, n_samples):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((n_samples, 2, 3))
    counts = np.r_[1, rng.integers(4, size=n_samples - 1)]
    scaled = ColumnScaler.fit(X, counts.astype(float))(X)
    np.testing.assert_allclose(scaled, ColumnScaler.fit(X.repeat(counts, 0))(X), atol=1e-6)
    assert (np.diff(np.take_along_axis(scaled, X.argsort(axis=0), 0), axis=0) >= 0).all()


@given(st.integers(0, 2**32 - 1), st.integers(2, 300), st.booleans())
def test_column_scaler_matches_winsorized_moments(seed, row_count, is_weighted):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((row_count, 3)) + 1e4
    weights = rng.uniform(0.5, 1, row_count) if is_weighted else np.ones(row_count)
    cumulative = weights[X.argsort(axis=0)].cumsum(axis=0)
    ranks = [(cumulative >= q * weights.sum()).argmax(axis=0) for q in (0.02, 0.98)]
    low, high = np.take_along_axis(np.sort(X, axis=0), np.array(ranks), 0)
    mean = np.average(X.clip(low, high), 0, weights)
    std = np.sqrt(np.average(np.square(X.clip(low, high) - mean), 0, weights))
    scaler = ColumnScaler.fit(X, weights if is_weighted else None)
    np.testing.assert_allclose(scaler.mean, mean, rtol=1e-12)
    np.testing.assert_allclose(1 / scaler.inverse_scale, np.maximum(std, (high - low) / 4))
