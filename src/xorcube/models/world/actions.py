"""Validate a world model's actions, and encode them as standardized features."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np

from xorcube.base.targets import encode_labels
from xorcube.base.validation import check_finite_array
from xorcube.core.scaling import TargetScaler
from xorcube.utils.typing import Array, Floats

# Integers with more distinct values are numeric. Strings may have more if each is repeated.
_MAX_CATEGORY_COUNT = 32


def validate_actions(actions: object) -> Array:
    """Return finite numbers, or strings with the dtype object, with the shape of `actions`."""
    try:
        array = np.asarray(actions, object if isinstance(actions, list | tuple) else None)
        if array.dtype.kind in "OSUT" and any(isinstance(value, str) for value in array.flat):
            return np.atleast_1d(array.astype(object))
        if array.dtype == object:
            is_integer = all(isinstance(value, int | np.integer) for value in array.flat)
            array = np.array(array.tolist(), np.int64 if is_integer else np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"actions must be a rectangular array of numbers or strings: {error}"
        ) from error
    if not array.size:
        raise ValueError(f"actions must not be empty, but has shape {array.shape}.")
    return check_finite_array(np.atleast_1d(array), "actions", 1)


def get_column_names(actions: object) -> list[Hashable] | None:
    """Return the column names of a data frame, or of the first in a list of data frames."""
    if isinstance(actions, list | tuple) and actions:
        actions = actions[0]
    return list(actions.columns) if hasattr(actions, "columns") else None


@dataclass(frozen=True)
class ActionEncoder:
    """Standardizes actions. Categorical ones are one-hot encoded first.

    A single channel is categorical if it has strings, or at most 32 distinct integers.
    """

    n_channels: int
    categories: Array | None
    column_names: list[Hashable] | None
    scaler: TargetScaler

    @classmethod
    def fit(cls, actions: Array, column_names: list[Hashable] | None) -> Self:
        """Fit on validated `actions` of shape (n_samples, n_channels)."""
        categories = _find_categories(actions)
        features = actions if categories is None else actions == categories
        scaler = TargetScaler.fit(features, np.ones(len(actions)))
        return cls(actions.shape[1], categories, column_names, scaler)

    def encode_actions(self, actions: Array) -> Floats:
        """Return the shape (n_actions, n_features), for channels along the last axis."""
        if self.n_channels == 1 and (actions.ndim == 1 or actions.shape[-1] > 1):
            actions = actions[..., None]
        if actions.shape[-1] != self.n_channels:
            raise ValueError(
                f"actions must have shape (..., {self.n_channels}) as in fit, not {actions.shape}."
            )
        actions = actions.reshape(-1, self.n_channels)
        if self.categories is not None:
            return self.scaler(_encode_one_hot(actions, self.categories))
        if actions.dtype == object:
            raise ValueError(f"actions must be numeric as in fit, but contains {actions[0, 0]!r}.")
        return self.scaler(actions)

    def encode_plans(self, actions: Array, start_count: int) -> tuple[Floats, bool]:
        """Return the shape (n_plans, n_steps, n_features), and whether `actions` has a plan axis.

        With one channel, the shape (n, 1) is one plan, unless `n` equals `start_count`.
        """
        is_column = actions.shape[1:] == (1,) and len(actions) != start_count
        if self.n_channels == 1 and actions.ndim < 3 and not is_column:
            actions = actions[..., None]
        if actions.ndim not in (2, 3) or actions.shape[-1] != self.n_channels:
            if self.n_channels == 1:
                expected = "(n_steps,) or (n_plans, n_steps)"
            else:
                expected = f"(n_steps, {self.n_channels}) or (n_plans, n_steps, {self.n_channels})"
            raise ValueError(f"actions must have shape {expected}, not {actions.shape}.")
        features = self.encode_actions(actions)
        return features.reshape(-1, actions.shape[-2], features.shape[1]), actions.ndim == 3


def check_actions_match_fit(encoder: ActionEncoder | None, actions: object) -> None:
    """Check that `actions` is given if and only if it was in `fit`, and with the same columns."""
    if encoder is None:
        if actions is not None:
            raise ValueError(
                "actions must be None, since the model was fitted without actions. "
                "For a rollout, pass steps=."
            )
        return
    if actions is None:
        raise ValueError(
            "actions is required, since the model was fitted with actions. In a grid search, "
            "route them to score with set_score_request(actions=True)."
        )
    names = get_column_names(actions)
    if encoder.n_channels > 1 and hasattr(actions, "to_frame") and hasattr(actions, "index"):
        names = list(actions.index)  # one row of a pandas DataFrame
    if None not in (names, encoder.column_names) and names != encoder.column_names:
        raise ValueError(
            f"actions must have the columns {encoder.column_names} as in fit, not {names}."
        )


def _find_categories(actions: Array) -> Array | None:
    sample_count, channel_count = actions.shape
    if actions.dtype != object:
        if actions.dtype.kind not in "iu" or channel_count > 1:
            return None
        values = np.unique(actions)
        return values if len(values) <= _MAX_CATEGORY_COUNT else None
    if channel_count > 1:
        raise ValueError(f"actions with strings must have 1 channel, not {channel_count}.")
    try:
        categories, _ = encode_labels(actions[:, 0], sample_count)
    except ValueError as error:
        raise ValueError(re.sub(r"\by\b", "actions", str(error), count=1)) from error
    max_count = max(sample_count // 2, _MAX_CATEGORY_COUNT)
    if len(categories) > max_count:
        raise ValueError(
            f"actions must have at most {max_count:,} distinct strings, but has "
            f"{len(categories):,}. If they represent numbers, convert them to floats."
        )
    return categories


def _encode_one_hot(actions: Array, categories: Array) -> Array:
    one_hot = actions == categories
    is_known = one_hot.any(axis=1)
    if not is_known.all():
        message = (
            f"actions contains {actions[is_known.argmin()].item()!r}, which is not among the "
            f"categories seen in fit: {categories.tolist()}."
        )
        if categories.dtype != object:
            message += " To treat integers as continuous values, fit on floats."
        raise ValueError(message)
    return one_hot
