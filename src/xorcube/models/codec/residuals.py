"""Fit the residuals of a linear map with the networks that reduce the validation error."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from sklearn.base import BaseEstimator

from xorcube.base.search import Move, run_coordinate_search
from xorcube.core.hypercube import assign_columns_to_vertices
from xorcube.linear.rbf import RBFNetwork
from xorcube.models.codec.linear import AffineMap, compute_principal_axes
from xorcube.models.codec.regressors import ExecutionParams, FittedMap, call_regressor
from xorcube.networks.lcn import LCNRegressor
from xorcube.preprocessing.splitting import Split, split_blocks
from xorcube.utils.batching import sample_row_indices
from xorcube.utils.typing import Array, Ints

# The maximum principal components in a network's input and output. It is also the LCN's width.
MAX_COMPONENT_COUNT = 128
MAX_SAMPLE_COUNT = 1 << 15
_MIN_SAMPLE_COUNT = 64
_SEARCH_SAMPLE_COUNT = 700
_VALIDATION_FRACTION = 1 / 6
# The RBF network uses at most this many samples, so refitting on more would gain little.
_SKIP_REFIT_MIN_SAMPLES = 8192
# Below this fraction of the target variance, the residuals are not fitted.
_MIN_RESIDUAL_FRACTION = 1e-5
# The ensemble is discarded unless it removes this fraction of the validation error.
_MIN_ERROR_REDUCTION = 0.03
# A network with a smaller fraction of the ensemble's total weight is dropped, for speed.
_MIN_MEMBER_WEIGHT = 0.15
_LCN_STEP_COUNT = 8000
_LCN_BATCH_SIZE = 64

_RBF_SEARCH_STEPS: list[list[Move]] = [
    [{"whitening": 0.0}, {"whitening": 1.0}],
    [{"gamma": 0.2, "alpha": 0.003}, {"gamma": 5.0}, {"alpha": 1.0}],
    [{"gamma": 0.2, "alpha": 1e-5}, {"alpha": 0.01}],
]


@dataclass(frozen=True)
class RBFParams:
    whitening: float = 0.5
    gamma: float = 1.0
    alpha: float = 0.1


@dataclass(frozen=True)
class RBFResidual:
    """An RBF network on scaled features."""

    input_factors: Array
    network: RBFNetwork

    def __call__(self, features: Array) -> Array:
        return self.network(features * self.input_factors)

    def iter_estimators(self) -> Iterator[BaseEstimator]:
        yield from ()


@dataclass(frozen=True)
class LCNResidual:
    """An LCN on scaled features. `column_indices` has the feature of each vertex."""

    input_factors: Array
    column_indices: Array
    network: LCNRegressor
    output_factors: Array

    def __call__(self, features: Array) -> Array:
        fields = _pack_features(features, self.input_factors, self.column_indices)
        return call_regressor(self.network, fields) / self.output_factors

    def iter_estimators(self) -> Iterator[BaseEstimator]:
        yield self.network


@dataclass(frozen=True)
class ResidualEnsemble:
    """A weighted sum of networks, whose outputs are coordinates along the residuals' `axes`."""

    members: list[tuple[float, FittedMap]]
    axes: Array

    def __call__(self, features: Array) -> Array:
        return sum(weight * member(features) for weight, member in self.members) @ self.axes

    def iter_estimators(self) -> Iterator[BaseEstimator]:
        for _, member in self.members:
            yield from member.iter_estimators()


@dataclass(frozen=True)
class LinearResidualDecoder:
    """`linear(X) + residual(projection(X))`."""

    linear: AffineMap
    projection: AffineMap
    residual: FittedMap

    def __call__(self, X: Array) -> Array:
        outputs = self.linear(X)
        outputs += self.residual(self.projection(X))
        return outputs

    def iter_estimators(self) -> Iterator[BaseEstimator]:
        return self.residual.iter_estimators()


def fit_residual_ensemble(
    linear: AffineMap,
    projection: AffineMap,
    X: Array,
    Y: Array,
    rng: np.random.Generator,
    execution: ExecutionParams,
    *,
    use_lcn: bool,
) -> ResidualEnsemble | None:
    """Fit `Y - linear(X)` from `projection(X)`. Return None if no network reduces the error."""
    if len(X) < _MIN_SAMPLE_COUNT or _is_exact_fit(linear, X, Y):
        return None
    indices = sample_row_indices(len(X), MAX_SAMPLE_COUNT)
    features = projection(X[indices])
    axes, targets = _project_residuals(linear, X, Y, indices)
    split = split_blocks(np.arange(len(features)), _VALIDATION_FRACTION, rng)
    if not (np.square(targets[split.test]).sum() and features.std(axis=0).any()):
        return None

    trainer = _MemberTrainer(features, targets, rng, execution)
    params = trainer.search_rbf_params(split)
    fit_functions = [trainer.fit_rbf]
    if use_lcn:
        fit_functions.append(trainer.fit_lcn)
    candidates = [fit_member(split.train, params) for fit_member in fit_functions]
    weights = _fit_member_weights(candidates, features[split.test], targets[split.test])
    if not weights:
        return None
    if len(split.train) < _SKIP_REFIT_MIN_SAMPLES:
        for index in weights:
            candidates[index] = fit_functions[index](np.arange(len(features)), params)
    members = [(weight, candidates[index]) for index, weight in weights.items()]
    return ResidualEnsemble(members, axes)


