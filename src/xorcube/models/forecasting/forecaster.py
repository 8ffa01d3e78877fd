"""The echo state network that forecasts a series."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from sklearn.metrics import r2_score

from xorcube.base.components import TrainingSet, fit_readout
from xorcube.base.estimator import check_fitted, make_rng, reset_fitted_state
from xorcube.base.sequence_validation import SequenceInput, validate_sequences, warn_if_transposed
from xorcube.core.sequences import Sequences
from xorcube.core.streams import make_segment_table
from xorcube.models.esn.base import StepwiseESN, draw_reservoir_seed
from xorcube.models.esn.predictor import SequencePredictor
from xorcube.models.esn.readouts import as_linear_readout
from xorcube.models.esn.training_sequences import resolve_warmups
from xorcube.models.forecasting.bounds import ForecastBounds
from xorcube.models.forecasting.candidates import CandidateGenerator
from xorcube.models.forecasting.exogenous import ExogenousSchema
from xorcube.models.forecasting.intervals import compute_half_widths
from xorcube.models.forecasting.search import CandidateSearch, Trial
from xorcube.models.forecasting.spikes import replace_spikes
from xorcube.models.forecasting.state import ForecastState, compute_state_from_history, run_to_end
from xorcube.models.forecasting.stream import ForecastStream, check_horizon
from xorcube.preprocessing.duplicates import find_distinct_sequences
from xorcube.preprocessing.time_index import check_time_index, infer_step_hours
from xorcube.utils.parameters import check_flag, check_integer, check_real
from xorcube.utils.typing import Array, Doubles, Ints

# An interval may extend this many times as far beyond the observed range as a forecast.
_INTERVAL_MARGIN_FACTOR = 10

type Forecast = Array | list[Array]


@dataclass(eq=False, repr=False, kw_only=True)
class ESNForecaster(StepwiseESN):
    """Forecast a series by predicting its next value and feeding that back.

    A list of series fits one model to all. Parameters that are None are selected by a back-test.

    Parameters
    ----------
    reservoir : StreamReservoir, default=None
        None back-tests several small reservoirs, and enlarges the best.
    readout : RidgeReadout or CNNRegressor, default=None
        None is `RidgeReadout(standardize=False)`.
    warmup : int, default=None
        The steps at the start of each series that are not fitted. None is a fifth of the median
        length, up to 200, but at least the longest lag.
    random_state : int, RandomState or Generator, default=None
        Seeds each component that has no seed.
    n_jobs : int, default=None
        The number of threads. None uses all available cores.
    device : {"cpu", "cuda", "cuda:N", "torch:cuda", "torch:cpu"}, default=None
        The device of each xorcube component that sets none. None is "cpu". The others need PyTorch.
        A ridge's sums are accumulated on the reservoir's device.
    verbose : bool, default=False
        Whether to show progress on standard error.
    validation_fraction : float, default=0.2
        The fraction of consecutive steps in a back-test fold. The final fit uses all steps.
    difference : bool or list of bool, default=None
        Whether to forecast first differences, for all channels or for each. This follows a trend.
    log : bool or list of bool, default=None
        Whether to forecast the logarithm, for a positive series whose variance grows with it.
    lags : list of int, default=None
        The lags of the values that the reservoir gets, such as `[1, 12]` for monthly data. With a
        given `reservoir`, None is `[1]`.
    horizon : int, default=None
        The longest lead of the back-test, up to half of a fold. None is 200.
    despike : bool, default=True
        If True, replace isolated outliers with the median of a centered 5-step window.

    Attributes
    ----------
    reservoir_ : StreamReservoir
        The fitted reservoir.
    readout_ : estimator
        The fitted readout.
    warmup_ : int
        The warm-up used.
    difference_ : ndarray of bool, of shape (n_channels,)
        The channels that are differenced.
    log_ : ndarray of bool, of shape (n_channels,)
        The channels whose logarithm is forecast.
    lags_ : tuple of int
        The lags used.
    spikes_ : ndarray of shape (n_spikes, 3)
        The series, step and channel of each value that `despike` replaced.
    errors_ : ndarray of shape (n_origins, n_leads, n_channels) or None
        The back-test's forecasts minus the true values, in logarithms where `log_`, sorted for each
        lead and channel. NaN marks leads beyond a fold's end. None without validation.

    Examples
    --------
    >>> import numpy as np, xorcube as xc
    >>> t = np.arange(450)
    >>> series = 1000 + 0.5 * t + 100 * np.sin(t / 5)
    >>> future = xc.ESNForecaster(random_state=0).fit(series[:400]).forecast(50)
    >>> np.allclose(future, series[400:], atol=1)
    True
    """

    difference: bool | Sequence[bool] | None = None
    log: bool | Sequence[bool] | None = None
    lags: Sequence[int] | None = None
    horizon: int | None = None
    despike: bool = True

    @reset_fitted_state
    def fit(self, X: SequenceInput, y: None = None, *, inputs: SequenceInput | None = None) -> Self:
        """Select the parameters that are None, and fit the readout on all steps.

        Parameters
        ----------
        X : array-like or list of array-like
            One series of shape (n_steps,) or (n_steps, n_channels), or a list of those with any
            lengths. Steps are evenly spaced, the oldest first.
        y : None
            Must be None, since the target is `X` itself.
        inputs : array-like or list of array-like, default=None
            For each step of `X`, the values that are known in advance.

        Returns
        -------
        self : ESNForecaster
            The fitted estimator.
        """
        if y is not None:
            raise ValueError(
                "y must be None, because a forecaster's target is X. Pass exogenous values as "
                "inputs=, or use ESNRegressor to predict y from X."
            )
        self._check_parameters()
        rng = make_rng(self.random_state)
        self.readout_ = self._clone_readout(rng, has_feedback=True)
        seed = draw_reservoir_seed(rng)

        check_time_index(X, "X")
        series = validate_sequences(self, X, reset=True)
        self.is_univariate_ = series.is_univariate
        self.step_hours_ = infer_step_hours(X)
        self.exogenous_schema_ = ExogenousSchema()
        exogenous = self.exogenous_schema_.fit_aligned(inputs, series)
        series, self.spikes_ = self._replace_spikes(series, exogenous)

        trial = self._search_candidates(series, exogenous, seed)
        self._fit_trial(trial)
        self.forecast_state_ = self._compute_final_state(trial, series, exogenous)
        self.bounds_ = ForecastBounds.from_series(series, self.transform_)
        warn_if_transposed(series, X)
        return self

    def forecast(
        self,
        horizon: int,
        history: SequenceInput | None = None,
        *,
        inputs: SequenceInput | None = None,
        history_inputs: SequenceInput | None = None,
    ) -> Forecast:
        """Forecast the next values.

        Parameters
        ----------
        horizon : int
            The number of steps to forecast.
        history : array-like or list of array-like, default=None
            The series to continue. None continues the fitted series.
        inputs : array-like or list of array-like, default=None
            The known inputs of the `horizon` future steps, if the model has any.
        history_inputs : array-like or list of array-like, default=None
            The known inputs of each step of `history`.

        Returns
        -------
        ndarray of shape (horizon,) or (horizon, n_channels)
            The forecast. Many series give a list of those.
        """
        state, bounds = self._resolve_origin(history, history_inputs)
        levels = self._forecast_levels(state, horizon, inputs)
        values = self.transform_.convert_to_forecasts(state.levels, levels)
        return self._shape_like_input(state, bounds.clip_forecasts(values))

    def forecast_interval(
        self,
        horizon: int,
        history: SequenceInput | None = None,
        *,
        level: float = 0.9,
        inputs: SequenceInput | None = None,
        history_inputs: SequenceInput | None = None,
    ) -> tuple[Forecast, Forecast]:
        """Compute prediction intervals from the back-test's errors at each lead.

        Beyond the back-test's last lead, the widths are extrapolated.

        Parameters
        ----------
        horizon : int
            The number of steps to forecast.
        history : array-like or list of array-like, default=None
            The series to continue. None continues the fitted series.
        level : float, default=0.9
            The intended coverage, between 0 and 1.
        inputs : array-like or list of array-like, default=None
            The known inputs of the `horizon` future steps, if the model has any.
        history_inputs : array-like or list of array-like, default=None
            The known inputs of each step of `history`.

        Returns
        -------
        lower, upper : ndarray or list of ndarray
            The bounds, each shaped like the result of `forecast`.
        """
        if isinstance(history, float):
            raise ValueError(
                f"history must be a series, not a float. Did you mean level={history}?"
            )
        state, bounds = self._resolve_origin(history, history_inputs)
        if self.errors_ is None:
            raise ValueError("forecast_interval requires a fit with validation_fraction above 0.")
        level = check_real("level", level, 0, 1, "()")
        transform = self.transform_
        levels = self._forecast_levels(state, horizon, inputs)
        values = transform.invert_log(levels)
        with np.errstate(divide="ignore"):  # an exponential may have underflowed to 0
            clipped = bounds.clip_forecasts(values)
            levels = np.where(clipped == values, levels, transform.apply_log(clipped))
        max_widths = np.where(
            self.difference_, np.inf, np.ptp(self.predictor_.target_range, axis=0)
        )
        widths = compute_half_widths(
            self.errors_, self.n_validation_steps_, horizon, level, max_widths
        )
        limits = transform.convert_to_forecasts(
            state.levels, np.stack([levels - widths, levels + widths])
        )
        lower, upper = bounds.clip_forecasts(limits, _INTERVAL_MARGIN_FACTOR)
        return self._shape_like_input(state, lower), self._shape_like_input(state, upper)

    def predict(self, X: SequenceInput, *, inputs: SequenceInput | None = None) -> Forecast:
        """Forecast each step of a series from the steps before it.

        Parameters
        ----------
        X : array-like or list of array-like
            One series of shape (n_steps,) or (n_steps, n_channels), or a list of those with any
            lengths. Steps are evenly spaced, the oldest first.
        inputs : array-like or list of array-like, default=None
            For each step of `X`, the values that are known in advance.

        Returns
        -------
        ndarray or list of ndarray
            One-step forecasts in the form of `X`. The first `warmup_` are unreliable.
        """
        check_fitted(self)
        if isinstance(X, int):
            raise ValueError(f"predict takes a series. For the next {X} values, use forecast({X}).")
        series = validate_sequences(self, X)
        values = self._predict_one_step(series, inputs)
        return series.split_like_input(values[:, 0] if series.is_univariate else values)

    def score(
        self, X: SequenceInput, y: None = None, *, inputs: SequenceInput | None = None
    ) -> float:
        """Score the one-step forecasts.

        Parameters
        ----------
        X : array-like or list of array-like
            One series of shape (n_steps,) or (n_steps, n_channels), or a list of those with any
            lengths. Steps are evenly spaced, the oldest first.
        y : None
            Ignored.
        inputs : array-like or list of array-like, default=None
            For each step of `X`, the values that are known in advance.

        Returns
        -------
        float
            R² of `predict`, over the steps after each series' warm-up.
        """
        check_fitted(self)
        series = validate_sequences(self, X)
        warmups = resolve_warmups(self.warmup, series.lengths, 1, self.warmup_)
        positions = np.arange(series.n_steps)
        positions = positions[series.find_step_indices(positions) >= warmups.repeat(series.lengths)]
        forecasts = self._predict_one_step(series, inputs)
        return float(r2_score(series.get_steps(positions), forecasts[positions]))

    def stream(self, *, learn: bool = False, forgetting: float = 0.0) -> ForecastStream:
        """Start a live stream.

        Parameters
        ----------
        learn : bool, default=False
            Whether the stream keeps fitting its own copy of the readout to the values it is given.
        forgetting : float, default=0
            The fraction of the past that a ridge discards at each such step, up to 0.5.

        Returns
        -------
        ForecastStream
            A stream at the end of the fitted series, or in the initial state if there were many.
        """
        check_fitted(self)
        state = self.forecast_state_
        return ForecastStream(self, learn, forgetting, None if state.is_many else state)

    def _replace_spikes(self, series: Sequences, exogenous: Sequences) -> tuple[Sequences, Ints]:
        if check_flag("despike", self.despike):
            return replace_spikes(series, exogenous)
        return series, np.empty((0, 3), np.int64)

    def _search_candidates(self, series: Sequences, exogenous: Sequences, seed: int) -> Trial:
        fraction = self._check_validation_fraction()
        if self.horizon is not None:
            check_integer("horizon", self.horizon, 1)
        # A copy of a held-out series among the training series would invalidate the back-test.
        distinct = find_distinct_sequences(series.arrays, exogenous.arrays)
        generator = CandidateGenerator(
            series.select_sequences(distinct),
            exogenous.select_sequences(distinct),
            self.warmup,
            self.difference,
            self.log,
            self.lags,
        )
        search = CandidateSearch(generator, fraction, self.horizon, seed, self.n_jobs, self.device)
        return search.find_best_trial(self.reservoir, self.readout_, self.verbose)

    def _fit_trial(self, trial: Trial) -> None:
        """Fit the readout on all rows of the selected trial, and record its choices."""
        transform, reservoir, folds, result = trial
        if linear := as_linear_readout(self.readout_):
            sums = folds.compute_sums()
            linear._fit_sums(sums, result.alpha, self.is_univariate_, is_incremental=False)
        else:
            X, Y, _ = folds.get_rows()
            fit_readout(self.readout_, TrainingSet(X, Y))
        self.predictor_ = SequencePredictor.from_readout(
            folds.parameters, self.readout_, folds.data
        )
        self.reservoir_ = reservoir
        self.warmup_ = self.predictor_.warmup
        self.transform_ = transform
        self.difference_ = transform.difference
        self.log_ = transform.log
        self.lags_ = folds.data.lags
        # In time order, the errors would reveal the series.
        self.errors_ = None if result.errors is None else np.sort(result.errors, axis=0)
        self.n_validation_steps_ = int(np.ptp(folds.edges))

    def _compute_final_state(
        self, trial: Trial, series: Sequences, exogenous: Sequences
    ) -> ForecastState:
        """Reuse the back-test's pass over the series, unless it omitted duplicates."""
        iterator = trial.folds.iterator
        if len(trial.folds.data.outputs.arrays) < len(series.arrays):
            outputs, channels = self.transform_.transform_sequences(series, exogenous)
            iterator = run_to_end(
                self.predictor_.parameters, channels, outputs, self.n_jobs, self.reservoir_.device
            )
        return ForecastState.from_iterator(iterator, self.transform_, series, exogenous)

    def _resolve_origin(
        self, history: SequenceInput | None, inputs: SequenceInput | None
    ) -> tuple[ForecastState, ForecastBounds]:
        """Return the state and bounds at the end of `history`, or of the fitted series."""
        check_fitted(self)
        if history is None:
            if inputs is not None:
                raise ValueError("history_inputs were given without a history.")
            return self.forecast_state_, self.bounds_
        check_time_index(history, "history", self.step_hours_)
        series = validate_sequences(self, history, name="history")
        exogenous = self.exogenous_schema_.validate_aligned(
            inputs, "history_inputs", series, "history"
        )
        series, _ = self._replace_spikes(series, exogenous)
        state = compute_state_from_history(
            self.predictor_,
            self.transform_,
            self.forecast_state_,
            series,
            exogenous,
            self.n_jobs,
            self.reservoir_.device,
        )
        return state, self.bounds_ | ForecastBounds.from_series(series, self.transform_)

    def _forecast_levels(
        self, state: ForecastState, horizon: int, inputs: SequenceInput | None
    ) -> Doubles:
        horizon = check_horizon(horizon, state.levels.size)
        series_count = len(state.levels)
        future_inputs = self.exogenous_schema_.validate_future(inputs, series_count, horizon)
        channels = self.transform_.transform_future_inputs(state.inputs, future_inputs)
        channels = channels.reshape(series_count * horizon, channels.shape[2])
        edges = np.arange(0, len(channels) + 1, horizon)
        segments = make_segment_table(edges[:-1], edges[1:], np.arange(1, series_count + 1))
        steps = self.predictor_.run_segments(
            state.buffer, segments, channels, None, self.n_jobs, device=self.reservoir_.device
        )
        steps = steps.reshape(series_count, horizon, -1) + state.offsets[:, None]
        return self.transform_.integrate_steps(state.levels, steps)

    def _predict_one_step(self, series: Sequences, inputs: SequenceInput | None) -> Doubles:
        transform = self.transform_
        transform.check_domain(series, "X")
        exogenous = self.exogenous_schema_.validate_aligned(inputs, "inputs", series, "X")
        outputs, channels = transform.transform_sequences(series, exogenous)
        residuals = self.predictor_.predict_sequences(
            channels, outputs, self.n_jobs, self.reservoir_.device
        )
        residuals -= outputs.concatenate_steps()
        values = series.concatenate_steps()
        forecasts = transform.invert_log(transform.apply_log(values) + residuals)
        if transform.has_log:
            for start, stop in pairwise(series.offsets):
                rows = slice(start, stop)
                forecasts[rows] = self.bounds_.clip_one_step(forecasts[rows], values[rows])
        return forecasts

    def _shape_like_input(self, state: ForecastState, values: Doubles) -> Forecast:
        values = values[..., 0] if self.is_univariate_ else values
        return list(values) if state.is_many else values[0]
