"""The transformer that encodes a table of numbers, text and dates as a numeric array."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array

from xorcube.base.estimator import check_fitted, reset_fitted_state
from xorcube.preprocessing.column_encoding import (
    ColumnEncoding,
    EncodingStatistics,
    encode_rows,
    encode_typed_table,
)
from xorcube.preprocessing.column_types import (
    Column,
    ColumnOverrides,
    ColumnType,
    TypedTable,
    format_excluded_columns,
    infer_columns,
)
from xorcube.preprocessing.parsing.names import find_names, format_name_list, make_column_names
from xorcube.preprocessing.source_table import (
    SourceTable,
    TableSource,
    convert_array,
    convert_frame,
)
from xorcube.utils.typing import Array, Doubles


@dataclass(eq=False, repr=False, kw_only=True)
class TableEncoder(TransformerMixin, BaseEstimator):
    """Encode a table with numbers, text, dates and missing values as a numeric array.

    Each column's type is inferred from its name and its cells. A number is unchanged, and a
    missing one becomes the training median. A duration becomes seconds. A category is one-hot
    encoded, with up to 64 levels. A column with missing training values gets an indicator. Dates,
    identifiers, free text and empty columns are left out, with a warning.

    Columns are matched by name, regardless of order, spacing, letter case and accents. An integer
    in `drop`, `keep`, `categorical` or `target` is a column's label, or if no label is an integer,
    its position from 0.

    Parameters
    ----------
    drop : sequence of str or int, default=()
        Columns to leave out, without a warning.
    keep : sequence of str or int, default=()
        Columns to use although they look like dates or identifiers. A date becomes its day number,
        and the sine and cosine of its phase in the year, the week and the day.
    categorical : sequence of str or int, default=()
        Columns to one-hot encode although they hold numbers. A column of a categorical dtype is
        always one-hot encoded.
    target : sequence of str or int, default=()
        Columns that hold the target. They are never features, and may be absent.
    decimal : {".", ","}, default=None
        The decimal mark in text such as "1,234". None infers it.
    day_first : bool, default=None
        Whether "01/02/2024" is the first of February. None infers it from the column.

    Attributes
    ----------
    encodings_ : list of ColumnEncoding
        For each column that is used, its `name`, `column_type` and fitted values. Categories are
        stored as digests, so that a model file does not disclose them.
    left_out_ : dict of str to str
        The inferred type of each column that is not used.
    column_names_ : list of str
        All columns of the training table.
    target_names_ : list of str
        Those that held the target.
    has_names_ : bool
        Whether the training table had column names. Otherwise columns are matched by position.
    n_features_in_ : int
        The number of columns in the training table.
    feature_names_in_ : ndarray of shape (n_columns,)
        Their names, if they had any.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"age": [30, None, 50], "city": ["Oslo", "Rome", "Oslo"]})
    >>> encoder = TableEncoder().fit(frame)
    >>> encoder.transform(frame)
    array([[30.,  0.,  1.,  0.],
           [40.,  1.,  0.,  1.],
           [50.,  0.,  1.,  0.]])
    >>> encoder.get_feature_names_out().tolist()
    ['age', 'age_missing', 'city_0', 'city_1']
    """

    drop: Sequence[str | int] = ()
    keep: Sequence[str | int] = ()
    categorical: Sequence[str | int] = ()
    target: Sequence[str | int] = ()
    decimal: str | None = None
    day_first: bool | None = None

    @reset_fitted_state
    def fit(self, X: ArrayLike | TypedTable, y: object = None) -> Self:
        """Infer the column types, and learn the medians and the categories.

        Parameters
        ----------
        X : pandas, Polars or Arrow table, or array-like of shape (n_samples, n_columns)
            The training table.
        y : object, default=None
            The target. It is used only to warn if it is also a feature.

        Returns
        -------
        TableEncoder
            The fitted encoder.
        """
        typed = X if isinstance(X, TypedTable) else self._infer_types(X)
        source = typed.table.source
        self.encodings_ = [
            ColumnEncoding.from_column(typed.table, index, typed.columns[index])
            for index in typed.feature_indices
        ]
        self.left_out_ = typed.find_excluded_columns()
        self.target_names_ = [source.column_names[index] for index in typed.target_indices]
        self._set_input_columns(source.column_names, source.has_header)
        warn_if_target_is_feature(X, y, [encoding.name for encoding in self.encodings_])
        return self

    def transform(self, X: ArrayLike | TypedTable) -> Doubles:
        """Encode a table or an array.

        Parameters
        ----------
        X : pandas, Polars or Arrow table, or array-like of shape (n_samples, n_columns)
            It needs the columns that are used. Others are ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The features, or the container that `set_output` selects.
        """
        return self.encode_frame(X)

    def encode_frame(self, frame: ArrayLike | TypedTable) -> Doubles:
        """Encode a table as an array, regardless of `set_output`.

        Parameters
        ----------
        frame : pandas, Polars or Arrow table, or array-like of shape (n_samples, n_columns)
            It needs the columns that are used. Others are ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The features.
        """
        check_fitted(self)
        statistics = EncodingStatistics()
        if isinstance(frame, TypedTable):  # its reader reports the statistics
            return encode_typed_table(self.encodings_, frame, statistics)
        table = self._wrap_input(frame)
        if not hasattr(frame, "columns") and table.cells.num_columns != self.n_features_in_:
            raise ValueError(
                f"X has {table.cells.num_columns} features, but TableEncoder is expecting "
                f"{self.n_features_in_} features as input."
            )
        names = [encoding.name for encoding in self.encodings_]
        # The default labels of a pandas frame are not names, unless training had the same.
        is_numbered = table.source.headings == list(map(str, range(table.cells.num_columns)))
        if is_numbered and not any(map(table.source.has_column, names)):
            table = self._wrap_input(frame, use_names=False)
        X = encode_rows(
            self.encodings_, table, locate_columns(self, table.source, names), statistics
        )
        if unknown := [name for name, count in statistics.unknown.items() if 2 * count > len(X)]:
            warnings.warn(
                f"Most values of {format_name_list(unknown)} are rare or new, and are encoded as "
                "'other'.",
                stacklevel=2,
            )
        return X

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the encoded features. A category's levels are numbered.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored, since the encoder has the names of its columns.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names.
        """
        check_fitted(self)
        names = [
            encoding.name + suffix
            for encoding in self.encodings_
            for suffix in encoding.list_suffixes()
        ]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _set_input_columns(self, column_names: list[str], has_names: bool) -> None:
        self.column_names_ = column_names
        self.has_names_ = has_names
        self.n_features_in_ = len(column_names)
        self.sample_shape_ = (len(column_names),)
        if has_names:
            self.feature_names_in_ = np.array(column_names, object)

    def _wrap_input(self, X: Any, use_names: bool = True) -> SourceTable:
        if self.day_first not in (None, True, False):
            raise ValueError(f"day_first must be True, False or None, not {self.day_first!r}.")
        if hasattr(X, "columns"):
            cells = convert_frame(X)
        else:
            array = check_array(X, dtype=None, ensure_all_finite=False)
            cells = convert_array(array.astype(str) if array.dtype == object else array)
            use_names = False
        if not cells.num_rows:
            raise ValueError(f"X has shape {cells.shape}, so it holds no values.")
        headings = [name.strip() if use_names else "" for name in cells.column_names]
        source = TableSource("X", headings, self.decimal, self.day_first)
        return SourceTable(source, cells, np.arange(cells.num_rows))

    def _infer_types(self, X: ArrayLike) -> TypedTable:
        table = self._wrap_input(X)
        source = table.source
        drop, keep, categorical, target = (
            _resolve_names(name, getattr(self, name), source)
            for name in ("drop", "keep", "categorical", "target")
        )
        for name, field in zip(source.column_names, table.cells.schema, strict=True):
            if pa.types.is_dictionary(field.type):
                categorical.append(name)
        target_indices = source.find_columns(list(filter(source.has_column, target)))
        indices = sorted(set(range(table.cells.num_columns)) - set(target_indices))
        columns = infer_columns(table, indices, ColumnOverrides(drop, keep, categorical))
        # The unit of a duration's dtype may differ at prediction.
        for index, column in columns.items():
            is_duration = pa.types.is_duration(table.cells.field(index).type)
            if is_duration and column.values is not None:
                columns[index] = Column(ColumnType.DURATION, table.parse_seconds(index))
        typed = TypedTable.from_columns(table, columns, target_indices, keep)
        unrequested = {
            name: column_type
            for name, column_type in typed.find_excluded_columns().items()
            if column_type != ColumnType.DROPPED
        }
        if unrequested:
            warnings.warn(
                f"{format_excluded_columns(unrequested)} Name a column in TableEncoder's `keep` to "
                "use it, or in `drop` to silence this warning. A model takes "
                f"`table=TableEncoder(keep=[{next(iter(unrequested))!r}])`.",
                stacklevel=5,
            )
        return typed


