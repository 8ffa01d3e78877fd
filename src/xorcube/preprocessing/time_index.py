"""The time index of a series: its frequency despite missing steps, and its continuation."""

__lazy_modules__ = ["pandas"]

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from xorcube.utils.typing import Array

HOURS_PER_MONTH = 730.5
BUSINESS_DAY = "business day"
_MONTH = "month"
_HOURS_PER_TICK = {_MONTH: HOURS_PER_MONTH, BUSINESS_DAY: 24}
_HOURS_PER_MICROSECOND = 1 / 3.6e9
_MIN_MONTH_LENGTH = np.timedelta64(25, "D")
_EPOCH = np.datetime64("1970-01-01")
# As fractions of a step.
_MAX_JITTER = 0.25
_MAX_STEP_MISMATCH = 0.1
# The frequency of a pandas index is inferred from this many of its last entries.
_INFERENCE_STEP_COUNT = 1024
_PERIOD_FREQUENCIES = {"year": "Y", "quarter": "Q", "month": "M", "day": "D"}


class Dates(NamedTuple):
    """Parsed dates. A pandas index cannot hold them, since their UTC offsets may vary."""

    local: Array  # datetime64[us] in local time, with NaT for an invalid cell
    offsets: Array | None  # from UTC, as timedelta64
    resolution: str  # "year", "quarter", "month", "day" or "time"

    @property
    def instants(self) -> Array:
        """The times in UTC, or in local time if there are no offsets."""
        return self.local if self.offsets is None else self.local - self.offsets

    def take_rows(self, rows: Array | slice) -> "Dates":
        offsets = None if self.offsets is None else self.offsets[rows]
        return Dates(self.local[rows], offsets, self.resolution)


class Irregularity(NamedTuple):
    """How far times are from a regular grid, with the most significant field first."""

    off_grid_count: int
    skipped_count: int
    is_inexact: bool


@dataclass(frozen=True)
class TimeGrid:
    """Ascending times, assigned to the steps of a regular grid."""

    unit: str  # of the ticks: "number", "month", "business day", or "local" or "utc" microseconds
    ticks: Array
    step_size: float  # in ticks
    step_indices: Array  # each time's index on the grid
    is_off_grid: Array
    dates: Dates | None = None

    @classmethod
    def from_numbers(cls, ticks: Array, unit: str = "number", dates: Dates | None = None) -> Self:
        intervals = np.diff(ticks)
        step_size = 1.0
        if intervals.any():
            step_size = np.quantile(intervals[intervals > 0], 0.5, method="lower")
        step_counts = np.round(intervals / step_size)
        has_jitter = np.abs(intervals / step_size - step_counts) > _MAX_JITTER
        is_off_grid = np.append(False, (step_counts < 1) | has_jitter)
        step_indices = np.append(0, step_counts.cumsum()).astype(np.int64)
        if not is_off_grid.any() and (intervals != step_counts * step_size).any():
            step_size = (ticks[-1] - ticks[0]) / step_indices[-1]
        return cls(unit, ticks, step_size, step_indices, is_off_grid, dates)

    @classmethod
    def from_dates(cls, dates: Dates) -> Self:
        """Return the most regular grid among the calendars that could apply."""
        days = dates.local.astype("M8[D]")
        ticks_by_unit = {}  # in order of preference
        if len(days) > 1 and np.diff(dates.local).min() >= _MIN_MONTH_LENGTH:
            ticks_by_unit[_MONTH] = days.astype("M8[M]").astype(np.int64)
        ticks_by_unit["local"] = dates.local.astype(np.int64)
        if dates.offsets is not None:
            ticks_by_unit["utc"] = dates.instants.astype(np.int64)
        if np.is_busday(days).all():
            ticks_by_unit[BUSINESS_DAY] = np.busday_count(_EPOCH, days)
        grids = [cls.from_numbers(ticks, unit, dates) for unit, ticks in ticks_by_unit.items()]
        return min(grids, key=TimeGrid.compute_irregularity)

    @property
    def step_hours(self) -> float | None:
        """The nominal duration of a step, or None without dates."""
        if self.dates is None or len(self.ticks) < 2:
            return None
        return float(self.step_size * _HOURS_PER_TICK.get(self.unit, _HOURS_PER_MICROSECOND))

    def compute_irregularity(self) -> Irregularity:
        return Irregularity(
            int(self.is_off_grid.sum()),
            int(self.step_indices[-1]) + 1 - len(self.step_indices),
            bool((np.diff(self.ticks) != np.diff(self.step_indices) * self.step_size).any()),
        )

    def take_first(self, count: int) -> Self:
        return replace(
            self,
            ticks=self.ticks[:count],
            step_indices=self.step_indices[:count],
            is_off_grid=self.is_off_grid[:count],
            dates=self.dates and self.dates.take_rows(slice(count)),
        )

    def compute_times(self, step_offsets: Array) -> Array:
        """Return the numbers or local times that lie `step_offsets` steps after the last time."""
        ticks = self.ticks[-1] + step_offsets * self.step_size
        if self.dates is None:
            if self.step_size % 1:
                return np.array([float(f"{tick:.15g}") for tick in ticks])
            return ticks
        ticks = np.round(ticks).astype(np.int64)
        index = pd.DatetimeIndex(self.dates.local)
        time_of_day = self.dates.local[-1] - self.dates.local[-1].astype("M8[D]")
        if self.unit == _MONTH:
            # `date_range` with a monthly offset stays on the 29th once it has passed February.
            day = 31 if index.is_month_end.all() else np.bincount(index.day).argmax()
            months = pd.DatetimeIndex(ticks.astype("M8[M]"))
            days = months + pd.to_timedelta(np.minimum(day, months.days_in_month) - 1, unit="D")
            return days.to_numpy("M8[us]") + time_of_day
        if self.unit == BUSINESS_DAY:
            return np.busday_offset(_EPOCH, ticks) + time_of_day
        times = ticks.astype("M8[us]")
        if self.dates.offsets is not None and self.unit == "utc":
            times = times + self.dates.offsets[-1]
        return times.astype(f"M8[{_find_precision(self.dates)}]").astype(times.dtype)

    def format_future_times(self, horizon: int) -> Array:
        """Return the next `horizon` times, as numbers or as ISO 8601 text."""
        times = self.compute_times(np.arange(1, horizon + 1))
        if self.dates is None:
            return times if (times % 1).any() else times.astype(np.int64)
        if frequency := _PERIOD_FREQUENCIES.get(self.dates.resolution):
            return pd.DatetimeIndex(times).to_period(frequency).astype(str).to_numpy(str)
        unit = _find_precision(self.dates)
        texts = np.char.replace(times.astype(f"M8[{unit}]").astype(str), "T", " ")
        if self.dates.offsets is None:
            return texts
        offset = int(self.dates.offsets[-1].astype(np.int64))
        hours, minutes = divmod(abs(offset), 60)
        return np.char.add(texts, f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}")


