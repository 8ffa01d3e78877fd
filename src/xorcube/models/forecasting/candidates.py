"""The transforms, lags and reservoirs that are worth a back-test for a series."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from xorcube.base.search import Move
from xorcube.core.sequences import Sequences
from xorcube.models.esn.training_sequences import TrainingSequences, resolve_warmups
from xorcube.models.esn.tuning import RESERVOIR_MOVES, ReservoirCandidate
from xorcube.models.forecasting.diagnostics import (
    compute_trend_fractions,
    find_integrated_inputs,
    has_unit_root,
    is_heteroscedastic,
)
from xorcube.models.forecasting.lags import (
    compute_autocorrelations,
    fit_autoregression,
    select_lags,
)
from xorcube.models.forecasting.transform import SeriesTransform
from xorcube.utils.parameters import check_flag, check_integer
from xorcube.utils.typing import Mask

# Fractions of a channel's variance that are trend. Above the first it is always differenced,
# because a back-test inside the series cannot show how badly a level extrapolates.
_STRONG_TREND_FRACTION = 0.5
_MIN_TREND_FRACTION = 0.02
# Any window of a random walk appears mean-reverting, so not differencing one has this penalty.
_UNIT_ROOT_PENALTY = 0.25
_DEVIATION_PENALTY = 0.1
# Within a smaller ratio of maximum to minimum, a logarithm is nearly linear.
_MIN_LOG_RATIO = 1.5
_MIN_ROW_COUNT = 8
# A finely sampled flow needs these for a stable loop, and no single move leads to them.
_SMOOTH_FLOW_MOVE: Move = {"leak_rate": 0.15, "input_gain": 1.5, "bias_scaling": 2.0}

type ChannelFlags = bool | Sequence[bool] | None


@dataclass(frozen=True, kw_only=True)
class ForecastCandidate(ReservoirCandidate):
    """The masks are those of `SeriesTransform`. `penalty` is added to the back-test's loss."""

    log: tuple[bool, ...] = ()
    difference: tuple[bool, ...] = ()
    input_levels: tuple[bool, ...] = ()
    lags: tuple[int, ...] | None = (1,)  # None selects them from the autocorrelation
    penalty: float = 0.0


class _TransformOption(NamedTuple):
    """The fields of `ForecastCandidate` that a search changes together."""

    difference: tuple[bool, ...]
    log: tuple[bool, ...]
    input_levels: tuple[bool, ...]
    penalty: float


