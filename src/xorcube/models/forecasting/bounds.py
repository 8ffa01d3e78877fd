"""Bounds on a forecast, from the range and the sustained trend of the observed series.

A differenced forecast accumulates its steps, and a logarithmic one compounds them. Without bounds,
a few large final steps would continue indefinitely, although no back-test has covered them.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from xorcube.core.scaling import round_outward
from xorcube.core.sequences import Sequences
from xorcube.models.forecasting.diagnostics import select_recent_steps
from xorcube.models.forecasting.transform import SeriesTransform
from xorcube.utils.typing import Array, Doubles

_RECENT_STEP_COUNT = 10
# Exponential growth counts if it holds in each of this many consecutive segments, or in three
# quarters of the recent steps.
_SEGMENT_COUNT = 3
_MAX_EXPONENT = 600


@dataclass(frozen=True)
class ForecastBounds:
    """The interval to which forecasts are clipped, which widens with the lead.

    At lead h, a forecast is within `high - low + slope * h` of the range from `low` to `high`.
    With a positive `growth`, it may also reach `2 * high * exp(growth * h)`.

    Each field has a value for each channel. `low` and `high` may have further leading axes.
    """

    low: Doubles
    high: Doubles
    slope: Doubles
    growth: Doubles

    @classmethod
    def from_series(cls, series: Sequences, transform: SeriesTransform) -> Self:
        trends = [
            _measure_trend(select_recent_steps(values), transform) for values in series.arrays
        ]
        slope, growth = np.max(trends, axis=0)
        low, high = round_outward(*series.compute_range())
        # An exact slope would reveal the exact range.
        _, slope = round_outward(np.zeros_like(slope), slope)
        return cls(low, high, slope, growth)

    def __or__(self, other: Self) -> Self:
        slope = np.maximum(self.slope, other.slope)
        growth = np.maximum(self.growth, other.growth)
        return replace(
            self.extend_range(other.low).extend_range(other.high), slope=slope, growth=growth
        )

    def extend_range(self, values: Doubles) -> Self:
        """Return the bounds with their range extended to `values`."""
        low = np.minimum(self.low, values)
        return type(self)(low, np.maximum(self.high, values), self.slope, self.growth)

    def clip_forecasts(self, forecasts: Doubles, margin_factor: float = 1) -> Doubles:
        """Clip `forecasts` of shape (..., n_leads, n_channels)."""
        leads = np.arange(1, forecasts.shape[-2] + 1)[:, None]
        margin = margin_factor * (self.high - self.low + self.slope * leads)
        upper = self.high + margin
        if np.count_nonzero(self.growth):
            factor = 2 * margin_factor * np.exp(np.minimum(self.growth * leads, _MAX_EXPONENT))
            upper = np.where(self.growth > 0, np.maximum(upper, self.high * factor), upper)
        return np.minimum(np.maximum(forecasts, self.low - margin), upper)

    def clip_one_step(self, forecasts: Doubles, values: Doubles) -> Doubles:
        """Clip the forecast of each of `values`, (n_steps, n_channels), by the values before it."""
        previous = np.vstack([values[:1].clip(self.low, self.high), values[:-1]])[:, None]
        running = self.extend_range(np.minimum.accumulate(previous))
        running = running.extend_range(np.maximum.accumulate(previous))
        return running.clip_forecasts(forecasts[:, None])[:, 0]


def _measure_trend(values: Doubles, transform: SeriesTransform) -> tuple[Array, Array]:
    """Return the slope and the exponential rate that one series supports, for each channel."""
    if len(values) <= _SEGMENT_COUNT:
        return np.ptp(values, axis=0), np.zeros(values.shape[1])
    differences = np.diff(values, axis=0)
    recent_slope = np.abs(np.median(differences[-_RECENT_STEP_COUNT:], axis=0))
    slope = np.maximum(2 * np.ptp(values, axis=0) / len(values), recent_slope)
    if transform.input_levels.any():  # an exogenous input may sustain the largest difference
        slope = np.maximum(slope, np.abs(differences).max(axis=0))
    if not transform.has_log:
        return slope, np.zeros_like(slope)
    rates = np.diff(transform.apply_log(values), axis=0)
    edges = np.linspace(0, len(rates), _SEGMENT_COUNT + 1).astype(int)
    growth = np.min([rates[start:stop].mean(axis=0) for start, stop in pairwise(edges)], axis=0)
    recent_growth = np.quantile(rates[-_RECENT_STEP_COUNT:], 0.25, axis=0)
    return slope, np.where(transform.log, np.maximum(growth, recent_growth).clip(0), 0)
