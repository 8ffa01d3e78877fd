"""Convert a world model's input, trajectories or pairs of observations, to transitions."""

from collections.abc import Iterable, Sized
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from xorcube.base.sequence_validation import validate_sequences
from xorcube.base.targets import check_length
from xorcube.base.validation import validate_features
from xorcube.core.sequences import Sequences
from xorcube.models.world.actions import validate_actions
from xorcube.preprocessing.duplicates import find_duplicate_groups
from xorcube.utils.typing import Array, Ints


class Transitions(NamedTuple):
    """Arrays with one row for each transition. Without actions, `actions` has no columns."""

    observations: Array
    next_observations: Array
    actions: Array

    def select_rows(self, index: Ints | slice) -> "Transitions":
        return Transitions(*(array[index] for array in self))

    def drop_duplicates(self) -> "Transitions":
        """Keep the first of each group of duplicates, which would leak into a validation set."""
        first_indices = np.unique(find_duplicate_groups(np.hstack(self)))
        if len(first_indices) == len(self.observations):
            return self
        return self.select_rows(first_indices)


def validate_transitions(
    model: BaseEstimator, X: ArrayLike, y: ArrayLike | None, actions: object, *, reset: bool
) -> Transitions:
    """Validate the arguments of `WorldModel.fit`. `reset` is as for `validate_features`."""
    if y is None:
        return _validate_trajectories(model, X, actions, reset)
    try:
        observations = validate_features(model, X, reset=reset)
        next_observations = validate_features(model, y, name="y")
        check_length("y", next_observations, len(observations))
    except ValueError as error:
        raise ValueError(
            f"{error} y must have the next observation for each row of X. "
            "Pass actions by keyword: actions=."
        ) from error
    if actions is None:
        return Transitions(observations, next_observations, make_empty_actions(len(observations)))
    array = validate_actions(actions)
    check_length("actions", array, len(observations))
    return Transitions(observations, next_observations, array.reshape(len(array), -1))


def make_empty_actions(*shape: int) -> Array:
    """Return the actions of a model that has none, of shape (*shape, 0)."""
    return np.empty((*shape, 0), np.float32)


def _validate_trajectories(
    model: BaseEstimator, X: ArrayLike, actions: object, reset: bool
) -> Transitions:
    trajectories = validate_sequences(model, X, reset=reset)
    if trajectories.lengths.max() < 2:
        raise ValueError(
            "X must have a trajectory of at least 2 observations, but each has 1 sample."
        )
    observations = np.concatenate([trajectory[:-1] for trajectory in trajectories.arrays])
    next_observations = np.concatenate([trajectory[1:] for trajectory in trajectories.arrays])
    if actions is None:
        return Transitions(observations, next_observations, make_empty_actions(len(observations)))
    return Transitions(observations, next_observations, _concatenate_actions(trajectories, actions))


def _concatenate_actions(trajectories: Sequences, actions: object) -> Array:
    """Return the actions of all trajectories, of shape (n_transitions, n_channels)."""
    entries = [actions]
    if trajectories.is_many and isinstance(actions, Iterable) and np.iterable(actions):
        entries = list(actions)
    if len(entries) != len(trajectories.arrays):
        raise ValueError(
            f"X has {len(trajectories.arrays)} trajectories, but actions has {len(entries)}."
        )
    arrays: list[Array] = []
    for index, length in enumerate(trajectories.lengths):
        if length == 1:
            continue
        subscript = f"[{index}]" if trajectories.is_many else ""
        array = _validate_trajectory_actions(entries[index], length, subscript)
        if arrays and array.shape[1] != arrays[0].shape[1]:
            raise ValueError(
                f"actions{subscript} has {array.shape[1]} channels, but the previous entries "
                f"have {arrays[0].shape[1]}."
            )
        arrays.append(array)
    return np.concatenate(arrays)


def _validate_trajectory_actions(actions: object, length: int, subscript: str) -> Array:
    """Return the shape (length - 1, n_channels), for a trajectory of `length` observations."""
    try:
        # An action after the last observation is unused, and often NaN.
        if isinstance(actions, Sized) and np.iterable(actions) and len(actions) == length:
            actions = cast(Array, actions)[:-1]
        array = validate_actions(actions)
    except ValueError as error:
        if not subscript:
            raise
        raise ValueError(f"In actions{subscript}: {error}") from error
    if len(array) != length - 1 or array.ndim > 2:
        raise ValueError(
            f"actions{subscript} has shape {array.shape}, but X{subscript} has {length} "
            f"observations, which require ({length - 1},) or ({length - 1}, n_channels)."
        )
    return array.reshape(length - 1, -1)
