"""Detection of metadata columns in a table of spin states."""

import re
from collections.abc import Sequence

import numpy as np

from xorcube.utils.typing import Doubles, Mask

CHAIN_NAME_PATTERN = re.compile(
    r"(chain|shot|run|replica|walker)([ _.]?(id|index))?", re.IGNORECASE
)
COUNTER_NAME_PATTERN = re.compile(
    r"(time[ _.]?)?step|t|time|sweep|iter(ation)?|sample|draw", re.IGNORECASE
)
_METADATA_NAME_PATTERN = re.compile("energy|magneti[sz]ation|temperature|seed", re.IGNORECASE)

# Approximate number of values that are sampled to classify the columns.
SAMPLE_VALUE_COUNT = 1 << 16
_MIN_COUNTER_ROWS = 8


def find_metadata_columns(table: Doubles, names: Sequence[object]) -> Mask:
    """Return a mask of the columns of `table` that are not state variables.

    These are counters and columns with a metadata name. If most other columns contain only ±1, or
    only 0 and 1, every remaining column is metadata too.
    """
    table = table[:: 1 + table.size // SAMPLE_VALUE_COUNT]
    is_metadata = _find_counter_columns(table)
    for index, name in enumerate(map(str, names)):
        # A binary column named "t" is a spin, not a counter.
        is_counter = COUNTER_NAME_PATTERN.fullmatch(name) and len(np.unique(table[:, index])) > 2
        if (
            is_counter
            or CHAIN_NAME_PATTERN.fullmatch(name)
            or _METADATA_NAME_PATTERN.fullmatch(name)
        ):
            is_metadata[index] = True

    is_up = table == 1
    spin_masks = [
        (is_up | (table == down_value) | np.isnan(table)).all(axis=0) & ~is_metadata
        for down_value in (-1, 0)
    ]
    is_spin = max(spin_masks, key=np.count_nonzero)
    # A constant column is no evidence of spins: it may be a saturated real-valued unit.
    is_varying_spin = is_spin & is_up.any(axis=0) & ~is_up.all(axis=0)
    if np.count_nonzero(is_varying_spin) >= np.count_nonzero(~is_spin & ~is_metadata):
        return ~is_spin
    return is_metadata


def _find_counter_columns(table: Doubles) -> Mask:
    """Return a mask of the columns that increase by a constant step of at least 1."""
    if len(table) < _MIN_COUNTER_ROWS:
        return np.zeros(table.shape[1], bool)
    with np.errstate(invalid="ignore"):  # the table may contain infinities
        increments = np.diff(table, axis=0)
    return (increments == increments[:1]).all(axis=0) & (increments >= 1).all(axis=0)
