"""Quadratic forms with the inverses of tridiagonal matrices."""

import numpy as np

from xorcube.backends.numba.kernels import tridiagonal
from xorcube.backends.numba.kernels.tiles import LANES, round_up
from xorcube.utils.threads import run_tasks
from xorcube.utils.typing import Array, Doubles

_VECTORS_PER_TASK = 4 * LANES


def compute_inverse_forms(vectors: Array, pivots: Doubles, subdiagonals: Doubles) -> Doubles:
    """Return `v @ inv(L @ D @ L.T) @ v` for each matrix and vector: (n_matrices, n_vectors).

    A matrix has a row of `pivots`, the diagonal of D, and one of `subdiagonals`, that of the unit
    bidiagonal L. `vectors` has one in each row, and is read fastest in Fortran order.
    """
    vector_count, size = vectors.shape
    multipliers = np.column_stack([np.zeros(len(pivots)), subdiagonals]).ravel()
    inverse_pivots = (1 / pivots).ravel()
    forms = np.empty((round_up(vector_count, LANES) // LANES, len(pivots), LANES))

    def compute_panels(task_start: int) -> None:
        panel = np.zeros((size, LANES))
        for start in range(task_start, min(task_start + _VECTORS_PER_TASK, vector_count), LANES):
            columns = vectors[start : start + LANES].T
            panel[:, : columns.shape[1]] = columns
            out = forms[start // LANES].ravel()
            tridiagonal.compute_inverse_forms(panel.ravel(), multipliers, inverse_pivots, out)

    task_starts = range(0, vector_count, _VECTORS_PER_TASK)
    run_tasks(compute_panels, task_starts, 3 * vector_count * pivots.size, n_jobs=None)
    return forms.transpose(1, 0, 2).reshape(len(pivots), -1)[:, :vector_count]
