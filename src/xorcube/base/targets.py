"""Validation of targets, labels and sample weights."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d

from xorcube.base.validation import check_finite_array, describe_position
from xorcube.utils.dask_arrays import collect_array, is_dask_array
from xorcube.utils.memory import get_array_byte_limit
from xorcube.utils.out_of_core import is_memory_mapped
from xorcube.utils.parameters import check_real
from xorcube.utils.typing import Array, Doubles, Ints

type ClassWeight = Mapping[Any, float] | str | None


def check_length(name: str, values: Array, sample_count: int) -> None:
    if len(values) != sample_count:
        raise ValueError(f"X has {sample_count} rows, but {name} has {len(values)}.")


def require_target(y: object) -> None:
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")


def validate_targets(y: ArrayLike, sample_count: int) -> Array:
    """Return regression targets, (n,) or (n, n_targets): float64, unless a large memory map."""
    require_target(y)
    if is_dask_array(y):
        y = collect_array(y)
    if np.asarray(y).dtype.kind in "OSUT":
        _check_numeric_targets(y)
    values = check_finite_array(y, "y", 1)
    if not (is_memory_mapped(values) and 8 * values.size > get_array_byte_limit()):
        values = values.astype(np.float64)
    check_length("y", values, sample_count)
    if values.ndim > 2:
        raise ValueError(f"y must be (n,) or (n, targets), not {values.shape}.")
    return values


def validate_sample_weight(sample_weight: ArrayLike | None, sample_count: int) -> Doubles:
    if sample_weight is None:
        return np.ones(sample_count)
    weights = check_finite_array(sample_weight, "sample_weight", 1).astype(np.float64)
    if weights.shape != (sample_count,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {sample_count} rows.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {weights.argmin()}.")
    if not weights.any():
        raise ValueError("Every sample weight is zero, so there is nothing to fit.")
    return weights


def encode_labels(y: ArrayLike, sample_count: int) -> tuple[Array, Ints]:
    """Return the sorted classes, and each sample's class index."""
    require_target(y)
    if isinstance(y, list | tuple) and any(isinstance(label, str) for label in y):
        y = np.array(y, object)  # NumPy would convert a NaN among strings to the label "nan"
    labels = np.asarray(y)
    if labels.ndim != 1 or labels.dtype.kind not in "biufOU":  # otherwise it changes nothing
        labels = column_or_1d(labels, warn=True)
    check_length("y", labels, sample_count)
    if labels.dtype == object:
        labels = _check_label_types(labels)
    if labels.dtype.kind == "f":
        fractional_rows = np.flatnonzero(check_finite_array(labels, "y", 1) % 1)
        if fractional_rows.size:
            row = fractional_rows[0]
            raise ValueError(
                f"y is continuous, with {labels[row]} at row {row}. "
                "Class labels must be integers, text or booleans."
            )
    classes, class_indices = np.unique(labels, return_inverse=True)
    return classes, class_indices.astype(np.int64)


def encode_known_labels(classes: Array, y: ArrayLike, sample_count: int) -> Ints:
    """Return each sample's index in `classes`, which the first `partial_fit` fixed."""
    batch_classes, class_indices = encode_labels(y, sample_count)
    known_labels = set(classes.tolist())
    if new_labels := [label for label in batch_classes.tolist() if label not in known_labels]:
        raise ValueError(f"y has new classes {new_labels}. Give all classes in the first call.")
    return np.searchsorted(classes, batch_classes)[class_indices].astype(np.int64)


def encode_weighted_labels(
    y: ArrayLike, sample_count: int, sample_weight: ArrayLike | None, class_weight: ClassWeight
) -> tuple[Array, Ints, Doubles]:
    """Return the classes, the class indices, and the products of sample and class weights."""
    classes, class_indices = encode_labels(y, sample_count)
    weights = validate_sample_weight(sample_weight, sample_count)
    return classes, class_indices, apply_class_weight(classes, class_indices, weights, class_weight)


def apply_class_weight(
    classes: Array, class_indices: Ints, sample_weight: Doubles, class_weight: ClassWeight
) -> Doubles:
    """Return the products of sample and class weights, which must leave two classes."""
    factors = compute_class_weights(classes, class_indices, sample_weight, class_weight)
    weights = sample_weight * factors[class_indices]
    if np.count_nonzero(np.bincount(class_indices, weights)) < 2:
        raise ValueError(
            "A classifier needs two classes, but y has only one class with any weight."
        )
    return weights


def compute_class_weights(
    classes: Array, class_indices: Ints, sample_weight: Doubles, class_weight: ClassWeight
) -> Doubles:
    """Unlike scikit-learn's function, this allows classes that have no samples or no weight."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        labels = classes.tolist()
        unknown_labels = [label for label in class_weight if label not in labels]
        if unknown_labels and not all(label in class_weight for label in labels):
            raise ValueError(f"class_weight names {unknown_labels}, but the classes are {labels}.")
        return np.array([check_real("class_weight", class_weight.get(key, 1)) for key in labels])
    if class_weight != "balanced":
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, not {class_weight!r}.")
    totals = np.bincount(class_indices, sample_weight, len(classes))
    return totals[totals > 0].mean() / np.where(totals > 0, totals, 1)


def validate_classes(classes: Any) -> Array:
    """Return the `classes` argument of `partial_fit`, sorted."""
    return encode_labels(list(classes), len(classes))[0]


def check_same_classes(fitted_classes: ArrayLike, classes: ArrayLike | None) -> None:
    """Check that the `classes` of a later `partial_fit` are those of the first."""
    if classes is None:
        return
    expected = np.asarray(fitted_classes).tolist()
    actual = validate_classes(classes).tolist()
    if actual != expected:
        raise ValueError(f"classes is {actual}, but was {expected}.")


def _check_numeric_targets(y: ArrayLike) -> None:
    for index, value in np.ndenumerate(np.asarray(y, object)):
        if not isinstance(value, numbers.Number | np.bool_ | None):
            hint = " For classes, use a classifier." if isinstance(value, str) else ""
            position = describe_position(index or (0,), y)
            raise ValueError(f"y has {value!r} at {position}, which is not a number.{hint}")


def _check_label_types(labels: Array) -> Array:
    is_text = any(isinstance(label, str) for label in labels)
    for row, label in enumerate(labels):
        if not isinstance(label, str if is_text else numbers.Real | np.bool_):
            raise ValueError(
                f"y has {label!r} at row {row}. Labels must be all text or all numbers, "
                "with none missing."
            )
    return labels if is_text else np.array(labels.tolist())
