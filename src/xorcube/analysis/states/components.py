"""Principal component analysis of a trajectory and of its resampled windows.

The linear algebra uses SciPy's BLAS. NumPy links a separate BLAS, and the idle threads of the two
libraries compete for cores.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import sgemm, ssymv, ssyrk
from scipy.linalg.lapack import dsyevd, ssyev
from scipy.sparse.linalg import LinearOperator, eigsh

from xorcube.analysis.states.series import QuantizedSeries
from xorcube.backends.numba.statistics import compute_window_scatter, extract_windows
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.typing import Array, Doubles, Floats, Ints

N_COMPONENTS = 10

# Above this matrix size, Lanczos iteration is faster than a full eigendecomposition.
_MAX_DENSE_SIZE = 200
# Lanczos residual tolerances. The eigenvalue error is about the square of the tolerance.
_NULL_TOLERANCE = 2e-3
_OBSERVED_TOLERANCE = 1e-6
# Maximum number of window values in one batch of draws.
_WINDOW_BATCH_VALUES = 1 << 21
# BLAS threads spin after each call, so large batches limit the alternation between the scatter
# kernel and the eigensolver.
_SCATTER_BATCH_VALUES = 1 << 25


class Variances(NamedTuple):
    """Sums of squares along the leading components and in total, with one row per draw."""

    leading: Doubles
    total: Doubles

    @property
    def ratios(self) -> Doubles:
        """The explained variance ratios, of shape (n_draws, n_components)."""
        return self.leading / np.where(self.total > 0, self.total, 1)[:, None]


def compute_window_variances(
    series: QuantizedSeries, starts: Ints, widths: Ints, n_jobs: int | None
) -> Variances:
    """Compute the component variances of each draw of windows, as defined by `extract_windows`."""
    n_series = len(series.levels)
    n_steps = int(widths.sum())
    size = n_steps if _should_use_gram(n_series, n_steps) else n_series
    results = []
    for batch in iter_row_slices(len(starts), size**2, _SCATTER_BATCH_VALUES):
        batch_starts = starts[batch]
        matrices = np.zeros((len(batch_starts), size, size), np.float32)
        for draws in iter_row_slices(len(batch_starts), n_series * n_steps, _WINDOW_BATCH_VALUES):
            _compute_window_products(series, batch_starts[draws], widths, matrices[draws], n_jobs)
        if size <= _MAX_DENSE_SIZE:
            eigenvalues = [ssyev(matrix.T, False, lwork=64 * size)[0] for matrix in matrices]
        else:
            eigenvalues = [_run_lanczos(matrix, _NULL_TOLERANCE)[0] for matrix in matrices]
        results.append(_build_variances(np.stack(eigenvalues), matrices, n_series))
    return Variances(
        leading=np.concatenate([result.leading for result in results]),
        total=np.concatenate([result.total for result in results]),
    )


def compute_principal_axes(rows: Array, n_jobs: int | None) -> tuple[Doubles, Doubles]:
    """Return the explained variance ratios, and up to three principal axes as unit rows.

    `rows` has shape (n_series, n_steps), and contains uint8 bits or centered float32 values.
    """
    n_series, n_steps = rows.shape
    use_gram = _should_use_gram(n_series, n_steps)
    if rows.dtype == np.uint8 and not use_gram:
        matrices = np.zeros((1, n_series, n_series), np.float32)
        series = QuantizedSeries(rows, np.ones(n_series), is_binary=True)
        starts = np.zeros((1, n_series, 1), np.int64)
        _compute_window_products(series, starts, np.array([n_steps]), matrices, n_jobs)
    else:
        if use_gram:
            rows = rows - rows.mean(axis=1, keepdims=True, dtype=np.float32)
        matrices = _compute_inner_products(rows, use_gram)[None]
    if matrices.shape[1] <= _MAX_DENSE_SIZE:
        eigenvalues, eigenvectors, _ = dsyevd(matrices[0].T.astype(np.float64))
    else:
        eigenvalues, eigenvectors = _run_lanczos(matrices[0], _OBSERVED_TOLERANCE)
    ratios = _build_variances(eigenvalues[None], matrices, n_series).ratios[0]

    axes = eigenvectors.T[::-1][:3]
    if use_gram:
        axes = axes.astype(np.float32) @ rows.T
    axes = axes.astype(np.float64)
    # The sign makes each axis's largest entry positive. An axis without variance is set to zero.
    largest_entries = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    signed_norms = np.copysign(np.linalg.norm(axes, axis=1), largest_entries)
    has_variance = ratios[: len(axes)] > 1e-6
    return ratios, axes / np.where(has_variance, signed_norms, np.inf)[:, None]


def project_samples(rows: Array, directions: Doubles) -> tuple[Floats, float]:
    """Return centered coordinates of shape (n_steps, 3) divided by a scale, and that scale.

    More than three `directions` are reduced to the top principal components of the projection.
    """
    scale = float(np.abs(directions).max()) or 1.0
    weights = (directions / scale).T.astype(np.float32)
    scores = np.zeros((max(3, len(directions)), rows.shape[1]), np.float32)
    for steps in iter_row_slices(rows.shape[1], min(len(rows), 256)):
        block = rows[:, steps].astype(np.float32)
        scores[: len(directions), steps] = sgemm(1, block.T, weights).T
    scores -= scores[:, :1].copy()  # makes a constant coordinate exactly 0
    scores -= scores.mean(axis=1, keepdims=True)
    if len(scores) > 3:
        _, axes = compute_principal_axes(scores, n_jobs=1)
        scores = axes.astype(np.float32) @ scores
    return np.ascontiguousarray(scores.T), scale


def _build_variances(ascending_eigenvalues: Array, matrices: Array, n_series: int) -> Variances:
    leading = np.zeros((len(matrices), min(N_COMPONENTS, n_series)))
    largest = ascending_eigenvalues[:, ::-1][:, :N_COMPONENTS].clip(0)
    leading[:, : largest.shape[1]] = largest
    return Variances(leading, np.trace(matrices, axis1=1, axis2=2, dtype=np.float64))


def _should_use_gram(n_series: int, n_steps: int) -> bool:
    """The Gram matrix of the steps has the same nonzero eigenvalues as the scatter matrix."""
    return n_series > 2 * n_steps


def _compute_window_products(
    series: QuantizedSeries, starts: Ints, widths: Ints, out: Floats, n_jobs: int | None
) -> None:
    """Write the scatter or Gram matrix of each draw to the lower triangle of `out[draw]`."""
    levels, scales, is_binary = series
    n_steps = int(widths.sum())
    if not _should_use_gram(len(levels), n_steps):
        compute_window_scatter(
            levels, scales, starts, widths, is_binary=is_binary, out=out, n_jobs=n_jobs
        )
        return
    windows, totals = extract_windows(levels, starts, widths, n_jobs)
    means = totals[:, :, None].astype(np.float32) / n_steps
    for window, mean, matrix in zip(windows, means, out, strict=True):
        centered = (window - mean) * scales[:, None].astype(np.float32)
        matrix[:] = _compute_inner_products(centered, use_gram=True)


def _compute_inner_products(rows: Floats, use_gram: bool) -> Floats:
    """Return the lower triangle of `rows.T @ rows` if `use_gram`, else of `rows @ rows.T`."""
    vectors = rows if use_gram else rows.T
    size = vectors.shape[1]
    total = np.zeros((size, size), np.float32, "F")
    # SIGINT is handled only between BLAS calls, so the sum is accumulated in blocks.
    for block in iter_row_slices(len(vectors), size, 1 << 22):
        operand = vectors[block].T if use_gram else vectors[block]
        total = ssyrk(1, operand, 1, total, trans=not use_gram, overwrite_c=True)
    return total.T


def _run_lanczos(lower_triangle: Floats, tolerance: float) -> tuple[Array, Array]:
    """Return the leading eigenvalues in ascending order, and their eigenvectors as columns."""
    # Solving for `matrix / shift + I` lets near-zero eigenvalues meet the relative tolerance.
    shift = float(lower_triangle.diagonal().mean()) or 1.0

    def multiply_shifted(vector: Floats) -> Floats:
        return ssymv(1 / shift, lower_triangle.T, vector, 1, vector)

    operator = LinearOperator(lower_triangle.shape, multiply_shifted, dtype=np.float32)
    initial_vector = np.random.default_rng(0).standard_normal(len(lower_triangle), np.float32)
    eigenvalues, eigenvectors = eigsh(
        operator, N_COMPONENTS, which="LA", v0=initial_vector, ncv=24, tol=tolerance
    )
    return (eigenvalues.astype(np.float64) - 1) * shift, eigenvectors
