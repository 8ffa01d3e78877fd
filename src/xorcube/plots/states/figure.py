"""`hypercube_plot`, which selects the kind of state-space figure."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from xorcube.analysis.states.labels import validate_labeled_trajectory
from xorcube.analysis.states.measure import compute_state_space
from xorcube.analysis.states.result import StateSpace
from xorcube.analysis.states.visits import MAX_CUBE_BITS, count_visits
from xorcube.plots.states.cube import draw_cube
from xorcube.plots.states.panels import draw_panels
from xorcube.utils.parameters import check_choice


def hypercube_plot(
    output: ArrayLike | Sequence[object] | StateSpace,
    n_pbits: int | None = None,
    labels: ArrayLike | Sequence[object] | None = None,
    *,
    basis: ArrayLike | None = None,
    kind: str | None = None,
    title: str | None = None,
) -> Figure:
    """Plot a trajectory's visit counts on the hypercube, or panels of its statistics.

    Parameters
    ----------
    output : array-like of shape (n_samples, n_pbits), a list of those, or StateSpace
        A trajectory in any form that `state_space` accepts, or the result of `state_space`. Pass
        the result to control its other parameters, such as `max_lag`.
    n_pbits : int, default=None
        Expected number of bits, as in `state_space`.
    labels : array-like or str, default=None
        One group label per sample, chain or step, or the name of a column of `output`.
    basis : array-like of shape (n_directions, n_pbits), default=None
        Directions to project on instead of the principal axes, as in `state_space`.
    kind : {"cube", "panels"}, default=None
        The kind of figure. None means "cube" for up to 12 bits without a basis, and "panels"
        otherwise.
    title : str, default=None
        Title of the figure, rendered literally. None gives the numbers of samples and bits.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. Call its `savefig` method to write it.

    See Also
    --------
    state_space : Compute the statistics that the panels show.

    Examples
    --------
    >>> import numpy as np
    >>> spins = np.random.default_rng(0).choice([-1, 1], size=(1000, 20))
    >>> len(hypercube_plot(spins, labels=spins[:, 0]).axes)
    3
    """
    check_choice("kind", kind, (None, "cube", "panels"))
    if isinstance(output, StateSpace):
        if labels is not None or basis is not None or n_pbits not in (None, output.n_pbits):
            raise ValueError(
                "If output is a StateSpace, n_pbits, labels and basis must be None. Pass them to "
                "state_space instead."
            )
        title = output.summary if title is None else title
        kind = _resolve_kind(kind, output.n_pbits, has_basis=output.n_directions is not None)
        if kind == "cube" and output.cube is not None:
            return draw_cube(output.cube, title)
        return draw_panels(output, title)

    trajectory, encoded_labels = validate_labeled_trajectory(output, n_pbits, labels)
    title = trajectory.summary if title is None else title
    if _resolve_kind(kind, trajectory.n_pbits, has_basis=basis is not None) == "cube":
        return draw_cube(count_visits(trajectory, encoded_labels), title)
    return draw_panels(compute_state_space(trajectory, encoded_labels, basis), title)


def _resolve_kind(kind: str | None, n_pbits: int, has_basis: bool) -> str:
    if n_pbits <= MAX_CUBE_BITS and not has_basis:
        return kind or "cube"
    if kind == "cube":
        cause = "a basis" if has_basis else f"{n_pbits:,} bits: the limit is {MAX_CUBE_BITS}"
        raise ValueError(f"kind='cube' cannot show {cause}. Use kind='panels'.")
    return "panels"
