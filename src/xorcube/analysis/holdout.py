"""Select the rows on which a model is scored, so that the score holds for new data."""

__lazy_modules__ = ["xorcube.io.time_columns"]

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from xorcube.base.targets import encode_labels
from xorcube.io.targets import CLASSIFICATION
from xorcube.io.time_columns import list_row_times
from xorcube.io.training_data import TrainingData
from xorcube.preprocessing.duplicates import find_duplicate_groups
from xorcube.preprocessing.splitting import Split, split_latest, split_stratified
from xorcube.utils.batching import sample_row_indices
from xorcube.utils.typing import Array

type SplitMethod = Literal["auto", "random", "latest"]

_ROW_ORDER = "row order"
# Without dates, rows are a time series if adjacent ones correlate this strongly.
_MIN_AUTOCORRELATION = 0.8
_MIN_SERIES_LENGTH = 30
_MAX_TESTED_COLUMN_COUNT = 64


class Holdout(NamedTuple):
    split: Split
    ordered_by: str | None  # what determined the latest rows, or None for a random split


def select_holdout(
    data: TrainingData, fraction: float, method: SplitMethod, seed: int
) -> Holdout | None:
    """Hold out `fraction` of the rows, or return None if there are too few.

    "auto" takes the latest rows of a time series, and otherwise a random part of each class.
    """
    if not fraction:
        return None
    splitter = _Splitter(data, fraction)
    holdout = None if method == "random" else splitter.split_by_time(method == "latest")
    return _discard_if_too_small(holdout or splitter.split_at_random(seed))


def select_latest_rows(data: TrainingData, fraction: float) -> Holdout | None:
    """Hold out the latest `fraction` of a time series, or return None for other data."""
    holdout = _Splitter(data, fraction).split_by_time(is_required=False)
    return holdout and _discard_if_too_small(holdout)


def _discard_if_too_small(holdout: Holdout) -> Holdout | None:
    return holdout if len(holdout.split.test) and len(holdout.split.train) > 1 else None


class _Splitter:
    def __init__(self, data: TrainingData, fraction: float) -> None:
        self._data = data
        self._fraction = fraction
        self._has_classes = data.task == CLASSIFICATION
        if self._has_classes:
            self._strata = encode_labels(data.y, len(data.y))[1]
            self._targets: Array = self._strata
        else:
            self._strata = np.zeros(len(data.y), np.int64)
            self._targets = data.y.astype(np.float64)

    @cached_property
    def _duplicate_groups(self) -> Array:
        return find_duplicate_groups(self._data.X, self._targets)

    def split_at_random(self, seed: int) -> Holdout:
        rng = np.random.default_rng(seed)
        split = split_stratified(self._strata, self._fraction, rng, self._duplicate_groups)
        return Holdout(split, None)

    def split_by_time(self, is_required: bool) -> Holdout | None:
        """If `is_required`, the row order is used when no dates give a usable split."""
        for ordered_by, times in self._iter_time_orders(is_required):
            split = split_latest(times, self._fraction, self._duplicate_groups)
            # Dates may be too coarse or too uneven to separate about that fraction.
            has_expected_size = (
                self._fraction / 2 <= len(split.test) / len(times) <= 2 * self._fraction
            )
            lacks_classes = self._has_classes and len(np.unique(self._strata[split.train])) < 2
            is_forced = is_required and ordered_by == _ROW_ORDER
            if is_forced or (has_expected_size and not lacks_classes):
                return Holdout(split, ordered_by)
        return None

    def _iter_time_orders(self, is_required: bool) -> Iterator[tuple[str, Array]]:
        """Yield each way to put the rows in time order: its name, and each row's time."""
        if self._data.table:
            yield from list_row_times(self._data.table)
        X = self._data.X
        if is_required or (X.ndim == 2 and _is_time_series(X, self._targets)):
            yield _ROW_ORDER, np.arange(len(X), dtype=np.float64)


def _is_time_series(X: Array, targets: Array) -> bool:
    """Whether the target and half of the features vary slowly, and not because of sorting."""
    if len(X) < _MIN_SERIES_LENGTH:
        return False
    if targets.dtype.kind == "i":
        change_count = np.count_nonzero(np.diff(targets))
        expected_count = len(targets) - np.square(np.bincount(targets)).sum() / len(targets)
        is_slow = 2 * targets.max() < change_count < (1 - _MIN_AUTOCORRELATION) * expected_count
    else:
        is_slow = _find_slow_columns(targets.reshape(len(X), -1)).any()
    if not is_slow:
        return False
    is_slow_feature = _find_slow_columns(
        X[:, sample_row_indices(X.shape[1], _MAX_TESTED_COLUMN_COUNT)]
    )
    return 2 * is_slow_feature.sum() >= max(len(is_slow_feature), 1)


def _find_slow_columns(values: Array) -> Array:
    """For each column that is not sorted, whether it has a high lag-1 autocorrelation."""
    steps = np.diff(values.astype(np.float64), axis=0)
    is_slow = np.square(steps).mean(axis=0) < 2 * (1 - _MIN_AUTOCORRELATION) * values.var(axis=0)
    return is_slow[(steps > 0).any(axis=0) & (steps < 0).any(axis=0)]
