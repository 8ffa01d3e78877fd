"""A ridge's normal equations, in the smaller of their primal and dual forms."""

from collections.abc import Callable

import numpy as np

from xorcube.core.moments import Moments, WeightedSamples
from xorcube.core.scaling import compute_inverse_std
from xorcube.linear.statistics import RunningSums
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.typing import Array

EPSILON = float(np.finfo(np.float64).eps)
# Keeps the coefficient of a constant feature at zero.
_CONSTANT_FEATURE_PENALTY = 1e100
_BATCH_VALUE_COUNT = 1 << 19


def compute_feature_penalties(moments: Moments, alpha: float, standardize: bool) -> Array:
    """Return the terms that the penalty adds to the diagonal of the unscaled Gram matrix."""
    inverse_scale = np.ones(len(moments.gram))
    if standardize:
        inverse_scale = _compute_inverse_scale(
            moments.gram.diagonal(), moments.weight, moments.x_mean
        )
    penalties = np.full(len(inverse_scale), _CONSTANT_FEATURE_PENALTY)
    return np.divide(alpha, inverse_scale**2, out=penalties, where=inverse_scale > 0)


def _compute_inverse_scale(square_sums: Array, total_weight: float, mean: Array) -> Array:
    return compute_inverse_std(np.sqrt(square_sums.clip(0) / total_weight), mean)


class RidgeSystem:
    """`(gram + alpha * I) @ solution = targets`, for centered and optionally scaled features.

    `gram` is the features' Gram matrix, or without moments the samples', which is the dual form.
    """

    def __init__(self, sums: RunningSums, standardize: bool) -> None:
        self.sums = sums
        self.inverse_scale: Array | float = 1.0
        if moments := sums.moments:
            self.x_mean = moments.x_mean
            self.y_mean = moments.y_mean
            self.total_weight = moments.weight
            self.gram = moments.gram
            self.targets = moments.cross
            if standardize:
                scale = _compute_inverse_scale(self.gram.diagonal(), moments.weight, self.x_mean)
                self.gram = np.multiply(self.gram, scale, order="C")
                self.gram *= scale[:, None]
                self.targets = self.targets * scale[:, None]
                self.inverse_scale = scale
        else:
            X, self.targets, self.x_mean, self.y_mean = self.subsample.center_and_weight()
            self.total_weight = self.subsample.weights.sum()
            if standardize:
                square_sums = np.einsum("rf,rf->f", X, X)
                self.inverse_scale = _compute_inverse_scale(
                    square_sums, self.total_weight, self.x_mean
                )
                X *= self.inverse_scale
            self.gram = X @ X.T
            self._dual_samples = X

    @property
    def is_dual(self) -> bool:
        return self.sums.moments is None

    @property
    def subsample(self) -> WeightedSamples:
        assert self.sums.subsample is not None
        return self.sums.subsample

    def scale_samples(self, rows: Array | slice) -> Array:
        """Return `rows` of the subsample's features, centered and scaled but not weighted."""
        scaled = self.subsample.X[rows].astype(np.float64, order="C")
        scaled -= self.x_mean
        scaled *= self.inverse_scale
        return scaled

    def pop_gram(self) -> Array:
        """Remove `gram`, and return it as an array that the caller may overwrite."""
        gram = self.gram
        del self.gram
        return gram.copy() if self.sums.moments and gram is self.sums.moments.gram else gram

    def convert_to_coefficients(self, solution: Array) -> Array:
        """Return the unscaled features' coefficients, of shape (n_targets, n_features)."""
        coef = solution.T @ self._dual_samples if self.is_dual else solution.T
        return np.multiply(coef, self.inverse_scale, order="C")

    def convert_solution(self, solution: Array) -> tuple[Array, Array]:
        """Return the unscaled features' coefficients, and the intercepts."""
        coef = self.convert_to_coefficients(solution)
        return coef, self.y_mean - np.einsum("tf,f->t", coef, self.x_mean)

    def project_samples(
        self, vectors: Array, multiply: Callable[[Array, Array], Array] = np.matmul
    ) -> Array:
        """Return `P @ vectors`, where row i of P represents the subsample's sample i.

        That row is the scaled features, or in the dual form a unit vector over `sqrt(weight)`.
        """
        if self.is_dual:
            return vectors / np.sqrt(self.subsample.weights)[:, None]
        projected = np.empty((len(self.subsample.X), vectors.shape[1]), order="F")
        for rows in iter_row_slices(len(projected), len(vectors), _BATCH_VALUE_COUNT):
            projected[rows] = multiply(self.scale_samples(rows), vectors)
        return projected

    def compute_leverage_complements(self, inverse_diagonal: Array, alpha: Array | float) -> Array:
        """Return `1 - leverage`, from the diagonal of `P @ inv(gram + alpha * I) @ P.T`."""
        weights = self.subsample.weights
        if self.is_dual:
            return weights * (alpha * inverse_diagonal - 1 / self.total_weight)
        return 1 - weights * (inverse_diagonal + 1 / self.total_weight)

    def predict_leave_one_out(
        self, projected_solution: Array, complements: Array, alpha: float, max_eigenvalue: float
    ) -> Array | None:
        """Return the subsample's leave-one-out predictions, or None if rounding dominates them.

        `projected_solution` is from `project_samples`. `max_eigenvalue` may be an upper bound.
        """
        effective_alpha = max(alpha, 1e-13 * max_eigenvalue)
        if complements.min() < 100 * EPSILON * max_eigenvalue / effective_alpha:
            return None
        Y = self.subsample.Y
        if self.is_dual:
            residuals = alpha * projected_solution
        else:
            residuals = Y - self.y_mean - projected_solution
        return Y - residuals / complements[:, None]
