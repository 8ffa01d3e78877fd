"""The transform under which a series is forecast: optional logarithm, and optional differencing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from xorcube.core.sequences import Sequences
from xorcube.utils.typing import Doubles, Ints, Mask

# About the largest value whose exponential is finite.
_MAX_LOG = 700.0


@dataclass(frozen=True, eq=False)
class SeriesTransform:
    """Each channel's level is its value or its logarithm. The model sees levels or differences.

    If any channel is differenced, the reservoir gets the differences of all exogenous inputs, and
    the values of those in `input_levels`.
    """

    log: Mask
    difference: Mask
    input_levels: Mask
    shift: Doubles  # added before the logarithm, for counts that include 0
    floor: Doubles  # 0 where a forecast must not be negative, and otherwise -inf
    drift: Doubles  # the mean difference, which replaces a sequence's undefined first one

    @classmethod
    def fit(cls, series: Sequences, log: Mask, difference: Mask, input_levels: Mask) -> Self:
        steps = series.sample_steps()
        low = steps.min(axis=0)
        min_positive = steps.min(axis=0, initial=1e30, where=steps > 0)
        shift = np.where(log & (low == 0), min_positive, 0)
        # A trend that has stayed above 0 may still cross it.
        floor = np.where((low == 0) | (low > 0) & ~difference, 0, -np.inf)
        transform = cls(log, difference, input_levels, shift, floor, np.zeros(len(log)))
        transform.check_domain(series, "X")
        first = series.offsets[:-1]
        last = series.offsets[1:] - 1
        changes = transform.apply_log(series.get_steps(last))
        changes -= transform.apply_log(series.get_steps(first))
        return replace(transform, drift=changes.sum(axis=0) / max((last - first).sum(), 1))

    @cached_property
    def has_log(self) -> bool:
        return bool(self.log.any())

    @cached_property
    def _differences_inputs(self) -> bool:
        return bool(self.input_levels.size and self.difference.any())

    def is_outside_domain(self, values: Doubles) -> Mask:
        return self.log & (values <= -self.shift)

    def check_domain(self, series: Sequences, name: str) -> None:
        if not self.has_log:
            return
        is_invalid = self.is_outside_domain(series.compute_range()[0])
        if is_invalid.any():
            raise ValueError(
                f"Channel {is_invalid.argmax()} of {name} is not all positive, but the model takes "
                "its logarithm. Fit with log=False."
            )

    def apply_log(self, values: Doubles) -> Doubles:
        if not self.has_log:
            return values
        return np.log(values + self.shift, out=values.copy(), where=self.log)

    def invert_log(self, levels: Doubles) -> Doubles:
        if not self.has_log:
            return levels
        return np.exp(np.minimum(levels, _MAX_LOG), out=levels.copy(), where=self.log) - self.shift

    def integrate_steps(self, last_level: Doubles, steps: Doubles) -> Doubles:
        """Return the levels of transformed `steps`, (..., n_steps, n_channels)."""
        if not np.count_nonzero(self.difference):
            return steps
        return np.where(self.difference, last_level[..., None, :] + steps.cumsum(axis=-2), steps)

    def convert_to_forecasts(self, last_level: Doubles, levels: Doubles) -> Doubles:
        """Return values in the series' units. The floor applies unless `last_level` is below it."""
        if not np.count_nonzero(np.isfinite(self.floor)):
            return self.invert_log(levels)
        is_below_floor = self.invert_log(last_level) < self.floor - 1e-9 * self.shift
        floor = np.where(is_below_floor, -np.inf, self.floor)
        return np.maximum(self.invert_log(levels), floor[..., None, :])

    def transform_inputs(self, inputs: Doubles, previous_inputs: Doubles) -> Doubles:
        """Return the reservoir's channels for exogenous `inputs`."""
        if not self._differences_inputs:
            return inputs
        return np.concatenate([inputs[..., self.input_levels], inputs - previous_inputs], axis=-1)

    def transform_future_inputs(self, last_inputs: Doubles, inputs: Doubles) -> Doubles:
        """Transform `inputs`, (..., n_steps, n_channels), which follow `last_inputs`."""
        if not self._differences_inputs:
            return inputs
        previous_inputs = np.concatenate([last_inputs[..., None, :], inputs[..., :-1, :]], -2)
        return self.transform_inputs(inputs, previous_inputs)

    def transform_sequences(
        self, series: Sequences, exogenous: Sequences
    ) -> tuple[Sequences, Sequences]:
        """Return lazy views, so that a long series is never copied."""
        if self.has_log or self.difference.any():
            series = _TransformedSeries(series.arrays, transform=self)
        if self._differences_inputs:
            exogenous = _TransformedInputs(exogenous.arrays, transform=self)
        return series, exogenous


@dataclass(frozen=True, eq=False, kw_only=True)
class _TransformedSequences(Sequences):
    transform: SeriesTransform

    def concatenate_steps(self) -> Doubles:
        return self.get_steps(np.arange(self.n_steps))

    def _get_raw_steps(self, positions: Ints) -> tuple[Doubles, Doubles, Mask]:
        """Return the raw values, the previous ones, and a mask of each sequence's first step."""
        is_first = self.find_step_indices(positions) == 0
        return super().get_steps(positions), super().get_steps(positions - 1 + is_first), is_first


class _TransformedSeries(_TransformedSequences):
    def get_steps(self, positions: Ints) -> Doubles:
        transform = self.transform
        values, previous_values, is_first = self._get_raw_steps(positions)
        levels = transform.apply_log(values)
        differences = levels - transform.apply_log(previous_values)
        differences = np.where(is_first[:, None], transform.drift, differences)
        return np.where(transform.difference, differences, levels)


class _TransformedInputs(_TransformedSequences):
    @property
    def n_channels(self) -> int:
        return super().n_channels + int(self.transform.input_levels.sum())

    def get_steps(self, positions: Ints) -> Doubles:
        values, previous_values, _ = self._get_raw_steps(positions)
        return self.transform.transform_inputs(values, previous_values)
