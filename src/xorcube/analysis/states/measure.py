"""`state_space`, which computes all statistics of a trajectory."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from xorcube.analysis.states.components import N_COMPONENTS, compute_principal_axes, project_samples
from xorcube.analysis.states.labels import Labels, validate_labeled_trajectory
from xorcube.analysis.states.nulls import (
    compute_z_score,
    count_top_components,
    sample_rotated_null,
    sample_shuffled_null,
)
from xorcube.analysis.states.relaxation import DEFAULT_MAX_LAG, measure_relaxation
from xorcube.analysis.states.result import StateSpace
from xorcube.analysis.states.separation import measure_separation
from xorcube.analysis.states.series import QuantizedSeries, normalize_real_series, quantize_series
from xorcube.analysis.states.trajectory import Trajectory
from xorcube.analysis.states.visits import MAX_CUBE_BITS, count_visits
from xorcube.base.estimator import make_rng
from xorcube.base.validation import check_finite_array
from xorcube.utils.memory import check_memory
from xorcube.utils.parameters import check_integer, check_n_jobs
from xorcube.utils.typing import Array, Doubles, Seed

# With fewer samples, three components always explain all of the variance.
_MIN_SAMPLES = 5
_DEFAULT_N_SHUFFLES = 20
_DEFAULT_SEED = 0


def state_space(
    output: ArrayLike | Sequence[object],
    n_pbits: int | None = None,
    labels: ArrayLike | Sequence[object] | None = None,
    *,
    basis: ArrayLike | None = None,
    max_lag: int | None = None,
    n_shuffles: int = _DEFAULT_N_SHUFFLES,
    random_state: Seed = _DEFAULT_SEED,
    n_jobs: int | None = None,
) -> StateSpace:
    """Measure a trajectory's relaxation and principal components, and test them against nulls.

    Parameters
    ----------
    output : array-like of shape (n_samples, n_pbits), or a list of those
        Spins, as ±1, 0 and 1, booleans or strings such as "0110", or real-valued states. For
        real values, the overlap uses the signs and the components use the values. A list of 2-D
        arrays or a 3-D array contains several chains.
    n_pbits : int, default=None
        Expected number of bits. Passing it disables the checks for transposed input and for
        metadata columns.
    labels : array-like or str, default=None
        One group label per sample, chain or step, or the name of a column of `output`.
    basis : array-like of shape (n_directions, n_pbits), default=None
        Directions to project on instead of the principal axes, such as a readout's `coef_`. More
        than three directions are reduced to their three combinations of largest variance.
    max_lag : int, default=None
        The last lag in the result's `overlap`. None means 300, or half of the longest chain if
        that is smaller.
    n_shuffles : int, default=20
        Number of draws from the shuffled null and from the rotated null, from 5 to 10,000.
    random_state : int, RandomState, Generator or None, default=0
        Seed of the null distributions.
    n_jobs : int, default=None
        Number of threads. None uses all available cores. It does not change the result.

    Returns
    -------
    StateSpace
        The statistics. Print it for a description in words.

    See Also
    --------
    hypercube_plot : Plot a trajectory or its statistics.

    Examples
    --------
    >>> import numpy as np
    >>> flips = np.random.default_rng(0).random((20_000, 32)) < 0.05
    >>> result = state_space(flips.cumsum(axis=0) % 2)
    >>> result.overlap[:4].round(2), round(result.relaxation_time)
    (array([1.  , 0.9 , 0.81, 0.73]), 10)
    >>> result.excess_sigma > 4 > result.coupling_sigma, result.structure
    (True, 'absent')
    """
    trajectory, encoded_labels = validate_labeled_trajectory(output, n_pbits, labels)
    return compute_state_space(
        trajectory, encoded_labels, basis, max_lag, n_shuffles, random_state, n_jobs
    )


def compute_state_space(
    trajectory: Trajectory,
    labels: Labels | None,
    basis: ArrayLike | None,
    max_lag: int | None = None,
    n_shuffles: int = _DEFAULT_N_SHUFFLES,
    random_state: Seed = _DEFAULT_SEED,
    n_jobs: int | None = None,
) -> StateSpace:
    """Run `state_space` on a validated trajectory and labels."""
    n_samples = trajectory.n_samples
    n_pbits = trajectory.n_pbits
    n_shuffles = check_integer("n_shuffles", n_shuffles, 5, 10_000)
    max_lag = _check_max_lag(max_lag, trajectory)
    directions = None if basis is None else _check_basis(basis, n_pbits)
    check_n_jobs(n_jobs)
    _check_size(trajectory, labels)
    # With a separate generator for the labels, passing them changes no other statistic.
    rng, label_rng = make_rng(random_state).spawn(2)

    rows: Array = trajectory.bits.unpack_transposed()
    up_counts = np.array([np.count_nonzero(row) for row in rows])
    relaxation = measure_relaxation(trajectory, up_counts, max_lag, n_jobs)
    is_flipping = (up_counts > 0) & (up_counts < n_samples)
    if trajectory.is_binary:
        value_scale = 2.0  # converts 0 and 1 to ±1
        is_varying = is_flipping
    else:
        rows, value_scale = normalize_real_series(trajectory.chains)
        is_varying = np.ptp(rows, axis=1) > 0
    # If all series are constant, one is retained so that every statistic is 0.
    active_indices = np.flatnonzero(is_varying) if is_varying.any() else np.zeros(1, np.intp)
    if len(active_indices) < n_pbits:
        rows = rows[active_indices]

    ratios, active_axes = compute_principal_axes(rows, n_jobs)
    components = np.zeros((min(3, n_pbits), n_pbits))
    components[: len(active_axes), active_indices] = active_axes
    projection_axes = components if directions is None else directions
    points, point_scale = project_samples(rows, projection_axes[:, active_indices])
    separation = None if labels is None else measure_separation(points, labels, label_rng, n_jobs)

    if trajectory.is_binary:
        series = QuantizedSeries(rows, np.ones(len(rows)), is_binary=True)
    else:
        series = quantize_series(rows, n_jobs)
    rotated_null = sample_rotated_null(series, trajectory.chains, ratios, n_shuffles, rng, n_jobs)
    # This must be the last use of `series` and `rows`, which it shuffles in place.
    shuffled_null = sample_shuffled_null(series, n_shuffles, rng, n_jobs)
    n_top = count_top_components(len(active_indices))
    return StateSpace(
        summary=trajectory.summary,
        n_samples=n_samples,
        n_pbits=n_pbits,
        n_frozen=n_pbits - int(is_flipping.sum()),
        is_binary=trajectory.is_binary,
        cube=count_visits(trajectory, labels) if n_pbits <= MAX_CUBE_BITS else None,
        relaxation=relaxation,
        max_lag=max_lag,
        explained_variance=_pad_ratios(ratios, n_pbits),
        shuffled_null=_pad_ratios(shuffled_null, n_pbits),
        rotated_null=_pad_ratios(rotated_null, n_pbits),
        n_top=n_top,
        excess_sigma=compute_z_score(ratios, shuffled_null, n_top),
        coupling_sigma=compute_z_score(ratios, rotated_null, n_top),
        components=components,
        projection=points[:, : len(projection_axes)] * np.float64(value_scale * point_scale),
        n_directions=None if directions is None else len(directions),
        labels=labels,
        separation=separation,
    )


def _check_max_lag(max_lag: int | None, trajectory: Trajectory) -> int:
    max_length = int(trajectory.chains.lengths.max())
    if max_lag is None:
        max_lag = min(DEFAULT_MAX_LAG, max_length // 2)
    return check_integer("max_lag", max_lag, 1, max_length - 1)


def _check_basis(basis: ArrayLike, n_pbits: int) -> Doubles:
    """Return `basis` with shape (n_directions, n_pbits), transposing it if necessary."""
    directions = np.atleast_2d(check_finite_array(basis, "basis", 1)).astype(np.float64)
    if directions.shape[-1] != n_pbits:
        directions = directions.T
    if directions.ndim > 2 or directions.shape[1] != n_pbits:
        raise ValueError(
            f"basis has shape {np.shape(basis)}, but must have shape (n_directions, {n_pbits})."
        )
    return directions


def _check_size(trajectory: Trajectory, labels: Labels | None) -> None:
    n_samples = trajectory.n_samples
    n_pbits = trajectory.n_pbits
    if n_samples < _MIN_SAMPLES:
        raise ValueError(
            f"output has too few samples: {n_samples}, but at least {_MIN_SAMPLES} are required."
        )
    bytes_per_value = 2 if trajectory.is_binary else 8
    check_memory(
        bytes_per_value * n_samples * n_pbits + 8 * min(n_pbits, 2 * n_samples) ** 2,
        f"The state space of {n_samples:,} samples of {n_pbits:,} bits",
        "Pass fewer samples or fewer bits.",
    )
    if labels is not None and len(labels.classes) == n_samples:
        raise ValueError(
            f"labels has {n_samples:,} distinct values for {n_samples:,} samples, but at least "
            "one label must occur twice."
        )


def _pad_ratios(ratios: Doubles, n_pbits: int) -> Doubles:
    """Append zeros for the components of the constant series."""
    padded = np.zeros((*ratios.shape[:-1], min(N_COMPONENTS, n_pbits)))
    padded[..., : ratios.shape[-1]] = ratios
    return padded
