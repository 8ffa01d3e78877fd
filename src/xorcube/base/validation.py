"""Validation of the input `X`, which an estimator does once for each call."""

__lazy_modules__ = ["xorcube.backends.numba.limits"]

import functools
import math
import sys
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from xorcube.backends.numba.limits import is_within_limit
from xorcube.core.scaling import MAX_VALUE
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.dask_arrays import collect_array, is_dask_array, map_chunks, resolve_chunk_sizes
from xorcube.utils.lazy_array import LazyArray
from xorcube.utils.typing import Array


def validate_features(
    estimator: BaseEstimator,
    X: ArrayLike,
    *,
    reset: bool = False,
    max_ndim: int = 2,
    name: str = "X",
    allow_dask: bool = False,
) -> Array:
    """Validate `X`, and return an array of shape (n_samples, ...) with its dtype preserved.

    If `reset` is True, record the feature names and the sample shape; otherwise check `X` against
    them. A Dask array is computed, unless `allow_dask` is True.
    """
    if _needs_name_check(estimator, X):
        validate_data(estimator, X, np.empty(0), reset, skip_check_array=True, ensure_2d=False)
    if allow_dask and is_dask_array(X):
        array = map_chunks(functools.partial(check_finite_array, name=name), resolve_chunk_sizes(X))
    else:
        array = check_finite_array(X, name)
    if reset:
        record_sample_shape(estimator, array, max_ndim)
    elif array.shape[1:] != estimator.sample_shape_:
        raise _make_shape_error(estimator, array, name)
    return array


def record_sample_shape(estimator: BaseEstimator, X: Array, max_ndim: int = 2) -> None:
    """Set `sample_shape_` and `n_features_in_` from a validated array."""
    if X.ndim > max_ndim:
        raise ValueError(
            f"X has shape {X.shape}, but {type(estimator).__name__} takes at most {max_ndim} axes."
        )
    estimator.sample_shape_ = X.shape[1:]
    estimator.n_features_in_ = math.prod(X.shape[1:])


def check_finite_array(values: Any, name: str, min_ndim: int = 2) -> Array:
    """Return `values` as a non-empty array of finite numbers."""
    array = values
    # scikit-learn's check takes longer than one sample's prediction, so a numeric ndarray skips it.
    is_numeric_array = type(values) is np.ndarray and values.dtype.kind in "biuf"
    if not (is_numeric_array and values.ndim >= min_ndim and values.size):
        if isinstance(values, LazyArray):
            return cast(Array, LazyArray(functools.partial(check_finite_array, name=name), values))
        in_memory = collect_array(values) if is_dask_array(values) else values
        array = _convert_to_array(in_memory, name, min_ndim)
    if array.dtype.kind != "f" or is_within_limit(array, MAX_VALUE):
        return array
    index = _find_invalid_index(array)
    value = array[index]
    text = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
    raise ValueError(
        f"{name} contains {text} at {describe_position(index, values)}. "
        f"Values must be finite and within ±{MAX_VALUE:g}: drop or fill the others first."
    )


def _find_invalid_index(array: Array) -> tuple[int, ...]:
    """Return the index of the first value that is not within `MAX_VALUE`."""
    slices = iter_row_slices(len(array), array[0].size)
    rows = next(rows for rows in slices if not is_within_limit(array[rows], MAX_VALUE))
    is_valid = np.abs(array[rows]) <= np.float64(MAX_VALUE)
    row, *other_indices = map(int, np.unravel_index(is_valid.argmin(), is_valid.shape))
    return rows.start + row, *other_indices


def describe_position(index: tuple[int, ...], values: Any) -> str:
    row, *other_indices = map(int, index)
    if not other_indices:
        return f"row {row}"
    if len(other_indices) > 1:
        return f"row {row}, position {tuple(other_indices)}"
    [column] = other_indices
    name = list(values.columns)[column] if hasattr(values, "columns") else column
    return f"row {row}, column {name!r}"


def _needs_name_check(estimator: BaseEstimator, X: Any) -> bool:
    """Return False if `X` has the fitted names, or if neither has any. That is much faster."""
    if not hasattr(estimator, "feature_names_in_"):
        return type(X) is not np.ndarray
    names = getattr(X, "columns", ())
    names = names.tolist() if hasattr(names, "tolist") else names
    return not isinstance(names, list) or names != estimator.feature_names_in_.tolist()


def _find_frame_dtype(values: Any) -> np.dtype | None:
    """Return the common dtype of a non-empty pandas frame whose columns are all NumPy numbers."""
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(values, pandas.DataFrame) and all(values.shape)):
        return None
    dtypes = set(values.dtypes.tolist())
    is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    return np.result_type(*dtypes) if is_numeric else None


def _convert_to_array(values: Any, name: str, min_ndim: int) -> Array:
    if (dtype := _find_frame_dtype(values)) is not None:
        return values.to_numpy(dtype)
    if np.ma.is_masked(values):
        values = values.astype(np.float64).filled(np.nan)
    if issparse(values):
        raise TypeError(
            f"{name} is sparse, but must be dense. Use .toarray(), or in a pipeline "
            "OneHotEncoder(sparse_output=False)."
        )
    try:
        array = check_array(
            values, ensure_all_finite=False, ensure_2d=min_ndim > 1, allow_nd=True, input_name=name
        )
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        dtypes = values.dtypes.items() if hasattr(values, "iloc") and values.ndim == 2 else ()
        if columns := [column for column, dtype in dtypes if dtype.kind not in "biuf"]:
            raise ValueError(
                f"The columns {columns} of {name} are not numbers. Encode or drop them first."
            ) from error
        raise
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}.")
    if not array.size:
        raise ValueError(f"{name} has shape {array.shape}, so it holds no values.")
    return array


def _make_shape_error(estimator: BaseEstimator, X: Array, name: str) -> ValueError:
    class_name = type(estimator).__name__
    expected_shape = ", ".join(map(str, estimator.sample_shape_))
    message = f"{name} has shape {X.shape}; {class_name} was fitted on (n, {expected_shape})."
    if X[0].size != estimator.n_features_in_:
        message = (
            f"{name} has {X[0].size} features, but {class_name} is expecting "
            f"{estimator.n_features_in_} features as input. {message}"
        )
    return ValueError(message)


def check_finite_outputs(outputs: Array) -> None:
    """Reject a readout's outputs that have overflowed, although its input was within range."""
    if is_within_limit(outputs, sys.float_info.max):
        return
    row = np.isfinite(outputs).reshape(len(outputs), -1).all(axis=1).argmin()
    raise ValueError(
        f"The output for row {row} of X overflows float32: that row is too far from the "
        "training data. Rescale X, or set standardize=True."
    )
