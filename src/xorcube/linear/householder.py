"""Reduce a symmetric matrix to tridiagonal form, with Householder reflectors."""

import numpy as np

from xorcube.linear.lapack import call_lapack, multiply_matrices
from xorcube.utils.typing import Array, Floats

# LAPACK's `ormtr` applies only 32 reflectors at a time, and rebuilds their factors on each call.
_BLOCK_SIZE = 128


class HouseholderBasis:
    """An orthogonal matrix Q, as a product of block reflectors `I - V @ T @ V.T`."""

    def __init__(self, reduced: Array, scales: Array) -> None:
        """Take the outputs `A` and `tau` of LAPACK's `sytrd`."""
        self._size = len(reduced)
        self._blocks = []
        for start in range(0, len(scales), _BLOCK_SIZE):
            block_scales = scales[start : start + _BLOCK_SIZE]
            count = len(block_scales)
            vectors = reduced[start + 1 :, start : start + count]
            vectors[:count] = np.tril(vectors[:count], -1) + np.eye(count)
            # T is `diag(tau) @ inv(I + triu(V.T @ V, 1) @ diag(tau))`.
            factor = np.asfortranarray(np.triu(multiply_matrices(vectors.T, vectors), 1))
            factor *= block_scales
            call_lapack("dtrtri", "U", "U", count, factor, count)
            np.fill_diagonal(factor, 1)
            factor *= block_scales[:, None]
            self._blocks.append((vectors, factor))

    def rotate_rows(self, rows: Array, inverse: bool = False) -> Array:
        """Replace `rows`, in Fortran order, by `rows @ Q` or `rows @ Q.T`, and return it."""
        for vectors, factor in reversed(self._blocks) if inverse else self._blocks:
            _apply_block(rows[:, -len(vectors) :], vectors, factor, inverse)
        return rows

    def to_float32(self) -> Floats:
        """Return Q. This skips the third of `rotate_rows(identity)` that multiplies zeros."""
        transposed = np.eye(self._size, dtype=np.float32, order="F")
        for vectors, factor in reversed(self._blocks):
            _apply_block(transposed[-len(vectors) :, -len(vectors) :], vectors, factor, True)
        return transposed.T


def reduce_to_tridiagonal(matrix: Array) -> tuple[Array, Array, HouseholderBasis]:
    """Return the diagonal and the subdiagonal of `Q.T @ matrix @ Q`, and Q. Overwrite `matrix`."""
    size = len(matrix)
    diagonal = np.empty(size)
    subdiagonal = np.empty(size - 1)
    scales = np.empty(size - 1)
    workspace = np.empty(_BLOCK_SIZE * size)
    outputs = diagonal, subdiagonal, scales
    call_lapack("dsytrd", "L", size, matrix.T, size, *outputs, workspace, len(workspace))
    return diagonal, subdiagonal, HouseholderBasis(matrix.T, scales)


def _apply_block(rows: Array, vectors: Array, factor: Array, transpose: bool) -> None:
    """Multiply `rows` in place by a block reflector, in the dtype of `rows`."""
    row_count, size = rows.shape
    count = len(factor)
    vectors = np.asfortranarray(vectors, rows.dtype)
    factor = np.asfortranarray(factor, rows.dtype)
    workspace = np.empty(row_count * count, rows.dtype)
    name = "sgemqrt" if rows.dtype == np.float32 else "dgemqrt"
    options = "R", "T" if transpose else "N"
    row_stride = max(row_count, rows.strides[1] // rows.itemsize)
    matrices = vectors, size, factor, count, rows, row_stride
    call_lapack(name, *options, row_count, size, count, count, *matrices, workspace)
