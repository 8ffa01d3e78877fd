"""Fit a decoder: a function from the codes of one face to scaled samples."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from xorcube.base.meta_estimator import clone_sub_estimator
from xorcube.core.moments import WeightedSamples
from xorcube.core.scaling import round_outward
from xorcube.models.codec.linear import AffineMap, fit_component_projection, fit_ridge
from xorcube.models.codec.regressors import (
    ExecutionParams,
    FittedMap,
    ModelSpec,
    ScaledInputRegressor,
    has_linear_stage,
)
from xorcube.models.codec.residuals import (
    MAX_COMPONENT_COUNT,
    MAX_SAMPLE_COUNT,
    LinearResidualDecoder,
    fit_residual_ensemble,
)
from xorcube.networks.lcn import LCNRegressor
from xorcube.preprocessing.duplicates import find_duplicate_groups
from xorcube.utils.batching import sample_row_indices
from xorcube.utils.out_of_core import take_rows
from xorcube.utils.typing import Array

# As a fraction of the norm of the features' standard deviations.
_ATTENUATION_DISTANCE = 0.2
_SMALLER_FACE_SAMPLE_COUNT = 4096
_PUBLISHED_BATCH_SIZE = 1024
_PUBLISHED_EPOCHS = 400


@dataclass(frozen=True)
class RangeAttenuatedDecoder:
    """Attenuate the residual network's output outside [`low`, `high`].

    Its weight is 0.5 at `distance` from that range.
    """

    residual: FittedMap
    low: Array
    high: Array
    distance: float

    def __call__(self, features: Array) -> Array:
        squared_distances = np.square(features - features.clip(self.low, self.high)).sum(axis=1)
        return self.residual(features) / (1 + squared_distances / self.distance**2)[:, None]

    def iter_estimators(self) -> Iterator[BaseEstimator]:
        return self.residual.iter_estimators()


@dataclass(frozen=True)
class DecoderTrainer:
    """Fits the decoders that `spec` selects. A face's random numbers depend only on `seed` and `k`.

    In each method, `codes` may be longer than the face, and `targets` are the scaled samples.
    """

    spec: ModelSpec
    dim: int
    seed: int
    execution: ExecutionParams

    def fit_all_faces(
        self, codes: Array, targets: Array, max_k: int
    ) -> Iterator[tuple[int, FittedMap]]:
        """Yield the full decoder for `max_k`, then a closed-form one for each smaller `k`."""
        yield max_k, self.fit_decoder(codes, targets, max_k)
        indices = sample_row_indices(len(codes), max(_SMALLER_FACE_SAMPLE_COUNT, 4 << max_k))
        subsample = _merge_duplicates(codes[indices], targets[indices])
        for k in range(max_k - 1, 0, -1):
            yield k, self._fit_ridge_decoder(subsample, k, use_lcn=False)

    def fit_decoder(self, codes: Array, targets: Array, k: int) -> FittedMap:
        if has_linear_stage(self.spec):
            return self._fit_ridge_decoder(_merge_duplicates(codes, targets), k, use_lcn=True)
        template = _make_published_lcn(self.dim, len(codes)) if self.spec == "lcn" else self.spec
        regressor = clone_sub_estimator(template, self._make_rng(k), **self.execution)
        codes = _take_face(codes, k)
        input_factor = 1 / (float(np.abs(codes).max()) or 1.0)
        return ScaledInputRegressor(input_factor, regressor.fit(input_factor * codes, targets))

    def _fit_ridge_decoder(self, samples: WeightedSamples, k: int, use_lcn: bool) -> FittedMap:
        """Fit a ridge regression. The default decoder adds residual networks if they help."""
        codes = _take_face(samples.X, k)
        linear = fit_ridge(codes, samples.Y, samples.weights)
        if self.spec is not None:
            return linear
        components = fit_component_projection(linear, codes)
        projection = AffineMap(
            components.matrix[:, :MAX_COMPONENT_COUNT].copy(),
            components.offset[:MAX_COMPONENT_COUNT],
        )
        ensemble = fit_residual_ensemble(
            linear, projection, codes, samples.Y, self._make_rng(k), self.execution, use_lcn=use_lcn
        )
        if ensemble is None:
            return linear
        features = projection(codes[sample_row_indices(len(codes), MAX_SAMPLE_COUNT)])
        low, high = round_outward(features.min(axis=0), features.max(axis=0))
        distance = _ATTENUATION_DISTANCE * float(np.linalg.norm(features.std(axis=0)))
        residual = RangeAttenuatedDecoder(ensemble, low, high, distance)
        return LinearResidualDecoder(linear, projection, residual)

    def _make_rng(self, k: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, k])


def _take_face(codes: Array, k: int) -> Array:
    return np.ascontiguousarray(codes[:, : 1 << k])


def _merge_duplicates(codes: Array, targets: Array) -> WeightedSamples:
    """Keep one sample of each group of duplicate `targets`, weighted by the group's size.

    A duplicate in the validation set would favor a decoder that memorizes the training set.
    """
    first_indices, counts = np.unique(find_duplicate_groups(targets), return_counts=True)
    if len(first_indices) < len(codes):
        codes = take_rows(codes, first_indices)
        targets = take_rows(targets, first_indices)
    return WeightedSamples(codes, targets, counts.astype(np.float64))


def _make_published_lcn(dim: int, sample_count: int) -> LCNRegressor:
    """Return the published LCN. More samples than one batch reduce the number of epochs."""
    epochs = _PUBLISHED_EPOCHS * _PUBLISHED_BATCH_SIZE // sample_count
    return LCNRegressor(
        dim=dim,
        depth=3 * dim,
        span=5,
        bias=False,
        epochs=min(max(epochs, 20), _PUBLISHED_EPOCHS),
        batch_size=_PUBLISHED_BATCH_SIZE,
        learning_rate=0.03,
        rate_floor=0.05,
        weight_decay=0,
        standardize=False,
    )
