"""A world model's dynamics: functions from a code and an action to the next code."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from sklearn.base import BaseEstimator

from xorcube.backends.numba.limits import is_within_limit
from xorcube.base.meta_estimator import clone_sub_estimator
from xorcube.core.hypercube import MIN_DIM, compute_min_dimension
from xorcube.core.scaling import MAX_VALUE
from xorcube.models.codec.linear import AffineMap, fit_component_projection, fit_ridge
from xorcube.models.codec.regressors import (
    ExecutionParams,
    FittedMap,
    ModelSpec,
    call_regressor,
    has_linear_stage,
)
from xorcube.models.codec.residuals import (
    MAX_COMPONENT_COUNT,
    LinearResidualDecoder,
    fit_residual_ensemble,
)
from xorcube.networks.lcn import LCNRegressor
from xorcube.reservoir.encoder import ReservoirEncoder
from xorcube.utils.batching import iter_row_slices, sample_row_indices
from xorcube.utils.memory import check_memory
from xorcube.utils.typing import Array, Floats

# The number of samples times the number of epochs.
_LCN_TRAINING_BUDGET = 1_500_000
# Codes are linear in the observations if the principal components lose at most this fraction.
_MAX_NONLINEAR_VARIANCE = 1e-3
_BATCH_VALUE_COUNT = 1 << 20
# Steps above this count do not reduce a rollout's batch size further.
_MAX_BATCHED_STEP_COUNT = 32


class EncodedTransitions(NamedTuple):
    """Scaled observations, their codes, action features and the next codes."""

    observations: Array
    codes: Array
    actions: Array
    next_codes: Array


class Dynamics(Protocol):
    """A fitted transition function on validated arrays, with one sample in each row."""

    def embed_actions(self, actions: Array) -> Array:
        """Compute the part of the input that is independent of the code, for all steps at once."""

    def predict_next(self, codes: Array, action_embeddings: Array) -> Array:
        """Return the next codes."""

    def iter_estimators(self) -> Iterator[BaseEstimator]:
        """Yield the fitted estimators that the other methods call."""


@dataclass(frozen=True)
class PrincipalComponentDynamics:
    """Predicts the increment of the observation's principal components.

    The squared error in these components equals that in the observation.
    """

    to_components: AffineMap
    action_scale: float
    increment_model: FittedMap
    to_codes: AffineMap

    def embed_actions(self, actions: Array) -> Array:
        return self.action_scale * actions

    def predict_next(self, codes: Array, action_embeddings: Array) -> Array:
        components = self.to_components(codes)
        inputs = np.concatenate([action_embeddings, components], axis=1)
        return self.to_codes(components + self.increment_model(inputs))

    def iter_estimators(self) -> Iterator[BaseEstimator]:
        return self.increment_model.iter_estimators()


@dataclass(frozen=True)
class HypercubeDynamics:
    """A regressor on a (k+1)-cube, whose halves are the observation's code and the action's."""

    action_reservoir: ReservoirEncoder | None
    action_scale: float
    regressor: BaseEstimator

    def embed_actions(self, actions: Array) -> Array:
        if self.action_reservoir is None:
            return actions
        return self.action_scale * self.action_reservoir._transform_validated(actions)

    def predict_next(self, codes: Array, action_embeddings: Array) -> Array:
        return call_regressor(self.regressor, _pack_hypercube(codes, action_embeddings))

    def iter_estimators(self) -> Iterator[BaseEstimator]:
        if self.action_reservoir is not None:
            yield self.action_reservoir
        yield self.regressor


def fit_dynamics(
    spec: ModelSpec,
    transitions: EncodedTransitions,
    rng: np.random.Generator,
    execution: ExecutionParams,
    verbose: bool,
) -> Dynamics:
    """Fit the dynamics that `spec`, the value of `WorldModel.predictor`, selects."""
    if not has_linear_stage(spec):
        return _fit_hypercube_dynamics(spec, transitions, rng, execution, verbose)
    codes = transitions.codes
    to_components = fit_component_projection(fit_ridge(codes, transitions.observations), codes)
    components = to_components(codes)
    to_codes = fit_ridge(components, codes)
    # A nonlinear encoder's codes have predictive information that the components lack.
    if spec is None and not _preserves_codes(to_components, to_codes, codes):
        return _fit_hypercube_dynamics("lcn", transitions, rng, execution, verbose)

    action_scale = float(components[:, 0].std()) or 1.0
    inputs = np.hstack([action_scale * transitions.actions, components])
    increments = to_components(transitions.next_codes) - components
    linear = fit_ridge(inputs, increments)
    increment_model: FittedMap = linear
    if spec is None:
        selection = np.eye(inputs.shape[1])[:, : transitions.actions.shape[1] + MAX_COMPONENT_COUNT]
        projection = AffineMap(selection, np.zeros(selection.shape[1]))
        ensemble = fit_residual_ensemble(
            linear, projection, inputs, increments, rng, execution, use_lcn=True
        )
        if ensemble is not None:
            increment_model = LinearResidualDecoder(linear, projection, ensemble)
    return PrincipalComponentDynamics(to_components, action_scale, increment_model, to_codes)


def run_rollout(dynamics: Dynamics, start_codes: Floats, plans: Floats) -> Floats:
    """Return the code after each step, of shape (n_starts, n_steps, code_size).

    `plans` has the shape (n_starts, n_steps, n_features), or (1, ...) for one shared plan.
    """
    plan_count, step_count, feature_count = plans.shape
    start_count, code_size = start_codes.shape
    if plan_count not in (1, start_count):
        raise ValueError(f"X has {start_count} rows, but actions has {plan_count}.")
    byte_count = 4 * start_codes.size * step_count
    check_memory(byte_count, f"A rollout of {step_count:,} steps", "Use fewer steps.")
    trajectories = np.empty((start_count, step_count, code_size), np.float32)
    row_size = code_size * min(step_count, _MAX_BATCHED_STEP_COUNT)
    for batch in iter_row_slices(start_count, row_size, _BATCH_VALUE_COUNT):
        codes = start_codes[batch]
        batch_plans = plans if plan_count == 1 else plans[batch]
        actions = batch_plans.reshape(len(batch_plans) * step_count, feature_count)
        embeddings = dynamics.embed_actions(actions)
        embeddings = embeddings.reshape(len(batch_plans), step_count, embeddings.shape[1])
        if len(embeddings) < len(codes):
            embeddings = np.broadcast_to(embeddings, (len(codes), *embeddings.shape[1:]))
        for step in range(step_count):
            next_codes = dynamics.predict_next(codes, embeddings[:, step])
            if not is_within_limit(next_codes, MAX_VALUE):
                max_value = np.abs(next_codes).max()
                raise ValueError(
                    f"The predicted codes overflow at step {step + 1} (max absolute value "
                    f"{max_value:.3g}): the dynamics diverge outside the training range."
                )
            codes = next_codes.astype(np.float32)
            trajectories[batch, step] = codes
    return trajectories


def _preserves_codes(to_components: AffineMap, to_codes: AffineMap, codes: Array) -> bool:
    subsample = codes[sample_row_indices(len(codes))].astype(np.float64)
    error = np.square(to_codes(to_components(subsample)) - subsample).mean()
    return bool(error <= _MAX_NONLINEAR_VARIANCE * subsample.var(axis=0).mean())


def _fit_hypercube_dynamics(
    spec: ModelSpec,
    transitions: EncodedTransitions,
    rng: np.random.Generator,
    execution: ExecutionParams,
    verbose: bool,
) -> HypercubeDynamics:
    _, codes, actions, next_codes = transitions
    k = compute_min_dimension(codes.shape[1])
    feature_count = actions.shape[1]
    if feature_count > 1 << k:
        raise ValueError(
            f"k must be at least {compute_min_dimension(feature_count)} for actions with "
            f"{feature_count} features, not {k}."
        )
    reservoir = None
    action_scale = 0.0
    embeddings = actions
    if feature_count:
        reservoir = clone_sub_estimator(ReservoirEncoder(max(k, MIN_DIM)), rng, **execution)
        action_codes = reservoir.fit(actions)._transform_validated(actions)
        action_scale = float(codes.std() / action_codes.std())
        embeddings = action_scale * action_codes
    template = _make_published_lcn(k, len(codes)) if spec == "lcn" else spec
    regressor = clone_sub_estimator(template, rng, verbose=verbose, **execution)
    regressor.fit(_pack_hypercube(codes, embeddings), next_codes)
    return HypercubeDynamics(reservoir, action_scale, regressor)


def _make_published_lcn(k: int, sample_count: int) -> LCNRegressor:
    epochs = min(max(_LCN_TRAINING_BUDGET // sample_count, 20), 400)
    return LCNRegressor(depth=3 * k, epochs=epochs, learning_rate=0.015, validation_fraction=0)


def _pack_hypercube(codes: Array, action_embeddings: Array) -> Array:
    """Concatenate the two halves. Without actions, each code value is repeated at its antipode."""
    if not action_embeddings.size:
        return np.concatenate([codes, codes[:, ::-1]], axis=1)
    return np.concatenate([codes, action_embeddings[:, : codes.shape[1]]], axis=1)
