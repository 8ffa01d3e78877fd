"""Forecast the series in a file, and continue its dates."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from xorcube.io.options import ReadOptions
from xorcube.io.series import TimeSeries, read_series
from xorcube.models.forecasting.forecaster import ESNForecaster
from xorcube.preprocessing.parsing.names import deduplicate_names, format_name_list, normalize_name
from xorcube.preprocessing.time_index import BUSINESS_DAY, HOURS_PER_MONTH, check_time_index
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Array

_SEASON_LENGTHS_BY_STEP_HOURS = {1: 24, 24: 7, HOURS_PER_MONTH: 12, 3 * HOURS_PER_MONTH: 4}
# With fewer seasons than this, a back-test cannot detect one.
_MIN_BACKTEST_SEASON_COUNT = 5


@dataclass(frozen=True)
class ForecastResult:
    model: ESNForecaster
    series: TimeSeries
    values: Array  # (horizon, n_channels)
    bounds: tuple[Array, Array] | None

    def to_columns(self) -> dict[str, Array]:
        """Return the future times, and each series followed by its bounds."""
        series = self.series
        horizon = len(self.values)
        arrays = {"": self.values}
        if self.bounds:
            arrays |= {"_lower": self.bounds[0], "_upper": self.bounds[1]}
        names = []
        columns = []

        def add_column(name: str, values: Array, is_series: bool) -> None:
            # A series keeps its name if a bound or the time column would have the same one.
            names.append(f"{name} (2)" if not is_series and name in series.names else name)
            columns.append(values)

        if series.grid:
            add_column(series.time_name, series.grid.format_future_times(horizon), is_series=False)
        for channel, name in enumerate(series.names):
            for suffix, array in arrays.items():
                add_column(name + suffix, array.reshape(horizon, -1)[:, channel], not suffix)
        return dict(zip(deduplicate_names(names), columns, strict=True))


def forecast_file(
    path: Path,
    horizon: int,
    options: ReadOptions,
    *,
    targets: Sequence[str] = (),
    known: Sequence[str] = (),
    time_column: str | None = None,
    level: float | None = None,
    model: ESNForecaster | None = None,
    lags: Sequence[int] | None = None,
    seed: int = 0,
    device: str | None = None,
    verbose: bool = False,
) -> ForecastResult:
    """Forecast with a fitted `model`, or else fit one with `lags` and `seed` on `device`."""
    exogenous_schema = model.exogenous_schema_ if model else None
    series = read_series(
        path,
        options,
        targets=_order_like_training(targets, model),
        known=_order_like_training(known, exogenous_schema),
        time_column=time_column,
    )
    history = _rename_like_training(series.to_frame(), model)
    past_inputs, future_inputs = _split_known_inputs(series, horizon, exogenous_schema)
    arguments = {"inputs": future_inputs}
    if model:
        check_time_index(history, str(path), model.step_hours_)
        arguments |= {"history": history, "history_inputs": past_inputs}
    else:
        lags = lags or _find_calendar_lags(series)
        model = ESNForecaster(
            lags=lags, random_state=seed, n_jobs=options.n_jobs, device=device, verbose=verbose
        )
        model.fit(history, inputs=past_inputs).set_params(verbose=False)
        _log_backtest(model, series.names, horizon)
    values = np.asarray(model.forecast(horizon, **arguments))
    bounds = None
    if level is not None:
        lower, upper = model.forecast_interval(horizon, level=level, **arguments)
        bounds = np.asarray(lower), np.asarray(upper)
    return ForecastResult(model, series, values, bounds)


def _get_feature_names(estimator: BaseEstimator | None) -> list[str]:
    return list(getattr(estimator, "feature_names_in_", []))


def _order_like_training(names: Sequence[str], estimator: BaseEstimator | None) -> Sequence[str]:
    """Return the estimator's names, if `names` is empty or is a permutation of them."""
    training_names = _get_feature_names(estimator)
    is_permutation = sorted(map(normalize_name, names)) == sorted(
        map(normalize_name, training_names)
    )
    return training_names if is_permutation or not names else names


def _rename_like_training(frame: pd.DataFrame, estimator: BaseEstimator | None) -> pd.DataFrame:
    """Give `frame` a fitted estimator's column names, or else integers, which are not checked."""
    if estimator is None:
        return frame
    names = _get_feature_names(estimator)
    return frame.set_axis(names if len(names) == frame.shape[1] else range(frame.shape[1]), axis=1)


def _split_known_inputs(
    series: TimeSeries, horizon: int, schema: BaseEstimator | None
) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
    """Return the known inputs for the history, and for the horizon."""
    if not series.known_names:
        return None, None
    step_count = len(series.values)
    if (future_count := len(series.known) - step_count) < horizon:
        raise ValueError(
            f"`known` needs {horizon} rows with future values after the end of the series, and "
            f"there are {future_count}."
        )
    inputs = _rename_like_training(pd.DataFrame(series.known, columns=series.known_names), schema)
    return inputs[:step_count], inputs[step_count : step_count + horizon]


def _find_calendar_lags(series: TimeSeries) -> list[int] | None:
    """Return the calendar's season as a lag, if it is evident but the series is short."""
    if not series.grid or series.grid.unit == BUSINESS_DAY:
        return None
    season = _SEASON_LENGTHS_BY_STEP_HOURS.get(round(series.grid.step_hours or 0, 3))
    if not season or not 2 * season <= len(series.values) < _MIN_BACKTEST_SEASON_COUNT * season:
        return None
    differences = np.diff(series.values, axis=0)
    seasonal_errors = np.square(differences[season:] - differences[:-season]).mean(axis=0)
    return [1, season] if np.mean(seasonal_errors < differences.var(axis=0)) > 0.5 else None


def _log_backtest(model: ESNForecaster, names: list[str], horizon: int) -> None:
    assert model.errors_ is not None
    errors = np.abs(model.errors_[:, :horizon])
    entries = [
        f"{error:.1%} in {name}" if is_log else f"{error:.3g} in {name}"
        for name, error, is_log in zip(names, np.nanmean(errors, (0, 1)), model.log_, strict=True)
    ]
    logger.info(
        "With lags %s, the mean back-test error up to %d step(s) ahead was %s.",
        format_name_list(list(model.lags_)),
        errors.shape[1],
        format_name_list(entries),
    )
