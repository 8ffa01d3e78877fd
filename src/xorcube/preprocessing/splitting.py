"""Split samples into a training set and a held-out set. Duplicates stay on one side."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xorcube.utils.typing import Array

type Indices = NDArray[np.int64]

_BLOCK_COUNT = 64
_BLOCKS_PER_STRATUM = 8


class Split(NamedTuple):
    """Sorted sample indices."""

    train: Indices
    test: Indices

    @classmethod
    def from_mask(cls, is_test: Array) -> "Split":
        return cls(np.flatnonzero(~is_test), np.flatnonzero(is_test))


def find_first_indices(keys: Array) -> Indices:
    """Return, for each key, the index of its first occurrence."""
    sorted_keys = np.sort(keys)  # far faster than the stable sort below
    if (sorted_keys[1:] != sorted_keys[:-1]).all():
        return np.arange(len(keys))
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first_indices[inverse]


def split_stratified(
    strata: Indices, fraction: float, rng: np.random.Generator, groups: Indices | None = None
) -> Split:
    """Hold out a random `fraction` of each stratum's `groups`, or without those of its samples.

    Every stratum keeps a member for training, so one with a single member is never held out.
    """
    if groups is not None:
        _, first_indices, inverse = np.unique(groups, return_index=True, return_inverse=True)
        test_groups = split_stratified(strata[first_indices], fraction, rng).test
        return Split.from_mask(np.isin(inverse, test_groups))
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    counts = np.bincount(strata)
    # Rounding the running total carries the remainders over, so many small strata still add up.
    test_counts = np.minimum(np.diff(np.round(fraction * np.cumsum(counts)), prepend=0), counts - 1)
    ranks = np.arange(len(order)) - (np.cumsum(counts) - counts)[strata[order]]
    is_test = ranks < test_counts[strata[order]]
    return Split(np.sort(order[~is_test]), np.sort(order[is_test]))


def split_blocks(groups: Indices, fraction: float, rng: np.random.Generator) -> Split:
    """Hold out blocks of consecutive `groups`, distributed over the whole range.

    Adjacent samples are often similar, as overlapping windows of a series are, so holding them out
    one by one would overestimate a score.
    """
    unique_groups, ranks = np.unique(groups, return_inverse=True)
    block_count = min(len(unique_groups), _BLOCK_COUNT)
    test_blocks = split_stratified(
        np.arange(block_count) // _BLOCKS_PER_STRATUM, fraction, rng
    ).test
    return Split.from_mask(np.isin(ranks * block_count // len(unique_groups), test_blocks))


def split_latest(times: Array, fraction: float, groups: Indices) -> Split:
    """Hold out the latest `fraction` of the samples. Equal `times` stay on one side.

    A sample whose time is NaN, or which duplicates an earlier one, is used for training.
    """
    unique_times, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    if len(unique_times) < 2:
        return Split.from_mask(np.zeros(len(times), bool))
    later_counts = counts.sum() - counts.cumsum()[:-1]
    is_late = times > unique_times[np.abs(later_counts - fraction * len(times)).argmin()]
    return Split.from_mask(is_late & ~np.isin(groups, groups[~is_late]))
