"""Array-level operations for trajectory statistics, which hide the kernels' memory layout."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from xorcube.backends.numba.kernels.flips import count_flips
from xorcube.backends.numba.kernels.resample import join_windows, shuffle_rows, sum_groups
from xorcube.backends.numba.kernels.scatter import LINE_WORDS, TILE_COLUMNS, compute_scatter_rows
from xorcube.backends.numba.kernels.tiles import aligned_zeros
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.threads import run_tasks
from xorcube.utils.typing import Doubles, Floats, Ints, Mask

Levels = NDArray[np.uint8]

_BITS_PER_WORD = 64
_BYTES_PER_WORD = 8
# Task sizes are bounded because SIGINT is handled only between tasks.
_RESAMPLE_TASK_VALUES = 1 << 20
_FLIP_TASK_WORDS = 1 << 25
_MIN_SCATTER_TASK_WORDS = 1 << 22
_MAX_SCATTER_TASK_WORDS = 1 << 29
# This many rows of a scatter task fit in the L2 cache.
_SCATTER_TASK_ROWS = 64


@dataclass(frozen=True, eq=False)
class PackedBits:
    """A boolean matrix of shape (n_samples, n_bits), with column 0 in each row's lowest bit."""

    words: NDArray[np.uint64]
    n_bits: int

    @classmethod
    def from_blocks(cls, blocks: Iterable[tuple[slice, Mask]], n_samples: int, n_bits: int) -> Self:
        """Pack `blocks`, which are pairs of a row slice and the values of those rows."""
        n_words = -(-n_bits // _BITS_PER_WORD)
        n_bytes = -(-n_bits // 8)
        packed = np.zeros((n_samples, n_words * _BYTES_PER_WORD), np.uint8)
        for rows, block in blocks:
            # `packbits` is fast only on a flat array, so rows are padded to full bytes.
            padded = np.zeros((len(block), 8 * n_bytes), bool)
            padded[:, :n_bits] = block
            packed[rows, :n_bytes] = np.packbits(padded, None, "little").reshape(len(block), -1)
        return cls(packed.view("<u8"), n_bits)

    def unpack_transposed(self) -> Levels:
        """Return the values as 0 and 1, with shape (n_bits, n_samples)."""
        n_samples = len(self.words)
        n_bytes = -(-self.n_bits // 8)
        packed = np.empty((n_bytes, n_samples), np.uint8)
        for rows in iter_row_slices(n_samples, min(n_bytes, 256)):
            packed[:, rows] = self.words[rows].view(np.uint8)[:, :n_bytes].T
        unpacked = np.empty((self.n_bits, n_samples), np.uint8)
        for bit in range(8):
            target = unpacked[bit::8]
            np.right_shift(packed[: len(target)], bit, out=target)
        unpacked &= 1
        return unpacked

    def compute_vertex_indices(self) -> Ints:
        """Return each row as an integer whose most significant bit is column 0."""
        bit_reversal = np.arange(1 << self.n_bits).reshape((2,) * self.n_bits).T.ravel()
        return bit_reversal[self.words[:, 0].view(np.int64)]

    def sum_hamming_distances(self, chain_bounds: Ints, lags: Ints, n_jobs: int | None) -> Ints:
        """For each lag, sum the Hamming distances of all same-chain row pairs at that lag."""
        words = self.words.ravel()
        word_bounds = chain_bounds * self.words.shape[1]
        word_lags = lags * self.words.shape[1]
        totals = np.zeros_like(lags)
        totals_lock = threading.Lock()

        def count_block(block: slice) -> None:
            counts = np.zeros_like(lags)
            stop = min(block.stop, len(words))
            count_flips(words, word_bounds, word_lags, block.start, stop, counts)
            with totals_lock:
                totals[:] += counts

        blocks = iter_row_slices(len(words), len(lags), _FLIP_TASK_WORDS)
        run_tasks(count_block, blocks, 8 * len(words) * len(lags), n_jobs)
        return totals


def permute_within_rows(levels: Levels, rng: np.random.Generator, n_jobs: int | None) -> None:
    """Shuffle each row of the C-contiguous array `levels` independently, in place."""
    seeds = rng.integers(2**62, size=len(levels))

    def shuffle_block(rows: slice) -> None:
        shuffle_rows(levels[rows].ravel(), seeds[rows])

    blocks = iter_row_slices(len(levels), levels.shape[1], _RESAMPLE_TASK_VALUES)
    run_tasks(shuffle_block, blocks, 100 * levels.size, n_jobs)


def sum_points_by_group(points: Floats, codes: Ints, shifts: Ints, n_groups: int) -> Doubles:
    """Sum `points` of shape (n_samples, 3) by `np.roll(codes, -shift)`, for each of `shifts`.

    The result has shape (n_shifts, n_groups, 3).
    """
    sums = np.zeros((len(shifts), n_groups, 3))
    sum_groups(points.ravel(), codes, shifts, sums.ravel())
    return sums


def extract_windows(
    levels: Levels, starts: Ints, widths: Ints, n_jobs: int | None
) -> tuple[Levels, Doubles]:
    """Concatenate windows of each row of `levels`, which has shape (n_series, n_steps).

    `starts` has shape (n_draws, n_series, n_windows) and `widths` has shape (n_windows,). Windows
    wrap around at `n_steps`. Return the values, of shape (n_draws, n_series, sum(widths)), and
    their sums, of shape (n_draws, n_series).
    """
    words, totals = _extract_window_words(levels, starts, widths, False, n_jobs)
    return words.view(np.uint8)[:, :, : widths.sum()], totals.reshape(starts.shape[:2])


def compute_window_scatter(
    levels: Levels,
    scales: Doubles,
    starts: Ints,
    widths: Ints,
    *,
    is_binary: bool,
    out: Floats,
    n_jobs: int | None,
) -> None:
    """Write the scatter matrix of each draw's windows to the lower triangle of `out[draw]`.

    The windows are those of `extract_windows`, centered and multiplied by their series' entry of
    `scales`. `out` is C-contiguous, with shape (n_draws, n_series, n_series). If `is_binary` is
    True, `levels` must contain only 0 and 1.
    """
    n_series = len(levels)
    n_steps = int(widths.sum())
    words, totals = _extract_window_words(levels, starts, widths, is_binary, n_jobs)
    n_rows = len(totals)
    words_per_row = n_series * (words.shape[2] + 16)
    task_rows = min(_SCATTER_TASK_ROWS, _MAX_SCATTER_TASK_WORDS // words_per_row)
    task_rows = max(task_rows, _MIN_SCATTER_TASK_WORDS // words_per_row)
    task_rows = max(min(task_rows, n_rows // 4) // TILE_COLUMNS, 1) * TILE_COLUMNS

    def multiply_rows(start: int) -> None:
        scratch = np.empty(
            (min(task_rows, n_series) + TILE_COLUMNS) * (n_series + TILE_COLUMNS), np.int64
        )
        stop = min(start + task_rows, n_rows)
        compute_scatter_rows(
            words.ravel(), totals, scales, n_steps, is_binary, start, stop, scratch, out.ravel()
        )

    # The last rows of a triangle are the longest, and starting with them balances the threads.
    task_starts = range(0, n_rows, task_rows)[::-1]
    run_tasks(multiply_rows, task_starts, 2 * n_rows * words_per_row, n_jobs)


def _extract_window_words(
    levels: Levels, starts: Ints, widths: Ints, pack_bits: bool, n_jobs: int | None
) -> tuple[NDArray[np.uint64], Doubles]:
    """Return zero-padded windows of shape (n_draws, n_series, n_words), and each row's sum."""
    n_steps = int(widths.sum())
    values_per_word = _BITS_PER_WORD if pack_bits else _BYTES_PER_WORD
    # An odd number of cache lines per row avoids cache set conflicts between rows.
    row_stride = (-(-n_steps // (values_per_word * LINE_WORDS)) | 1) * LINE_WORDS
    values_per_row = row_stride * values_per_word
    row_starts = starts.reshape(-1, len(widths))
    words = aligned_zeros(len(row_starts), row_stride, dtype=np.uint64)
    totals = np.empty(len(row_starts))

    def extract_block(rows: slice) -> None:
        target = words[rows].view(np.uint8)
        values = np.empty((len(target), values_per_row), np.uint8) if pack_bits else target
        values[:, n_steps:] = 0
        join_windows(
            levels.ravel(),
            levels.shape[1],
            rows.start,
            row_starts[rows].ravel(),
            widths,
            values.ravel(),
            totals[rows],
        )
        if pack_bits:
            target[:] = np.packbits(values).reshape(target.shape)

    blocks = iter_row_slices(len(row_starts), values_per_row, _RESAMPLE_TASK_VALUES)
    run_tasks(extract_block, blocks, 4 * len(row_starts) * n_steps, n_jobs)
    return words.reshape(len(starts), -1, row_stride), totals
