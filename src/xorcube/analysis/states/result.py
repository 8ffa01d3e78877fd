"""The result of `state_space`."""

import math
from dataclasses import dataclass

import numpy as np

from xorcube.analysis.states.description import SIGNIFICANT_Z_SCORE, describe_state_space
from xorcube.analysis.states.labels import Labels
from xorcube.analysis.states.relaxation import Relaxation
from xorcube.analysis.states.separation import Separation
from xorcube.analysis.states.visits import Visits
from xorcube.utils.typing import Doubles, Ints

# Structure is low-dimensional if the top components explain this fraction of the rotated null's
# residual variance, or if the first component exceeds the first non-top one by this factor.
_MIN_LOW_DIMENSIONAL_GAIN = 0.25
_MIN_EIGENVALUE_RATIO = 3
# The coupling test has little power if the rotated null explains this fraction of the shuffled
# null's residual variance.
_SATURATED_NULL_GAIN = 0.4
# Minimum autocorrelation of a peak that indicates a period.
_MIN_PERIOD_PEAK = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class StateSpace:
    """Statistics of a trajectory, as returned by `state_space`.

    Print it for a description in words, or pass it to `hypercube_plot` for a figure.

    Attributes
    ----------
    summary : str
        The size of the trajectory, such as "5,000 samples of 128 bits in 4 chains".
    n_samples : int
        Number of samples in all chains.
    n_pbits : int
        Number of bits, or of real-valued variables.
    n_frozen : int
        Number of bits that never flip.
    is_binary : bool
        Whether the input had at most two distinct values. If False, its signs are the bits.
    cube : Visits or None
        Visit counts and majority labels per vertex. None above 12 bits.
    relaxation : Relaxation
        The overlap at all measured lags, including those above `max_lag`.
    max_lag : int
        The last lag in `overlap` and `hamming`.
    explained_variance : ndarray of shape (min(10, n_pbits),)
        Fraction of the variance along each leading principal component.
    shuffled_null : ndarray of shape (n_shuffles, min(10, n_pbits))
        `explained_variance` with each bit's series shuffled independently.
    rotated_null : ndarray of shape (n_shuffles, min(10, n_pbits))
        `explained_variance` with each bit's series shifted by an independent offset.
    n_top : int
        Number of components that are tested: 3, or the number of non-constant bits minus 1 if
        that is smaller.
    excess_sigma : float
        Z-score of the variance in the top `n_top` components, under `shuffled_null`.
    coupling_sigma : float
        Z-score of the same variance under `rotated_null`.
    components : ndarray of shape (min(3, n_pbits), n_pbits)
        The leading principal axes.
    projection : ndarray of shape (n_samples, n_axes)
        The centered samples in chain order, projected on `components` or on the basis. `n_axes`
        is at most 3.
    n_directions : int or None
        Number of directions in the basis, or None without a basis.
    labels : Labels or None
        The distinct labels (`classes`), and each sample's index into them (`codes`).
    separation : Separation or None
        The result of the labels' permutation test, or None without labels.
    """

    summary: str
    n_samples: int
    n_pbits: int
    n_frozen: int
    is_binary: bool
    cube: Visits | None
    relaxation: Relaxation
    max_lag: int
    explained_variance: Doubles
    shuffled_null: Doubles
    rotated_null: Doubles
    n_top: int
    excess_sigma: float
    coupling_sigma: float
    components: Doubles
    projection: Doubles
    n_directions: int | None
    labels: Labels | None
    separation: Separation | None

    @property
    def visits(self) -> Ints | None:
        """Number of samples at each vertex, of shape (2**n_pbits,), or None above 12 bits.

        `visits[0b110]` counts the state in which the first two of three bits are up.
        """
        return None if self.cube is None else self.cube.counts

    @property
    def overlap(self) -> Doubles:
        """Mean dot product per bit of two ±1 states at each lag, of shape (max_lag + 1,)."""
        return self.relaxation.overlap[: self.max_lag + 1]

    @property
    def hamming(self) -> Doubles:
        """Mean Hamming distance in bits at each lag, of shape (max_lag + 1,)."""
        return self.n_pbits * (1 - self.overlap) / 2

    @property
    def baseline(self) -> float:
        """Expected overlap of the shuffled trajectory."""
        return self.relaxation.baseline

    @property
    def relaxation_time(self) -> float:
        """Lag at which the overlap's distance from `baseline` has decayed to 1/e.

        It may exceed `max_lag`, and is infinite if it exceeds half of the longest chain.
        """
        return self.relaxation.time

    @property
    def period(self) -> int | None:
        """Lag of the overlap's first peak after its decay, or None if none is within `max_lag`."""
        autocorrelation = self.relaxation.autocorrelation[: self.max_lag + 1]
        noise_level = 4 * math.sqrt(self.relaxation.decorrelation_lag / self.n_samples)
        has_decayed = np.minimum.accumulate(autocorrelation) < 1 / math.e
        has_recovered = has_decayed & (autocorrelation > max(_MIN_PERIOD_PEAK, noise_level))
        peaks = np.flatnonzero(has_recovered[:-1] & (np.diff(autocorrelation) <= 0))
        return int(peaks[0]) if len(peaks) else None

    @property
    def structure(self) -> str:
        """One of "absent", "diffuse", "low-dimensional" and "undecided".

        "undecided" means that the run is too short to separate coupling from autocorrelation.
        """
        if self.excess_sigma < SIGNIFICANT_Z_SCORE:
            return "absent"
        observed, shuffled, rotated = self.top_shares
        is_coupled = self.coupling_sigma >= SIGNIFICANT_Z_SCORE
        # Bits that rarely flip, or have a common period, are correlated at any offset.
        if rotated - shuffled >= _SATURATED_NULL_GAIN * (1 - shuffled):
            return "low-dimensional" if is_coupled or self.period else "undecided"
        if not is_coupled:
            return "absent"
        has_large_gain = observed - rotated >= _MIN_LOW_DIMENSIONAL_GAIN * (1 - rotated)
        noise_floor = max(self.explained_variance[self.n_top], self.rotated_null[:, 0].mean() / 2)
        has_dominant_component = self.explained_variance[0] >= _MIN_EIGENVALUE_RATIO * noise_floor
        return "low-dimensional" if has_large_gain or has_dominant_component else "diffuse"

    @property
    def top_shares(self) -> list[float]:
        """Variance fraction of the top `n_top` components: observed, shuffled and rotated."""
        return [
            float(ratios[..., : self.n_top].sum(axis=-1).mean())
            for ratios in (self.explained_variance, self.shuffled_null, self.rotated_null)
        ]

    @property
    def separability(self) -> float | None:
        """Between-group over within-group variance of `projection`, or None without labels."""
        return None if self.separation is None else self.separation.ratio

    @property
    def separability_null(self) -> Doubles | None:
        """Separability for shuffled labels, of shape (200,), or None without labels."""
        return None if self.separation is None else self.separation.null_ratios

    @property
    def separability_baseline(self) -> float | None:
        """Mean of the finite values of `separability_null`, or None without labels."""
        if self.separation is None:
            return None
        # With very few samples, a shuffle can separate the groups perfectly.
        null_ratios = self.separation.null_ratios
        finite_ratios = null_ratios[np.isfinite(null_ratios)]
        return float(finite_ratios.mean()) if len(finite_ratios) else math.inf

    @property
    def p_value(self) -> float | None:
        """Permutation p-value of `separability`, or None without labels."""
        if self.separation is None:
            return None
        ratio, null_ratios, _ = self.separation
        n_exceeding = int(np.count_nonzero(null_ratios >= ratio * (1 - 1e-6)))
        return (1 + n_exceeding) / (1 + len(null_ratios))

    def __repr__(self) -> str:
        return describe_state_space(self)
