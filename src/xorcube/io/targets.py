"""Read targets from columns or a file of their own. Labels keep their spelling."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from xorcube.base.targets import check_length
from xorcube.io.arrays import ArrayData
from xorcube.io.idx import is_idx, read_idx
from xorcube.io.images import ImageFileDataset
from xorcube.io.npz import read_npy
from xorcube.io.options import ReadOptions
from xorcube.io.tables.delimited import DelimitedFile
from xorcube.io.tables.reader import open_array
from xorcube.preprocessing.parsing.arrow_types import factorize_texts, has_numeric_type
from xorcube.preprocessing.parsing.names import hash_level, match_levels
from xorcube.preprocessing.parsing.numbers import (
    are_merged_by_rounding,
    is_missing_text,
    parse_exact,
    parse_floats,
)
from xorcube.preprocessing.source_table import SourceTable, TableSource
from xorcube.utils.typing import Array

CLASSIFICATION = "classification"
REGRESSION = "regression"

_MAX_CLASS_COUNT = 20
_ZERO_PADDED = re.compile(r"0\d+")
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")
_INVALID_TARGET_HINT = "Fix the cell, or if these are labels, set `task='classification'`."


class Target(NamedTuple):
    y: Array
    task: str
    is_present: Array


def find_target_columns(source: TableSource, options: ReadOptions) -> list[int]:
    full_name, *parts = options.target_names
    return source.find_columns([full_name] if source.has_column(full_name) else parts)


def read_target_columns(table: SourceTable, indices: Sequence[int], task: str | None) -> Target:
    """Without a `task`, text and a few distinct integers are classes, and other numbers values."""
    if task == CLASSIFICATION and len(indices) > 1:
        raise ValueError(f"A classifier takes one target column, not {len(indices)}.")
    first_index = indices[0]
    is_undecided = task is None and len(indices) == 1
    if task == CLASSIFICATION or (is_undecided and not _is_numeric_target(table, first_index)):
        return _convert_labels(table.get_texts(first_index), is_numeric=False)
    values = np.column_stack(list(table.parse_numbers(indices, _INVALID_TARGET_HINT).values()))
    is_present = ~np.isnan(values).any(axis=1)
    if is_undecided and (
        infer_task(values[is_present, 0]) == CLASSIFICATION
        or are_merged_by_rounding(table.get_column(first_index), values[:, 0])
    ):
        return _convert_labels(table.get_texts(first_index), is_numeric=True)
    return Target(values if len(indices) > 1 else values[:, 0], REGRESSION, is_present)


def infer_task(y: Array) -> str:
    if y.dtype.kind not in "iuf":
        return CLASSIFICATION
    if y.ndim > 1 or not len(y) or (y % 1).any():
        return REGRESSION
    values, counts = np.unique(y, return_counts=True)
    has_few_values = len(values) <= max(min(_MAX_CLASS_COUNT, len(y) // 2), 2)
    # Many classes are numbered from 0 or 1 and are balanced, whereas counts and ages have tails.
    is_consecutive = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    is_balanced = counts.min() >= max(5, 0.7 * counts.max())
    return CLASSIFICATION if has_few_values or (is_consecutive and is_balanced) else REGRESSION


def match_labels(cells: pa.Array, classes: Array) -> Target:
    """Return labels as text, in the spelling of `classes` where they match one."""
    texts, codes = factorize_texts(cells)
    names = list(map(str, classes.tolist()))
    is_numeric = not np.isnan(parse_floats(names)).any()
    names_by_value = {parse_exact(name): name for name in names} if is_numeric else {}
    labels = []
    is_present = []
    for text, index in zip(texts, match_levels(list(map(hash_level, names)), texts), strict=True):
        labels.append(names[index] if index >= 0 else names_by_value.get(parse_exact(text), text))
        is_present.append(index >= 0 or not _is_missing_label(text, is_numeric))
    return Target(np.array(labels, object)[codes], CLASSIFICATION, np.array(is_present)[codes])


def read_array_targets(data: ArrayData, options: ReadOptions) -> Array | None:
    """Return the targets in `options.target_file`, or else those that come with `data`."""
    if options.target_file:
        return read_target_file(options.target_file, len(data.X), options)
    if isinstance(data.X, ImageFileDataset):
        return data.X.get_labels()
    if data.y is None:
        return None
    y = np.char.decode(data.y) if data.y.dtype.kind == "S" else np.atleast_1d(data.y)
    return _check_targets(y, len(data.X))


def read_target_file(path: Path, row_count: int, options: ReadOptions) -> Array:
    """Read the targets for another file's rows: an array, or text with one on each line."""
    if is_idx(path):
        return _check_targets(read_idx(path), row_count)
    if path.suffix.lower() == ".npy":
        return _check_targets(np.asarray(read_npy(path)), row_count)
    texts = read_label_texts(path, [row_count], options.encoding)
    table = open_array(texts[:, None], path).read_all()
    y, _, is_present = read_target_columns(table, [0], options.task)
    if not is_present.all():
        raise table.make_cell_error(int(is_present.argmin()), 0, "not a target")
    return _check_targets(y, row_count)


