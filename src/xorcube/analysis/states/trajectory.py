"""Validation of spin or real-valued trajectories, and their conversion to bits."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from xorcube.backends.numba.statistics import PackedBits
from xorcube.base.sequence_validation import convert_to_sequences
from xorcube.base.validation import check_finite_array
from xorcube.core.sequences import Sequences
from xorcube.preprocessing.spins import SAMPLE_VALUE_COUNT, find_metadata_columns
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.parameters import check_integer
from xorcube.utils.typing import Array

# The axes of a 3-D input are ambiguous if the mean squared difference between adjacent chains is
# this fraction lower than that between adjacent steps.
_AMBIGUOUS_AXES_MARGIN = 0.1
_BLOCK_VALUES = 1 << 17
_SINGLE_COLUMN_HINT = (
    "If each value encodes a state, give each bit a column, or read states such as 0110 as strings "
    "(dtype=str in pandas). If it is a single series, pass n_pbits=1."
)


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Validated chains, and the bits of all their samples in chain order."""

    chains: Sequences
    bits: PackedBits
    is_binary: bool  # if False, `bits` are the signs of real values
    is_time_major: bool  # the input had shape (n_steps, n_chains, n_pbits)

    @property
    def n_samples(self) -> int:
        return self.chains.n_steps

    @property
    def n_pbits(self) -> int:
        return self.chains.n_channels

    @property
    def summary(self) -> str:
        """The size as text, such as "5,000 samples of 128 bits in 4 chains"."""
        noun = "bit" if self.is_binary else "real value"
        text = f"{self.n_samples:,} samples of {format_count(self.n_pbits, noun)}"
        if len(self.chains.arrays) > 1:
            text += f" in {len(self.chains.arrays):,} chains"
        return text


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular or plural of `noun`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def validate_trajectory(output: object, n_pbits: int | None) -> Trajectory:
    """Validate the `output` and `n_pbits` parameters of `state_space`."""
    chains, is_time_major = _convert_to_chains(output)
    down_value = _find_down_value(chains)
    is_binary = down_value is not None
    if n_pbits is None:
        _check_inferred_layout(chains, is_binary)
    else:
        _check_n_pbits(chains, n_pbits)
    if chains.lengths.max() < 2:
        raise ValueError(
            f"output has too few samples: its longest chain has {chains.lengths.max()}, "
            "but at least 2 rows are required."
        )

    threshold = 0 if down_value is None else down_value
    blocks = ((rows, block > threshold) for rows, block in iter_sample_blocks(chains))
    bits = PackedBits.from_blocks(blocks, chains.n_steps, chains.n_channels)
    return Trajectory(chains, bits, is_binary, is_time_major)


def iter_sample_blocks(chains: Sequences) -> Iterator[tuple[slice, Array]]:
    """Yield cache-sized blocks of the concatenated chains, each with its row slice."""
    for rows in iter_row_slices(chains.n_steps, chains.n_channels, _BLOCK_VALUES):
        start, stop, _ = rows.indices(chains.n_steps)
        first_chain, last_chain = chains.find_sequence_indices(np.array([start, stop - 1])).tolist()
        parts = chains.arrays[first_chain : last_chain + 1]
        parts[-1] = parts[-1][: stop - chains.offsets[last_chain]]
        parts[0] = parts[0][start - chains.offsets[first_chain] :]
        yield rows, parts[0] if len(parts) == 1 else np.concatenate(parts)


def _convert_to_chains(output: object) -> tuple[Sequences, bool]:
    """Return the chains, and whether `output` was time-major."""
    if output is None or np.isscalar(output):
        raise ValueError(f"output must be an array of shape (n_samples, n_pbits), not {output!r}.")
    if isinstance(output, list | tuple) and output:
        if np.ndim(output[0]) == 2:
            return convert_to_sequences(output, "output", is_many=True), False
        if isinstance(output[0], Mapping):
            output = pd.DataFrame(output)
    columns = getattr(output, "columns", None)
    if columns is None:
        output = _convert_to_array(output)
    array = check_finite_array(output, "output", 1)
    if array.ndim > 3:
        raise ValueError(
            f"output has shape {array.shape}, but must have shape (n_samples, n_pbits), or 3 "
            "dimensions for several chains."
        )
    if array.ndim < 3:
        column_names = None if columns is None else list(columns)
        return Sequences([array.reshape(len(array), -1)], columns=column_names), False

    is_time_major = len(array) > array.shape[1]
    chain_major = array.swapaxes(0, 1) if is_time_major else array
    if _has_ambiguous_axes(chain_major):
        raise ValueError(
            f"output has shape {array.shape}, and either of its first two axes could be time. "
            "Pass a list of chains: list(output) for (n_chains, n_steps, n_pbits), or "
            "list(output.swapaxes(0, 1)) for (n_steps, n_chains, n_pbits)."
        )
    return Sequences(list(chain_major), is_many=True, is_stacked=True), is_time_major


