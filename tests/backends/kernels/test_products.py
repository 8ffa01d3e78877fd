import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from xorcube.backends.numba.products import convert_to_probabilities, multiply_rows
from xorcube.backends.numba.tridiagonal import compute_inverse_forms

DTYPES = st.sampled_from([np.float16, np.float32, np.float64, np.int32, ">f4"])


@given(st.integers(1, 90), st.integers(1, 70), st.sampled_from([(), (1,), (5,)]), DTYPES)
def test_products_match_numpy_in_any_batch(row_count, width, output_shape, dtype):
    rng = np.random.default_rng(width)
    X = rng.normal(0, 9, (width, row_count)).astype(dtype).T
    coef = rng.normal(size=(*output_shape, width))
    products = multiply_rows(X, coef)
    np.testing.assert_allclose(products, X.astype(float) @ coef.T, atol=1e-11, strict=True)
    np.testing.assert_array_equal([multiply_rows(row[None], coef)[0] for row in X], products)


def test_large_batch_matches_single_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 301))
    coef = rng.normal(size=(3, 301))
    expected = [multiply_rows(row[None], coef)[0] for row in X]
    np.testing.assert_array_equal(multiply_rows(X, coef), expected)


def test_only_rows_above_max_value_are_nan():
    X = np.full((4, 20), 1e30)
    X[1, 2] = 1.1e30
    X[3, 19] = -1.1e30
    assert np.isnan(multiply_rows(X, np.zeros(20))).tolist() == [False, True, False, True]


def test_mismatched_width_raises():
    with pytest.raises(ValueError, match=r"coef_ has shape \(2, 4\)"):
        multiply_rows(np.ones((3, 5)), np.ones((2, 4)))


@given(st.integers(1, 9), st.integers(1, 20), st.booleans())
def test_probabilities_match_softmax(row_count, class_count, has_offsets):
    rng = np.random.default_rng(class_count)
    products = rng.normal(0, 300, (row_count, class_count))
    intercept = rng.normal(size=class_count)
    offsets = rng.normal(size=class_count if has_offsets else 1)
    expected = softmax(2.5 * (products + intercept) + offsets, axis=1)
    assert convert_to_probabilities(products, intercept, 2.5, offsets)
    np.testing.assert_allclose(products, expected, atol=1e-12)


@given(st.integers(1, 150), st.integers(1, 30), st.integers(1, 4))
def test_inverse_forms_match_dense_inverse(vector_count, size, matrix_count):
    rng = np.random.default_rng(size)
    vectors = rng.standard_normal((vector_count, size), np.float32)
    pivots = rng.uniform(0.5, 2, (matrix_count, size))
    subdiagonals = rng.uniform(-1, 1, (matrix_count, size - 1))
    forms = compute_inverse_forms(vectors, pivots, subdiagonals)
    for index in range(matrix_count):
        L = np.eye(size) + np.diag(subdiagonals[index], -1)
        inverse = np.linalg.inv(L * pivots[index] @ L.T)
        np.testing.assert_allclose(forms[index], (vectors @ inverse * vectors).sum(axis=1))
