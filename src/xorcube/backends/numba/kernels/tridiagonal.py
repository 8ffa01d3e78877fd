"""Quadratic forms with the inverses of tridiagonal matrices, which give a ridge's leverages."""

from xorcube.backends.numba.kernels.arithmetic import to_float64, zeros
from xorcube.backends.numba.kernels.jit import ConstDoubles, Doubles, kernel
from xorcube.backends.numba.kernels.tiles import LANES, load_vector, store_tile


@kernel
def compute_inverse_forms(
    vectors: ConstDoubles, multipliers: ConstDoubles, inverse_pivots: ConstDoubles, out: Doubles
) -> None:
    """Write `v @ inv(L @ D @ L.T) @ v` to `out[matrix][lane]`, for each v in `vectors[:, lane]`.

    Each matrix has a row of `multipliers`, which is 0 followed by the subdiagonal of its unit
    bidiagonal L, and a row of `inverse_pivots`, which is the diagonal of `inv(D)`.
    """
    size = vectors.size // LANES
    for matrix in range(multipliers.size // size):
        matrix_multipliers = multipliers[matrix * size :]
        matrix_inverse_pivots = inverse_pivots[matrix * size :]
        solution = to_float64(zeros(1))
        total = to_float64(zeros(1))
        for i in range(size):
            solution = load_vector(vectors, i * LANES) - matrix_multipliers[i] * solution
            total += solution * solution * matrix_inverse_pivots[i]
        store_tile(out, matrix * LANES, 0, total)
