"""Closed-loop forecasts from many origins in the validation folds."""

import math
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from xorcube.base.components import TrainingSet, fit_readout
from xorcube.core.sequences import Sequences
from xorcube.core.streams import LinearWeights, StreamParameters, make_segment_table
from xorcube.linear.fitting import RidgeConfig
from xorcube.linear.solver import solve_ridge
from xorcube.models.esn.alpha_search import evaluate_alpha_path
from xorcube.models.esn.folds import Folds
from xorcube.models.esn.predictor import SequencePredictor
from xorcube.models.esn.training_sequences import TrainingSequences
from xorcube.models.forecasting.transform import SeriesTransform
from xorcube.utils.typing import Doubles, Ints

_MAX_DEFAULT_HORIZON = 200
# A back-test forecasts about this many steps in all, within these bounds on its origins.
_TOTAL_STEP_COUNT = 8000
_MIN_ORIGIN_COUNT = 40
_MAX_ORIGIN_COUNT = 256
# Factors on the best one-step penalty. A closed loop often needs a larger one.
_ALPHA_FACTORS = np.array([1e4, 1e2, 1e1, 1, 1e-1])
_GOLDEN_FRACTION = 0.618

type _FoldReadouts = list[LinearWeights] | list[BaseEstimator]


class BacktestResult(NamedTuple):
    alpha: float  # 0 for a readout that is not linear
    errors: Doubles | None  # forecast minus true level: (origin, lead, channel), NaN past a fold
    loss: float  # in the series' units, so that transforms can be compared


class Backtest:
    """Each fold is forecast by a readout that is fitted on the other rows."""

    def __init__(
        self,
        parameters: StreamParameters,
        data: TrainingSequences,
        edges: Ints,
        horizon: int | None,
        n_jobs: int | None,
        device: str | None,
        store_rows: bool = False,
    ) -> None:
        outputs = data.outputs
        max_length = min(np.diff(edges).max(initial=0), data.outputs_after_warmup.lengths.max())
        horizon = max(min(horizon or _MAX_DEFAULT_HORIZON, int(max_length) // 2), 1)
        # A row indexes the steps after the warm-ups, and a position indexes all steps.
        rows = _select_origin_rows(edges, horizon)
        self._fold_indices = edges.searchsorted(rows, "right") - 1
        self._origins = data.find_positions(rows)
        sequence_ends = outputs.offsets[outputs.find_sequence_indices(self._origins) + 1]
        steps_to_fold_end = edges[self._fold_indices + 1] - rows
        steps_to_end = np.minimum(sequence_ends - self._origins, steps_to_fold_end)
        self._lengths = steps_to_end.clip(0, horizon)
        leads = np.arange(self._lengths.max(initial=0))
        # The shape is (origin, lead). A shorter forecast repeats its last position.
        self._positions = self._origins[:, None] + np.minimum(leads, self._lengths[:, None] - 1)
        snapshot_positions = np.union1d(self._origins, outputs.offsets[1:])
        self.folds = Folds(parameters, data, edges, n_jobs, device, snapshot_positions, store_rows)

    def evaluate_ridge(
        self, config: RidgeConfig, transform: SeriesTransform, series: Sequences
    ) -> BacktestResult:
        """Back-test a ridge, at the best of several penalties if `config` has none."""
        folds = self.folds
        if config.alpha is not None:
            sums = map(folds.compute_sums, range(len(folds)))
            readouts = [
                LinearWeights(*solve_ridge(fold_sums, config.alpha, config.standardize))
                for fold_sums in sums
            ]
            return self._evaluate_readouts(config.alpha, readouts, transform, series)
        path_result = evaluate_alpha_path(folds, config.standardize)
        alphas = (path_result.best_alpha * _ALPHA_FACTORS).clip(*path_result.alphas[[-1, 0]])
        results = []
        for alpha in dict.fromkeys(alphas.tolist()):
            readouts = [LinearWeights(*path.solve(alpha)) for path in path_result.paths]
            results.append(self._evaluate_readouts(alpha, readouts, transform, series))
        return min(results, key=lambda result: result.loss)

    def evaluate_estimator(
        self, estimator: BaseEstimator, transform: SeriesTransform, series: Sequences
    ) -> BacktestResult:
        """Back-test clones of an unfitted readout."""
        readouts = [clone(estimator) for _ in range(len(self.folds))]
        for fold, readout in enumerate(readouts):
            X, Y, _ = self.folds.get_rows(fold)
            fit_readout(readout, TrainingSet(X, Y))
        return self._evaluate_readouts(0.0, readouts, transform, series)

    def _evaluate_readouts(
        self, alpha: float, readouts: _FoldReadouts, transform: SeriesTransform, series: Sequences
    ) -> BacktestResult:
        if not readouts:
            return BacktestResult(alpha, None, math.inf)
        actual = series.get_steps(self._positions.ravel()).reshape(*self._positions.shape, -1)
        errors = transform.integrate_steps(
            np.zeros(series.n_channels), self._compute_residuals(readouts)
        )
        forecasts = transform.invert_log(transform.apply_log(actual) + errors)
        return BacktestResult(alpha, errors, _compute_loss(forecasts, actual))

    def _compute_residuals(self, readouts: _FoldReadouts) -> Doubles:
        """Return the errors of the transformed series, as (origin, lead, channel)."""
        folds = self.folds
        data = folds.data
        fold_residuals = []
        for fold, readout in enumerate(readouts):
            is_in_fold = self._fold_indices == fold
            positions = self._positions[is_in_fold]
            starts = np.arange(len(positions)) * positions.shape[1]
            slots = 1 + np.arange(len(starts))
            predictor = SequencePredictor.from_readout(folds.parameters, readout, data)
            residuals = predictor.run_segments(
                folds.iterator.get_snapshots(self._origins[is_in_fold]),
                make_segment_table(starts, starts + self._lengths[is_in_fold], slots),
                data.inputs.get_steps(positions.ravel()),
                None,
                folds.n_jobs,
                device=folds.device,
            )
            residuals -= data.outputs.get_steps(positions.ravel())
            fold_residuals.append(residuals.reshape(*positions.shape, residuals.shape[1]))
        return np.concatenate(fold_residuals)


def _select_origin_rows(edges: Ints, horizon: int) -> Ints:
    """Return rows that are evenly spaced on average, with jitter that avoids aliasing."""
    row_count = int(edges[-1] - edges[0])
    count = np.clip(_TOTAL_STEP_COUNT // horizon, _MIN_ORIGIN_COUNT, _MAX_ORIGIN_COUNT)
    indices = np.arange(min(row_count, count))
    fractions = (indices + indices * _GOLDEN_FRACTION % 1) / max(len(indices), 1)
    return np.unique(edges[0] + (fractions * row_count).astype(np.int64))


def _compute_loss(forecasts: Doubles, actual: Doubles) -> float:
    """Return the mean log RMSE over leads and channels, which is independent of their scales."""
    rmse = np.sqrt(np.nanmean(np.square((forecasts - actual).clip(-1e100, 1e100)), axis=0))
    log_rmse = np.log(rmse + 1e-9 * actual.std(axis=(0, 1)) + 1e-100).mean(axis=1)
    # Short leads have more weight, since their errors are estimated more precisely.
    return float(np.average(log_rmse, weights=1 / np.sqrt(np.arange(1, len(log_rmse) + 1))))