class CandidateGenerator:
    """Defines the search space for `series`, and caches each candidate's training data."""

    def __init__(
        self,
        series: Sequences,
        exogenous: Sequences,
        warmup: int | None,
        difference: ChannelFlags,
        log: ChannelFlags,
        lags: Sequence[int] | None,
    ) -> None:
        self.series = series
        self._exogenous = exogenous
        self._is_warmup_given = warmup is not None
        self._difference = _validate_flags("difference", difference, series.n_channels)
        self._log = _validate_flags("log", log, series.n_channels)
        self._lags = None if lags is None else _validate_lags(lags, int(series.lengths.max()))
        self._warmups = resolve_warmups(warmup, series.lengths, 1)
        row_counts = series.lengths - self._warmups
        self.n_rows = int(row_counts.sum())
        if self.n_rows < _MIN_ROW_COUNT or row_counts.min() < 1:
            shape = series.arrays[row_counts.argmin()].shape
            raise ValueError(
                f"X is too short to forecast, with shape {shape}. A series must have shape "
                f"(n_steps, n_channels). After the warm-up, fit requires {_MIN_ROW_COUNT} steps in "
                "total, and 1 from each series."
            )
        self._prepared: dict[object, tuple[SeriesTransform, TrainingSequences]] = {}

    def define_search(self, includes_reservoir: bool) -> tuple[ForecastCandidate, list[list[Move]]]:
        """Return the initial candidate, and the groups of moves for a coordinate search."""
        is_exhaustive = includes_reservoir or len(self.series.arrays) > 1
        transforms = [option._asdict() for option in self._list_transform_options(is_exhaustive)]
        start = ForecastCandidate(lags=self._lags or (1,), **transforms[0])
        if not includes_reservoir:
            return start, [transforms]
        lag_moves: list[Move] = [] if self._lags else [{"lags": (1,)}, {"lags": None}]
        joint_moves = [move | lag_move for move in transforms for lag_move in lag_moves or [{}]]
        smooth_move = _SMOOTH_FLOW_MOVE | {"lags": start.lags}
        return start, [joint_moves, [smooth_move], *RESERVOIR_MOVES, lag_moves, *RESERVOIR_MOVES]

    def prepare_data(
        self, candidate: ForecastCandidate
    ) -> tuple[SeriesTransform, TrainingSequences]:
        key = candidate.log, candidate.difference, candidate.input_levels, candidate.lags
        if key not in self._prepared:
            self._prepared[key] = self._build_data(candidate)
        return self._prepared[key]

    def _list_transform_options(self, is_exhaustive: bool) -> list[_TransformOption]:
        """Return the most plausible transform first. Riskier ones have a penalty."""
        longest = int(self.series.lengths.argmax())
        values = self.series.arrays[longest][self._warmups[longest] :]
        inputs = self._exogenous.arrays[longest][self._warmups[longest] :]
        low, high = self.series.compute_range()
        is_variable = high > low
        allows_log = (low >= 0) & (high > _MIN_LOG_RATIO * low)
        needs_log = allows_log & is_heteroscedastic(values)
        is_random_walk = has_unit_root(values)
        trend_fractions = compute_trend_fractions(values)
        has_trend = trend_fractions > _STRONG_TREND_FRACTION
        differences = [
            has_trend | is_random_walk,
            has_trend & (len(self.series.arrays) == 1),
            trend_fractions > _MIN_TREND_FRACTION,
        ]
        if is_exhaustive:
            differences.append(is_variable)

        options = []
        for difference in differences if self._difference is None else [self._difference]:
            logs = [difference & needs_log, difference & allows_log, np.zeros_like(needs_log)]
            input_masks = [(True,) * inputs.shape[1]]
            if inputs.size and difference.any() and difference[is_variable].all():
                # A small error in an input level's effect on the steps accumulates to a drift.
                input_masks.insert(0, tuple(find_integrated_inputs(inputs, values).tolist()))
            for log, input_mask in product(logs if self._log is None else [self._log], input_masks):
                deviation = np.mean(log != logs[0]) + input_masks.index(input_mask)
                penalty = _UNIT_ROOT_PENALTY * np.mean(is_random_walk & ~difference)
                penalty += _DEVIATION_PENALTY * deviation
                option = _TransformOption(
                    tuple(difference.tolist()), tuple(log.tolist()), input_mask, float(penalty)
                )
                options.append(option)
        return options

    def _build_data(
        self, candidate: ForecastCandidate
    ) -> tuple[SeriesTransform, TrainingSequences]:
        transform = SeriesTransform.fit(
            self.series,
            np.array(candidate.log, bool),
            np.array(candidate.difference, bool),
            np.array(candidate.input_levels, bool),
        )
        outputs, inputs = transform.transform_sequences(self.series, self._exogenous)
        data = TrainingSequences(inputs, outputs, self._warmups)
        lags = candidate.lags or select_lags(compute_autocorrelations(data), data.n_rows)
        warmups = self._warmups
        if not self._is_warmup_given:  # a lag's channel has no real value before that step
            warmups = np.maximum(warmups, np.minimum(max(lags), outputs.lengths // 2))
        data = TrainingSequences(inputs, outputs, warmups, lags)
        return transform, replace(data, autoregressive_coefficients=fit_autoregression(data))


def _validate_flags(name: str, value: ChannelFlags, n_channels: int) -> Mask | None:
    if value is None:
        return None
    flags = (
        list(value) if np.iterable(value) and not isinstance(value, str) else [value] * n_channels
    )
    if len(flags) != n_channels:
        raise ValueError(f"{name} has {len(flags)} values, but X has {n_channels} channels.")
    return np.array([check_flag(name, flag) for flag in flags])


def _validate_lags(lags: object, length: int) -> tuple[int, ...]:
    if not (isinstance(lags, Sequence | np.ndarray) and len(lags)):
        raise ValueError(
            f"lags must be a list of positive integers, such as [1, 12], not {lags!r}."
        )
    return tuple(sorted({check_integer("Each of lags", lag, 1, length - 1) for lag in lags}))
