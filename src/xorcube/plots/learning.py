"""The figure of a network's learning curves."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from xorcube.base.estimator import check_fitted
from xorcube.models.cube.base import BaseCubeEstimator
from xorcube.networks.base import BaseNetwork
from xorcube.plots.style import COLORS, apply_axes_style, create_figure
from xorcube.utils.typing import Doubles

_MAX_EPOCHS_WITH_MARKERS = 30


def plot_learning_curves(model: BaseEstimator, title: str | None = None) -> Figure:
    """Plot the training loss, validation loss and validation accuracy of each epoch.

    A dotted line marks `best_epoch_`, whose weights the network uses.

    Parameters
    ----------
    model : estimator
        A fitted CNN or LCN, or a model, pipeline or search whose last step is one.
    title : str, default=None
        Title of the figure. It is rendered literally, without math parsing.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. Call its `savefig` method to write it.
    """
    network = _find_network(model)
    epochs = [record["epoch"] for record in network.history_]

    def get_metric(name: str) -> Doubles:
        return np.array([record.get(name, np.nan) for record in network.history_])

    has_accuracy = "validation_accuracy" in network.history_[0]
    figure = create_figure(8.5 if has_accuracy else 5.5, 3.5, title)
    panels = figure.subplots(1, 2 if has_accuracy else 1, squeeze=False)[0]
    line_style = {"marker": "o" if len(epochs) <= _MAX_EPOCHS_WITH_MARKERS else "", "ms": 3}

    loss_axes = panels[0]
    training_loss = get_metric("loss")
    loss_axes.plot(epochs, training_loss, label="training", color=COLORS[0], **line_style)
    if "validation_loss" in network.history_[0]:
        validation_loss = get_metric("validation_loss")
        loss_axes.plot(epochs, validation_loss, label="validation", color=COLORS[1], **line_style)
    loss_axes.set(ylabel="Loss", yscale="log" if training_loss.all() else "linear")
    if has_accuracy:
        accuracy = 100 * get_metric("validation_accuracy")
        panels[1].plot(epochs, accuracy, color=COLORS[1], **line_style)
        panels[1].set_ylabel("Validation accuracy (%)")
    for axes in panels:
        axes.axvline(network.best_epoch_, color="0.4", ls=":", label="best epoch")
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        apply_axes_style(axes)
    loss_axes.legend(frameon=False)
    return figure


def _find_network(model: BaseEstimator) -> BaseNetwork:
    """Unwrap searches, pipelines and cube models down to the fitted network."""
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        return _find_network(model[-1])
    if not isinstance(model, BaseCubeEstimator | BaseNetwork):
        raise ValueError(
            f"model must be or end in a CNN or an LCN, but {type(model).__name__} has no epochs."
        )
    check_fitted(model)
    return _find_network(model.readout_) if isinstance(model, BaseCubeEstimator) else model
