"""Predict for an unknown category as the frequency-weighted mean over the known ones.

The table encoder writes the training frequencies into an unknown category's one-hot columns. No
training sample lies at that point, so a nonlinear model's output there is arbitrary.
"""

from collections.abc import Callable, Sequence

import numpy as np

from xorcube.utils.typing import Array

# The frequencies are rounded to multiples of 1 / _DRAW_COUNT, which bounds the cost.
_DRAW_COUNT = 64


def find_unknown_rows(X: Array, one_hot_slices: Sequence[slice]) -> Array:
    """Return the indices of the rows that hold frequencies in any of the column slices."""
    masks = [_is_fractional(X[:, columns]) for columns in one_hot_slices]
    return np.flatnonzero(np.any(masks, axis=0))


def average_over_categories(
    predict: Callable[[Array], Array], X: Array, one_hot_slices: Sequence[slice]
) -> Array:
    """Return the mean of `predict` over draws of each unknown category.

    All columns use the same evenly spaced quantiles, so equal draws are evaluated once.
    """
    quantiles = (np.arange(_DRAW_COUNT) + 0.5) / _DRAW_COUNT
    unknown = []  # tuples of (rows, columns, the level of each draw)
    for columns in one_hot_slices:
        if len(rows := np.flatnonzero(_is_fractional(X[:, columns]))):
            cumulative = X[rows[0], columns].cumsum()
            unknown.append((rows, columns, cumulative.searchsorted(quantiles * cumulative[-1])))
    draws, counts = np.unique([levels for _, _, levels in unknown], axis=1, return_counts=True)

    def predict_draw(draw: Array) -> Array:
        completed = X.copy()
        for (rows, columns, _), level in zip(unknown, draw, strict=True):
            completed[rows, columns] = np.arange(columns.stop - columns.start) == level
        return predict(completed)

    return np.average([predict_draw(draw) for draw in draws.T], axis=0, weights=counts)


def _is_fractional(one_hot: Array) -> Array:
    return (one_hot % 1).any(axis=1)
