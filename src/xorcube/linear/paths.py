"""A ridge's solutions and leave-one-out predictions for many penalties, from one decomposition."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from xorcube.core.moments import WeightedSamples
from xorcube.linear.system import RidgeSystem
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.typing import Array

_BATCH_VALUE_COUNT = 1 << 21


class BasePath(ABC):
    _system: RidgeSystem
    _max_eigenvalue: float

    @property
    def subsample(self) -> WeightedSamples:
        return self._system.subsample

    def make_alpha_grid(self, decade_count: int = 12) -> Array:
        """Return penalties from one decade above the largest eigenvalue to `decade_count` below.

        Float64 resolves leave-one-out predictions over 12 decades, and solutions over 15.
        """
        return self._max_eigenvalue * np.logspace(1, -decade_count, 2 * decade_count + 3)

    def solve(self, alpha: float) -> tuple[Array, Array]:
        """Return the unscaled features' coefficients, (n_targets, n_features), and intercepts."""
        return self._system.convert_solution(self._solve_system(np.array([alpha]), slice(None)))

    def predict_for_alphas(self, X: Array, alphas: Array, target_columns: slice) -> Array:
        """Return predictions of shape (n_samples, n_alphas, n_selected_targets)."""
        system = self._system
        coef = system.convert_to_coefficients(self._solve_system(alphas, target_columns))
        centered = (X - system.x_mean) @ coef.T
        return centered.reshape(len(X), len(alphas), -1) + system.y_mean[target_columns]

    def iter_leave_one_out(self, alphas: Array) -> Iterator[Array | None]:
        """Yield `RidgeSystem.predict_leave_one_out` for each of `alphas`."""
        system = self._system
        for batch in iter_row_slices(len(alphas), self.subsample.Y.size, _BATCH_VALUE_COUNT):
            solutions = self._solve_system(alphas[batch], slice(None))
            projected = system.project_samples(solutions, self._multiply_matrices)
            complements = self._compute_leverage_complements(alphas[batch])
            for index, columns in enumerate(np.hsplit(projected, len(complements))):
                yield system.predict_leave_one_out(
                    columns, complements[index], alphas[batch][index], self._max_eigenvalue
                )

    @abstractmethod
    def _solve_system(self, alphas: Array, target_columns: slice) -> Array:
        """Return the solutions side by side, of shape (size, n_alphas * n_selected_targets)."""

    @abstractmethod
    def _compute_leverage_complements(self, alphas: Array) -> Array:
        """Return `1 - leverage` for the subsample, of shape (n_alphas, n_samples)."""

    def _multiply_matrices(self, left: Array, right: Array) -> Array:
        return left @ right
