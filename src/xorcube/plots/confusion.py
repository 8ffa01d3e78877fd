"""The confusion matrix figure."""

import math

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from xorcube.base.targets import encode_labels
from xorcube.plots.style import create_figure
from xorcube.utils.display import truncate_middle
from xorcube.utils.typing import Array, Ints

_MAX_CLASSES = 2000
_MAX_ANNOTATED_CLASSES = 25
_MAX_TICK_LABELS = 60
_MAX_NAME_LENGTH = 24
_COLORBAR_TICKS = (0, 1, 5, 20, 50, 100)


def plot_confusion(y_true: ArrayLike, y_predicted: ArrayLike, title: str | None = None) -> Figure:
    """Plot the confusion matrix of true and predicted labels.

    Color shows the percentage of each true class, on a power scale that makes rare errors visible.
    With up to 25 classes, each cell also shows its count.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True class labels.
    y_predicted : array-like of shape (n_samples,)
        Predicted class labels. Together with `y_true`, they may have up to 2,000 classes.
    title : str, default=None
        Title of the figure. It is rendered literally, without math parsing.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. Call its `savefig` method to write it.
    """
    classes, counts = _compute_confusion_matrix(y_true, y_predicted)
    n_classes = len(classes)
    percentages = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)

    height = min(3.5 + 0.22 * n_classes, 10)
    figure = create_figure(height + 1, height, title)
    axes = figure.add_subplot()
    image = axes.imshow(percentages, cmap="Blues", norm=PowerNorm(0.4, 0, 100))
    figure.colorbar(image, label="Percentage of the true class", shrink=0.7, ticks=_COLORBAR_TICKS)
    ticks = range(0, n_classes, math.ceil(n_classes / _MAX_TICK_LABELS))
    names = [truncate_middle(str(classes[index]), _MAX_NAME_LENGTH) for index in ticks]
    rotation = 90 if max(map(len, names)) > 3 else 0
    axes.set_xticks(ticks, names, parse_math=False, rotation=rotation)
    axes.set_yticks(ticks, names, parse_math=False)
    axes.set(xlabel="Predicted", ylabel="True")
    axes.set_title(f"{counts.trace():,} of {counts.sum():,} correct", fontsize="medium")
    if n_classes <= _MAX_ANNOTATED_CLASSES:
        for row, column in np.argwhere(counts):
            color = "white" if percentages[row, column] > 30 else "black"
            text = str(counts[row, column])
            axes.text(column, row, text, ha="center", va="center", color=color, size=7)
    return figure


def _compute_confusion_matrix(y_true: ArrayLike, y_predicted: ArrayLike) -> tuple[Array, Ints]:
    """Validate the labels. Return the classes, and the counts by true and predicted class."""
    if len(np.atleast_1d(y_true)) != len(np.atleast_1d(y_predicted)):
        raise ValueError(
            f"y_true and y_predicted must have the same length, but have shapes "
            f"{np.shape(y_true)} and {np.shape(y_predicted)}."
        )
    if not np.size(y_true):
        raise ValueError("y_true must not be empty.")
    true_classes, true_codes = _encode_argument("y_true", y_true)
    predicted_classes, predicted_codes = _encode_argument("y_predicted", y_predicted)
    if isinstance(true_classes[0], str) != isinstance(predicted_classes[0], str):
        raise ValueError(
            "y_true and y_predicted must both contain strings or both contain numbers, but "
            f"contain {true_classes.tolist()[0]!r} and {predicted_classes.tolist()[0]!r}."
        )
    classes = np.union1d(true_classes, predicted_classes)
    n_classes = len(classes)
    if n_classes > _MAX_CLASSES:
        raise ValueError(
            f"y_true and y_predicted have {n_classes:,} classes, but the limit is {_MAX_CLASSES:,}."
        )
    rows = classes.searchsorted(true_classes)[true_codes]
    columns = classes.searchsorted(predicted_classes)[predicted_codes]
    counts = np.bincount(rows * n_classes + columns, minlength=n_classes**2)
    return classes, counts.reshape(n_classes, n_classes)


def _encode_argument(name: str, y: ArrayLike) -> tuple[Array, Ints]:
    try:
        return encode_labels(y, len(np.atleast_1d(y)))
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from error
