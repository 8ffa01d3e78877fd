"""The figure of one or more `MemoryCurve` objects."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from xorcube.analysis.memory import MemoryCurve
from xorcube.plots.style import COLORS, apply_axes_style, create_figure, disable_math_parsing

_LINE_STYLES = ("-", "--", ":")


def plot_memory(
    curves: MemoryCurve | Mapping[str, MemoryCurve], title: str | None = None
) -> Figure:
    """Plot the recall at each lag, for one or more reservoirs.

    Parameters
    ----------
    curves : MemoryCurve or dict of str to MemoryCurve
        A result of `memory_capacity`, or several, keyed by their names in the legend.
    title : str, default=None
        Title of the figure. It is rendered literally, without math parsing.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. Call its `savefig` method to write it.
    """
    curves_by_name = dict(curves) if isinstance(curves, Mapping) else {"": curves}
    if not curves_by_name:
        raise ValueError("curves must not be empty.")
    for curve in curves_by_name.values():
        if not isinstance(curve, MemoryCurve):
            raise ValueError(
                f"curves must be a result of memory_capacity or a dict of them, not {type(curve)}."
            )

    figure = create_figure(6.5, 3.5, title)
    axes = figure.subplots()
    labels = []
    for index, (name, curve) in enumerate(curves_by_name.items()):
        style_index, color_index = divmod(index, len(COLORS))
        line_style = _LINE_STYLES[style_index % len(_LINE_STYLES)]
        axes.plot(curve.lags, curve.recall, line_style, color=COLORS[color_index])
        prefix = "" if name == "" else f"{name}: "
        labels.append(f"{prefix}capacity {curve.capacity:.0f}")
    axes.set(xlabel="Lag (steps)", ylabel="Recall (squared correlation)", ylim=(-0.02, 1.02))
    axes.set_xlim(left=0)
    apply_axes_style(axes)
    legend = figure.legend(axes.lines, labels, loc="outside right center", frameon=False)
    disable_math_parsing(legend)
    return figure
