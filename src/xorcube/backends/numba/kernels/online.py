"""Linear readouts in float64: a dot product, and recursive least squares (RLS).

The ridge problem is stored as the row-major factor `[R | Z]`, where `R` is upper triangular and
`R @ coefficients = Z`. Column 0 belongs to the intercept. Each sample is added with Givens
rotations, which are stable at penalties where updating an inverse matrix would drift.
"""

import math

from xorcube.backends.numba.kernels.arithmetic import sum_lanes, to_float64, zeros
from xorcube.backends.numba.kernels.jit import ConstDoubles, Doubles, Floats, inline, subroutine
from xorcube.backends.numba.kernels.tiles import LANES, load_vector

# (factor, feature offsets, square roots of the penalties, row buffer, sample count as a
# one-element array, forgetting factor)
RLSArrays = tuple[Doubles, ConstDoubles, ConstDoubles, Doubles, Doubles, float]


@inline
def compute_dot(coefficients: ConstDoubles, start: int, values: Floats | Doubles) -> float:
    """Return `coefficients[start:] @ values`, summed in float64 in a fixed order."""
    total = to_float64(zeros(1))
    tail_start = values.size & -LANES
    for i in range(0, tail_start, LANES):
        total += load_vector(coefficients, start + i) * to_float64(load_vector(values, i))
    result = sum_lanes(total)
    for i in range(tail_start, values.size):
        result += coefficients[start + i] * values[i]
    return result


@subroutine
def _apply_givens_update(factor: Doubles, row: Doubles, start: int, decay: float) -> None:
    """Rotate `row` into `decay * factor`. `row[:start]` must be zero."""
    for i in range(start, factor.size // row.size):
        upper = factor[i * row.size + i : (i + 1) * row.size]
        lower = row[i:]
        norm = math.hypot(decay * upper[0], lower[0])
        cosine = decay * upper[0] / norm
        sine = lower[0] / norm
        decayed_cosine = decay * cosine
        decayed_sine = decay * sine
        for j in range(upper.size):
            a = upper[j]
            b = lower[j]
            upper[j] = decayed_cosine * a + sine * b
            lower[j] = cosine * b - decayed_sine * a


@subroutine
def update_rls(
    state: RLSArrays, features: Floats, coefficients: Doubles, intercepts: Doubles
) -> None:
    """Add one sample and solve. The caller writes its targets to the end of the row buffer."""
    factor, feature_offsets, penalty_roots, row, sample_count, forgetting_factor = state
    n_features = features.size
    row[0] = 1.0
    for i in range(n_features):
        row[1 + i] = features[i] - feature_offsets[i]
    _apply_givens_update(factor, row, 0, math.sqrt(forgetting_factor))
    if forgetting_factor < 1:
        # Forgetting also decays the penalty, so unexcited directions would diverge. Restore the
        # penalty of one feature per sample, in round-robin order.
        feature = int(sample_count[0]) % n_features
        for i in range(row.size):
            row[i] = 0.0
        row[1 + feature] = penalty_roots[feature] * math.sqrt(1 - forgetting_factor**n_features)
        _apply_givens_update(factor, row, 1 + feature, 1.0)
    sample_count[0] += 1

    # Back substitution.
    for output in range(intercepts.size):
        solution = coefficients[output * n_features : (output + 1) * n_features]
        for i in range(n_features, -1, -1):
            start = i * row.size
            right_side = factor[start + n_features + 1 + output]
            residual = right_side - compute_dot(factor, start + i + 1, solution[i:])
            if i:
                solution[i - 1] = residual / factor[start + i]
            else:
                intercept = residual / factor[0]
                intercepts[output] = intercept - compute_dot(feature_offsets, 0, solution)
