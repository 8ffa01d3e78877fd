"""The live stream of an `ESNForecaster`."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from xorcube.base.sequence_validation import validate_sequences
from xorcube.core.streams import make_segment_table
from xorcube.models.esn.predicting_stream import PredictingStream
from xorcube.models.forecasting.bounds import ForecastBounds
from xorcube.models.forecasting.state import ForecastState
from xorcube.models.forecasting.transform import SeriesTransform
from xorcube.reservoir.live_stream import (
    convert_plain_step,
    convert_to_one_step,
    get_single_sequence,
)
from xorcube.utils.memory import check_memory
from xorcube.utils.parameters import check_integer
from xorcube.utils.typing import Doubles

_NO_INPUTS = np.empty(0)


class ForecastStream(PredictingStream):
    """A live series, from `ESNForecaster.stream`.

    `step` and `run` take new observations, and return their one-step forecasts. `forecast` does not
    change the state.
    """

    def __init__(
        self, model: BaseEstimator, learn: bool, forgetting: float, state: ForecastState | None
    ) -> None:
        super().__init__(
            model, learn, forgetting, state.buffer.select_slots([1]) if state else None
        )
        # The level and the exogenous inputs.
        self._last_observation = (state.levels[0], state.inputs[0]) if state else None
        self._bounds: ForecastBounds = model.bounds_

    def step(self, value: ArrayLike, inputs: ArrayLike | None = None) -> Doubles | float:
        """Observe one step.

        Parameters
        ----------
        value : float or array-like of shape (n_channels,)
            The new observation.
        inputs : float or array-like of shape (n_inputs,), default=None
            The step's known inputs, if the model has any.

        Returns
        -------
        float or ndarray of shape (n_channels,)
            The forecast of `value` from the previous steps.
        """
        transform: SeriesTransform = self._model.transform_
        n_inputs = self._model.exogenous_schema_.n_features_in_
        values = convert_plain_step(value, self._n_outputs)
        exogenous = (
            _NO_INPUTS if inputs is None and not n_inputs else convert_plain_step(inputs, n_inputs)
        )
        if (
            values is None
            or exogenous is None
            or self._last_observation is None
            or (transform.has_log and transform.is_outside_domain(values).any())
        ):
            return self.run(
                convert_to_one_step(value, self._n_outputs), convert_to_one_step(inputs, n_inputs)
            )[0]
        last_level, last_inputs = self._last_observation
        level = transform.apply_log(values)
        baseline = last_level * transform.difference
        channels = transform.transform_inputs(exogenous, last_inputs)
        forecast = transform.invert_log(self._take_step(channels, level - baseline) + baseline)
        if transform.has_log:
            forecast = self._bounds.clip_forecasts(forecast[None])[0]
        self._last_observation = level, exogenous
        self._bounds = self._bounds.extend_range(values)
        return forecast[0] if self._model.is_univariate_ else forecast

    def run(self, X: ArrayLike, inputs: ArrayLike | None = None) -> Doubles:
        """Observe several steps.

        Parameters
        ----------
        X : array-like of shape (n_steps,) or (n_steps, n_channels)
            The new observations.
        inputs : array-like of shape (n_steps,) or (n_steps, n_inputs), default=None
            The steps' known inputs, if the model has any.

        Returns
        -------
        ndarray of shape (n_steps,) or (n_steps, n_channels)
            The forecast of each step from the previous ones.
        """
        transform: SeriesTransform = self._model.transform_
        series = validate_sequences(self._model, X)
        transform.check_domain(series, "X")
        schema = self._model.exogenous_schema_
        exogenous = schema.validate_aligned(inputs, "inputs", series, "X").concatenate_steps()
        values = get_single_sequence(series, "X")
        levels = transform.apply_log(values)
        last_level, last_inputs = self._last_observation or (
            levels[0] - transform.drift,
            exogenous[0],
        )
        baselines = np.vstack([last_level, levels[:-1]]) * transform.difference
        channels = transform.transform_future_inputs(last_inputs, exogenous)
        bounds = self._bounds
        with self._open_transaction() as stream:
            stream._bounds = bounds.extend_range(values.min(axis=0)).extend_range(
                values.max(axis=0)
            )
            stream._last_observation = levels[-1].copy(), exogenous[-1].copy()
            steps = stream._run_steps(channels, levels - baselines)
        forecasts = transform.invert_log(steps + baselines)
        if transform.has_log:
            forecasts = bounds.clip_one_step(forecasts, values)
        return self._shape_like_input(forecasts)

    def forecast(self, horizon: int, inputs: ArrayLike | None = None) -> Doubles:
        """Forecast the next values.

        Parameters
        ----------
        horizon : int
            The number of steps to forecast.
        inputs : array-like of shape (horizon,) or (horizon, n_inputs), default=None
            The future steps' known inputs, if the model has any.

        Returns
        -------
        ndarray of shape (horizon,) or (horizon, n_channels)
            The forecast.
        """
        transform: SeriesTransform = self._model.transform_
        horizon = check_horizon(horizon, self._n_outputs)
        if self._last_observation is None:
            raise ValueError(
                "forecast requires at least one observation, but n_steps=0. Call step or run first."
            )
        last_level, last_inputs = self._last_observation
        future_inputs = self._model.exogenous_schema_.validate_future(inputs, 1, horizon)[0]
        channels = transform.transform_future_inputs(last_inputs, future_inputs)
        segments = make_segment_table(0, horizon, 1)
        steps = self._predictor.run_segments(self._buffer, segments, channels, None)
        levels = transform.integrate_steps(last_level, steps)
        values = transform.convert_to_forecasts(last_level, levels)
        return self._shape_like_input(self._bounds.clip_forecasts(values))

    def reset(self) -> Self:
        """Return to the initial state, keeping what the stream has learned.

        Returns
        -------
        self : ForecastStream
            This stream.
        """
        self._last_observation = None
        self._bounds = self._model.bounds_
        return super().reset()

    def _shape_like_input(self, values: Doubles) -> Doubles:
        return values[:, 0] if self._model.is_univariate_ else values


def check_horizon(horizon: object, value_count: int) -> int:
    horizon = check_integer("horizon", horizon, 1)
    check_memory(64 * horizon * value_count, f"A forecast of {horizon:,} steps", "Lower horizon.")
    return horizon
