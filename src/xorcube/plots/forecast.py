"""The figure of a time series and its forecast."""

import numpy as np
import pandas as pd
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from xorcube.base.sequence_validation import convert_to_sequences
from xorcube.plots.style import COLORS, apply_axes_style, create_figure
from xorcube.utils.parameters import check_integer
from xorcube.utils.typing import Array

_MAX_CHANNELS = 12
_MAX_HORIZON_WITH_MARKERS = 12


def plot_forecast(
    history: ArrayLike,
    forecast: ArrayLike,
    *,
    actual: ArrayLike | None = None,
    interval: tuple[ArrayLike, ArrayLike] | None = None,
    n_past: int | None = None,
    title: str | None = None,
) -> Figure:
    """Plot the end of a time series and its forecast, with one panel per channel.

    Parameters
    ----------
    history : array-like of shape (n_steps,) or (n_steps, n_channels)
        The observed series, with at most 12 channels. For a pandas object, the column names
        label the panels, and an evenly spaced index labels the time axis.
    forecast : array-like of shape (horizon,) or (horizon, n_channels)
        The predicted values that follow `history`.
    actual : array-like of shape (n_actual,) or (n_actual, n_channels), default=None
        The true values that follow `history`. At most `horizon` steps are drawn.
    interval : tuple of (lower, upper), default=None
        Prediction bounds with the shape of `forecast`, as returned by `forecast_interval`.
    n_past : int, default=None
        Number of steps of `history` to draw. None means `max(3 * horizon, 50)`.
    title : str, default=None
        Title of the figure. It is rendered literally, without math parsing.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. Call its `savefig` method to write it.
    """
    past_values = _validate_series(history, "history")
    n_steps, n_channels = past_values.shape
    if n_channels > _MAX_CHANNELS:
        raise ValueError(
            f"history has shape {past_values.shape}, but must have shape (n_steps, n_channels) "
            f"with at most {_MAX_CHANNELS} channels."
        )
    forecast_values = _validate_series(forecast, "forecast", n_channels)
    horizon = len(forecast_values)
    actual_values = None
    if actual is not None:
        actual_values = _validate_series(actual, "actual", n_channels)[:horizon]
    bounds = None if interval is None else _validate_interval(interval, horizon, n_channels)
    n_past = max(3 * horizon, 50) if n_past is None else check_integer("n_past", n_past, 1)
    past_times, future_times = np.split(_build_time_axis(history, n_steps, horizon), [n_steps])

    figure = create_figure(8, 1.7 + 1.5 * n_channels, title)
    panels = figure.subplots(n_channels, sharex=True, squeeze=False)[:, 0]
    names = _get_channel_names(history, n_channels)
    marker = "o" if horizon <= _MAX_HORIZON_WITH_MARKERS else ""
    for channel, axes in enumerate(panels):
        recent_values = past_values[-n_past:, channel]
        axes.plot(past_times[-n_past:], recent_values, color="0.25", lw=1.2, label="history")
        if actual_values is not None:
            axes.plot(
                future_times[: len(actual_values)],
                actual_values[:, channel],
                color=COLORS[1],
                lw=1.2,
                marker=marker,
                ms=3,
                label="actual",
            )
        axes.plot(
            future_times,
            forecast_values[:, channel],
            color=COLORS[0],
            ls="-" if actual_values is None else "--",
            marker=marker,
            ms=3,
            label="forecast",
        )
        if bounds is not None:
            lower, upper = (bound[:, channel] for bound in bounds)
            axes.fill_between(
                future_times, lower, upper, color=COLORS[0], alpha=0.18, lw=0, label="interval"
            )
        axes.set_ylabel(names[channel], parse_math=False)
        apply_axes_style(axes)

    bottom_axes = panels[-1]
    if past_times.dtype.kind == "M":
        locator = bottom_axes.xaxis.get_major_locator()
        formatter = ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
        bottom_axes.xaxis.set_major_formatter(formatter)
    elif not isinstance(history, pd.Series | pd.DataFrame) or past_times[0] == 0:
        bottom_axes.set_xlabel("Step")
    handles, labels = bottom_axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _validate_series(series: ArrayLike, name: str, n_channels: int | None = None) -> Array:
    """Return one series as an array of shape (n_steps, n_channels)."""
    parts = convert_to_sequences(series, name).arrays
    if len(parts) > 1:
        raise ValueError(f"{name} must be a single series, but contains {len(parts)}.")
    [values] = parts
    if n_channels not in (None, values.shape[1]):
        raise ValueError(f"{name} has shape {values.shape}, but history has {n_channels} channels.")
    return values


def _validate_interval(
    interval: tuple[ArrayLike, ArrayLike], horizon: int, n_channels: int
) -> list[Array]:
    if len(interval) != 2:
        raise ValueError(f"interval must be a pair (lower, upper), but has length {len(interval)}.")
    bounds = [_validate_series(bound, "interval", n_channels) for bound in interval]
    for bound in bounds:
        if len(bound) != horizon:
            raise ValueError(f"interval has {len(bound)} steps, but forecast has {horizon}.")
    return bounds


def _get_channel_names(history: object, n_channels: int) -> list[str]:
    if isinstance(history, pd.DataFrame):
        return list(map(str, history.columns))
    if n_channels == 1:
        return [str(getattr(history, "name", None) or "Value")]
    return [f"Channel {channel}" for channel in range(n_channels)]


def _build_time_axis(history: object, n_steps: int, horizon: int) -> Array:
    """Extend an evenly spaced index by `horizon` steps. Otherwise return step numbers."""
    step_numbers = np.arange(n_steps + horizon)
    index = getattr(history, "index", None)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex):
        frequency = index.freq or pd.DatetimeIndex(index, freq="infer").freq
        if frequency:
            times = pd.date_range(index[0], periods=len(step_numbers), freq=frequency)
            return times.tz_localize(None).to_numpy()
    if isinstance(index, pd.Index) and index.dtype.kind in "iuf" and n_steps > 1:
        times = index[0] + (index[1] - index[0]) * step_numbers
        if index[1] > index[0] and np.allclose(times[:n_steps], index, rtol=1e-9):
            return times
    return step_numbers
