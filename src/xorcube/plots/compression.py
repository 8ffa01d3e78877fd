"""The figure of a `CompressionResult`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from xorcube.analysis.compression import CompressionResult
from xorcube.plots.style import COLORS, apply_axes_style, create_figure

# Errors below this fraction of the largest are rounding noise, and are clipped on the log axis.
_RELATIVE_ERROR_FLOOR = 1e-9
# Below this relative error, a reconstruction is visually identical to the original.
_MIN_VISIBLE_ERROR = 1e-3


def plot_compression(result: CompressionResult, title: str | None = None) -> Figure:
    """Plot the errors of a codec and of PCA, and test samples with their reconstructions.

    Parameters
    ----------
    result : CompressionResult
        The result of `compression_curve`.
    title : str, default=None
        Title of the figure. It is rendered literally, without math parsing.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. Call its `savefig` method to write it.
    """
    figure = create_figure(10, 4.6, title)
    grid = figure.add_gridspec(1, 2, width_ratios=(1, 1.25))
    _draw_error_curves(figure.add_subplot(grid[0]), result)
    # The examples start at the smallest code that is visually lossless.
    n_lossless = sum(row["share"] < _MIN_VISIBLE_ERROR for row in result.rows)
    first_index = max(min(n_lossless - 1, len(result.rows) - 3), 0)
    ks = [row["k"] for row in result.rows[first_index:]]
    if result.examples.ndim > 2 and min(result.examples.shape[1:3]) > 3:
        _draw_example_images(grid[1], result, ks[:5])
    else:
        _draw_example_rows(grid[1], result, ks[:3])
    return figure


def _draw_example_rows(subplot: SubplotSpec, result: CompressionResult, ks: list[int]) -> None:
    panels = subplot.subgridspec(len(result.examples), 1).subplots(sharex=True, squeeze=False)[:, 0]
    for index, axes in enumerate(panels):
        axes.plot(result.examples[index].ravel(), color="0.75", lw=3.5, label="test row")
        for k, color in zip(ks, COLORS[2:], strict=False):
            axes.plot(result.restored[k][index].ravel(), color=color, lw=1, label=f"k={k}")
        axes.locator_params(axis="x", integer=True)
        apply_axes_style(axes)
    panels[0].legend(ncols=4, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
    panels[-1].set_xlabel("Column")


def _draw_example_images(subplot: SubplotSpec, result: CompressionResult, ks: list[int]) -> None:
    columns = {"test image": result.examples} | {f"k={k}": result.restored[k] for k in ks}
    grid = subplot.subgridspec(len(result.examples), len(columns)).subplots(squeeze=False)
    low = result.examples.min()
    high = result.examples.max()
    for panels, (name, images) in zip(np.transpose(grid), columns.items(), strict=True):
        panels[0].set_title(name, size="medium")
        for axes, image in zip(panels, images, strict=True):
            grayscale = image.reshape(*image.shape[:2], -1).mean(axis=2)
            axes.imshow(grayscale, "gray", vmin=low, vmax=high, interpolation="nearest")
            axes.set_axis_off()


def _draw_error_curves(axes: Axes, result: CompressionResult) -> None:
    frame = result.to_frame()
    ratios = frame["ratio"]
    all_errors = frame[["train", "test", "pca"]].to_numpy()
    floor = _RELATIVE_ERROR_FLOOR * (all_errors.max() or 1.0)
    curves = [
        ("test", "codec, test", COLORS[0], "-"),
        ("train", "codec, training", COLORS[0], ":"),
        ("pca", "PCA, test", COLORS[1], "-"),
    ]
    for column, label, color, line_style in curves:
        errors = np.maximum(frame[column], floor)
        is_clipped = frame[column] < floor
        axes.plot(ratios, errors, color=color, ls=line_style, label=label)
        axes.plot(ratios[~is_clipped], errors[~is_clipped], "o", color=color, ms=4)
        axes.plot(ratios[is_clipped], errors[is_clipped], "v", color=color, mfc="white")
    if (all_errors < floor).any():
        axes.plot([], [], "v", color="0.3", mfc="white", label="upper bound")
    axes.set(xscale="log", yscale="log", xlabel="Compression ratio", ylabel="Mean squared error")
    axes.set_xticks(ratios, [f"{row['ratio']:.3g}x\nk={row['k']}" for row in result.rows])
    axes.set_xticks([], minor=True)
    axes.legend(frameon=False)
    apply_axes_style(axes)
