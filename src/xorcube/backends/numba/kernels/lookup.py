"""Gather operations that are faster than `np.take`."""

import numpy as np

from xorcube.backends.numba.kernels.jit import Bits, ConstFloats, ConstInts, Floats, kernel


@kernel
def gather_columns(rows: ConstFloats, width: int, columns: ConstInts, out: Floats) -> bool:
    """Write `rows[:, columns]` to `out`. Return False if a column is outside [-1, width)."""
    n_invalid = 0
    for i in range(columns.size):
        n_invalid += int(not -1 <= columns[i] < width)
    for row in range(0 if n_invalid else rows.size // width):
        source = rows[row * width :]
        target = out[row * columns.size :]
        for i in range(columns.size):
            # The unsigned minimum maps -1 to the last column without a branch.
            target[i] = source[min(np.uint64(columns[i]), np.uint64(width - 1))]
    return not n_invalid


@kernel
def gather_scaled(table: ConstFloats, indices: Bits, scale: float, out: Floats) -> None:
    """Write `scale * table[indices]` to `out`."""
    scale_float32 = np.float32(scale)
    for i in range(indices.size):
        out[i] = scale_float32 * table[indices[i]]