@dataclass(frozen=True)
class _MemberTrainer:
    """Fits the ensemble's networks on subsets of `features` and `targets`."""

    features: Array
    targets: Array
    rng: np.random.Generator
    execution: ExecutionParams

    def search_rbf_params(self, split: Split) -> RBFParams:
        train = split.train[sample_row_indices(len(split.train), _SEARCH_SAMPLE_COUNT)]
        validation = split.test[sample_row_indices(len(split.test), _SEARCH_SAMPLE_COUNT)]

        def compute_loss(params: RBFParams) -> float:
            factors = self._compute_rbf_factors(params)
            network = RBFNetwork.fit_on_samples(
                self.features[train] * factors, self.targets[train], params.alpha
            )
            errors = network(self.features[validation] * factors) - self.targets[validation]
            return math.log(np.square(errors).sum() + 1e-300)

        params, _ = run_coordinate_search(
            RBFParams(), _RBF_SEARCH_STEPS, compute_loss, verbose=False
        )
        return params

    def fit_rbf(self, indices: Ints, params: RBFParams) -> FittedMap:
        indices = indices[sample_row_indices(len(indices), _SKIP_REFIT_MIN_SAMPLES)]
        factors = self._compute_rbf_factors(params)
        network = RBFNetwork.fit(
            self.features[indices] * factors, self.targets[indices], params.alpha, self.rng
        )
        return RBFResidual(factors, network)

    def fit_lcn(self, indices: Ints, params: RBFParams) -> FittedMap:
        feature_count = self.features.shape[1]
        vertex_count = max(feature_count, MAX_COMPONENT_COUNT)
        column_indices = assign_columns_to_vertices(feature_count, vertex_count, self.rng)
        input_factors = _compute_whitening_factors(self.features, max(params.whitening, 0.5))
        targets = self.targets[indices]
        output_factors = 2 * _compute_whitening_factors(targets, 0.25)
        epochs = math.ceil(_LCN_STEP_COUNT * _LCN_BATCH_SIZE / len(indices))
        network = LCNRegressor(
            span=8,
            epochs=min(max(epochs, 20), 200),
            batch_size=_LCN_BATCH_SIZE,
            learning_rate=0.02,
            weight_decay=min(600 / len(indices), 0.6),
            validation_fraction=0,
            standardize=False,
            random_state=int(self.rng.integers(2**31)),
            **self.execution,
        )
        fields = _pack_features(self.features[indices], input_factors, column_indices)
        network.fit(fields, targets * output_factors)
        return LCNResidual(input_factors, column_indices, network, output_factors)

    def _compute_rbf_factors(self, params: RBFParams) -> Array:
        factors = _compute_whitening_factors(self.features, params.whitening)
        return factors * math.sqrt(params.gamma / self.features.shape[1])


def _is_exact_fit(linear: AffineMap, X: Array, Y: Array) -> bool:
    indices = sample_row_indices(len(X), 512)
    error = np.square(Y[indices] - linear(X[indices])).mean()
    variance = Y[indices].var(axis=0, dtype=np.float64).mean()
    return bool(error <= _MIN_RESIDUAL_FRACTION * variance)


def _project_residuals(linear: AffineMap, X: Array, Y: Array, indices: Ints) -> tuple[Array, Array]:
    """Return the principal axes of the residuals at `indices`, and their coordinates on those."""

    def compute_residuals(batch: Ints) -> Array:
        return Y[batch] - linear(X[batch])

    subsample = indices[sample_row_indices(len(indices))]
    axes = compute_principal_axes(compute_residuals(subsample), MAX_COMPONENT_COUNT, 0.01)
    batches = np.array_split(indices, 1 + len(indices) // 2048)
    return axes, np.concatenate([compute_residuals(batch) @ axes.T for batch in batches])


def _fit_member_weights(
    candidates: list[FittedMap], features: Array, targets: Array
) -> dict[int, float]:
    """Return the weight of each selected candidate by index, from nonnegative least squares."""
    predictions = np.array([candidate(features).ravel() for candidate in candidates]).T
    weights, error_norm = nnls(predictions, targets.ravel())
    if error_norm**2 > (1 - _MIN_ERROR_REDUCTION) * np.square(targets).sum():
        return {}
    selected = np.flatnonzero(weights >= _MIN_MEMBER_WEIGHT * weights.sum())
    weights *= min(weights.sum(), 1) / weights[selected].sum()
    return {int(index): float(weights[index]) for index in selected}


def _compute_whitening_factors(X: Array, exponent: float) -> Array:
    """Return column factors proportional to `std**-exponent` that give a mean variance of 1."""
    std = X.std(axis=0)
    factors = (std + 1e-4 * std.max()) ** -exponent
    return factors / np.sqrt(np.mean(np.square(factors * std)))


def _pack_features(features: Array, factors: Array, column_indices: Array) -> Array:
    return (features * factors).astype(np.float32).take(column_indices, axis=1)
