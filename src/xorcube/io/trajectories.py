"""Read trajectories and their labels, from table files and NumPy files."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from xorcube.io.npz import read_npy, read_npz_array, read_npz_rows
from xorcube.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from xorcube.io.tables.measurements import MeasurementTable, read_measurements
from xorcube.io.targets import read_label_texts
from xorcube.preprocessing.parsing.numbers import parse_floats
from xorcube.preprocessing.spins import (
    CHAIN_NAME_PATTERN,
    COUNTER_NAME_PATTERN,
    find_metadata_columns,
)
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Array, Mask

_COUNT_NAME = re.compile(r"counts?|(num_)?occurrences|freq(uency)?|visits", re.IGNORECASE)
_BIT_STRING = re.compile("[01]{2,}")
_PLAIN_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,14})([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_ARRAY_NAMES = "output", "spins", "states", "samples", "x"


class Recording(NamedTuple):
    output: Array | list[Array]  # as `state_space` takes it
    labels: Array | None


def read_trajectory(
    path: Path,
    labels: str | None = None,
    chain: str | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> Recording:
    """Read samples. `labels` names a column or an array of the file, or else another file."""
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".npz"):
        data = read_measurements(path, options, parse_booleans=True)
        return _convert_table(data, labels, chain, options)
    if chain is not None or options.drop:
        raise ValueError(f"{path} has no named columns. Save several chains as a 3-D array.")
    if suffix == ".npy":
        output = np.asarray(read_npy(path))
    else:
        output = read_npz_rows(path, _ARRAY_NAMES, excluded_name=labels or "")
    if labels is None:
        return Recording(output, None)
    if suffix == ".npz" and not Path(labels).is_file():
        return Recording(output, read_npz_array(path, labels.lower()))
    return Recording(output, _read_label_file(Path(labels), output.shape, options.encoding))


def _convert_table(
    data: MeasurementTable, labels: str | None, chain: str | None, options: ReadOptions
) -> Recording:
    source = data.table.source
    label_column = labels if labels is not None and source.has_column(labels) else None
    if labels is not None and not (label_column or Path(labels).is_file()):
        raise ValueError(f"{source.name} has no column named {labels}, and there is no such file.")
    is_available = ~data.make_column_mask(options.drop)
    _reject_histogram(data, is_available)
    chain = chain or _find_chain_column(data, is_available)
    is_grouping = data.make_column_mask(list(filter(None, [label_column, chain])))
    is_state = data.is_measurement & is_available & ~is_grouping
    names = np.array(source.column_names)[is_state].tolist()
    is_state[is_state] = ~find_metadata_columns(data.numbers.compress(is_state, axis=1), names)

    if bit_column := _parse_bit_strings(data, is_state):
        index, states = bit_column
        is_state = np.arange(len(is_state)) == index
    else:
        states = data.select_values(is_state)
    row_labels = None
    if label_column:
        row_labels = _convert_labels(_get_complete_column(data, label_column, "a label"))
    elif labels is not None:
        row_labels = _read_label_file(Path(labels), states.shape, options.encoding)

    chain_indices = np.zeros(len(states), np.intp)
    if chain is not None:
        chain_indices, _ = pd.factorize(_get_complete_column(data, chain, "a chain"))
    order = np.argsort(chain_indices, kind="stable")
    _check_counters(data, is_available & ~is_grouping, order, chain_indices[order])
    logger.info(data.describe_selection(is_state | is_grouping))
    if chain is None:
        return Recording(states, row_labels)
    logger.info("Split the rows into chains by %s.", chain)
    if row_labels is not None and len(row_labels) == len(order):
        row_labels = row_labels[order]
    return Recording(np.split(states[order], np.bincount(chain_indices).cumsum()[:-1]), row_labels)


def _match_columns(
    data: MeasurementTable, pattern: re.Pattern[str], is_available: Mask
) -> list[tuple[int, str]]:
    return [
        (index, name)
        for index, name in enumerate(data.table.source.column_names)
        if is_available[index] and pattern.fullmatch(name)
    ]


def _reject_histogram(data: MeasurementTable, is_available: Mask) -> None:
    for index, name in _match_columns(data, _COUNT_NAME, is_available):
        if (data.numbers[:, index] > 1).any():
            raise ValueError(
                f"{data.table.source.name} has the column {name}, so it looks like a histogram. "
                "Save every sample in order, or drop that column if each row is one sample."
            )


def _find_chain_column(data: MeasurementTable, is_available: Mask) -> str | None:
    """Return a column that is named like chains, unless it is unique and only numbers the rows."""
    for index, name in _match_columns(data, CHAIN_NAME_PATTERN, is_available):
        if len(pd.unique(data.get_texts(index))) < len(data.table):
            return name
    return None


def _check_counters(
    data: MeasurementTable, is_available: Mask, order: Array, sorted_chain_indices: Array
) -> None:
    for index, name in _match_columns(data, COUNTER_NAME_PATTERN, is_available):
        if len(name) == 1:  # a bit may be named t, and a temperature T
            continue
        steps = data.numbers[order, index]
        is_decrease = (steps[1:] < steps[:-1]) & (np.diff(sorted_chain_indices) == 0)
        if is_decrease.any():
            line = data.table.lines[order[is_decrease.argmax() + 1]]
            raise ValueError(
                f"At line {line} of {data.table.source.name}, {name} decreases. Sort the rows, "
                "name the column of the chains, or drop this one."
            )


def _parse_bit_strings(data: MeasurementTable, is_state: Mask) -> tuple[int, Array] | None:
    """Return the index and the bits of a column of states such as 0110, if there is one."""
    for index in np.flatnonzero(is_state).tolist():
        first_text = str(data.table.get_column(index)[0])
        if not _BIT_STRING.fullmatch(first_text):
            continue
        codes, texts = pd.factorize(data.get_texts(index))
        is_binary = np.array([not text.strip("01") for text in texts])
        # Beside other columns, 10 and 11 are more likely numbers.
        is_unambiguous = is_state.sum() == 1 or any(map(re.compile("0[01]").match, texts))
        if not (is_unambiguous and 2 * is_binary.sum() > len(texts)):
            continue
        is_valid = (is_binary & [len(text) == len(first_text) for text in texts])[codes]
        if not is_valid.all():
            row = int(is_valid.argmin())
            raise data.table.make_cell_error(row, index, f"not {len(first_text)} bits")
        bits = np.frombuffer("".join(texts).encode(), "S1") == b"1"
        return index, bits.reshape(len(texts), -1)[codes]
    return None


def _get_complete_column(data: MeasurementTable, name: str, expected: str) -> Array:
    [index] = data.table.source.find_columns([name])
    texts = data.get_texts(index)
    if (is_empty := texts == "").any():
        raise data.table.make_cell_error(int(is_empty.argmax()), index, f"not {expected}")
    return texts


def _read_label_file(path: Path, shape: tuple[int, ...], encoding: str) -> Array:
    """Read a label for each sample, chain or step of an output of that `shape`."""
    if path.suffix.lower() == ".npy":
        return np.asarray(read_npy(path))
    expected_counts = *shape[: max(len(shape) - 1, 1)], math.prod(shape[:-1])
    return _convert_labels(read_label_texts(path, expected_counts, encoding))


def _convert_labels(texts: Array) -> Array:
    """Return numbers if all labels are plain ones, so that 2 sorts before 10. 007 remains text."""
    codes, distinct = pd.factorize(texts)
    numbers = parse_floats(distinct)
    if not all(map(_PLAIN_NUMBER.fullmatch, distinct)) or len(set(numbers)) < len(numbers):
        return texts
    are_integers = np.abs(numbers).max() < 1e15 and not (numbers % 1).any()
    return (numbers.astype(np.int64) if are_integers else numbers)[codes]
