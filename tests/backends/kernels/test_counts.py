"""The state-space kernels, compared with NumPy."""

import itertools

import equations
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from spin_runs import make_independent_spins

import xorcube as xc
from xorcube.analysis.states.components import compute_window_variances
from xorcube.analysis.states.series import QuantizedSeries, quantize_series, shuffle_series
from xorcube.backends.numba.kernels.resample import sum_groups


@given(
    n_series=st.integers(1, 23),
    widths=st.lists(st.sampled_from([1, 2, 7, 63, 64, 65, 512, 700]), min_size=1, max_size=3),
    n_draws=st.integers(1, 3),
    is_binary=st.booleans(),
    seed=st.integers(0, 99),
)
def test_window_variances_match_numpy(n_series, widths, n_draws, is_binary, seed):
    rng = np.random.default_rng(seed)
    levels = rng.integers(2 if is_binary else 256, size=(n_series, 700), dtype=np.uint8)
    scales = np.ones(n_series) if is_binary else rng.uniform(0.1, 2, n_series)
    starts = rng.integers(700, size=(n_draws, n_series, len(widths)))
    actual = compute_window_variances(
        QuantizedSeries(levels, scales, is_binary), starts, np.array(widths), 1
    )
    for draw in range(n_draws):
        steps = np.hstack(
            [starts[draw, :, [i]].T + np.arange(width) for i, width in enumerate(widths)]
        )
        windows = np.take_along_axis(levels, steps % 700, axis=1) * scales[:, None]
        centered = windows - windows.mean(axis=1, keepdims=True)
        expected = np.linalg.eigvalsh(centered @ centered.T)[::-1]
        np.testing.assert_allclose(actual.total[draw], expected.sum(), rtol=1e-5, atol=1e-9)
        np.testing.assert_allclose(
            actual.leading[draw], expected[:10], atol=1e-5 * expected[0] + 1e-9
        )


@pytest.mark.parametrize("is_binary", [True, False])
def test_scatter_no_overflow_at_max_level(is_binary):
    levels = np.full((5, 300_000), 1 if is_binary else 255, np.uint8)
    levels[np.arange(5), np.arange(5)] = 0
    starts = np.zeros((1, 5, 1), np.int64)
    widths = np.array([300_000])
    actual = compute_window_variances(
        QuantizedSeries(levels, np.ones(5), is_binary), starts, widths, 2
    )
    np.testing.assert_allclose(actual.total, 300_000 * levels.var(axis=1).sum(), rtol=1e-5)


@given(
    lengths=st.lists(st.sampled_from([1, 2, 5, 40, 2100]), max_size=3),
    n_pbits=st.sampled_from([1, 7, 8, 13, 64, 65]),
)
def test_overlap_excludes_pairs_across_chains(lengths, n_pbits):
    chains = [
        make_independent_spins(length, n_pbits, 0.2, seed)
        for seed, length in enumerate([*lengths, 30])
    ]
    result = xc.state_space(chains, n_pbits, max_lag=12, n_shuffles=5)
    expected = [equations.compute_overlap(chains, lag) for lag in result.relaxation.lags]
    np.testing.assert_allclose(result.relaxation.overlap, expected, atol=1e-12)


def test_shuffle_permutations_uniform():
    levels = np.tile(np.arange(4, dtype=np.uint8), (24_000, 1))
    shuffle_series(
        QuantizedSeries(levels, np.ones(len(levels)), False), np.random.default_rng(0), 2
    )
    permutations, counts = np.unique(levels, axis=0, return_counts=True)
    np.testing.assert_array_equal(permutations, list(itertools.permutations(range(4))))
    assert chisquare(counts).pvalue > 0.01


def test_quantization_preserves_variance_with_outlier():
    values = np.random.default_rng(0).normal(size=(3, 9000)).astype(np.float32)
    values[1, 5] = 500
    values[2] = 0
    levels, scales, _ = quantize_series(values, 1)
    np.testing.assert_allclose(levels.std(axis=1) * scales, values.std(axis=1), rtol=1e-5)
    assert np.corrcoef(levels[0], values[0])[0, 1] > 0.9999


def test_sum_groups_shifted_labels():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(50, 3)).astype(np.float32)
    labels = rng.integers(4, size=50)
    shifts = np.array([0, 1, 49])
    sums = np.zeros((3, 4, 3))
    sum_groups(points.ravel(), labels, shifts, sums.ravel())
    expected = [np.eye(4)[np.roll(labels, -shift)].T @ points for shift in shifts]
    np.testing.assert_allclose(sums, expected, atol=1e-9)
