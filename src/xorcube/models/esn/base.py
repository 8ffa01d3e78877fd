"""The base classes of the echo state networks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from xorcube.backends.selection import get_backend
from xorcube.base.components import get_traits, is_native_class
from xorcube.base.meta_estimator import BaseMetaEstimator, clone_sub_estimator
from xorcube.linear.ridge import RidgeReadout
from xorcube.models.esn.readouts import as_linear_readout
from xorcube.reservoir.stream_reservoir import StreamReservoir
from xorcube.utils.parameters import check_n_jobs, check_real, check_verbose
from xorcube.utils.typing import Doubles, Seed


@dataclass(eq=False, repr=False, kw_only=True)
class BaseESN(BaseMetaEstimator):
    """`ESNRegressor` documents the parameters."""

    reservoir: StreamReservoir | None = None
    readout: BaseEstimator | None = None
    warmup: int | None = None
    random_state: Seed = None
    n_jobs: int | None = None
    device: str | None = None
    verbose: bool = False

    _TASK: ClassVar[str] = "regression"

    def _check_parameters(self) -> None:
        check_n_jobs(self.n_jobs)
        get_backend(self.device)
        check_verbose(self.verbose)
        if not isinstance(self.reservoir, StreamReservoir | None):
            raise ValueError(
                f"reservoir must be a StreamReservoir or None, not {self.reservoir!r}."
            )

    def _clone_readout(self, rng: np.random.Generator, has_feedback: bool) -> BaseEstimator:
        readout = RidgeReadout(standardize=False) if self.readout is None else self.readout
        if not (isinstance(readout, BaseEstimator) and hasattr(readout, "predict")):
            raise ValueError(f"readout must be an estimator or None, not {readout!r}.")
        if has_feedback and not get_traits(readout).is_fusable:
            raise ValueError(
                "Outputs are fed back in compiled code, so readout must be a RidgeReadout or a "
                f"CNNRegressor, not {readout!r}."
            )
        cloned = clone_sub_estimator(
            readout,
            rng,
            n_jobs=self.n_jobs,
            device=self.device,
            verbose=self.verbose,
            task=self._TASK,
        )
        if self._TASK == "regression" and is_classifier(cloned):
            raise ValueError(f"readout must be a regressor, not {readout!r}.")
        if self._TASK == "classification" and is_regressor(cloned):
            raise ValueError(f"readout must be a classifier, not {readout!r}.")
        return cloned


@dataclass(eq=False, repr=False, kw_only=True)
class StepwiseESN(BaseESN):
    """An echo state network with a target for each step."""

    validation_fraction: float = 0.2

    def _iter_fitted_estimators(self) -> Iterator[BaseEstimator]:
        yield from super()._iter_fitted_estimators()
        # In a loaded model, the predictor may have its own copy of the readout.
        predictor = vars(self).get("predictor_")
        if predictor and not predictor.is_linear and predictor.readout is not self.readout_:
            yield predictor.readout

    def _check_validation_fraction(self) -> float:
        fraction = check_real("validation_fraction", self.validation_fraction, 0, 0.5)
        unset_names = ["reservoir"] if self.reservoir is None else []
        linear = as_linear_readout(self.readout_)
        if linear and linear._make_config().alpha is None:
            unset_names.append("readout__alpha")
        if unset_names and not fraction:
            raise ValueError(
                f"validation_fraction must be above 0 to select {', '.join(unset_names)}, but is "
                "0. Increase it, or set those parameters."
            )
        return fraction


def draw_reservoir_seed(rng: np.random.Generator) -> int:
    """All candidate reservoirs share one seed, so that a search compares only their parameters."""
    return int(rng.integers(2**63))


def fit_reservoir(
    reservoir: StreamReservoir, steps: Doubles, seed: int, n_jobs: int | None, device: str | None
) -> StreamReservoir:
    """Return a clone, fitted on a sample of validated `steps`."""
    rng = np.random.default_rng(seed)
    reservoir = clone_sub_estimator(reservoir, rng, n_jobs=n_jobs, device=device)
    if reservoir.standardize is None:
        reservoir.standardize = True
    if reservoir.settle is None:
        reservoir.settle = True
    if not is_native_class(type(reservoir)):  # a subclass may override `fit`
        return reservoir.fit(steps)
    reservoir._fit_steps(steps)
    return reservoir