def read_label_texts(path: Path, expected_counts: Collection[int], encoding: str) -> Array:
    """Read one label from each line. There may be a header, and a row number before each label."""
    chunks = list(DelimitedFile(path, encoding, allow_spaces=False))
    rows = [row for chunk in chunks for row in chunk.list_rows()]
    if not rows:
        raise ValueError(f"{path} is empty.")
    lines = np.concatenate([chunk.lines for chunk in chunks])
    width = max(map(len, rows))
    if width > 1:
        steps = np.diff(parse_floats([row[0] for row in rows[1:]]))
        has_row_numbers = width == 2 and len(steps) and (steps == 1).all()
        if not has_row_numbers:
            raise ValueError(f"{path} has {width} columns, but must have one label on each line.")
    texts = np.array(
        [rows[0][-1], *(row[-1] if len(row) == width else "" for row in rows[1:])], object
    )
    if (is_empty := texts == "").any():
        raise ValueError(f"Line {lines[is_empty.argmax()]} of {path} has no label.")
    has_extra_line = len(texts) not in expected_counts and len(texts) - 1 in expected_counts
    # A header is a unique word, or the 0 that pandas writes. Anything else is a surplus label.
    if has_extra_line and (texts[0] == "0" or texts[0] not in texts[1:]):
        texts = texts[1:]
    if len(texts) not in expected_counts and len(rows) < lines[-1]:
        raise ValueError(
            f"{path} has {len(texts):,} labels between its blank lines, which does not match the "
            "samples. Save labels that are blanks or quotes as an .npy file."
        )
    return texts


def _check_targets(y: Array, row_count: int) -> Array:
    check_length("the target", y, row_count)
    return y[:, 0] if y.shape[1:] == (1,) else y


def _is_numeric_target(table: SourceTable, index: int) -> bool:
    """Whether a column holds numbers, also if a few of many distinct cells are invalid."""
    if has_numeric_type(table.get_column(index)):
        return True
    distinct = table.get_texts(index).unique()[:2000].to_pylist()
    texts = [text for text in distinct if not is_missing_text(text)]
    if any(map(_ZERO_PADDED.fullmatch, texts)):
        return False
    number_count = int(np.count_nonzero(~np.isnan(parse_floats(texts))))
    if number_count == len(texts):
        return number_count > 1 or len(distinct) == 1
    return number_count > max(_MAX_CLASS_COUNT, 0.8 * len(texts))


def _is_missing_label(text: str, is_numeric: bool) -> bool:
    """NA and the like are valid labels, unless all others are numbers."""
    return is_missing_text(text) if is_numeric else not text


def _convert_labels(cells: pa.Array, is_numeric: bool) -> Target:
    texts, codes = factorize_texts(cells)
    is_present = np.array([not _is_missing_label(text, is_numeric) for text in texts])
    labels = np.where(is_present, np.array(texts, object), "0")
    if is_numeric:  # 1 and 1.0 are one class, with the spelling that comes first
        spellings: dict[float, str] = {}
        for index in np.flatnonzero(is_present):
            labels[index] = spellings.setdefault(parse_exact(texts[index]), texts[index])
    # Labels become numbers only if those print as they were written.
    for number_type, suffix in (int, ""), (float, ".0"):
        if all(
            text.endswith(suffix)
            and _INTEGER.fullmatch(text.removesuffix(suffix))
            and number_type(text) == parse_exact(text)
            for text in labels[is_present]
        ):
            labels = np.array(list(map(number_type, labels)))
            break
    return Target(labels[codes], CLASSIFICATION, is_present[codes])
