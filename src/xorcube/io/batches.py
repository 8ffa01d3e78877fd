"""Read a file in batches, in the form that a fitted model takes."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from xorcube.base.validation import check_finite_array
from xorcube.io.arrays import ArrayData, is_column_number_list, read_array_splits
from xorcube.io.images import ImageFileDataset
from xorcube.io.model_signature import ModelSignature
from xorcube.io.options import ReadOptions
from xorcube.io.tables.reader import TableReader, open_array, open_table
from xorcube.io.targets import (
    CLASSIFICATION,
    REGRESSION,
    Target,
    find_target_columns,
    match_labels,
    read_array_targets,
    read_target_columns,
    read_target_file,
)
from xorcube.preprocessing.column_encoding import EncodingStatistics, encode_rows
from xorcube.preprocessing.parsing.names import format_name_list
from xorcube.preprocessing.source_table import SourceTable, TableSource
from xorcube.preprocessing.table_encoder import TableEncoder, locate_columns
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Array

_BATCH_VALUE_COUNT = 1 << 21


class Batch(NamedTuple):
    X: ArrayLike
    row_count: int
    target: Target | None
    copied_columns: list[pa.Array | Array]  # for the reader's `copied_names`


class BatchReader:
    """Iterates once over the batches of a file, or of its test set if it has one."""

    def __init__(
        self,
        signature: ModelSignature,
        path: Path,
        options: ReadOptions,
        *,
        with_target: bool = False,
        copy: Sequence[str] = (),
    ) -> None:
        self._signature = signature
        self._path = path
        self._options = replace(
            options, task=REGRESSION if signature.classes is None else CLASSIFICATION
        )
        self._with_target = with_target
        self.copied_names: list[str] = []
        self.unused_names: list[str] = []  # a table's columns that are not features

        data = None
        if splits := read_array_splits(path, options.target):
            data = splits.test or splits.train
            if splits.test:
                logger.info("Read the test set of %s.", path)
        uses_columns = signature.table_encoder or options.has_overrides or with_target
        is_table = data and data.matrix is not None and uses_columns and signature.has_fixed_columns
        if not data or is_table:
            self._batches = self._open_table(data, copy)
        elif copy:
            raise ValueError(f"{path} has no columns to copy.")
        else:
            if isinstance(data.X, ImageFileDataset):
                self.copied_names = ["file"]
            self._batches = self._iter_array_batches(data)

    def __iter__(self) -> Iterator[Batch]:
        is_empty = True
        for batch in self._batches:
            is_empty = False
            yield batch
        if is_empty:
            raise ValueError(f"{self._path} has no rows.")

    def _open_table(self, data: ArrayData | None, copy: Sequence[str]) -> Iterator[Batch]:
        encoder = self._signature.make_encoder()
        names = [encoding.name for encoding in encoder.encodings_]
        if data and data.matrix is not None:
            reader = open_array(data.matrix, self._path)
        else:
            expected_names = (names if encoder.has_names_ else []) + self._options.target_names
            reader = open_table(self._path, self._options, expected_names)
        column_names = reader.source.column_names
        copied_indices = reader.source.find_columns(copy)
        self.copied_names = [column_names[index] for index in copied_indices]
        self.unused_names = sorted(set(column_names) - set(names))
        return self._iter_table_batches(reader, encoder, data, copied_indices)

    def _iter_table_batches(
        self,
        reader: TableReader,
        encoder: TableEncoder,
        data: ArrayData | None,
        copied_indices: list[int],
    ) -> Iterator[Batch]:
        source = reader.source
        options = self._options
        drop_indices = source.find_columns(options.drop)
        y = None
        target_indices = []
        if self._with_target:
            target = options.target or ""
            is_column = source.has_column(target) or is_column_number_list(target)
            if data and not is_column:
                y = read_array_targets(data, options)
            elif options.target_file and not is_column:
                table = reader.read_all()
                reader = TableReader(source, iter([table]))
                y = read_target_file(options.target_file, len(table), options)
            if y is None:
                target_indices = self._find_targets(source, encoder, drop_indices)
        indices = _locate_features(encoder, source, drop_indices, target_indices, copied_indices)

        model = self._signature.model
        statistics = EncodingStatistics()
        start = 0
        for block in _count_skipped_lines(reader.blocks):
            for rows in iter_row_slices(len(block), model.n_features_in_, _BATCH_VALUE_COUNT):
                table = block.take_rows(rows)
                X = encode_rows(encoder.encodings_, table, indices, statistics)
                batch_target = None
                if y is not None:
                    batch_target = self._convert_target(y[start : start + len(X)])
                elif target_indices:
                    batch_target = self._read_target(table, target_indices)
                start += len(X)
                copied_columns = list(map(table.get_original, copied_indices))
                inputs = self._signature.add_feature_names(X.reshape(len(X), *model.sample_shape_))
                yield Batch(inputs, len(X), batch_target, copied_columns)
        statistics.log_counts()

    def _find_targets(
        self, source: TableSource, encoder: TableEncoder, drop_indices: list[int]
    ) -> list[int]:
        if self._options.target:
            return find_target_columns(source, self._options)
        if not encoder.target_names_:
            names = format_name_list(source.column_names)
            raise ValueError(f"Name the column of true values with `target`: {names}.")
        return locate_columns(encoder, source, encoder.target_names_, drop_indices)

    def _read_target(self, table: SourceTable, indices: list[int]) -> Target:
        if self._signature.classes is None:
            return read_target_columns(table, indices, REGRESSION)
        return match_labels(table.get_texts(indices[0]), self._signature.classes)

    def _convert_target(self, y: Array) -> Target:
        if self._signature.classes is None:
            return Target(check_finite_array(y, "The target", 1), REGRESSION, np.ones(len(y), bool))
        return match_labels(pa.array(list(map(str, y.tolist()))), self._signature.classes)

    def _iter_array_batches(self, data: ArrayData) -> Iterator[Batch]:
        y = read_array_targets(data, self._options) if self._with_target else None
        if self._with_target and y is None:
            raise ValueError(f"{self._path} has no targets. Set `target` to a file of them.")
        for rows, X, copied_columns in self._iter_samples(data.X):
            name = f"{self._path}, from row {rows.start} on," if rows.start else str(self._path)
            inputs = self._signature.add_feature_names(check_finite_array(X, name))
            target = None if y is None else self._convert_target(y[rows])
            yield Batch(inputs, len(X), target, copied_columns)

    def _iter_samples(
        self, X: Array | ImageFileDataset
    ) -> Iterator[tuple[slice, Array, list[Array]]]:
        """Yield each batch's rows, its samples, and for image files their names."""
        if isinstance(X, np.ndarray):
            for rows in iter_row_slices(len(X), X[0].size, _BATCH_VALUE_COUNT):
                yield rows, X[rows], []
            return
        shape = self._signature.model.sample_shape_
        if len(shape) < 2:
            raise ValueError(f"{self._path} holds images, but the model was fitted on a table.")
        names = X.get_names()
        for rows in iter_row_slices(len(X), math.prod(shape), _BATCH_VALUE_COUNT):
            images = X.read_images(shape, self._options.n_jobs, rows)
            yield rows, _rescale_pixels(images, *self._signature.pixel_range), [names[rows]]


