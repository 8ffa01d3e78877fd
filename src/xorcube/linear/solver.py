"""Solve a ridge for one penalty by Cholesky factorization, or for all by eigendecomposition."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from xorcube.linear.lapack import call_lapack, multiply_matrices
from xorcube.linear.paths import BasePath
from xorcube.linear.statistics import RunningSums
from xorcube.linear.system import EPSILON, RidgeSystem
from xorcube.utils.typing import Array

# Up to this size, the unblocked Cholesky routine takes a few milliseconds. The blocked one wakes
# BLAS threads, which then spin for 0.1 s and slow the kernels that follow.
_MAX_UNBLOCKED_SIZE = 640


def solve_ridge(sums: RunningSums, alpha: float, standardize: bool) -> tuple[Array, Array]:
    """As `RidgePath.solve`, but ten times as fast where a Cholesky factorization is accurate."""
    factor = factorize_ridge(sums, alpha, standardize)
    return factor.solve() if factor else RidgePath(sums, standardize).solve(alpha)


class RidgeFactor:
    """The lower Cholesky factor of a system's `gram + alpha * I`."""

    def __init__(self, system: RidgeSystem, alpha: float, lower: Array, gram_trace: float) -> None:
        self._system = system
        self._alpha = alpha
        self._lower = lower
        self._gram_trace = gram_trace
        self._solution, _ = lapack.dpotrs(lower, system.targets, lower=True)

    def solve(self) -> tuple[Array, Array]:
        """As `BasePath.solve`."""
        return self._system.convert_solution(self._solution)

    def predict_leave_one_out(self) -> Array | None:
        """As `RidgeSystem.predict_leave_one_out`."""
        system = self._system
        size = len(self._lower)
        if system.is_dual:
            inverse = np.triu(self._lower.T).T
            call_lapack("dtrtri", "L", "N", size, inverse, size)
            diagonal = np.einsum("ij,ij->j", inverse, inverse) / system.subsample.weights
        else:
            whitened = system.scale_samples(slice(None)).T
            count = whitened.shape[1]
            call_lapack("dtrtrs", "L", "N", "N", size, count, self._lower, size, whitened, size)
            diagonal = np.einsum("ij,ij->j", whitened, whitened)
        complements = system.compute_leverage_complements(diagonal, self._alpha)
        projected = system.project_samples(self._solution, multiply_matrices)
        return system.predict_leave_one_out(
            projected, complements, self._alpha, self._gram_trace or 1.0
        )


def factorize_ridge(sums: RunningSums, alpha: float, standardize: bool) -> RidgeFactor | None:
    """Return None if `alpha` is below the rounding error, which only `RidgePath` truncates."""
    system = RidgeSystem(sums, standardize)
    gram = system.pop_gram()
    trace = gram.trace()
    # The dual matrix is singular, since the samples are centered, and so needs a wider margin.
    if alpha <= EPSILON * trace * (100 if system.is_dual else 1 / 64):
        return None
    size = len(gram)
    gram.flat[:: size + 1] += alpha
    routine = "dpotf2" if size <= _MAX_UNBLOCKED_SIZE else "dpotrf"
    is_indefinite = call_lapack(routine, "L", size, gram.T, size) > 0
    return None if is_indefinite else RidgeFactor(system, alpha, gram.T, trace)


class RidgePath(BasePath):
    """An eigendecomposition, which serves any penalty, including 0.

    A solution is `eigenvectors @ (targets / (eigenvalues + alpha))`, with the targets projected on
    the eigenvectors.
    """

    def __init__(self, sums: RunningSums, standardize: bool) -> None:
        self._system = RidgeSystem(sums, standardize)
        eigenvalues, self._eigenvectors = np.linalg.eigh(self._system.pop_gram())
        self._eigenvalues = eigenvalues.clip(0)
        self._max_eigenvalue = float(self._eigenvalues[-1]) or 1.0
        self._projected_targets = self._eigenvectors.T @ self._system.targets

    def _solve_system(self, alphas: Array, target_columns: slice) -> Array:
        inverses = self._invert_eigenvalues(alphas).T
        coordinates = inverses[:, :, None] * self._projected_targets[:, None, target_columns]
        return self._eigenvectors @ coordinates.reshape(len(coordinates), -1)

    def _compute_leverage_complements(self, alphas: Array) -> Array:
        diagonals = self._invert_eigenvalues(alphas) @ self._squared_projections.T
        return self._system.compute_leverage_complements(diagonals, alphas[:, None])

    @cached_property
    def _squared_projections(self) -> Array:
        projected = self._system.project_samples(self._eigenvectors)
        return np.square(projected, out=projected)

    def _invert_eigenvalues(self, alphas: Array) -> Array:
        """Return `1 / (eigenvalues + alpha)` in a row for each alpha, or the pseudoinverse."""
        shifted = self._eigenvalues + alphas[:, None]
        resolution = EPSILON * self._max_eigenvalue
        is_resolved = (shifted > 100 * resolution) | (alphas[:, None] > resolution)
        return np.divide(1, shifted, out=np.zeros_like(shifted), where=is_resolved)