def locate_columns(
    encoder: TableEncoder, source: TableSource, names: Sequence[str], ignored: Sequence[int] = ()
) -> list[int]:
    """Return the indices of training columns in `source`, by name or else by position."""
    if encoder.has_names_ and source.has_header:
        return find_names(source.column_names, names, source.name)
    indices = [index for index in range(len(source.column_names)) if index not in ignored]
    used_names = [encoding.name for encoding in encoder.encodings_]
    without_targets = [name for name in encoder.column_names_ if name not in encoder.target_names_]
    for layout in encoder.column_names_, without_targets, used_names:
        if len(layout) == len(indices) and set(names) <= set(layout):
            indices_by_name = dict(zip(layout, indices, strict=True))
            return [indices_by_name[name] for name in names]
    expected = str(len(encoder.encodings_))
    if used_names != encoder.column_names_:
        expected += f" of {len(encoder.column_names_)}"
    raise ValueError(
        f"{source.name} has {len(indices)} columns, and the model reads {expected}. "
        f"{source.name if encoder.has_names_ else 'The model'} has no column names to match them "
        "by. Leave any others out with `drop`."
    )


def make_numeric_encoder(names: Sequence[str] | None, column_count: int) -> TableEncoder:
    """Return a fitted encoder that selects numeric columns, and rejects missing values."""
    column_names = make_column_names([""] * column_count) if names is None else list(names)
    encoder = TableEncoder()
    encoder.encodings_ = [ColumnEncoding(name, ColumnType.NUMBER.value) for name in column_names]
    encoder.left_out_ = {}
    encoder.target_names_ = []
    encoder._set_input_columns(column_names, names is not None)
    return encoder


