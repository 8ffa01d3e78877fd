"""The figure of an image's intermediate representations in a model."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from xorcube.base.components import PASSTHROUGH
from xorcube.base.estimator import check_fitted
from xorcube.core.hypercube import compute_min_dimension
from xorcube.models.cube.base import BaseCubeEstimator
from xorcube.plots.style import create_figure
from xorcube.preprocessing.images.pixels import compute_pixel_range, reshape_to_images
from xorcube.utils.typing import Array


def plot_field(model: BaseCubeEstimator, image: ArrayLike, title: str | None = None) -> Figure:
    """Plot an image, its packed field and, if the model has a reservoir, its end state.

    A field is drawn in address order, row by row. A field with several channels is drawn with one
    row per channel.

    Parameters
    ----------
    model : CubeClassifier or CubeRegressor
        A model that was fitted on images.
    image : array-like of shape (height, width) or (height, width, n_channels)
        One image, with the shape of a training image.
    title : str, default=None
        Title of the figure. It is rendered literally, without math parsing.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. Call its `savefig` method to write it.
    """
    if not isinstance(model, BaseCubeEstimator):
        raise ValueError(f"model must be a CubeClassifier or a CubeRegressor, not {model!r}.")
    check_fitted(model)
    if len(model.sample_shape_) < 2:
        raise ValueError(
            "model must be fitted on images of shape (height, width[, n_channels]), but its "
            f"samples had shape {model.sample_shape_}."
        )
    if np.shape(image) != model.sample_shape_:
        raise ValueError(f"image must have shape {model.sample_shape_}, not {np.shape(image)}.")
    images = np.asarray(image)[None]
    fields, features = model.stages(images)
    stages = {"Packed field": fields[0]}
    if model.reservoir_ != PASSTHROUGH:
        stages["End state"] = features[0]

    n_panels = 1 + len(stages)
    figure = create_figure(3.3 * n_panels, 3.2, title)
    image_axes, *field_axes = figure.subplots(1, n_panels)
    _draw_image(image_axes, images)
    for axes, (name, values) in zip(field_axes, stages.items(), strict=True):
        _draw_field(axes, name, values)
        figure.colorbar(axes.images[0], shrink=0.8)
    return figure


def _draw_image(axes: Axes, images: Array) -> None:
    low, high = compute_pixel_range(images)
    pixels = (reshape_to_images(images)[0].astype(np.float64) - low) / (high - low)
    is_rgb = pixels.shape[2] == 3
    axes.imshow(pixels if is_rgb else pixels.mean(axis=2), cmap="gray", interpolation="nearest")
    axes.set(title="Image", xticks=[], yticks=[])


def _draw_field(axes: Axes, name: str, values: Array) -> None:
    if values.ndim > 1:
        grid = values.reshape(len(values), -1)
        axes.set(title=name, xlabel="Vertex", ylabel="Channel")
    else:
        width = 2 ** ((compute_min_dimension(len(values)) + 1) // 2)
        grid = np.append(values, np.full(-len(values) % width, np.nan)).reshape(-1, width)
        axes.set(title=name, xlabel=f"Vertex mod {width}", ylabel=f"Vertex // {width}")
    limit = float(np.abs(values).max()) or 1.0
    axes.imshow(grid, "RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    axes.locator_params(integer=True)
