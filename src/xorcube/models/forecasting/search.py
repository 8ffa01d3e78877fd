"""Back-test candidates on a small hypercube, and then the best of them at full size."""

from dataclasses import dataclass
from typing import NamedTuple

from sklearn.base import BaseEstimator

from xorcube.base.search import run_coordinate_search
from xorcube.linear.fitting import RidgeConfig
from xorcube.models.esn import tuning
from xorcube.models.esn.base import fit_reservoir
from xorcube.models.esn.folds import Folds, compute_fold_edges
from xorcube.models.esn.readouts import as_linear_readout, select_search_config
from xorcube.models.forecasting.backtest import Backtest, BacktestResult
from xorcube.models.forecasting.candidates import CandidateGenerator, ForecastCandidate
from xorcube.models.forecasting.transform import SeriesTransform
from xorcube.reservoir.stream_reservoir import StreamReservoir

_MAX_LOG_LOSS_INCREASE = 0.3
# Enough to compare transforms, when the user has given the reservoir.
_TRANSFORM_TRIAL_DIM = 6


class Trial(NamedTuple):
    transform: SeriesTransform
    reservoir: StreamReservoir
    folds: Folds
    result: BacktestResult


@dataclass(frozen=True)
class CandidateSearch:
    generator: CandidateGenerator
    validation_fraction: float
    horizon: int | None
    seed: int
    n_jobs: int | None
    device: str | None

    def find_best_trial(
        self, reservoir: StreamReservoir | None, readout: BaseEstimator, verbose: bool
    ) -> Trial:
        """Search with a ridge on small reservoirs, and then back-test `readout` on all rows."""
        row_count = self.generator.n_rows
        trial_dim = _TRANSFORM_TRIAL_DIM if reservoir else tuning.select_trial_dim(row_count)
        search_config = select_search_config(readout)

        def compute_loss(candidate: ForecastCandidate) -> float:
            trial = self._run_trial(
                candidate, trial_dim, search_config, tuning.MAX_TRIAL_STEP_COUNT
            )
            return trial.result.loss + candidate.penalty

        start, move_groups = self.generator.define_search(includes_reservoir=reservoir is None)
        if not self.validation_fraction:
            move_groups = []
        candidate, search_loss = run_coordinate_search(start, move_groups, compute_loss, verbose)

        linear = as_linear_readout(readout)
        final_readout = linear._make_config() if linear else readout
        if reservoir is not None:
            return self._run_trial(candidate, reservoir, final_readout)
        large = self._run_trial(candidate, tuning.select_final_dim(row_count), final_readout)
        # A larger hypercube fits more closely, which sometimes makes the closed loop unstable.
        if large.result.loss + candidate.penalty > search_loss + _MAX_LOG_LOSS_INCREASE:
            small = self._run_trial(candidate, trial_dim, final_readout)
            return min(large, small, key=lambda trial: trial.result.loss)
        return large

    def _run_trial(
        self,
        candidate: ForecastCandidate,
        reservoir_or_dim: StreamReservoir | int,
        readout: RidgeConfig | BaseEstimator,
        max_row_count: int | None = None,
    ) -> Trial:
        """Back-test `candidate`. Given a dimension, it builds its own reservoir."""
        transform, data = self.generator.prepare_data(candidate)
        if max_row_count:
            data = data.select_last_rows(max_row_count)
        steps = data.sample_channels()
        reservoir = reservoir_or_dim
        if isinstance(reservoir, int):
            reservoir = candidate.build_reservoir(reservoir, steps.shape[1])
        reservoir = fit_reservoir(reservoir, steps, self.seed, self.n_jobs, self.device)
        parameters = data.add_feedback(reservoir)
        series = self.generator.series.select_last_steps(data.outputs.n_steps)
        if isinstance(readout, RidgeConfig):
            edges = compute_fold_edges(data.n_rows, self.validation_fraction)
            backtest = Backtest(
                parameters, data, edges, self.horizon, self.n_jobs, reservoir.device
            )
            result = backtest.evaluate_ridge(readout, transform, series)
        else:
            edges = compute_fold_edges(data.n_rows, self.validation_fraction, max_fold_count=1)
            backtest = Backtest(
                parameters,
                data,
                edges,
                self.horizon,
                self.n_jobs,
                reservoir.device,
                store_rows=True,
            )
            result = backtest.evaluate_estimator(readout, transform, series)
        return Trial(transform, reservoir, backtest.folds, result)
