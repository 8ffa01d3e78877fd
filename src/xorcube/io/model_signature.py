"""What a fitted model of any type takes and predicts, for running it on a file."""

__lazy_modules__ = ["pandas"]

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from xorcube.preprocessing.table_encoder import TableEncoder, make_numeric_encoder
from xorcube.utils.typing import Array


@dataclass(frozen=True)
class ModelSignature:
    """The only code for files that inspects which fitted attributes a model has."""

    model: BaseEstimator
    classes: Array | None  # None for a regressor
    table_encoder: TableEncoder | None
    feature_names: Array | None
    is_sequential: bool  # whether a file is one sequence, whose state continues between rows
    has_fixed_columns: bool  # false if a row is a sequence, or may have any width

    @classmethod
    def from_model(cls, model: BaseEstimator) -> Self:
        classes = getattr(model, "classes_", None)
        classifies_sequences = classes is not None and hasattr(model, "warmup_")
        return cls(
            model,
            classes,
            getattr(model, "table_", None),
            getattr(model, "feature_names_in_", None),
            is_sequential=hasattr(model, "stream"),
            has_fixed_columns=not (classifies_sequences or getattr(model, "is_imported_", False)),
        )

    @property
    def pixel_range(self) -> tuple[float, float]:
        return getattr(getattr(self.model, "packer_", None), "pixel_range_", (0, 255))

    @property
    def target_count(self) -> int:
        """The number of values that a regressor predicts for a row."""
        if hasattr(self.model, "target_shape_"):
            return math.prod(self.model.target_shape_)
        if hasattr(self.model, "intercept_"):
            return np.size(self.model.intercept_)
        return np.size(self.model.target_scaler_.mean)

    def make_encoder(self) -> TableEncoder:
        """Return the model's table encoder, or one that only selects its numeric columns."""
        if self.table_encoder:
            return self.table_encoder
        names = None if self.feature_names is None else self.feature_names.tolist()
        return make_numeric_encoder(names, self.model.n_features_in_)

    def add_feature_names(self, X: Array) -> "Array | pd.DataFrame":
        """Return `X` as a frame if the model was fitted on one."""
        if self.feature_names is None or X.ndim != 2:
            return X
        return pd.DataFrame(X, columns=self.feature_names, copy=False)
