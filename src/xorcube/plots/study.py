"""The figure of a `StudyResult`."""

import textwrap
from itertools import cycle

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from xorcube.analysis.sensitivity.result import TRAINING_SETS, StudyResult
from xorcube.plots.style import COLORS, apply_axes_style, create_figure, disable_math_parsing

_MARKERS = "os^DvPX*"
_LINE_STYLES = dict(zip(TRAINING_SETS, ("-", "--"), strict=True))


def plot_study(result: StudyResult, title: str | None = None) -> Figure:
    """Plot test accuracy against test noise, for each arm and training set.

    With several seeds, each curve is their mean, and a band shows one standard deviation.

    Parameters
    ----------
    result : StudyResult
        The result of `sensitivity_study`.
    title : str, default=None
        Title of the figure. It is rendered literally, without math parsing.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. Call its `savefig` method to write it.
    """
    percentages = 100 * result.summary().sort_index()
    arms = list(dict.fromkeys(row["arm"] for row in result.rows))
    figure = create_figure(7.5, 4)
    axes = figure.add_subplot()
    handles = []
    for arm, color, marker in zip(arms, cycle(COLORS), cycle(_MARKERS)):
        for training, line_style in _LINE_STYLES.items():
            curve = percentages.loc[arm, training]
            mean = curve["mean"]
            std = curve["std"]
            fill = color if training == "clean" else "white"
            axes.plot(curve.index, mean, ls=line_style, color=color, marker=marker, ms=5, mfc=fill)
            axes.fill_between(curve.index, mean - std, mean + std, color=color, alpha=0.12, lw=0)
        handles.append(Line2D([], [], color=color, marker=marker, ms=5))
    handles += [Line2D([], [], color="0.3", ls=line_style) for line_style in _LINE_STYLES.values()]
    names = [*arms, *(f"{training} training" for training in _LINE_STYLES)]
    legend = axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    disable_math_parsing(legend)
    axes.set_title(textwrap.fill(title or "", 70), parse_math=False)
    axes.set(xlabel="Test noise σ", ylabel="Test accuracy (%)")
    axes.set_ylim(top=min(axes.get_ylim()[1], 101))
    apply_axes_style(axes)
    return figure
