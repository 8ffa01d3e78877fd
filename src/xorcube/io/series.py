"""Read a time series from a file: sorted, evenly spaced, and with missing values interpolated."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from xorcube.io.arrays import read_array_splits
from xorcube.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from xorcube.io.tables.reader import open_array, open_table
from xorcube.io.time_columns import IGNORE_TIMES_HINT, find_time_columns, read_time_grid
from xorcube.preprocessing.column_types import Column, ColumnOverrides, ColumnType, infer_columns
from xorcube.preprocessing.parsing.names import format_name_list
from xorcube.preprocessing.source_table import SourceTable, TableSource
from xorcube.preprocessing.time_index import TimeGrid
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Array

_MAX_INTERPOLATED_FRACTION = 0.25
_DEFAULT_NAME = "value"


@dataclass(frozen=True)
class TimeSeries:
    values: Array  # (n_steps, n_channels)
    names: list[str]
    known: Array  # (n_steps + n_future_steps, n_inputs): the inputs that are known in advance
    known_names: list[str]
    time_name: str
    grid: TimeGrid | None = None

    def to_frame(self) -> pd.DataFrame:
        index = None
        if self.grid:
            index = self.grid.compute_times(np.arange(1 - len(self.values), 1))
        return pd.DataFrame(self.values, index, self.names)


def read_series(
    path: Path,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    *,
    targets: Sequence[str] = (),
    known: Sequence[str] = (),
    time_column: str | None = None,
) -> TimeSeries:
    """Read the columns `targets`, by default all numeric ones, and the inputs `known`."""
    time_names = [time_column] if time_column else []
    table = _read_table(path, options, [*targets, *known, *time_names])
    source = table.source
    if not source.has_header and list(targets) == [_DEFAULT_NAME]:
        targets = []
    target_indices = source.find_columns(targets)
    known_indices = source.find_columns(known)
    time_indices = source.find_columns(time_names)
    named_indices = {*target_indices, *known_indices}
    if named_indices.intersection(time_indices):
        raise ValueError(f"{time_column} cannot be both the dates and a series.")
    other_indices = sorted(set(range(len(source.column_names))) - named_indices)
    hint = "Fix the cell, or name the column in `drop`."
    columns = infer_columns(table, other_indices, ColumnOverrides(options.drop), hint)
    time_indices = time_indices or find_time_columns(source, columns)
    target_indices = target_indices or _select_targets(source, columns, time_indices)
    indices = target_indices + known_indices
    values = np.column_stack(list(table.parse_numbers(indices).values()))

    grid = None
    if time_indices:
        order, grid = read_time_grid(table, time_indices, columns)
        values = values[order]
        steps = grid.step_indices
    else:
        _log_empty_lines(table.lines)
        steps = np.arange(len(values))
    names = [source.column_names[index] for index in indices]
    target_count = len(target_indices)
    start, target_end, end = _find_extent(source.name, names, values, steps, target_count)
    steps = steps[start:end] - steps[start]
    step_count = int(steps[target_end - start - 1]) + 1
    expected_counts = [step_count] * target_count + [int(steps[-1]) + 1] * len(known_indices)
    values = _interpolate_missing(source.name, names, values[start:end], steps, expected_counts)

    time_name = "date" if grid and grid.dates else "step"
    if len(time_indices) == 1:
        time_name = source.headings[time_indices[0]] or time_name
    return TimeSeries(
        values[:step_count, :target_count],
        names[:target_count] if source.has_header or target_count > 1 else [_DEFAULT_NAME],
        values[:, target_count:],
        names[target_count:],
        time_name,
        grid and grid.take_first(target_end),
    )


def _read_table(path: Path, options: ReadOptions, expected_names: list[str]) -> SourceTable:
    splits = read_array_splits(path)
    if splits is None:
        return open_table(path, options, expected_names).read_all()
    if splits.train.matrix is None:
        raise ValueError(f"{path} is not a series, which is (steps,) or (steps, channels).")
    return open_array(splits.train.matrix, path).read_all()


def _select_targets(
    source: TableSource, columns: dict[int, Column], time_indices: list[int]
) -> list[int]:
    """Select the numeric columns. Distinct integers may be a trend, unless they are a counter."""
    candidates = {index: column for index, column in columns.items() if index not in time_indices}
    numeric_indices = []
    target_indices = []
    for index, (column_type, values) in candidates.items():
        if values is not None and column_type in (ColumnType.NUMBER, ColumnType.ID):
            numeric_indices.append(index)
            if column_type == ColumnType.NUMBER or np.diff(values, 2).any():
                target_indices.append(index)
    target_indices = target_indices or numeric_indices[-1:]
    unused = format_name_list(
        [
            f"{source.column_names[index]} ({column.type})"
            for index, column in candidates.items()
            if index not in target_indices and source.headings[index]
        ]
    )
    if not target_indices:
        detail = f" It has {unused}." if unused else ""
        raise ValueError(
            f"{source.name} has no column of numbers to forecast.{detail} Name one with `target`."
        )
    if unused:
        logger.info("Left out: %s.", unused)
    return target_indices


def _log_empty_lines(lines: Array) -> None:
    strides = np.diff(lines)
    if np.diff(strides).any():
        line = lines[(strides > strides.min()).argmax()] + 1
        logger.info("Skipped empty lines, from line %d. For a missing step, write NA.", line)


def _find_extent(
    source_name: str, names: list[str], values: Array, steps: Array, target_count: int
) -> tuple[int, int, int]:
    """Return the first row with a target, the end of the targets, and that of the known inputs."""
    is_present = ~np.isnan(values)
    target_rows = np.flatnonzero(is_present[:, :target_count].any(axis=1))
    if not len(target_rows):
        raise ValueError(f"{source_name} has no values for {names[0]}.")
    last_row = int(target_rows[-1])
    end = last_row + 1
    if len(names) > target_count:
        known_rows = np.flatnonzero(is_present[:, target_count:].all(axis=1))
        end = int(known_rows.max(initial=last_row)) + 1
    for name, has_value in zip(names, is_present.T, strict=True):
        if has_value.any() and not has_value[last_row:end].any():
            missing_count = steps[last_row] - steps[np.flatnonzero(has_value)[-1]]
            raise ValueError(
                f"{name} in {source_name} ends {missing_count:,} step(s) before the others. Select "
                "series that end together with `target`, and name those that continue in `known`."
            )
    return int(target_rows[0]), last_row + 1, end


def _interpolate_missing(
    source_name: str, names: list[str], values: Array, steps: Array, expected_counts: list[int]
) -> Array:
    """Return a row for every step, with missing values interpolated linearly."""
    step_count = int(steps[-1]) + 1
    is_present = ~np.isnan(values.T)
    missing_counts = np.array(expected_counts) - is_present.sum(axis=1)
    entries = []
    for name, count, expected_count in zip(names, missing_counts, expected_counts, strict=True):
        if count > _MAX_INTERPOLATED_FRACTION * expected_count:
            has_skipped_steps = step_count > len(steps)
            hint = IGNORE_TIMES_HINT if has_skipped_steps else "Select other columns with `target`."
            raise ValueError(
                f"{name} in {source_name} lacks {count:,} of its {expected_count:,} steps, which "
                f"is too many to interpolate. {hint}"
            )
        if count:
            entries.append(f"{count:,} in {name}")
    if entries:
        total = f"{missing_counts.sum():,}"
        logger.info("Interpolated %s missing value(s): %s.", total, format_name_list(entries))
    return np.column_stack(
        [
            np.interp(np.arange(step_count), steps[has_value], column[has_value])
            for column, has_value in zip(values.T, is_present, strict=True)
        ]
    )
