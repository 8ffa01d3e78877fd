"""The overlap of a trajectory with itself as a function of lag."""

import math
from typing import NamedTuple

import numpy as np

from xorcube.analysis.states.trajectory import Trajectory
from xorcube.utils.typing import Doubles, Ints

DEFAULT_MAX_LAG = 300
# Ratio of consecutive lags above `max_lag`.
_LAG_GROWTH_FACTOR = 1.1
_NEGLIGIBLE_AUTOCORRELATION = 0.05
# Bits count as alternating if the autocorrelation at lag 1 is below this value.
_ALTERNATION_THRESHOLD = -0.25


class Relaxation(NamedTuple):
    """The overlap at each of `lags`, and its expected value for a shuffled trajectory."""

    lags: Ints
    overlap: Doubles
    baseline: float

    @property
    def autocorrelation(self) -> Doubles:
        """The overlap, rescaled to 0 at the baseline and 1 at lag 0."""
        return (self.overlap - self.baseline) / (1 - self.baseline or math.inf)

    @property
    def is_alternating(self) -> bool:
        """Whether bits tend to flip at each sample."""
        return bool(self.autocorrelation[1] < _ALTERNATION_THRESHOLD)

    @property
    def decorrelation_lag(self) -> int:
        """The first lag with negligible autocorrelation, or the last lag if there is none."""
        is_negligible = self.autocorrelation[:-1] < _NEGLIGIBLE_AUTOCORRELATION
        return int(self.lags[np.argmax(np.append(is_negligible, True))])

    @property
    def time(self) -> float:
        """The lag at which the autocorrelation falls to 1/e, interpolated exponentially."""
        envelope = np.abs(self.autocorrelation) if self.is_alternating else self.autocorrelation
        crossings = np.flatnonzero(envelope[1:] < 1 / math.e)
        if envelope[0] == 0 or len(crossings) == 0:
            return math.inf
        interval = slice(crossings[0], crossings[0] + 2)
        start, stop = self.lags[interval]
        high, low = envelope[interval]
        fraction = (1 + math.log(high)) / math.log(high / low) if low > 0 else 0
        return float(start + fraction * (stop - start))


def measure_relaxation(
    trajectory: Trajectory, up_counts: Ints, max_lag: int, n_jobs: int | None
) -> Relaxation:
    """Compute the overlap at each lag up to `max_lag`, then at geometrically spaced lags.

    `up_counts` is each bit's number of samples in the up state.
    """
    chains = trajectory.chains
    n_samples = trajectory.n_samples
    last_lag = max(int(chains.lengths.max()) // 2, max_lag)
    n_long_lags = math.ceil(math.log(last_lag / max_lag, _LAG_GROWTH_FACTOR))
    long_lags = np.rint(max_lag * (last_lag / max_lag) ** np.linspace(0, 1, n_long_lags + 1))
    lags = np.union1d(np.arange(max_lag + 1), long_lags.astype(np.int64))

    distance_sums = trajectory.bits.sum_hamming_distances(chains.offsets, lags, n_jobs)
    unique_lengths, chain_counts = np.unique(chains.lengths, return_counts=True)
    pair_counts = sum(
        chain_count * np.maximum(length - lags, 0)
        for length, chain_count in zip(unique_lengths, chain_counts, strict=True)
    )
    overlap = 1 - 2 * distance_sums / (pair_counts * trajectory.n_pbits)
    # The mean over all shuffles equals the mean over all pairs of distinct samples.
    mismatch_rates = 2.0 * up_counts * (n_samples - up_counts) / (n_samples * (n_samples - 1))
    return Relaxation(lags, overlap, float(1 - 2 * mismatch_rates.mean()))
