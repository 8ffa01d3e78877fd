"""A trajectory with one row per variable, the layout that the null models resample."""

from typing import NamedTuple

import numpy as np

from xorcube.analysis.states.trajectory import iter_sample_blocks
from xorcube.backends.numba.statistics import Levels, permute_within_rows
from xorcube.core.sequences import Sequences
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.threads import run_tasks
from xorcube.utils.typing import Doubles, Floats


class QuantizedSeries(NamedTuple):
    """Integer `levels` of shape (n_series, n_steps), and each series' quantization step."""

    levels: Levels
    scales: Doubles
    is_binary: bool


def normalize_real_series(chains: Sequences) -> tuple[Floats, float]:
    """Return centered series of shape (n_series, n_samples) divided by a scale, and that scale."""
    # Subtracting the first sample makes a constant series exactly 0.
    origin = chains.arrays[0][0].astype(np.float64)
    total = np.zeros_like(origin)
    max_deviation = 0.0
    for _, block in iter_sample_blocks(chains):
        deviations = block - origin
        total += deviations.sum(axis=0)
        max_deviation = max(max_deviation, deviations.max(), -deviations.min())
    mean = origin + total / chains.n_steps
    scale = float(max_deviation) or 1.0
    series = np.empty((chains.n_channels, chains.n_steps), np.float32)
    for rows, block in iter_sample_blocks(chains):
        series[:, rows] = ((block - mean) / scale).astype(np.float32).T
    return series, scale


def quantize_series(values: Floats, n_jobs: int | None) -> QuantizedSeries:
    """Quantize each row to 256 levels, with a scale that preserves its variance."""
    levels = np.empty(values.shape, np.uint8)
    scales = np.empty(len(values))

    def quantize_block(rows: slice) -> None:
        block = values[rows]
        low = block.min(axis=1, keepdims=True)
        high = block.max(axis=1, keepdims=True)
        rounded = np.rint((block - low) / np.where(high > low, high - low, 1) * 255)
        levels[rows] = rounded
        level_std = rounded.std(axis=1)
        scales[rows] = block.std(axis=1) / np.where(level_std > 0, level_std, 1)

    blocks = iter_row_slices(len(values), values.shape[1])
    run_tasks(quantize_block, blocks, 100 * values.size, n_jobs)
    return QuantizedSeries(levels, scales, is_binary=False)


def shuffle_series(series: QuantizedSeries, rng: np.random.Generator, n_jobs: int | None) -> None:
    """Shuffle each series independently, in place."""
    permute_within_rows(series.levels, rng, n_jobs)
