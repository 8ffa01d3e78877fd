"""Validation and encoding of a trajectory's labels."""

from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from xorcube.analysis.states.trajectory import Trajectory, validate_trajectory
from xorcube.utils.typing import Array, Ints

# Non-integer labels, such as temperatures, count as continuous above this many distinct values.
_MAX_FLOAT_CLASSES = 50


class Labels(NamedTuple):
    """The sorted distinct labels, and each sample's index into them."""

    classes: Array
    codes: Ints


def validate_labeled_trajectory(
    output: object, n_pbits: int | None, labels: object
) -> tuple[Trajectory, Labels | None]:
    """Validate `output` and `labels`. A string names a column, which is removed from `output`."""
    if isinstance(labels, str):
        if labels not in getattr(output, "columns", ()):
            raise ValueError(
                f"labels is the string {labels!r}, but output has no such column. To use each "
                "character as a label, pass list(labels)."
            )
        frame = cast(pd.DataFrame, output)
        output = frame.drop(columns=labels)
        labels = frame[labels]
    trajectory = validate_trajectory(output, n_pbits)
    if labels is None:
        return trajectory, None
    return trajectory, _encode_labels(labels, trajectory)


def _encode_labels(labels: object, trajectory: Trajectory) -> Labels:
    # pandas objects are factorized directly, which preserves the order of their categories.
    if not isinstance(labels, pd.Series | pd.Categorical | pd.Index):
        labels = _flatten_labels(labels, trajectory)
    codes, unique_labels = pd.factorize(labels, sort=True)
    missing_indices = np.flatnonzero(codes < 0)
    if len(missing_indices):
        raise ValueError(f"labels has a missing value (NaN or None) at index {missing_indices[0]}.")
    classes = np.asarray(unique_labels)
    is_continuous = len(classes) > _MAX_FLOAT_CLASSES and any(
        isinstance(label, float | np.floating) and not label.is_integer() for label in classes
    )
    if is_continuous:
        raise ValueError(
            f"labels must be discrete, but is continuous, with {len(classes):,} distinct values. "
            "Bin the values first, for example with pandas.qcut(labels, 4)."
        )
    return Labels(classes, _broadcast_to_samples(codes.astype(np.int64), trajectory))


def _flatten_labels(labels: object, trajectory: Trajectory) -> Array:
    """Return `labels` as a 1-D array, in the sample order of the input."""
    lengths = trajectory.chains.lengths
    # Without the object dtype, NumPy would convert a NaN among strings to the label "nan".
    array = np.array(labels, object) if isinstance(labels, list | tuple) else np.asarray(labels)
    if array.ndim == 2 and (array.shape[1] == 1 or len(lengths) == 1 == len(array)):
        array = array.ravel()
    is_ragged = array.ndim == 1 and len(array) > 0 and np.ndim(array[0]) == 1
    if array.ndim == 1 and not is_ragged:
        return array
    if array.ndim in (1, 2):
        chain_major = array.T if trajectory.is_time_major else array
        if [np.shape(row) for row in chain_major] == [(length,) for length in lengths]:
            return np.concatenate([np.asarray(row, array.dtype) for row in array])
    raise ValueError(
        f"labels has shape {array.shape}, but output has {trajectory.summary}. "
        "Pass one label per sample."
    )


def _broadcast_to_samples(codes: Ints, trajectory: Trajectory) -> Ints:
    """Expand per-sample, per-chain or per-step `codes` to one per sample, in chain order."""
    lengths = trajectory.chains.lengths
    n_chains = len(lengths)
    if len(codes) == trajectory.n_samples:
        return codes.reshape(-1, n_chains).T.ravel() if trajectory.is_time_major else codes
    if len(codes) == n_chains > 1:
        return codes.repeat(lengths)
    if (lengths == len(codes)).all():
        return np.tile(codes, n_chains)
    unit = "sample, per chain or per step" if n_chains > 1 else "sample"
    raise ValueError(
        f"labels has length {len(codes):,}, but output has {trajectory.summary}. "
        f"Pass one label per {unit}."
    )
