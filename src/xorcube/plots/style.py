"""Colors and styling shared by all figures."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

# The Okabe-Ito palette, which is safe for color vision deficiency.
COLORS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
POINTS_PER_INCH = 72


def create_figure(width: float, height: float, title: str | None = None) -> Figure:
    """Create a figure of `width` by `height` inches, with constrained layout."""
    figure = Figure(figsize=(width, height), dpi=150, layout="constrained")
    if title:
        figure.suptitle(textwrap.fill(title, int(10 * width)), parse_math=False)
    return figure


def disable_math_parsing(legend: Legend) -> None:
    """Render the legend's entries literally, since user-supplied names may contain `$`."""
    for text in legend.get_texts():
        text.set_parse_math(False)


def apply_axes_style(axes: Axes) -> None:
    """Add a light grid, and hide the top and right spines."""
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
