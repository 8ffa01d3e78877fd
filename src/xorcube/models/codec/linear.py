"""Affine maps, fitted by ridge regression or by principal component analysis."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.extmath import randomized_svd

from xorcube.core.moments import WeightedSamples
from xorcube.linear.alpha_search import select_alpha
from xorcube.linear.solver import RidgePath, solve_ridge
from xorcube.linear.statistics import RunningSums
from xorcube.utils.batching import sample_row_indices
from xorcube.utils.threads import run_interruptible
from xorcube.utils.typing import Array

_TARGET_PROJECTION_COUNT = 16
# Below this fraction of the largest singular value, a component is float32 rounding error.
_SINGULAR_VALUE_CUTOFF = 1e-6


@dataclass(frozen=True)
class AffineMap:
    """`X @ matrix + offset`, in float64."""

    matrix: Array
    offset: Array

    def __call__(self, X: Array) -> Array:
        outputs = np.asarray(X, np.float64) @ self.matrix
        outputs += self.offset
        return outputs

    def iter_estimators(self) -> Iterator[BaseEstimator]:
        yield from ()


def fit_ridge(X: Array, Y: Array, sample_weight: Array | None = None) -> AffineMap:
    """Fit a ridge regression whose alpha minimizes the leave-one-out error over all targets."""
    if sample_weight is None:
        sample_weight = np.ones(len(X))
    # The error on a few random projections of the targets estimates the error on all of them.
    projection_shape = (Y.shape[1], _TARGET_PROJECTION_COUNT)
    projection = np.random.default_rng(0).standard_normal(projection_shape, np.float32)
    search_sums = RunningSums().add_samples(WeightedSamples(X, Y @ projection, sample_weight))
    sums = RunningSums().add_samples(WeightedSamples(X, Y, sample_weight))
    alpha = run_interruptible(
        lambda: select_alpha(RidgePath(search_sums, False), has_classes=False)
    )
    coef, intercept = run_interruptible(lambda: solve_ridge(sums, alpha, standardize=False))
    return AffineMap(np.ascontiguousarray(coef.T), intercept)


def compute_principal_axes(centered: Array, max_count: int, relative_cutoff: float) -> Array:
    """Return the axes whose singular value is at least `relative_cutoff` times the largest."""
    axis_count = min(max_count, *centered.shape)
    _, singular_values, axes = run_interruptible(
        lambda: randomized_svd(centered, axis_count, n_iter=2, random_state=0)
    )
    return axes[singular_values >= relative_cutoff * singular_values[0]]


def fit_component_projection(decoder: AffineMap, codes: Array) -> AffineMap:
    """Return the map from a code to the principal components of `decoder`'s output.

    A code's values are nearly collinear, whereas distances between these components equal
    distances between the decoded samples.
    """
    subsample = codes[sample_row_indices(len(codes))].astype(np.float64)
    mean = subsample.mean(axis=0)
    matrix = np.transpose(run_interruptible(lambda: np.linalg.qr(decoder.matrix.T, "r")))
    _, singular_values, axes = run_interruptible(
        lambda: np.linalg.svd((subsample - mean) @ matrix, full_matrices=False)
    )
    matrix = matrix @ axes[singular_values >= _SINGULAR_VALUE_CUTOFF * singular_values[0]].T
    return AffineMap(matrix, -mean @ matrix)
