"""A ridge's path from a tridiagonal reduction, which is cheaper than an eigendecomposition."""

from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgError, eigvalsh_tridiagonal, lapack

from xorcube.backends.numba.tridiagonal import compute_inverse_forms
from xorcube.linear.householder import reduce_to_tridiagonal
from xorcube.linear.lapack import multiply_matrices
from xorcube.linear.paths import BasePath
from xorcube.linear.statistics import RunningSums
from xorcube.linear.system import RidgeSystem
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.typing import Array

# `1 - leverage` is a difference, from 1 in the primal form and from the sample's fraction of the
# total weight in the dual. Beyond these limits, float32 loses too many digits to cancellation.
_MIN_FLOAT32_COMPLEMENT = 0.01
_MAX_FLOAT32_WEIGHT_FRACTION = 0.01


class TridiagonalPath(BasePath):
    """`gram = Q @ T @ Q.T`, for an orthogonal Q and a tridiagonal T, which is cheap to shift.

    The penalties must be from the default grid.
    """

    def __init__(self, sums: RunningSums, standardize: bool) -> None:
        """Raise LinAlgError if rounding errors in the Gram matrix exceed the smallest penalty."""
        self._system = RidgeSystem(sums, standardize)
        diagonal, subdiagonal, self._basis = reduce_to_tridiagonal(self._system.pop_gram())
        self._max_eigenvalue = _compute_max_eigenvalue(diagonal, subdiagonal) or 1.0
        target_rows = np.array(self._system.targets.T, order="F")
        self._rotated_targets = self._basis.rotate_rows(target_rows).T

        # The factorization `T + alpha * I = L @ D @ L.T`, in a row for each penalty.
        self._alphas = self.make_alpha_grid()
        factors = [lapack.dpttrf(diagonal + alpha, subdiagonal) for alpha in self._alphas]
        self._pivots, self._subdiagonals, error_codes = map(np.array, zip(*factors, strict=True))
        if error_codes.any():
            raise LinAlgError("The penalized Gram matrix is not positive definite.")

    def _solve_system(self, alphas: Array, target_columns: slice) -> Array:
        targets = self._rotated_targets[:, target_columns]
        solutions = [
            lapack.dpttrs(self._pivots[index], self._subdiagonals[index], targets)[0]
            for index in self._find_indices(alphas)
        ]
        return self._basis.rotate_rows(np.asfortranarray(np.hstack(solutions).T), inverse=True).T

    def _compute_leverage_complements(self, alphas: Array) -> Array:
        return self._leverage_complements[self._find_indices(alphas)]

    def _multiply_matrices(self, left: Array, right: Array) -> Array:
        return multiply_matrices(left, right)

    def _find_indices(self, alphas: Array) -> list[int]:
        return [self._alphas.tolist().index(alpha) for alpha in alphas]

    @cached_property
    def _leverage_complements(self) -> Array:
        """Rotating the samples is most of the work, and rarely needs more than float32."""
        system = self._system
        forms = self._compute_dual_forms() if system.is_dual else self._compute_primal_forms()
        return system.compute_leverage_complements(forms, self._alphas[:, None])

    def _compute_dual_forms(self) -> Array:
        weights = self.subsample.weights
        forms = self._compute_forms(self._basis.to_float32())
        inexact = np.flatnonzero(weights > _MAX_FLOAT32_WEIGHT_FRACTION * weights.sum())
        if len(inexact):
            unit_rows = np.equal.outer(inexact, np.arange(len(weights))).astype(float, order="F")
            forms[:, inexact] = self._compute_forms(self._basis.rotate_rows(unit_rows))
        return forms / weights

    def _compute_primal_forms(self) -> Array:
        system = self._system
        scale = np.sqrt(self._max_eigenvalue / system.total_weight)  # for the range of float32
        samples = np.empty(self.subsample.X.shape, np.float32, order="F")
        for rows in iter_row_slices(*samples.shape):
            samples[rows] = system.scale_samples(rows) / scale
        forms = scale**2 * self._compute_forms(self._basis.rotate_rows(samples))
        min_complements = system.compute_leverage_complements(forms[-1], self._alphas[-1])
        inexact = np.flatnonzero(min_complements < _MIN_FLOAT32_COMPLEMENT)
        if len(inexact):
            exact_samples = np.asfortranarray(system.scale_samples(inexact))
            forms[:, inexact] = self._compute_forms(self._basis.rotate_rows(exact_samples))
        return forms

    def _compute_forms(self, rows: Array) -> Array:
        """Return `row @ inv(T + alpha * I) @ row`, of shape (n_alphas, n_rows)."""
        return compute_inverse_forms(rows, self._pivots, self._subdiagonals)


def _compute_max_eigenvalue(diagonal: Array, subdiagonal: Array) -> float:
    scale = diagonal.max() or 1.0  # bisection squares the subdiagonal, which could underflow
    last = len(diagonal) - 1
    [eigenvalue] = eigvalsh_tridiagonal(diagonal / scale, subdiagonal / scale, "i", (last, last))
    return float(scale * eigenvalue)
