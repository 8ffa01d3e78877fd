"""The first stage of a cube estimator: input validation, and the encoding of a table."""

__lazy_modules__ = [
    "pyarrow",
    "xorcube.preprocessing.column_encoding",
    "xorcube.preprocessing.parsing.arrow_types",
    "xorcube.preprocessing.table_encoder",
]

import warnings
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import clone

from xorcube.base.validation import validate_features
from xorcube.preprocessing.column_encoding import find_category_slices
from xorcube.preprocessing.parsing.arrow_types import has_numeric_type
from xorcube.preprocessing.table_encoder import TableEncoder, warn_if_target_is_feature
from xorcube.utils.typing import Array


class TableInputMixin:
    """Validates X once. For a table, a clone of the encoder `table` is fitted as `table_`.

    With `table=None`, a table of numbers without missing values needs no encoder. An array is
    never encoded, so a model that has `table_` also accepts the encoder's output.
    """

    table: "TableEncoder | None"

    def _validate_input(self, X: Any, y: object = None, *, reset: bool = False) -> Array:
        if reset:
            self._fit_table_encoder(X, y)
        if hasattr(X, "columns") and hasattr(self, "table_"):
            X = self.table_.encode_frame(X)
        return validate_features(self, X, reset=reset, max_ndim=4)

    def _get_category_slices(self) -> list[slice]:
        return find_category_slices(self.table_.encodings_) if hasattr(self, "table_") else []

    def _fit_table_encoder(self, X: Any, y: object) -> None:
        is_table = hasattr(X, "columns")
        if self.table is None:
            if is_table and not _is_numeric_and_complete(X):
                self.table_ = TableEncoder().fit(X, y)
            elif hasattr(X, "iloc") and is_table:
                warn_if_target_is_feature(X, y, {str(name).strip() for name in X.columns})
        elif not isinstance(self.table, TableEncoder):
            raise ValueError(f"table must be a TableEncoder or None, not {self.table!r}.")
        elif is_table:
            self.table_ = clone(self.table).fit(X, y)
        elif len(self.table.drop) or len(self.table.categorical):
            warnings.warn(
                f"table={self.table!r} is ignored, because X is an array and not a data frame.",
                stacklevel=2,
            )


def _is_numeric_and_complete(frame: Any) -> bool:
    if not hasattr(frame, "iloc"):
        # Polars and Arrow have this interface. Any other container is validated as an array.
        return not hasattr(frame, "__arrow_c_stream__") or all(
            (has_numeric_type(column) or pa.types.is_boolean(column.type))
            and not np.isnan(column.cast(pa.float64(), safe=False).to_numpy()).any()
            for column in pa.table(frame).columns
        )
    kinds = np.array([dtype.kind for dtype in frame.dtypes], str)
    if not set(kinds) <= set("biufcO") or np.asarray(frame.isna()).any():
        return False
    try:
        np.asarray(frame.iloc[:, np.flatnonzero(kinds == "O")], np.float64)
    except (TypeError, ValueError):
        return False
    return True