def infer_step_hours(X: object) -> float | None:
    """Return the hours between the steps of a dated series or list of series, or None.

    A month counts as 730.5 hours, and a business day as 24.
    """
    steps = map(_infer_index_step_hours, _list_date_indexes(X))
    return next(filter(None, steps), None)


def check_time_index(X: object, name: str, expected_step_hours: float | None = None) -> None:
    """Raise unless each dated series in `X` is in ascending order and has the expected step."""
    for index in _list_date_indexes(X):
        if not index.is_monotonic_increasing:
            raise ValueError(f"The dates of {name} are not oldest first. Use .sort_index().")
        if not expected_step_hours or not (step_hours := _infer_index_step_hours(index)):
            continue
        if abs(step_hours / expected_step_hours - 1) > _MAX_STEP_MISMATCH:
            raise ValueError(
                f"{name} has steps {step_hours:g} hours apart, but the model was fitted on steps "
                f"{expected_step_hours:g} hours apart."
            )


def _list_date_indexes(X: object) -> "list[pd.Index]":
    # Duck typing avoids importing pandas for arrays.
    all_series = X if isinstance(X, list | tuple) else [X]
    indexes = (getattr(series, "index", None) for series in all_series)
    return [index for index in indexes if hasattr(type(index), "year")]


def _infer_index_step_hours(index: "pd.Index") -> float | None:
    index = index[-_INFERENCE_STEP_COUNT:].unique()
    if len(index) < 2:
        return None
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    local = index.tz_localize(None).to_numpy("M8[us]")
    offsets = None if index.tz is None else local - index.tz_convert(None).to_numpy("M8[us]")
    return TimeGrid.from_dates(Dates(local, offsets, "time")).step_hours


def _find_precision(dates: Dates) -> str:
    """Return the coarsest unit, from seconds down, that represents `dates` exactly."""
    units = ("s", "ms", "us")
    return next(unit for unit in units if (dates.local.astype(f"M8[{unit}]") == dates.local).all())
