"""The figure of a trajectory's relaxation, principal components and projection."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D

from xorcube.analysis.states.description import format_number, format_p_value, format_z_score
from xorcube.analysis.states.result import StateSpace
from xorcube.plots.states.legend import LabelLegend
from xorcube.plots.style import COLORS, apply_axes_style, create_figure
from xorcube.utils.batching import sample_row_indices
from xorcube.utils.typing import Array, Ints

_MAX_POINTS = 3000
_MIN_POINTS_PER_LABEL = 20
_TITLE_FONT_SIZE = 10
_COLORBAR_WIDTH = 0.7  # in inches


def draw_panels(result: StateSpace, title: str) -> Figure:
    """Draw the relaxation and the components, and the projection if there are labels or a basis."""
    legend = None if result.labels is None else LabelLegend(result.labels)
    has_projection = result.labels is not None or result.n_directions is not None
    width = 8.2
    if has_projection:
        width = 11.6 + (_COLORBAR_WIDTH if legend is None else legend.width)
    figure = create_figure(width, 3.9, title)
    grid = figure.add_gridspec(1, 3 if has_projection else 2, wspace=0.06)
    _draw_relaxation(figure.add_subplot(grid[0]), result)
    _draw_components(figure.add_subplot(grid[1]), result)
    if has_projection:
        is_3d = result.projection.shape[1] == 3
        axes = figure.add_subplot(grid[2], projection="3d" if is_3d else None)
        _draw_projection(axes, result, legend)
    return figure


def _draw_relaxation(axes: Axes, result: StateSpace) -> None:
    lags, overlap, baseline = result.relaxation
    n_pbits = result.n_pbits
    last_lag = _select_last_lag(result)
    visible = slice(np.searchsorted(lags, last_lag) + 1)
    marker = "o" if last_lag <= 40 else ""
    axes.plot(
        lags[visible], overlap[visible], marker=marker, ms=3, color=COLORS[1], label="trajectory"
    )
    axes.axhline(baseline, ls="--", color="0.3", lw=1.2, label="shuffled baseline")

    overlap_range = max(1 - min(overlap[visible].min(), baseline), 0.02)
    bottom = 1 - 1.06 * overlap_range
    top = 1 + 0.17 * overlap_range  # leaves space for the legend
    axes.set(xlabel="Lag (samples)", ylabel="Overlap", ylim=(bottom, top))
    axes.set_xlim(-0.02 * last_lag, 1.02 * last_lag)
    axes.locator_params(axis="x", integer=True, nbins=5)
    axes.set_yticks(_compute_ticks(bottom, 1))
    distance_axis = axes.secondary_yaxis(
        "right",
        functions=(
            lambda overlaps: n_pbits * (1 - np.asarray(overlaps)) / 2,
            lambda distances: 1 - 2 * np.asarray(distances) / n_pbits,
        ),
    )
    distance_axis.set_ylabel("Hamming distance (bits)")
    distance_axis.set_ticks(_compute_ticks(0, 0.53 * overlap_range * n_pbits))
    axes.set_title(f"Relaxation\n{_format_relaxation_subtitle(result)}", size=_TITLE_FONT_SIZE)
    axes.legend(frameon=False, ncols=2, loc="upper center", fontsize=9, borderaxespad=0.2)
    apply_axes_style(axes)


def _select_last_lag(result: StateSpace) -> float:
    """Return an axis limit that includes the decay and, if there is a period, three of them."""
    relaxation = result.relaxation
    last_lag = max(20, 8 * result.relaxation_time, 2 * relaxation.decorrelation_lag)
    if result.period:
        # Lags above `max_lag` are too sparse to resolve a period.
        last_lag = min(max(last_lag, 3.2 * result.period), result.max_lag)
    return min(last_lag, relaxation.lags[-1])


def _format_relaxation_subtitle(result: StateSpace) -> str:
    if result.n_frozen == result.n_pbits:
        has_variance = result.explained_variance.any()
        return "no sign changes: subtract a threshold" if has_variance else "no bit ever flips"
    time = result.relaxation_time
    if time == math.inf:
        return f"1/e not reached by lag {result.relaxation.lags[-1]:,}"
    return "1/e within one sample" if time < 1 else f"1/e after {format_number(time)} samples"


def _draw_components(axes: Axes, result: StateSpace) -> None:
    percentages = 100 * result.explained_variance
    ranks = np.arange(1, len(percentages) + 1)
    max_percentage = percentages.max()
    handles: list[Container] = [
        axes.bar(ranks, percentages, 0.8, color=COLORS[5], label="trajectory")
    ]
    nulls = (
        ("shuffled", result.shuffled_null, "o", "black", -0.17),
        ("rotated", result.rotated_null, "D", COLORS[0], 0.17),
    )
    for name, null_ratios, marker, color, offset in nulls:
        mean = 100 * null_ratios.mean(axis=0)
        std = 100 * null_ratios.std(axis=0, ddof=1)
        error_bars = axes.errorbar(
            ranks + offset, mean, std, fmt=marker, ms=3, capsize=2, lw=1, color=color, label=name
        )
        handles.append(error_bars)
        max_percentage = max(max_percentage, (mean + std).max())
    axes.set(xlabel="Principal component", ylabel="Explained variance (%)", xticks=ranks)
    axes.set_ylim(0, 1.18 * max_percentage or 1)
    axes.set_yticks(_compute_ticks(0, min(1.04 * max_percentage, 100) or 1))
    if result.n_top:
        subtitle = (
            f"top {result.n_top}: {format_z_score(result.excess_sigma)} vs shuffled, "
            f"{format_z_score(result.coupling_sigma)} vs rotated"
        )
    else:
        subtitle = "fewer than two bits vary"
    axes.set_title(f"Structure: {result.structure}\n{subtitle}", size=_TITLE_FONT_SIZE)
    axes.legend(
        handles=handles,
        frameon=False,
        ncols=3,
        loc="upper center",
        fontsize=9,
        borderaxespad=0.2,
        columnspacing=0.6,
        handlelength=1.2,
        handletextpad=0.4,
    )
    apply_axes_style(axes)
    axes.xaxis.grid(False)
    axes.set_axisbelow(True)


def _draw_projection(axes: Axes3D, result: StateSpace, legend: LabelLegend | None) -> None:
    """Scatter the samples in 3-D or 2-D. A single direction is plotted against time."""
    indices = sample_row_indices(len(result.projection), _MAX_POINTS)
    if legend is not None and result.labels is not None:
        indices = _add_rare_label_samples(indices, legend.style_indices[result.labels.codes])
    # A random drawing order prevents one label from hiding the others in 2-D.
    indices = np.random.default_rng(0).permutation(indices)
    points = result.projection[indices]
    axis_name = "Direction" if result.n_directions and result.n_directions <= 3 else "Component"
    coordinates = dict(
        _factor_out_exponent(f"{axis_name} {number}", values)
        for number, values in enumerate(points.T, 1)
    )
    if len(coordinates) == 1:
        coordinates = {"Sample": indices} | coordinates
    _style_projection_axes(axes, list(coordinates))

    n_distinct = len(np.unique(points[:, 0]))
    style = {"s": np.clip(300 / math.sqrt(n_distinct), 7, 60), "linewidths": 0, "alpha": 0.75}
    if axes.name == "3d":
        style["depthshade"] = False
    heading = "Top components" if result.n_directions is None else "Projection on the basis"
    if legend is None or result.labels is None:
        scatter = axes.scatter(*coordinates.values(), c=indices, cmap="viridis", **style)
        axes.figure.colorbar(scatter, ax=axes, label="Sample", shrink=0.7, pad=0.1)
        axes.set_title(f"{heading}\ncolored by time", size=_TITLE_FONT_SIZE)
        return

    codes = result.labels.codes[indices]
    for marker, has_marker in legend.iter_marker_masks(codes):
        subset = [values[has_marker] for values in coordinates.values()]
        axes.scatter(*subset, c=legend.get_colors(codes[has_marker]), marker=marker, **style)
    axes.set_title(
        f"{heading}: separability {format_number(result.separability or 0)}\n"
        f"shuffled labels {format_number(result.separability_baseline or 0)}, "
        f"{format_p_value(result)}",
        size=_TITLE_FONT_SIZE,
    )
    legend.add_to_figure(axes.figure, loc="outside right center")


def _style_projection_axes(axes: Axes3D, axis_labels: list[str]) -> None:
    axes.set(xlabel=axis_labels[0], ylabel=axis_labels[1])
    if axes.name == "3d":
        axes.set_box_aspect(None, zoom=0.9)
        axes.set_zlabel(axis_labels[2], labelpad=2)
        axes.tick_params(labelsize=8, pad=0)
        axes.locator_params(nbins=4)
        for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
            axis.set_pane_color("white")
    else:
        apply_axes_style(axes)
        axes.set_axisbelow(True)


def _factor_out_exponent(axis_label: str, values: Array) -> tuple[str, Array]:
    """Move a power of ten into the axis label, which long tick labels would overlap in 3-D."""
    exponent = math.floor(math.log10(np.abs(values).max() or 1))
    if -1 <= exponent <= 2:
        return axis_label, values
    return f"{axis_label} (/ 1e{exponent})", values / 10.0**exponent


def _compute_ticks(low: float, high: float) -> list[float]:
    """Return round tick values from `low` to `high`, which excludes the legend's space."""
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
    tolerance = 1e-6 * (high - low)
    return [tick for tick in ticks if low - tolerance <= tick <= high + tolerance]


def _add_rare_label_samples(indices: Ints, sample_styles: Ints) -> Ints:
    """Extend `indices` with samples of each legend entry that has too few."""
    style_counts = np.bincount(sample_styles[indices], minlength=sample_styles.max() + 1)
    for style_index in np.flatnonzero(style_counts < _MIN_POINTS_PER_LABEL):
        candidates = np.flatnonzero(sample_styles == style_index)
        selected = candidates[sample_row_indices(len(candidates), _MIN_POINTS_PER_LABEL)]
        indices = np.union1d(indices, selected)
    return indices
