"""The interface of decoders and dynamics, and the adapter from a regressor to that interface."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, TypedDict

from sklearn.base import BaseEstimator

from xorcube.base.components import adapt_readout
from xorcube.utils.typing import Array

# The value of `FaceCodec.decoder` or `WorldModel.predictor`.
type ModelSpec = str | BaseEstimator | None


class ExecutionParams(TypedDict):
    """The parameters that an estimator passes to every sub-estimator."""

    n_jobs: int | None
    device: str | None


class FittedMap(Protocol):
    """A fitted function from validated (n_samples, n_inputs) to (n_samples, n_outputs)."""

    def __call__(self, X: Array, /) -> Array: ...

    def iter_estimators(self) -> Iterator[BaseEstimator]:
        """Yield the fitted estimators that this function calls."""


@dataclass(frozen=True)
class ScaledInputRegressor:
    """`regressor.predict(input_factor * X)`."""

    input_factor: float
    regressor: BaseEstimator

    def __call__(self, X: Array) -> Array:
        return call_regressor(self.regressor, self.input_factor * X)

    def iter_estimators(self) -> Iterator[BaseEstimator]:
        yield self.regressor


def call_regressor(regressor: BaseEstimator, X: Array) -> Array:
    """Return the predictions for a validated `X`, of shape (n_samples, n_outputs)."""
    return adapt_readout(regressor)._predict_validated(X).reshape(len(X), -1)


def check_model_spec(name: str, spec: object) -> None:
    if spec is None or (isinstance(spec, str) and spec in ("linear", "lcn")):
        return
    if isinstance(spec, type) or not (hasattr(spec, "fit") and hasattr(spec, "predict")):
        raise ValueError(
            f"{name} must be None, 'linear', 'lcn' or a regressor instance such as "
            f"LCNRegressor(), not {spec!r}."
        )


def has_linear_stage(spec: ModelSpec) -> bool:
    """Whether the model starts with ridge regression, which requires a nearly linear encoder."""
    return spec is None or spec == "linear"
