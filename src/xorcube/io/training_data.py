"""Read the samples and targets for `fit` from any supported file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from xorcube.io.arrays import ArrayData, ArraySplits, is_column_number_list, read_array_splits
from xorcube.io.images import ImageFileDataset
from xorcube.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from xorcube.io.tables.reader import TableReader, open_array, open_table
from xorcube.io.targets import (
    CLASSIFICATION,
    REGRESSION,
    find_target_columns,
    infer_task,
    read_array_targets,
    read_target_columns,
    read_target_file,
)
from xorcube.preprocessing.column_encoding import (
    EncodingStatistics,
    encode_rows,
    encode_typed_table,
)
from xorcube.preprocessing.column_types import ColumnOverrides, TypedTable, infer_columns
from xorcube.preprocessing.parsing.names import format_name_list, normalize_name
from xorcube.preprocessing.source_table import SourceTable
from xorcube.preprocessing.table_encoder import TableEncoder, locate_columns
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Array, LabeledSamples


@dataclass(frozen=True)
class TrainingData:
    """`X` and `test` are numeric. For a table they are the output of the fitted `encoder`."""

    X: Array
    y: Array
    task: str
    test: LabeledSamples | None = None
    table: TypedTable | None = None  # the rows of `X` before encoding
    encoder: TableEncoder | None = None
    imputed_count: int = 0

    @property
    def target_names(self) -> list[str]:
        return self.encoder.target_names_ if self.encoder else []

    @property
    def feature_types(self) -> dict[str, str]:
        encodings = self.encoder.encodings_ if self.encoder else []
        return {encoding.name: encoding.column_type for encoding in encodings}

    @property
    def left_out(self) -> dict[str, str]:
        return self.encoder.left_out_ if self.encoder else {}


def read_training_data(path: Path, options: ReadOptions) -> TrainingData:
    if options.task not in (None, CLASSIFICATION, REGRESSION):
        raise ValueError(
            f"task must be 'classification', 'regression' or None, not {options.task!r}."
        )
    if splits := read_array_splits(path, options.target):
        return _convert_arrays(path, splits, options)
    reader = open_table(path, options, options.target_names)
    if not options.target:
        names = format_name_list(reader.source.column_names)
        raise ValueError(f"Name the column to predict with `target`: {names}.")
    return _encode_table(*_read_typed_table(reader, None, options), options)


def _read_typed_table(
    reader: TableReader, y: Array | None, options: ReadOptions
) -> tuple[TypedTable, Array, str]:
    """Return the rows that have a target, `y` or else the targets in `options`, and the task."""
    table = reader.read_all()
    source = table.source
    if y is None and options.target_file and not source.has_column(options.target or ""):
        y = read_target_file(options.target_file, len(table), options)
    target_indices = find_target_columns(source, options) if y is None else []
    if set(target_indices) & set(source.find_columns(options.drop)):
        raise ValueError(f"The target {options.target} cannot also be in `drop`.")
    # The features are parsed first, since they may reveal the target's decimal mark.
    indices = [index for index in range(len(source.column_names)) if index not in target_indices]
    overrides = ColumnOverrides(options.drop, options.keep, options.categorical)
    columns = infer_columns(table, indices, overrides)
    rows = None
    if y is None:
        y, task, is_present = read_target_columns(table, target_indices, options.task)
        if not is_present.all():
            _log_missing_targets(table, target_indices, is_present)
            rows = np.flatnonzero(is_present)
            y = y[rows]
    else:
        task = options.task or infer_task(y)
    _log_near_duplicate_labels(y)
    return TypedTable.from_columns(table, columns, target_indices, options.keep, rows), y, task


def _encode_table(typed: TypedTable, y: Array, task: str, options: ReadOptions) -> TrainingData:
    column_names = typed.table.source.column_names
    encoder = TableEncoder(
        drop=tuple(options.drop),
        keep=tuple(options.keep),
        categorical=tuple(options.categorical),
        target=tuple(column_names[index] for index in typed.target_indices),
        decimal=options.decimal,
        day_first=options.day_first,
    ).fit(typed)
    statistics = EncodingStatistics()
    X = encode_typed_table(encoder.encodings_, typed, statistics)
    statistics.log_counts()
    return TrainingData(X, y, task, None, typed, encoder, statistics.missing.total())


def _convert_arrays(path: Path, splits: ArraySplits, options: ReadOptions) -> TrainingData:
    train, test = splits
    if test and (options.target_file or is_column_number_list(options.target)):
        logger.info("Left out the test set, whose targets are not those of `target`.")
        test = None
    has_target_columns = is_column_number_list(options.target) and not options.target_file
    y = None if has_target_columns else read_array_targets(train, options)
    matrix = train.matrix
    if y is None and not (matrix is not None and has_target_columns):
        raise ValueError(
            f"{path} has no targets. Set `target` to a file of them, an array's name, or a "
            "column's number such as -1."
        )
    if matrix is not None and (y is None or options.has_overrides or np.isnan(matrix.min())):
        data = _encode_table(*_read_typed_table(open_array(matrix, path), y, options), options)
    elif options.has_overrides:
        raise ValueError(f"{path} holds images, and has no columns to choose among.")
    else:
        assert y is not None
        task = options.task or infer_task(y)
        data = TrainingData(train.load_samples(options), _convert_targets(y, task, path), task)
    return replace(data, test=_convert_test_set(test, data, options)) if test else data


def _convert_test_set(
    test: ArrayData, data: TrainingData, options: ReadOptions
) -> LabeledSamples | None:
    if not isinstance(test.X, ImageFileDataset):
        X = test.X
    elif all("/" in name for name in test.X.get_names()):
        X = test.X.read_images(data.X.shape[1:], options.n_jobs)
    else:  # the images have no labels
        return None
    y = read_array_targets(test, DEFAULT_READ_OPTIONS)
    if y is None:
        return None
    if data.encoder:
        table = open_array(X, "The test set").read_all()
        encodings = data.encoder.encodings_
        names = [encoding.name for encoding in encodings]
        indices = locate_columns(data.encoder, table.source, names)
        X = encode_rows(encodings, table, indices, EncodingStatistics())
    return X, _convert_targets(y, data.task, "The test set")


def _convert_targets(y: Array, task: str, name: object) -> Array:
    """For regression, parse directory names that are values, such as ages."""
    if task == CLASSIFICATION or y.dtype != object:
        return y
    return open_array(y[:, None], name).read_all().parse_numbers([0])[0]


def _log_missing_targets(table: SourceTable, indices: Sequence[int], is_present: Array) -> None:
    names = format_name_list([table.source.column_names[index] for index in indices])
    if not is_present.any():
        raise ValueError(f"{table.source.name} has no row with a value for {names}.")
    first_row = int(is_present.argmin())
    message = (
        f"Left out {np.count_nonzero(~is_present):,} row(s) with no {names}, the first at line "
        f"{table.lines[first_row]}."
    )
    if len(indices) == 1 and (text := table.get_texts(indices[0])[first_row].as_py()):
        message += f" If {text} is a label, set `task='classification'`."
    logger.info(message)


def _log_near_duplicate_labels(y: Array) -> None:
    if y.dtype != object:
        return
    spellings: dict[str, str] = {}
    for label in sorted(set(y.tolist())):
        if (first := spellings.setdefault(normalize_name(label), label)) != label:
            logger.info("%r and %r are two classes. If they are one, fix the file.", first, label)
            return
