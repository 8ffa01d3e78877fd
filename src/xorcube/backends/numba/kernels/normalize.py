"""The normalization of a power iteration's state."""

import numpy as np

from xorcube.backends.numba.kernels.arithmetic import select_greater, sum_lanes, to_float64, zeros
from xorcube.backends.numba.kernels.jit import Floats, kernel
from xorcube.backends.numba.kernels.tiles import LANES, load_vector, store_tile


@kernel
def normalize_state(state: Floats) -> float:
    """Divide `state`, of whole blocks, by its mean magnitude, and return that."""
    sums = to_float64(zeros(1))
    for i in range(0, state.size, LANES):
        values = load_vector(state, i)
        sums += to_float64(select_greater(values, 0.0, values, 0.0 - values))
    norm = np.float32(sum_lanes(sums) / state.size)
    for i in range(0, state.size, LANES):
        store_tile(state, i, 0, load_vector(state, i) / norm)
    return float(norm)
