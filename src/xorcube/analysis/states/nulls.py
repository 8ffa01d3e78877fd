"""Null distributions of the explained variance ratios for independent variables."""

import numpy as np

from xorcube.analysis.states.components import compute_window_variances
from xorcube.analysis.states.series import QuantizedSeries, shuffle_series
from xorcube.core.sequences import Sequences
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.typing import Doubles, Ints

# Length of the rotated null's window, as a fraction of each chain.
_WINDOW_FRACTION = 0.75
_MAX_STARTS_PER_BATCH = 1 << 20
# Lower bound on a null's standard deviation: the rounding error of the float32 sums.
_MIN_NULL_STD = 1e-5


def count_top_components(n_series: int) -> int:
    """Return how many components are tested: 3, or fewer if they would explain all variance."""
    return max(min(3, n_series - 1), 0)


def compute_z_score(observed_ratios: Doubles, null_ratios: Doubles, n_top: int) -> float:
    """Return the z-score of the sum of the first `n_top` ratios under the null."""
    null_sums = null_ratios[:, :n_top].sum(axis=1)
    null_std = np.hypot(null_sums.std(ddof=1), _MIN_NULL_STD)
    return float((observed_ratios[:n_top].sum() - null_sums.mean()) / null_std)


def sample_shuffled_null(
    series: QuantizedSeries, n_draws: int, rng: np.random.Generator, n_jobs: int | None
) -> Doubles:
    """Return the ratios for independently shuffled series. `series` is shuffled in place.

    Each draw is a circular shift of one shuffle, which is much cheaper than a new shuffle.
    """
    shuffle_series(series, rng, n_jobs)
    n_series, n_steps = series.levels.shape
    starts = rng.integers(n_steps, size=(n_draws, n_series, 1))
    return compute_window_variances(series, starts, np.array([n_steps]), n_jobs).ratios


def sample_rotated_null(
    series: QuantizedSeries,
    chains: Sequences,
    observed_ratios: Doubles,
    n_draws: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Doubles:
    """Return the ratios for independently shifted series, which keep their autocorrelation.

    A circular shift adds a discontinuity where the series wraps around. That shortens the apparent
    correlation time of slow series, and makes independent ones appear coupled. Each draw therefore
    uses a window that does not wrap, and the ratios are rescaled by the effect that windows of the
    same length have on the observed ratios.
    """
    n_series = len(series.levels)
    n_top = count_top_components(n_series)
    widths = np.ceil(_WINDOW_FRACTION * chains.lengths).astype(np.int64)
    max_offsets = chains.lengths - widths
    extreme_starts = np.stack([chains.offsets[:-1], chains.offsets[:-1] + max_offsets])
    aligned = compute_window_variances(
        series, extreme_starts[:, None].repeat(n_series, axis=1), widths, n_jobs
    )
    aligned_top_variance = aligned.leading[:, :n_top].sum()
    correction = 1.0
    if aligned_top_variance:
        correction = observed_ratios[:n_top].sum() * aligned.total.sum() / aligned_top_variance

    ratios = []
    for batch in iter_row_slices(n_draws, n_series * len(widths), _MAX_STARTS_PER_BATCH):
        shape = (len(range(n_draws)[batch]), n_series, len(widths))
        starts = _permute_chain_starts(chains, shape, rng)
        starts += rng.integers(max_offsets + 1, size=shape)
        ratios.append(compute_window_variances(series, starts, widths, n_jobs).ratios)
    return correction * np.vstack(ratios)


def _permute_chain_starts(
    chains: Sequences, shape: tuple[int, int, int], rng: np.random.Generator
) -> Ints:
    """Return the chain starts, permuted among equal-length chains for each draw and series."""
    # This decouples series that are correlated only through each chain's metastable state.
    starts = np.tile(chains.offsets[:-1], (*shape[:2], 1))
    unique_lengths, chain_counts = np.unique(chains.lengths, return_counts=True)
    for length in unique_lengths[chain_counts > 1]:
        has_length = chains.lengths == length
        starts[..., has_length] = rng.permuted(starts[..., has_length], axis=2)
    return starts