def _convert_to_array(samples: object) -> Array:
    """Convert samples that are arrays, lists or bit strings such as "0110"."""
    if isinstance(samples, list | tuple) or np.asarray(samples).dtype.kind in "OUT":
        samples = _split_bit_strings(cast(Iterable[object], samples))
    array = np.asanyarray(samples)
    if not array.size:
        raise ValueError(f"output has too few samples: its shape is {array.shape}.")
    if array.dtype.kind == "U" and np.isin(array, ["0", "1"]).all():
        return array == "1"
    return array


def _split_bit_strings(samples: Iterable[object]) -> list[object]:
    """Split each bit string into characters, and check that all samples have equal length."""
    rows = [list(row) if isinstance(row, str) and not row.strip("01") else row for row in samples]
    sizes = [len(row) if isinstance(row, Sized) else 1 for row in rows]
    for index, size in enumerate(sizes):
        if size != sizes[0]:
            raise ValueError(
                f"Sample {index} of output has {format_count(size, 'value')}, but sample 0 has "
                f"{sizes[0]}. All samples must have the same length."
            )
    return rows


def _has_ambiguous_axes(chain_major: Array) -> bool:
    """Return whether the chain axis is as long as the time axis, or more autocorrelated."""
    n_chains, n_steps, _ = chain_major.shape
    if n_chains == 1:
        return False
    if n_chains == n_steps:
        return True
    subset = chain_major[:64, :256, :64].astype(np.float64)
    chain_difference = np.square(np.diff(subset, axis=0)).mean()
    step_difference = np.square(np.diff(subset, axis=1)).mean()
    max_ratio = 1 - _AMBIGUOUS_AXES_MARGIN - 4 / np.sqrt(subset.size)
    return bool(chain_difference < max_ratio * step_difference)


def _find_down_value(chains: Sequences) -> float | None:
    """Return the lower of two distinct values, 0 if there is only one, or None if more."""
    distinct_values: set[float] = set()
    for _, block in iter_sample_blocks(chains):
        low = block.min()
        high = block.max()
        distinct_values |= {low, high}
        n_extreme = np.count_nonzero(block == low) + np.count_nonzero(block == high)
        if len(distinct_values) > 2 or n_extreme < block.size:
            return None
    return min(distinct_values) if len(distinct_values) == 2 else 0


def _check_n_pbits(chains: Sequences, n_pbits: int) -> None:
    if check_integer("n_pbits", n_pbits, 1) == chains.n_channels:
        return
    n_rows = len(chains.arrays[0])
    message = (
        f"n_pbits is {n_pbits}, but output has {n_rows:,} samples of "
        f"{format_count(chains.n_channels, 'bit')}."
    )
    if chains.n_channels == 1:
        message += f" {_SINGLE_COLUMN_HINT}"
    elif n_pbits == n_rows:
        message += " Transpose output: each row must be a sample."
    raise ValueError(message)


def _check_inferred_layout(chains: Sequences, is_binary: bool) -> None:
    """Reject input that appears to be transposed or integer-encoded, or to contain metadata."""
    n_samples = chains.n_steps
    n_pbits = chains.n_channels
    if n_pbits > max(n_samples**2, 64):
        raise ValueError(
            f"output has too few samples for its width: {n_samples} samples of {n_pbits:,} bits. "
            f"If each row is one bit's series, transpose it. If not, pass n_pbits={n_pbits}."
        )
    if is_binary and chains.columns is None:
        return
    stride = 1 + n_samples * n_pbits // SAMPLE_VALUE_COUNT
    subset = chains.get_steps(np.arange(0, n_samples, stride))
    if n_pbits == 1 and not is_binary and subset.min() >= 0 and not (subset % 1).any():
        raise ValueError(f"output is a single column of integers. {_SINGLE_COLUMN_HINT}")
    indices = np.flatnonzero(find_metadata_columns(subset, chains.columns or [])).tolist()
    if indices:
        names = [chains.columns[index] for index in indices] if chains.columns else indices
        raise ValueError(
            f"The columns {names[:10]} of output seem to be metadata, not state variables. "
            "Drop them, and pass several chains as a list. To include them, pass "
            f"n_pbits={n_pbits}."
        )
