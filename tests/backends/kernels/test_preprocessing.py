"""The kernels that validate, scale and normalize values, against their equations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax as reference_softmax

from xorcube.backends.numba.kernels.normalize import normalize_state
from xorcube.backends.numba.limits import is_within_limit
from xorcube.backends.numba.scaling import scale_columns
from xorcube.backends.numba.warps import compute_affine_matrices
from xorcube.base.probabilities import softmax
from xorcube.core.scaling import LINEAR_LIMIT, ColumnScaler

seeds = st.integers(0, 2**32 - 1)
float_dtypes = st.sampled_from(["f2", "f4", "f8", ">f4", ">f8", np.longdouble])
orders = st.sampled_from("CF")


@given(seeds, st.integers(1, 40), st.integers(1, 70), float_dtypes | st.just("i2"), orders)
def test_scale_columns_matches_equation(seed, row_count, column_count, dtype, order):
    rng = np.random.default_rng(seed)
    X = rng.normal(0, 5, (row_count, column_count)).astype(dtype, order=order)
    scaler = ColumnScaler(rng.normal(size=column_count), rng.uniform(0, 1, column_count))
    z_scores = (X.astype(float) - scaler.mean) * scaler.inverse_scale
    excess = (np.abs(z_scores) - LINEAR_LIMIT).clip(0)
    expected = np.sign(z_scores) * (np.abs(z_scores) - excess + np.log1p(excess))
    scaled = scale_columns(X, scaler)
    np.testing.assert_allclose(scaled, expected, rtol=2e-7)
    np.testing.assert_allclose(scaler(X), expected, rtol=2e-7)
    np.testing.assert_array_equal(scale_columns(X[-1:], scaler), scaled[-1:])


def test_scale_columns_compresses_z_score_above_float32_range():
    scaler = ColumnScaler(np.zeros(1), np.full(1, 1e100))
    expected = [[-LINEAR_LIMIT - np.log(1e130)]]
    np.testing.assert_allclose(scale_columns(np.array([[-1e30]]), scaler), expected, rtol=1e-6)


def test_scale_columns_rejects_scaler_of_another_shape():
    with pytest.raises(ValueError, match=r"the scaler has shape \(2,\)"):
        scale_columns(np.zeros((1, 3)), ColumnScaler(np.zeros(2), np.ones(2)))


@given(
    seeds,
    st.sampled_from([(1,), (37,), (5, 19), (3, 4, 5), (700, 400)]),
    st.sampled_from([np.nan, np.inf, -np.inf, 2.5, -2.5]),
    float_dtypes,
    orders,
)
def test_is_within_limit_finds_one_invalid_value(seed, shape, invalid_value, dtype, order):
    values = np.full(shape, -2, dtype, order)
    assert is_within_limit(values, 2.0)
    values[tuple(np.random.default_rng(seed).integers(shape))] = invalid_value
    assert not is_within_limit(values, 2.0)


def test_is_within_limit_ignores_values_outside_view():
    values = np.ones((4, 6), np.float32)
    values[:, 1::2] = np.nan
    assert is_within_limit(values[::-1, ::2], 1.0)


@given(seeds, st.integers(1, 20))
def test_normalize_state_divides_by_mean_magnitude(seed, block_count):
    state = np.random.default_rng(seed).standard_normal(16 * block_count, np.float32)
    expected_norm = np.abs(state).mean(dtype=float)
    expected_state = state / expected_norm
    assert normalize_state(state) == pytest.approx(expected_norm, rel=1e-7)
    np.testing.assert_allclose(state, expected_state, rtol=2e-7)


@given(seeds, st.integers(1, 40), st.integers(1, 40))
def test_affine_matrices_invert_scale_shear_rotation_and_shift(seed, height, width):
    rng = np.random.default_rng(seed)
    uniforms = rng.random((3, 4))
    shifts = rng.normal(size=(4, 2))
    limits = 170.0, 0.5, 0.8
    matrices = compute_affine_matrices(uniforms, limits, shifts, (height, width))
    center = (np.array([height, width]) - 1) / 2
    for matrix, uniform, shift in zip(matrices, uniforms.T, shifts, strict=True):
        degrees, scale_change, shear = (2 * uniform - 1) * limits
        cos = np.cos(np.radians(degrees))
        sin = np.sin(np.radians(degrees))
        forward = np.array([[cos, -sin], [sin, cos]]) @ [[1, 0], [shear, 1]] * (1 + scale_change)
        source = rng.normal(size=2)
        target = forward @ (source - center) + center + shift
        np.testing.assert_allclose(matrix @ [*target, 1], source, atol=1e-10)


@given(seeds, st.integers(1, 9), st.integers(2, 30), orders)
def test_softmax_matches_scipy(seed, row_count, class_count, order):
    logits = np.random.default_rng(seed).normal(0, 300, (row_count, class_count))
    logits = logits.astype(np.float32, order=order)
    expected = reference_softmax(logits.astype(float), axis=1)
    np.testing.assert_allclose(softmax(logits), expected, rtol=1e-12, atol=1e-300)
