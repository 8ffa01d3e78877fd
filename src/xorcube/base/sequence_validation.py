"""Validation of one sequence or many, in the forms that users pass."""

import numbers
import warnings
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from xorcube.base.validation import check_finite_array, validate_features
from xorcube.core.sequences import Sequences
from xorcube.utils.typing import Array

type SequenceInput = ArrayLike | Sequence[ArrayLike]


def validate_sequences(
    estimator: BaseEstimator,
    X: Any,
    *,
    reset: bool = False,
    name: str = "X",
    is_many: bool | None = None,
) -> Sequences:
    """If `reset` is True, record the channels and their names; otherwise check `X` against them."""
    sequences = convert_to_sequences(X, name, None if reset else estimator.n_features_in_, is_many)
    if sequences.columns is None:
        first_step = sequences.arrays[0][:1]
        is_consistent = reset or sequences.n_channels == estimator.n_features_in_
        example = first_step if is_consistent else sequences.arrays[0]
    else:
        example = next(iter(X)) if sequences.is_many else X
    validate_features(estimator, example, reset=reset, name=name)
    return sequences


def convert_to_sequences(
    values: Any, name: str, n_channels: int | None = None, is_many: bool | None = None
) -> Sequences:
    """Convert (n_steps,), (n_steps, n_channels), a list of those, or (n, n_steps, n_channels).

    If `is_many` is True, a 2-D array is (n, n_steps). Nested lists of equal length could be one
    sequence or many, so `is_many` or `n_channels` decides.
    """
    if _is_list_of_sequences(values, name, n_channels, is_many):
        return _convert_list(list(values), name)
    array = _convert_sequence(values, name, 3)
    if is_many and array.ndim < (2 if n_channels in (None, 1) else 3):
        raise ValueError(
            f"{name} has shape {array.shape}, but must hold many sequences. Reshape your data "
            f"to (n, steps, channels), or pass a single sequence as [{name}]."
        )
    if is_many or array.ndim == 3:
        arrays = list(array.reshape(*array.shape[:2], -1))
        return Sequences(arrays, is_many=True, is_univariate=array.ndim == 2, is_stacked=True)
    arrays = [array.reshape(len(array), -1)]
    return Sequences(arrays, is_univariate=array.ndim == 1, columns=_get_column_names(values))


def check_aligned(first: Sequences, first_name: str, second: Sequences, second_name: str) -> None:
    """Check that both have the same number of sequences, of the same lengths."""
    if len(first.arrays) != len(second.arrays):
        raise ValueError(
            f"{first_name} holds {len(first.arrays)} sequence(s), but {second_name} holds "
            f"{len(second.arrays)}. One sequence is an array, and many are a list of arrays."
        )
    is_different = first.lengths != second.lengths
    if is_different.any():
        index = is_different.argmax()
        subscript = f"[{index}]" if first.is_many else ""
        raise ValueError(
            f"{first_name}{subscript} has shape {first.arrays[index].shape} and "
            f"{second_name}{subscript} has {second.arrays[index].shape}. Both must be "
            "(steps, channels), with the same steps."
        )


def warn_if_transposed(sequences: Sequences, X: SequenceInput) -> None:
    """Other libraries put channels before steps, and an array does not show its convention."""
    n_steps, n_channels = sequences.arrays[0].shape
    if n_channels > max(4 * n_steps, 30) and not isinstance(X, list | tuple):
        warnings.warn(
            f"X was read as {n_steps} steps of {n_channels} channels. If its axes are the reverse, "
            "transpose it. If not, pass a list of sequences.",
            stacklevel=5,
        )


def _convert_list(values: list[ArrayLike], name: str) -> Sequences:
    arrays = [_convert_sequence(value, f"{name}[{index}]", 2) for index, value in enumerate(values)]
    columns = _get_column_names(values[0])
    for index, array in enumerate(arrays):
        if array[0].size != arrays[0][0].size:
            raise ValueError(
                f"{name}[{index}] has shape {array.shape} and {name}[0] has {arrays[0].shape}. "
                "Sequences are (steps, channels), all with the same channels."
            )
        if (names := _get_column_names(values[index])) != columns:
            raise ValueError(
                f"{name}[{index}] has the columns {names}, but {name}[0] has {columns}."
            )
    matrices = [array.reshape(len(array), -1) for array in arrays]
    return Sequences(matrices, is_many=True, is_univariate=arrays[0].ndim == 1, columns=columns)


def _is_list_of_sequences(
    values: Any, name: str, n_channels: int | None, is_many: bool | None
) -> bool:
    is_object_column = getattr(values, "dtype", None) == np.dtype(object) and values.ndim == 1
    if not (isinstance(values, list | tuple) or is_object_column) or not len(values):
        return False
    first: Any = next(iter(values))
    if isinstance(first, str) or not isinstance(first, Collection) or not getattr(first, "ndim", 1):
        return False
    is_table = all(isinstance(row, list | tuple) and len(row) == len(first) for row in values)
    if not (is_table and first and isinstance(next(iter(first)), numbers.Number | np.bool_)):
        return True
    if is_many is not None:
        return is_many
    if n_channels is not None:
        return n_channels == 1 and len(first) != 1
    if len(values) < len(first):
        raise ValueError(
            f"{name} could be {len(values)} sequences of {len(first)} steps, or one sequence with "
            f"{len(first)} channels. For the first, pass a list of arrays. For the second, "
            "pass an array."
        )
    return False


def _convert_sequence(values: ArrayLike, name: str, max_ndim: int) -> Array:
    if values is None or np.isscalar(values):
        raise ValueError(f"{name} must be a sequence of numbers, not {values!r}.")
    if isinstance(values, list | tuple | np.ndarray) and not len(values):
        raise ValueError(f"{name} is empty: it has 0 sample(s).")
    array = check_finite_array(values, name, 1)
    if array.ndim > max_ndim:
        raise ValueError(f"{name} has shape {array.shape}, but a sequence is (steps, channels).")
    return array


def _get_column_names(sequence: Any) -> list[Hashable] | None:
    return list(sequence.columns) if hasattr(sequence, "columns") else None
