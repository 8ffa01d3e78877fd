"""Compressed data: the codes, the codec that decodes them, and a table's exact columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from xorcube.io.arrays import read_array_splits
from xorcube.io.images import ImageFileDataset
from xorcube.io.options import ReadOptions
from xorcube.io.tables.reader import open_array, open_table
from xorcube.io.tables.writers import Columns
from xorcube.models.codec.codec import FaceCodec
from xorcube.preprocessing.column_types import ColumnOverrides, ColumnType, infer_columns
from xorcube.preprocessing.parsing.arrow_types import register_pandas_types
from xorcube.preprocessing.parsing.names import format_name_list, make_column_names
from xorcube.preprocessing.source_table import SourceTable
from xorcube.serialization.files import decode_contents
from xorcube.serialization.registry import Registry
from xorcube.storage.container import FileContents, read_file, wrap_decode_errors, write_file
from xorcube.storage.tree import encode_tree
from xorcube.utils.batching import iter_row_slices, sample_row_indices
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Array

CONTENT_TYPE = "compressed data"
_BLOCK_VALUE_COUNT = 1 << 20
_LABEL_NAMES = "label", "class", "target"
# The key in a file of each field of `ArchiveMetadata`.
_STORED_KEYS = {
    "dtype": "dtype",
    "headings": "names",
    "coded_indices": "coded",
    "exact_columns": "exact",
    "missing_bits": "gaps",
}


@dataclass(frozen=True)
class ArchiveMetadata:
    """The part of the data that the codes do not hold."""

    dtype: str
    headings: list[str] | None = None  # of a table's columns
    coded_indices: list[int] = field(default_factory=list)  # the columns that the codes hold
    exact_columns: Array | None = None  # the others, as the bytes of a Parquet file
    missing_bits: Array | None = None  # one for each coded cell, packed by row


@dataclass(frozen=True)
class Archive:
    codec: FaceCodec
    codes: Array
    metadata: ArchiveMetadata

    def save(self, path: Path) -> None:
        codec = self.codec.copy_with_single_decoder()
        metadata = {key: getattr(self.metadata, name) for name, key in _STORED_KEYS.items()}
        content = {"codec": codec, "codes": self.codes, **metadata}
        write_file(path, FileContents(CONTENT_TYPE, *encode_tree(content, Registry())))

    @classmethod
    def load(cls, path: Path) -> Self:
        content = decode_contents(path, read_file(path, CONTENT_TYPE))
        with wrap_decode_errors(path):
            metadata = ArchiveMetadata(**{name: content[key] for name, key in _STORED_KEYS.items()})
            return cls(content["codec"], content["codes"], metadata)

    @property
    def column_names(self) -> list[str]:
        headings = self.metadata.headings or [""] * self.codec.n_features_in_
        return headings if any(headings) else make_column_names(headings)

    def decode_rows(self, selection: slice = slice(None)) -> Array:
        """Decode the coded values, in their original shape and dtype."""
        X = self.codec.inverse_transform(self.codes[selection])
        if (missing_bits := self.metadata.missing_bits) is not None:
            X[np.unpackbits(missing_bits[selection], axis=1, count=X.shape[1]) > 0] = np.nan
        dtype = np.dtype(self.metadata.dtype)
        if dtype.kind != "f":
            limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            X = X.round().clip(*limits)
        return X.astype(dtype, copy=False)

    def compute_errors(self, X: Array) -> dict[str, float]:
        """Compare the decoded rows with the original `X`."""
        squared_sum = 0.0
        max_error = 0.0
        value_count = 0
        for rows in iter_row_slices(len(X), X[0].size, _BLOCK_VALUE_COUNT):
            errors = np.abs(self.decode_rows(rows) - X[rows].astype(np.float64))
            squared_sum += np.nansum(errors**2)
            max_error = np.fmax.reduce(errors, None, initial=max_error)
            value_count += int(np.count_nonzero(~np.isnan(errors)))
        sample = sample_row_indices(len(X), max(8 * _BLOCK_VALUE_COUNT // X[0].size, 100))
        return {
            "variance_kept": self.codec.compute_explained_variance(X[sample], self.codes[sample]),
            "rmse": float(np.sqrt(squared_sum / value_count)),
            "max_error": float(max_error),
        }

    def iter_blocks(self) -> Iterator[Columns]:
        """Yield all columns, for one block of rows at a time."""
        width = self.codec.n_features_in_
        exact = pa.table({})
        if self.metadata.exact_columns is not None:
            register_pandas_types()
            exact = pq.read_table(pa.BufferReader(self.metadata.exact_columns))
        for rows in iter_row_slices(len(self.codes), width, _BLOCK_VALUE_COUNT):
            decoded = np.ascontiguousarray(self.decode_rows(rows).reshape(-1, width).T)
            columns = dict(zip(self.metadata.coded_indices or range(width), decoded, strict=True))
            for name in exact.column_names:
                columns[int(name)] = exact[name][rows].combine_chunks()
            yield [columns[index] for index in sorted(columns)]


def read_archive_input(
    path: Path, options: ReadOptions, exact: Sequence[str] = (), coded: Sequence[str] = ()
) -> tuple[Array, ArchiveMetadata]:
    """Return the rows to compress, with missing values imputed, and everything else.

    Of a table, those rows are the columns `coded`, or else the numeric ones that are not `exact`.
    """
    overrides = ColumnOverrides(drop=exact, keep=options.keep)
    splits = read_array_splits(path)
    if splits is None:
        table = open_table(path, options, [*coded, *exact]).read_all()
        return _split_table(table, overrides, coded)
    if splits.test:
        logger.info("Only the training rows are stored: no labels or names.")
    elif splits.train.y is not None or isinstance(splits.train.X, ImageFileDataset):
        logger.info("Only the rows are stored: no labels or names.")
    X = splits.train.load_samples(options)
    if X.ndim == 2 and (any(overrides) or np.isnan(X).any()):
        rows, metadata = _split_table(open_array(X, path).read_all(), overrides, [])
        return rows, replace(metadata, dtype=X.dtype.name)
    if any(overrides):
        raise ValueError(f"{path} has no columns to choose among.")
    return X, ArchiveMetadata(X.dtype.name)


def _split_table(
    table: SourceTable, overrides: ColumnOverrides, coded: Sequence[str]
) -> tuple[Array, ArchiveMetadata]:
    source = table.source
    numbers = _parse_coded_columns(table, overrides, coded)
    if not numbers:
        raise ValueError(f"{source.name} has no column of numbers to compress.")
    exact_columns = None
    if exact_indices := sorted(set(range(len(source.column_names))) - set(numbers)):
        names = [source.column_names[index] for index in exact_indices]
        logger.info("Stored exactly: %s.", format_name_list(names))
        stream = pa.BufferOutputStream()
        pq.write_table(table.cells.select(exact_indices), stream, compression="zstd")
        exact_columns = np.frombuffer(stream.getvalue(), np.uint8)
    X = np.column_stack(list(numbers.values()))
    missing_bits = None
    if (is_missing := np.isnan(X)).any():
        X = np.where(is_missing, np.nanmedian(X, axis=0), X)
        missing_bits = np.packbits(is_missing, axis=1)
        logger.info("%s missing cell(s) will be restored as missing.", f"{is_missing.sum():,}")
    metadata = ArchiveMetadata(
        "float64", source.headings, list(numbers), exact_columns, missing_bits
    )
    return X, metadata


def _parse_coded_columns(
    table: SourceTable, overrides: ColumnOverrides, coded: Sequence[str]
) -> dict[int, Array]:
    source = table.source
    if coded:
        indices = source.find_columns(coded)
        if conflicts := sorted(set(indices) & set(source.find_columns(overrides.drop))):
            names = format_name_list([source.column_names[index] for index in conflicts])
            raise ValueError(f"The model compresses {names}, so `exact` cannot include it.")
        return table.parse_numbers(indices)
    hint = "Fix the cell, or name the column in `exact`."
    columns = infer_columns(table, range(len(source.column_names)), overrides, hint)
    keep_indices = source.find_columns(overrides.keep)
    return {
        index: values
        for index, (column_type, values) in columns.items()
        if column_type == ColumnType.NUMBER and values is not None
        if index in keep_indices or source.column_names[index].lower() not in _LABEL_NAMES
    }
