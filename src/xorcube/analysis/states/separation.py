"""Separability of a trajectory's label groups, with a block permutation test."""

import math
from typing import NamedTuple

import numpy as np

from xorcube.analysis.states.labels import Labels
from xorcube.backends.numba.statistics import sum_points_by_group
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.threads import run_tasks
from xorcube.utils.typing import Doubles, Floats, Ints

_N_DRAWS = 200
# Circular shifts are cheaper than shuffles, so each shuffle provides up to this many draws.
_MAX_SHIFTS_PER_SHUFFLE = 25
_NEGLIGIBLE_AUTOCORRELATION = 0.02
_MIN_BLOCK_COUNT = 4


class Separation(NamedTuple):
    """The ratio of between-group to within-group variance, and its null distribution."""

    ratio: float
    null_ratios: Doubles
    block_length: int  # the mean length of the permuted blocks of labels


def measure_separation(
    points: Floats, labels: Labels, rng: np.random.Generator, n_jobs: int | None
) -> Separation:
    """Measure the separability of centered `points` of shape (n_samples, 3)."""
    codes = labels.codes
    group_sizes = np.bincount(codes)[:, None]
    n_groups = len(group_sizes)
    total_squares = float(np.square(points).sum(dtype=np.float64))
    observed_sums = sum_points_by_group(points, codes, np.zeros(1, np.int64), n_groups)
    group_means = (observed_sums[0] / group_sizes).astype(np.float32)
    block_length = _select_block_length(points - group_means.take(codes, axis=0), total_squares)

    n_shifts = min(max(len(codes) // block_length // 4, 2), _MAX_SHIFTS_PER_SHUFFLE)
    batches = list(iter_row_slices(_N_DRAWS, 1, n_shifts))
    batch_rngs = rng.spawn(len(batches))
    change_points = np.flatnonzero(np.diff(codes)) + 1
    null_ratios = np.empty(_N_DRAWS)

    def sample_batch(index: int) -> None:
        batch_rng = batch_rngs[index]
        batch_ratios = null_ratios[batches[index]]
        permuted, block_starts = _permute_blocks(codes, change_points, block_length, batch_rng)
        shifts = batch_rng.choice(block_starts, len(batch_ratios))
        sums = sum_points_by_group(points, permuted, shifts, n_groups)
        batch_ratios[:] = _compute_variance_ratios(sums, group_sizes, total_squares)

    run_tasks(sample_batch, range(len(batches)), 50 * _N_DRAWS * len(codes), n_jobs)
    [ratio] = _compute_variance_ratios(observed_sums, group_sizes, total_squares)
    return Separation(float(ratio), null_ratios, block_length)


def _compute_variance_ratios(sums: Doubles, group_sizes: Ints, total_squares: float) -> Doubles:
    """Return between-group over within-group variance for `sums` of (n_draws, n_groups, 3)."""
    if len(group_sizes) == 1:
        return np.zeros(len(sums))
    between = (np.square(sums) / group_sizes).sum(axis=(1, 2))
    within = total_squares - between
    degenerate_ratios = np.where(between > 0, math.inf, 0.0)
    return np.divide(between, within, out=degenerate_ratios, where=within > 1e-6 * total_squares)


def _select_block_length(residuals: Floats, total_squares: float) -> int:
    """Return a length above the residuals' correlation time. Shorter ones cause false positives."""
    n_samples, n_axes = residuals.shape
    values = residuals.ravel()
    max_length = max(n_samples // _MIN_BLOCK_COUNT, 1)
    residual_squares = float(np.einsum("i,i", values, values))
    min_autocorrelation = max(_NEGLIGIBLE_AUTOCORRELATION, 3 / math.sqrt(n_samples))
    threshold = min_autocorrelation * residual_squares + 1e-6 * total_squares
    lag = 1
    while 2 * lag < max_length:
        offset = n_axes * lag
        if abs(np.einsum("i,i", values[offset:], values[:-offset])) <= threshold:
            break
        lag *= 2
    return 1 if lag == 1 else min(2 * lag, max_length)


def _permute_blocks(
    codes: Ints, change_points: Ints, block_length: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Permute random blocks of `codes`. Return the result and the blocks' new start indices."""
    n_samples = len(codes)
    if block_length == 1:
        return rng.permutation(codes), np.arange(n_samples)
    splits = np.sort(rng.integers(n_samples, size=n_samples // block_length))
    # Moving a split to a nearby label change preserves the labels' autocorrelation.
    if len(change_points):
        midpoints = (change_points[1:] + change_points[:-1]) / 2
        nearest = change_points[np.searchsorted(midpoints, splits)]
        splits = np.sort(np.where(abs(nearest - splits) <= 2 * block_length, nearest, splits))
    order = rng.permutation(len(splits) + 1)
    source_starts = np.r_[0, splits][order]
    lengths = np.diff(splits, prepend=0, append=n_samples)[order]
    target_starts = lengths.cumsum() - lengths
    indices = np.arange(n_samples) + (source_starts - target_starts).repeat(lengths)
    return codes[indices], target_starts[lengths > 0]
