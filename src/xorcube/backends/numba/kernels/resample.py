"""Shuffled and circularly shifted surrogate series, for the null distributions of a trajectory."""

import numpy as np

from xorcube.backends.numba.kernels.jit import (
    Bytes,
    ConstFloats,
    ConstInts,
    Doubles,
    inline,
    kernel,
)

# Bytes per partial sum. Partial sums use int32, which vectorizes better than int64.
_CHUNK_SIZE = 1 << 14


@inline
def _draw_integer(counter: int, stop: int) -> int:
    """Return the SplitMix64 output for `counter`, scaled to [0, stop)."""
    state = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(state >> np.uint64(12)) * 2.0**-52 * stop)


@kernel
def shuffle_rows(rows: Bytes, seeds: ConstInts) -> None:
    """Apply an in-place Fisher-Yates shuffle to each row, with one of `seeds` per row."""
    length = len(rows) // len(seeds)
    for row in range(len(seeds)):
        series = rows[row * length : (row + 1) * length]
        for i in range(1, length):
            j = np.uint64(_draw_integer(seeds[row] + i, i + 1))
            drawn = series[j]
            current = series[i]
            series[i] = drawn
            series[j] = current


@inline
def _copy_and_sum(source: Bytes, target: Bytes) -> int:
    """Copy `source` to the start of `target`, and return its sum."""
    total = 0
    for start in range(0, len(source), _CHUNK_SIZE):
        chunk = source[start : start + _CHUNK_SIZE]
        target_chunk = target[start:]
        chunk_sum = np.int32(0)
        for i in range(len(chunk)):
            target_chunk[i] = chunk[i]
        for i in range(len(chunk)):
            chunk_sum = np.int32(chunk_sum + np.int32(chunk[i]))
        total += int(chunk_sum)
    return total


@kernel
def join_windows(
    series: Bytes,
    length: int,
    first_series: int,
    starts: ConstInts,
    widths: ConstInts,
    out: Bytes,
    row_sums: Doubles,
) -> None:
    """Concatenate windows of one series into each row of `out`, and write its sum to `row_sums`.

    `series` has shape (n_series, length), and `starts` has shape (n_rows, len(widths)). Row r reads
    series `first_series + r`. Both the series index and the step index wrap around.
    """
    for row in range(len(row_sums)):
        source = series[(first_series + row) * length % len(series) :][:length]
        offset = row * (len(out) // len(row_sums))
        total = 0
        for window in range(len(widths)):
            start = starts[row * len(widths) + window]
            width = widths[window]
            unwrapped_width = min(width, length - start)
            total += _copy_and_sum(source[start : start + unwrapped_width], out[offset:])
            total += _copy_and_sum(
                source[: width - unwrapped_width], out[offset + unwrapped_width :]
            )
            offset += width
        row_sums[row] = total


@kernel
def sum_groups(points: ConstFloats, labels: ConstInts, shifts: ConstInts, sums: Doubles) -> None:
    """Add 3-D `points` to `sums[i, label]`, with the labels `np.roll(labels, -shifts[i])`."""
    length = len(labels)
    stride = len(sums) // len(shifts)
    for draw in range(len(shifts)):
        draw_sums = sums[draw * stride :]
        label_index = shifts[draw]
        for step in range(length):
            offset = np.uint64(3 * labels[np.uint64(label_index)])
            for axis in range(3):
                draw_sums[offset + np.uint64(axis)] += points[3 * step + axis]
            label_index = label_index + 1 if label_index + 1 < length else 0
