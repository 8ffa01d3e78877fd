"""The echo state network with a target for each step."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from xorcube.base.components import TrainingSet, fit_readout
from xorcube.base.estimator import (
    check_fitted,
    defer_on_dask,
    is_fitted,
    make_rng,
    reset_fitted_state,
    rollback_on_error,
)
from xorcube.base.search import run_coordinate_search
from xorcube.base.sequence_validation import (
    SequenceInput,
    check_aligned,
    convert_to_sequences,
    validate_sequences,
)
from xorcube.base.targets import require_target
from xorcube.core.moments import Moments
from xorcube.core.sequences import Sequences
from xorcube.core.streams import StreamParameters
from xorcube.models.esn import tuning
from xorcube.models.esn.alpha_search import evaluate_alpha_path
from xorcube.models.esn.base import StepwiseESN, draw_reservoir_seed, fit_reservoir
from xorcube.models.esn.folds import Folds, compute_fold_edges
from xorcube.models.esn.predictor import SequencePredictor, expand_range
from xorcube.models.esn.readouts import LinearReadout, as_linear_readout, select_search_config
from xorcube.models.esn.regressor_stream import RegressorStream
from xorcube.models.esn.training_sequences import TrainingSequences, resolve_warmups
from xorcube.reservoir.stream_reservoir import StreamReservoir
from xorcube.utils.parameters import check_flag, check_target_count
from xorcube.utils.typing import Array, Doubles


@dataclass(eq=False, repr=False, kw_only=True)
class ESNRegressor(MultiOutputMixin, RegressorMixin, StepwiseESN):
    """Predict a target for each step of a sequence, from that step and the previous ones.

    Neither inputs nor targets need scaling. `fit` and `predict` start each sequence from the
    initial state. To keep the state between calls, use `stream`.

    Parameters
    ----------
    reservoir : StreamReservoir, default=None
        None evaluates about 15 small reservoirs on held-out steps, and enlarges the best.
    readout : regressor, default=None
        None is `RidgeReadout(standardize=False)`. A ridge keeps only running sums, and without an
        `alpha` selects one on held-out steps. Any other readout gets all states at once.
    warmup : int, default=None
        The steps at the start of each sequence that are not fitted or scored. None is a fifth of
        the median length, up to 200, or 0 for sequences under 50 steps.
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
        The fraction of consecutive steps in a validation fold. The final fit uses all steps.
    feedback : bool, default=False
        Whether the reservoir gets the previous output as further channels: the target in `fit`,
        and the prediction afterwards.

    Attributes
    ----------
    reservoir_ : StreamReservoir
        The fitted reservoir.
    readout_ : estimator
        The fitted readout.
    warmup_ : int
        The warm-up used.

    Examples
    --------
    >>> import xorcube as xc
    >>> u, y = xc.datasets.make_narma(1200, random_state=1)
    >>> xc.ESNRegressor(random_state=0).fit(u[:900], y[:900]).score(u[900:], y[900:]) > 0.9
    True
    """

    feedback: bool = False

    @reset_fitted_state
    def fit(self, X: SequenceInput, y: SequenceInput) -> Self:
        """Select the components that are None, and fit a clone of each.

        Parameters
        ----------
        X : array-like or list of array-like
            One sequence of shape (n_steps,) or (n_steps, n_channels), a list of those with any
            lengths, or an array of shape (n_sequences, n_steps, n_channels).
        y : array-like or list of array-like
            A target for each step, in the form of `X`.

        Returns
        -------
        self : ESNRegressor
            The fitted estimator.
        """
        self._fit_first_batch(X, y, is_incremental=False)
        return self

    @rollback_on_error
    def partial_fit(self, X: SequenceInput, y: SequenceInput) -> Self:
        """Add sequences, each from the initial state. The first call fixes the reservoir.

        A ridge with a given `alpha` gives the result of one fit on all sequences. To continue the
        same sequence, use `stream(learn=True)`.

        Parameters
        ----------
        X : array-like or list of array-like
            One sequence of shape (n_steps,) or (n_steps, n_channels), a list of those with any
            lengths, or an array of shape (n_sequences, n_steps, n_channels).
        y : array-like or list of array-like
            A target for each step, in the form of `X`.

        Returns
        -------
        self : ESNRegressor
            The fitted estimator.
        """
        if not is_fitted(self):
            self._fit_first_batch(X, y, is_incremental=True)
            return self
        linear = as_linear_readout(self.readout_)
        moments = linear._get_moments() if linear else None
        if not (moments if linear else hasattr(self.readout_, "partial_fit")):
            raise ValueError(f"The readout {self.readout_!r} cannot continue learning. Call fit.")
        data = self._validate_like_fitted(X, y)
        previous: SequencePredictor = self.predictor_
        # Live streams may share the previous readout.
        self.readout_: BaseEstimator = copy.deepcopy(self.readout_)
        if linear:
            self._fit_linear_readout(previous.parameters, data, moments, is_incremental=True)
        else:
            rows = self._collect_rows(previous.parameters, data)
            self.readout_.partial_fit(rows.features, rows.targets)
        predictor = SequencePredictor.from_readout(previous.parameters, self.readout_, data)
        target_range = expand_range(previous.target_range, predictor.target_range)
        self.predictor_: SequencePredictor = replace(
            predictor, target_range=target_range, warmup=previous.warmup
        )
        return self

    @defer_on_dask(3)
    def predict(self, X: SequenceInput) -> Array | list[Array]:
        """Predict the target of each step.

        Parameters
        ----------
        X : array-like or list of array-like
            One sequence of shape (n_steps,) or (n_steps, n_channels), a list of those with any
            lengths, or an array of shape (n_sequences, n_steps, n_channels).

        Returns
        -------
        ndarray or list of ndarray
            Predictions in the form of `y`. The first `warmup_` of each sequence are unreliable.
        """
        check_fitted(self)
        inputs = validate_sequences(self, X)
        predictions = self._predict_steps(inputs)
        return inputs.split_like_input(predictions.reshape(-1, *self.target_shape_))

    def score(self, X: SequenceInput, y: SequenceInput) -> float:
        """Score the predictions.

        Parameters
        ----------
        X : array-like or list of array-like
            One sequence of shape (n_steps,) or (n_steps, n_channels), a list of those with any
            lengths, or an array of shape (n_sequences, n_steps, n_channels).
        y : array-like or list of array-like
            A target for each step, in the form of `X`.

        Returns
        -------
        float
            R² over the steps after each sequence's warm-up.
        """
        check_fitted(self)
        data = self._validate_like_fitted(X, y)
        positions = data.find_positions(np.arange(data.n_rows))
        predictions = self._predict_steps(data.inputs)
        return float(r2_score(data.outputs.get_steps(positions), predictions[positions]))

    def stream(self, *, learn: bool = False, forgetting: float = 0.0) -> RegressorStream:
        """Start a live stream.

        Parameters
        ----------
        learn : bool, default=False
            Whether the stream keeps fitting its own copy of the readout to the targets it is given.
        forgetting : float, default=0
            The fraction of the past that a ridge discards at each such step, up to 0.5.

        Returns
        -------
        RegressorStream
            A stream in the initial state.
        """
        check_fitted(self)
        return RegressorStream(self, learn, forgetting)

    def _predict_steps(self, inputs: Sequences) -> Doubles:
        return self.predictor_.predict_sequences(inputs, None, self.n_jobs, self.reservoir_.device)

    def _fit_first_batch(self, X: SequenceInput, y: SequenceInput, is_incremental: bool) -> None:
        self._check_parameters()
        rng = make_rng(self.random_state)
        self.readout_ = self._clone_readout(rng, has_feedback=check_flag("feedback", self.feedback))
        seed = draw_reservoir_seed(rng)
        fraction = self._check_validation_fraction()
        inputs = validate_sequences(self, X, reset=True)
        outputs = _validate_targets(inputs, y)
        warmups = resolve_warmups(self.warmup, inputs.lengths)
        data = TrainingSequences(inputs, outputs, warmups, lags=(1,) if self.feedback else ())
        if data.n_rows < 2:
            raise ValueError("Fitting needs 2 steps after the warm-up, but there is 1 sample.")
        self.target_shape_ = () if outputs.is_univariate else (outputs.n_channels,)
        reservoir = self.reservoir or self._select_reservoir(data, fraction, seed)
        self.reservoir_ = fit_reservoir(
            reservoir, data.sample_channels(), seed, self.n_jobs, self.device
        )
        parameters = data.add_feedback(self.reservoir_)
        if as_linear_readout(self.readout_):
            self._fit_linear_readout(parameters, data, None, is_incremental)
        else:
            fit_readout(self.readout_, self._collect_rows(parameters, data))
        self.predictor_ = SequencePredictor.from_readout(parameters, self.readout_, data)
        self.warmup_ = self.predictor_.warmup

    def _validate_like_fitted(self, X: SequenceInput, y: SequenceInput) -> TrainingSequences:
        inputs = validate_sequences(self, X)
        outputs = _validate_targets(inputs, y)
        check_target_count(outputs.n_channels, math.prod(self.target_shape_))
        warmups = resolve_warmups(self.warmup, inputs.lengths, default=self.warmup_)
        return TrainingSequences(inputs, outputs, warmups, self.predictor_.parameters.lags)

    def _select_reservoir(
        self, data: TrainingSequences, fraction: float, seed: int
    ) -> StreamReservoir:
        trial_data = data.drop_duplicates().select_last_rows(tuning.MAX_TRIAL_STEP_COUNT)
        trial_dim = tuning.select_trial_dim(trial_data.n_rows)
        steps = trial_data.sample_channels()
        edges = compute_fold_edges(trial_data.n_rows, fraction)
        standardize = select_search_config(self.readout_).standardize

        def compute_loss(candidate: tuning.ReservoirCandidate) -> float:
            reservoir = candidate.build_reservoir(trial_dim, steps.shape[1])
            reservoir = fit_reservoir(reservoir, steps, seed, self.n_jobs, self.device)
            parameters = trial_data.add_feedback(reservoir)
            folds = Folds(parameters, trial_data, edges, self.n_jobs, self.device)
            return tuning.compute_log_error(evaluate_alpha_path(folds, standardize).errors.min())

        best, _ = run_coordinate_search(
            tuning.ReservoirCandidate(), 2 * tuning.RESERVOIR_MOVES, compute_loss, self.verbose
        )
        return best.build_reservoir(tuning.select_final_dim(data.n_rows), steps.shape[1])

    def _collect_rows(self, parameters: StreamParameters, data: TrainingSequences) -> TrainingSet:
        edges = compute_fold_edges(data.n_rows, 0)
        folds = Folds(parameters, data, edges, self.n_jobs, self.reservoir_.device, store_rows=True)
        X, Y, _ = folds.get_rows()
        return TrainingSet(X, Y.reshape(-1, *self.target_shape_))

    def _fit_linear_readout(
        self,
        parameters: StreamParameters,
        data: TrainingSequences,
        previous_moments: Moments | None,
        is_incremental: bool,
    ) -> None:
        readout: LinearReadout = self.readout_
        alpha, standardize, _ = readout._make_config()
        device = self.reservoir_.device
        fraction = self._check_validation_fraction()
        if alpha is None and previous_moments and data.n_rows < max(previous_moments.weight / 4, 2):
            alpha = readout.alpha_  # so few new rows would not select a better one
        if alpha is None:
            distinct = data.drop_duplicates()
            # The previous moments may include these sequences, as in a second epoch.
            if (previous_moments or distinct is not data) and distinct.n_rows > 1:
                edges = compute_fold_edges(distinct.n_rows, fraction)
                result = evaluate_alpha_path(
                    Folds(parameters, distinct, edges, self.n_jobs, device), standardize
                )
                alpha = result.best_alpha * data.n_rows / distinct.n_rows
        edges = compute_fold_edges(data.n_rows, fraction if alpha is None else 0)
        folds = Folds(
            parameters, data, edges, self.n_jobs, device, previous_moments=previous_moments
        )
        if alpha is None:
            alpha = evaluate_alpha_path(folds, standardize).best_alpha
        readout._fit_sums(folds.compute_sums(), alpha, not self.target_shape_, is_incremental)


def _validate_targets(inputs: Sequences, y: SequenceInput) -> Sequences:
    require_target(y)
    if inputs.is_many and np.iterable(y) and not hasattr(y, "columns") and all(map(np.isscalar, y)):
        raise ValueError(
            "X holds many sequences, so y needs a sequence for each. For a label for "
            "each sequence, use ESNClassifier."
        )
    outputs = convert_to_sequences(y, "y", is_many=inputs.is_many)
    check_aligned(inputs, "X", outputs, "y")
    return outputs