def warn_if_target_is_feature(X: Any, y: Any, feature_names: Collection[str]) -> None:
    """Warn if the series or frame `y` is also among the features of the pandas frame `X`."""
    if not (hasattr(X, "iloc") and hasattr(y, "iloc")):
        return
    for name, target in y.items() if y.ndim == 2 else [(y.name, y)]:
        is_feature = str(name).strip() in feature_names and name in X.columns
        if is_feature and X[name].equals(target):
            warnings.warn(
                f"y is also the column {name!r} of X, so the model learns to copy it. Pass "
                f"`X.drop(columns={name!r})`.",
                stacklevel=2,
            )


def _resolve_names(parameter: str, columns: Any, source: TableSource) -> list[str]:
    """Return the names of `columns`. Unlike a numeric string, an integer counts from 0."""
    if isinstance(columns, str):
        return [columns]
    if not np.iterable(columns):
        raise ValueError(f"{parameter} must be a sequence of column names, not {columns!r}.")
    column_count = len(source.column_names)
    has_integer_labels = any(map(str.isdigit, source.headings))
    names = []
    for column in columns:
        if not isinstance(column, int | np.integer) or str(column) in source.headings:
            names.append(str(column))
        elif not has_integer_labels and -column_count <= int(column) < column_count:
            names.append(source.column_names[column])
        elif parameter != "target":
            raise ValueError(
                f"{parameter} has {column}, which is not a column of X. It has "
                f"{format_name_list(source.column_names)}."
            )
    return names