def _locate_features(
    encoder: TableEncoder,
    source: TableSource,
    drop_indices: list[int],
    target_indices: list[int],
    copied_indices: list[int],
) -> list[int]:
    """Locate the model's columns. If that is by position, decide which others to ignore."""
    names = [encoding.name for encoding in encoder.encodings_]
    column_count = len(source.column_names)
    ignored = list(drop_indices)
    has_training_width = column_count - len(ignored) == len(encoder.column_names_)
    if not (has_training_width and encoder.target_names_):
        ignored += target_indices
    if column_count - len(ignored) - len(copied_indices) == len(names):
        ignored += copied_indices
    return locate_columns(encoder, source, names, ignored)


def _rescale_pixels(images: Array, low: float, high: float) -> Array:
    """Map the 0 to 255 of image files to a model's training range, if that is within ±1."""
    is_binary_mask = (low, high) == (0, 1) and images.max() == 1
    if images.dtype == np.uint8 and low >= -1 and high <= 1 and not is_binary_mask:
        minimum = -1 if low < 0 else 0
        return (minimum + (1 - minimum) * (images / 255)).astype(np.float32)
    if images.max() > 4 * high or (images.dtype == np.uint8 and high > 4 * 255):
        warnings.warn(
            f"These images have values up to {images.max():g}, but the model was fitted on "
            f"{low:g} to {high:g}.",
            stacklevel=1,
        )
    return images


def _count_skipped_lines(blocks: Iterator[SourceTable]) -> Iterator[SourceTable]:
    """Pass `blocks` on, and log the skipped lines, which misalign predictions with the file."""
    skipped_count = 0
    first_skipped_line = 0
    next_line = 0
    for block in blocks:
        end_lines = block.lines + 1
        if block.lines[-1] - block.lines[0] >= len(block) and block.source.separator:
            for column in block.cells.itercolumns():
                end_lines += pc.count_substring(column, "\n").to_numpy()
        expected_lines = np.append(next_line or block.lines[0], end_lines[:-1])
        counts = (block.lines - expected_lines).clip(0)
        if counts.any():
            skipped_count += counts.sum()
            first_skipped_line = first_skipped_line or expected_lines[counts > 0][0]
        next_line = end_lines[-1]
        yield block
    if skipped_count:
        count = f"{skipped_count:,}"
        logger.info("Skipped %s line(s) with no row, the first at %d.", count, first_skipped_line)
