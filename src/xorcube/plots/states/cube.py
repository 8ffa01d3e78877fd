"""The figure of visit counts on a nested hypercube."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Line3DCollection
from mpl_toolkits.mplot3d.proj3d import proj_transform

from xorcube.analysis.states.visits import Visits
from xorcube.core.hypercube import list_edges
from xorcube.plots.states.layout import (
    View,
    compute_label_centers,
    compute_marker_diameters,
    compute_vertex_coordinates,
    get_view,
    project_orthographic,
)
from xorcube.plots.states.legend import LabelLegend
from xorcube.plots.style import POINTS_PER_INCH, create_figure
from xorcube.utils.typing import Doubles, Ints

# Above this dimension vertex labels are illegible, and a bar chart lists the top states instead.
_MAX_LABELED_DIM = 5
_N_TOP_STATES = 10
# These are indexed by `dim - 1`. Widths are in inches, and other sizes in points.
_CUBE_WIDTHS = (2.4, 2.4, 3.2, 5.4, 6.2, 5.4, 6.6, 6.6, 6.6, 7.6, 7.6, 7.6)
_MAX_MARKER_DIAMETERS = (30, 30, 28, 22, 18, 22, 16, 14, 14, 10, 10, 10)
_MIN_MARKER_DIAMETERS = (4, 4, 4, 4, 3.5, 3, 2.6, 2.4, 2.2, 2, 1.8, 1.7)
_LABEL_FONT_SIZES = (10, 10, 10, 8.5, 7)
# Viridis without its yellow end, which has too little contrast on white.
_COLORMAP = ListedColormap(colormaps["viridis"](np.linspace(0.88, 0, 256)))
# In inches.
_BAR_CHART_WIDTH = 2.3
_BAR_CHART_HEIGHT = 2.9
_CAPTION_HEIGHT = 0.45
_TITLE_LINE_HEIGHT = 0.22
_TEXT_MARGIN = 0.12


def draw_cube(visits: Visits, title: str) -> Figure:
    """Draw the cube, with a manual layout because marker sizes depend on absolute distances."""
    dim = visits.dim
    has_vertex_labels = dim <= _MAX_LABELED_DIM
    legend = None if visits.labels is None else LabelLegend(visits.labels)
    view = get_view(dim)
    coordinates = compute_vertex_coordinates(dim)
    projected = project_orthographic(coordinates, view)
    # In points, relative to the center of the cube.
    positions = projected * POINTS_PER_INCH * _CUBE_WIDTHS[dim - 1] / np.ptp(projected[:, 0])

    margin = 0.25
    if has_vertex_labels:
        margin += _compute_label_size(visits).max() / POINTS_PER_INCH
    sidebar_width, sidebar_height = _compute_sidebar_size(legend, has_vertex_labels)
    width = _CUBE_WIDTHS[dim - 1] + 2 * margin
    height = max(np.ptp(positions[:, 1]) / POINTS_PER_INCH + 2 * margin, sidebar_height)
    figure = _create_fixed_figure(width + sidebar_width, height, title)

    axes = figure.add_axes(_convert_rectangle(figure, 0, 0, width, height), projection="3d")
    _set_camera(axes, view, coordinates, np.ptp(positions[:, 0]))
    _draw_edges(axes, coordinates, dim)
    visited = np.flatnonzero(visits.counts)
    diameters = np.zeros(len(visits.counts))
    diameters[visited] = compute_marker_diameters(
        positions[visited], visits.counts[visited], _MAX_MARKER_DIAMETERS[dim - 1]
    )
    diameters = diameters.clip(_MIN_MARKER_DIAMETERS[dim - 1])
    color_scale = _make_color_scale(visits.counts[visited])
    _draw_markers(axes, coordinates, diameters, visits, legend, color_scale)

    if has_vertex_labels:
        _draw_vertex_labels(axes, positions, diameters, visits)
        sidebar_top = height - (height - sidebar_height) / 2
    else:
        rectangle = _convert_rectangle(figure, width + 1.1, 0.5, 1, 2)
        _draw_top_states(figure.add_axes(rectangle), visits, legend, color_scale)
        sidebar_top = height - 0.1
    if legend is None:
        left = width + sidebar_width - 1
        rectangle = _convert_rectangle(figure, left, sidebar_top - 1.8, 0.14, 1.5)
        _draw_colorbar(figure.add_axes(rectangle), color_scale)
    else:
        anchor = _convert_rectangle(figure, width + 0.05, sidebar_top, 0, 0)[:2]
        legend.add_to_figure(
            figure, title="Majority label", loc="upper left", bbox_to_anchor=anchor
        )
    caption_bottom = _TEXT_MARGIN / figure.get_figheight()
    figure.text(0.5, caption_bottom, _format_caption(visits), ha="center", size=8.5)
    return figure


def _compute_sidebar_size(
    legend: LabelLegend | None, has_vertex_labels: bool
) -> tuple[float, float]:
    """Return the width and height in inches of the legend or colorbar, plus the bar chart."""
    if legend is None:
        width = 1.1
        height = 1.9
    else:
        width = max(legend.width + 0.1, 1.4)
        height = 0.45 + 0.17 * len(legend.names)
    if has_vertex_labels:
        return width, height
    return max(width, _BAR_CHART_WIDTH), _BAR_CHART_HEIGHT + height


def _create_fixed_figure(width: float, content_height: float, title: str) -> Figure:
    """Create a figure with no layout engine, and with extra height for the title and caption."""
    figure = create_figure(width, 1, title)
    figure.set_layout_engine("none")
    title_height = 0.15 + _TITLE_LINE_HEIGHT * len(figure.get_suptitle().splitlines())
    figure.set_figheight(_CAPTION_HEIGHT + content_height + title_height)
    for text in figure.texts:
        text.set_y(1 - _TEXT_MARGIN / figure.get_figheight())
    return figure


def _convert_rectangle(
    figure: Figure, left: float, bottom: float, width: float, height: float
) -> tuple[float, float, float, float]:
    """Convert inches, measured from the top of the caption, to figure coordinates."""
    figure_width, figure_height = figure.get_size_inches()
    return (
        left / figure_width,
        (bottom + _CAPTION_HEIGHT) / figure_height,
        width / figure_width,
        height / figure_height,
    )


def _set_camera(axes: Axes3D, view: View, coordinates: Doubles, width_in_points: float) -> None:
    """Center the cube, and zoom so that its projection has the given width."""
    axes.set(proj_type="ortho", xlim=(-1, 1), ylim=(-1, 1), zlim=(-1, 1), facecolor="none")
    axes.computed_zorder = False
    axes.set_axis_off()
    axes.view_init(view.elevation, view.azimuth)
    axes.set_box_aspect((1, 1, 1))
    axes.apply_aspect()
    x, y, _ = proj_transform(*coordinates.T, axes.get_proj())
    pixels = axes.transData.transform(np.column_stack([x, y]))
    width_in_pixels = width_in_points * axes.figure.dpi / POINTS_PER_INCH
    axes.set_box_aspect((1, 1, 1), zoom=width_in_pixels / np.ptp(pixels[:, 0]))


def _draw_edges(axes: Axes3D, coordinates: Doubles, dim: int) -> None:
    if dim <= 5:
        line_width = 0.9
    elif dim <= 9:
        line_width = 0.6
    else:
        line_width = 0.25
    # Each nesting level has more overlapping parallel edges, so opacity decays with the level.
    levels = np.arange(dim).repeat(2 ** (dim - 1)) // 3
    base_opacity = 0.7 if dim <= 6 else 0.4
    opacity_decay = 0.4 if dim <= 9 else 0.35
    colors = np.tile([0.25, 0.3, 0.38, 1], (len(levels), 1))
    colors[:, 3] = base_opacity * opacity_decay**levels
    lines = Line3DCollection(
        coordinates[list_edges(dim).reshape(-1, 2)],
        colors=colors,
        linewidths=line_width,
        clip_on=False,
        rasterized=dim > 9,
        zorder=1,
    )
    axes.add_collection3d(lines, autolim=False)


def _make_color_scale(counts: Ints) -> ScalarMappable:
    min_count = int(counts.min())
    max_count = int(counts.max())
    norm = LogNorm(min_count, max_count) if max_count > 100 * min_count else Normalize(0, max_count)
    return ScalarMappable(norm, _COLORMAP)


def _draw_markers(
    axes: Axes3D,
    coordinates: Doubles,
    diameters: Doubles,
    visits: Visits,
    legend: LabelLegend | None,
    color_scale: ScalarMappable,
) -> None:
    def scatter_vertices(vertices: Ints, area_factor: float = 1, **style: object) -> None:
        defaults = {"depthshade": False, "clip_on": False, "linewidths": 0, "zorder": 2}
        areas = area_factor * diameters[vertices] ** 2
        axes.scatter(*coordinates[vertices].T, s=areas, **(defaults | style))

    visited = np.flatnonzero(visits.counts)
    unvisited = np.flatnonzero(visits.counts == 0)
    if len(unvisited) and visits.dim <= 6:
        scatter_vertices(unvisited, facecolors="white", edgecolors="0.45", linewidths=0.6)
    if legend is None:
        scatter_vertices(visited, facecolors=color_scale.to_rgba(visits.counts[visited]))
        return
    for marker, has_marker in legend.iter_marker_masks(visits.majority_codes[visited]):
        vertices = visited[has_marker]
        colors = legend.get_colors(visits.majority_codes[vertices])
        # A square has a larger area than a circle of the same width.
        area_factor = 0.7 if marker == "s" else 1
        scatter_vertices(vertices, area_factor, facecolors=colors, marker=marker)


def _compute_label_size(visits: Visits) -> Doubles:
    """Return the width and height in points of a two-line label in a monospaced font."""
    n_characters = max(visits.dim, len(f"n={visits.counts.max():,}"))
    return np.array([0.61 * n_characters, 2.1]) * _LABEL_FONT_SIZES[visits.dim - 1]


def _draw_vertex_labels(axes: Axes, positions: Doubles, diameters: Doubles, visits: Visits) -> None:
    dim = visits.dim
    edges = positions[list_edges(dim).reshape(-1, 2)]
    centers = compute_label_centers(positions, diameters / 2, edges, _compute_label_size(visits))
    for vertex, (center, count) in enumerate(zip(centers, visits.counts, strict=True)):
        axes.annotate(
            f"{vertex:0{dim}b}\nn={count:,}",
            (0, 0),
            center,
            textcoords="offset points",
            ha="center",
            va="center",
            size=_LABEL_FONT_SIZES[dim - 1],
            family="monospace",
            linespacing=1.05,
            color="black" if count else "0.45",
            path_effects=[withStroke(linewidth=2, foreground="white")],
        )


def _draw_top_states(
    axes: Axes, visits: Visits, legend: LabelLegend | None, color_scale: ScalarMappable
) -> None:
    n_bars = min(_N_TOP_STATES, int(np.count_nonzero(visits.counts)))
    vertices = np.argsort(-visits.counts, kind="stable")[:n_bars]
    counts = visits.counts[vertices]
    if legend is None:
        colors = color_scale.to_rgba(counts)
    else:
        colors = legend.get_colors(visits.majority_codes[vertices])
    bars = axes.barh(range(n_bars), counts, color=colors)
    axes.bar_label(bars, [f"{count:,}" for count in counts], padding=2, size=8)
    names = [f"{vertex:0{visits.dim}b}" for vertex in vertices]
    axes.set_yticks(range(n_bars), names, family="monospace", size=8)
    axes.set(xticks=[], xlim=(0, 1.9 * counts.max()), ylim=(_N_TOP_STATES - 0.5, -0.5))
    axes.set_title("Most visited", size=10, x=0)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _draw_colorbar(axes: Axes, color_scale: ScalarMappable) -> None:
    colorbar = axes.figure.colorbar(color_scale, axes, format=StrMethodFormatter("{x:,.0f}"))
    if not isinstance(color_scale.norm, LogNorm):
        colorbar.locator = MaxNLocator(4, integer=True)
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set_title("Visits", size=10)
    axes.tick_params(labelsize=8)


def _format_caption(visits: Visits) -> str:
    n_visited = np.count_nonzero(visits.counts)
    noun = "states" if visits.is_binary else "sign patterns"
    caption = f"{n_visited:,} of {len(visits.counts):,} {noun} visited. Size shows visits."
    if visits.dim > 3:
        caption += " The last three bits span the smallest cubes."
    return caption
