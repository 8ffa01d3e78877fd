"""Linear extrapolation for a regressor on a reservoir, outside its training range."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from xorcube.backends.numba.scaling import scale_columns
from xorcube.base.components import TrainingSet
from xorcube.core.scaling import ColumnScaler, round_outward
from xorcube.linear.fitting import RidgeConfig, fit_ridge
from xorcube.utils.lazy_array import materialize_if_small
from xorcube.utils.out_of_core import take_rows
from xorcube.utils.typing import Array

# With more columns than this, a ridge is regularized enough to extrapolate smoothly.
MAX_COLUMN_COUNT = 128


@dataclass(frozen=True)
class LinearExtrapolator:
    """Computes `predict(clip(X)) + (scaler(X) - scaler(clip(X))) @ slope`.

    `clip` bounds each feature to [`feature_min`, `feature_max`]. The output of `predict` is bounded
    too, because correlated features leave corners of that box without data.
    """

    feature_min: Array
    feature_max: Array
    scaler: ColumnScaler
    slope: Array  # (n_features, n_targets)
    prediction_min: Array
    prediction_max: Array

    @classmethod
    def fit(cls, X: Array, y: Array, sample_weight: Array | None, scaler: ColumnScaler) -> Self:
        Y = y.reshape(len(y), -1)
        data = TrainingSet(
            materialize_if_small(partial(scale_columns, scaler=scaler), X), Y, sample_weight
        )
        slope = fit_ridge(RidgeConfig(alpha=None, standardize=True), data).coef.T
        if sample_weight is not None:
            X = take_rows(X, np.flatnonzero(sample_weight))
            Y = take_rows(Y, np.flatnonzero(sample_weight))
        feature_min, feature_max = scaler.round_outward(X.min(axis=0), X.max(axis=0))
        target_min, target_max = round_outward(Y.min(axis=0), Y.max(axis=0))
        margin = (target_max - target_min) / 2
        return cls(
            feature_min, feature_max, scaler, slope, target_min - margin, target_max + margin
        )

    def predict_with_extrapolation(self, predict: Callable[[Array], Array], X: Array) -> Array:
        """Return predictions of shape (n_samples, n_targets)."""
        clipped = _clip_columns(X, self.feature_min, self.feature_max)
        values = predict(clipped).reshape(len(X), -1)
        values = _clip_columns(values, self.prediction_min, self.prediction_max)
        is_clipped = clipped != X
        if np.count_nonzero(is_clipped):
            rows = np.flatnonzero(is_clipped.any(axis=1))
            excess = scale_columns(X[rows], self.scaler).astype(np.float64)
            excess -= scale_columns(clipped[rows], self.scaler)
            values[rows] += np.einsum("rc,ct->rt", excess, self.slope)
        return values


def _clip_columns(X: Array, low: Array, high: Array) -> Array:
    """Faster than `np.clip`. For one row the shapes are equal, so NumPy skips broadcasting."""
    return np.minimum(np.maximum(X, low[None]), high[None])
