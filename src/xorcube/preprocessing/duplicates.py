"""Find the samples that are copies of each other, which validation must not separate.

A repeat is not always a copy. With a few discrete features, independent samples repeat by chance,
and so will new ones: grouping those would measure extrapolation to unseen combinations instead.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from xorcube.preprocessing.near_duplicates import match_targets, merge_near_duplicates
from xorcube.preprocessing.splitting import Indices, find_first_indices
from xorcube.utils.batching import iter_row_slices, sample_row_indices
from xorcube.utils.out_of_core import apply_in_batches
from xorcube.utils.typing import Array

# Wider samples are first compared on this many features.
_SKETCH_WIDTH = 32
_CHANCE_TEST_SAMPLE_COUNT = 8192
# Repeats are due to chance if this fraction of them remains in shuffled features.
_MIN_CHANCE_FRACTION = 0.75
# With at most this many distinct samples, each this frequent, the samples are categories.
_MAX_CATEGORY_COUNT = 32
_MIN_CATEGORY_FREQUENCY = 5
_COMPARED_STEP_COUNT = 4096
_SEQUENCE_TOLERANCE = 0.2


def find_duplicate_groups(X: Array, y: Array | None = None) -> Indices:
    """Return, for each sample, the index of its first copy or near-copy, or else its own index.

    `X` has the shape (n_samples, ...). `y` holds class indices as integers, or values as floats.
    """
    indices = np.arange(len(X))
    sketch = _take_sketch(X)
    exact_groups = _find_equal_samples(X, sketch)
    if has_duplicates(exact_groups) and _are_independent_repeats(X, y, exact_groups):
        return indices
    groups = merge_near_duplicates(X, y, sketch, exact_groups)
    if not has_duplicates(groups):
        return groups
    sizes = np.unique_counts(groups).counts
    is_tiled = np.ptp(sizes) == 0 and np.array_equal(groups, exact_groups)
    if len(sizes) <= min(_MAX_CATEGORY_COUNT, len(X) / _MIN_CATEGORY_FREQUENCY) and not is_tiled:
        return indices
    if y is not None and y.dtype.kind == "i":
        # A class that forms one group is a cluster, and could never be validated.
        group_counts = np.bincount(y, groups == indices)
        groups = np.where((group_counts[y] == 1) & (y == y[groups]), indices, groups)
    return groups


def resolve_duplicate_groups(groups: Indices | None, X: Array, y: Array) -> Indices:
    """Validate the `groups` that a caller passed, or detect them for None."""
    if groups is None:
        return find_duplicate_groups(X, y)
    groups = np.asarray(groups)
    if groups.shape != (len(X),):
        raise ValueError(f"duplicate_groups has shape {groups.shape}, but X has {len(X)} rows.")
    return find_first_indices(groups)


def find_distinct_sequences(*signals: Sequence[Array]) -> Indices:
    """Return the indices of the sequences that do not duplicate a previous one.

    Each of `signals` lists one array of shape (n_steps, n_channels) for each sequence.
    """
    if len(signals[0]) == 1:
        return np.arange(1)
    lengths = [len(part) for part in signals[0]]

    def join_channels(index: int) -> Array:
        return np.hstack([parts[index][-_COMPARED_STEP_COUNT:] for parts in signals], dtype=float)

    # Sorting by a projection makes copies adjacent.
    direction = np.random.default_rng(0).normal(size=_COMPARED_STEP_COUNT)
    sequences = map(join_channels, range(len(lengths)))
    order = np.lexsort([[direction[: len(part)] @ part.sum(axis=1) for part in sequences], lengths])
    distinct = [order[0]]
    for index in order[1:]:
        previous = distinct[-1]
        if lengths[index] == lengths[previous] and _are_close(
            join_channels(index), join_channels(previous)
        ):
            distinct[-1] = min(previous, index)
        else:
            distinct.append(index)
    return np.sort(distinct)


def _are_close(first: Array, second: Array) -> bool:
    """Whether each channel differs between two sequences far less than from step to step."""
    step_energy = np.square(np.diff(first, axis=0)).sum(axis=0)
    difference_energy = np.square(first - second).sum(axis=0)
    return bool((difference_energy <= _SEQUENCE_TOLERANCE**2 * step_energy).all())


def has_duplicates(groups: Indices) -> bool:
    return bool((groups != np.arange(len(groups))).any())


def sum_group_weights(groups: Indices, weights: Array) -> Array:
    """Move each group's total weight to its first sample of nonzero weight."""
    indices = np.flatnonzero(weights)
    first_indices = indices[find_first_indices(groups[indices])]
    return np.bincount(first_indices, weights[indices], len(weights))


def _iter_flat_batches(X: Array, indices: Indices) -> Iterator[Array]:
    for batch in iter_row_slices(len(indices), X[0].size, 1 << 20):
        yield X[indices[batch]].reshape(len(indices[batch]), -1)


def _take_sketch(X: Array) -> Array:
    """Return up to `_SKETCH_WIDTH` features as a matrix, preferring those that often vary."""
    width = X[0].size
    if width <= _SKETCH_WIDTH:
        return X[:].reshape(len(X), -1)
    head = X[:64].reshape(-1, width)
    is_sparse = (head != head[0]).mean(axis=0) < 0.25
    order = np.random.default_rng(0).permutation(width)
    columns = np.sort(order[is_sparse[order].argsort(kind="stable")][:_SKETCH_WIDTH])
    return apply_in_batches(lambda batch: batch.reshape(-1, width).take(columns, axis=1), X, width)


def _hash_samples(samples: Array) -> Array:
    """Return a 64-bit hash of each row."""
    factors = np.random.default_rng(0).integers(2**63, size=samples.shape[1], dtype=np.uint64)
    hashes = np.empty(len(samples), np.uint64)
    for batch in iter_row_slices(*samples.shape):
        bits = np.add(samples[batch], 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0
        bits ^= bits >> 32  # a round number's low bits are all zero
        hashes[batch] = bits @ (2 * factors + 1)
    return hashes


def _find_equal_samples(X: Array, sketch: Array) -> Indices:
    groups = find_first_indices(_hash_samples(sketch))
    if sketch.shape[1] < X[0].size and has_duplicates(groups):
        candidates = np.flatnonzero(np.bincount(groups)[groups] > 1)
        hashes = np.concatenate(list(map(_hash_samples, _iter_flat_batches(X, candidates))))
        groups[candidates] = candidates[find_first_indices(hashes)]
    return groups


def _are_independent_repeats(X: Array, y: Array | None, groups: Indices) -> bool:
    """Whether equal samples are mostly separate observations, and not copies of one."""
    repeats = np.flatnonzero(groups != np.arange(len(groups)))
    if y is not None and len(X) >= _MIN_CATEGORY_FREQUENCY * (len(X) - len(repeats)):
        conflicting_groups = groups[repeats[~match_targets(y, repeats, groups[repeats])]]
        if np.isin(groups[repeats], conflicting_groups).mean() > 0.5:
            return True
    sample_count = min(_CHANCE_TEST_SAMPLE_COUNT, max((1 << 22) // X[0].size, 256))
    indices = sample_row_indices(len(X), sample_count)
    distinct_count = len(np.unique(groups[indices]))
    repeat_count = len(indices) - distinct_count
    if not repeat_count:
        return False

    # Count the repeats that remain when each feature is shuffled independently.
    rng = np.random.default_rng(0)
    keys = np.zeros(len(indices), np.int64)
    is_frequent = len(indices) >= _MIN_CATEGORY_FREQUENCY * distinct_count
    for codes in _iter_feature_codes(X[indices].reshape(len(indices), -1)):
        if codes.max() + 1 >= 0.9 * distinct_count and not is_frequent:
            return False  # this feature alone identifies a sample, as a continuous one does
        unique_keys, keys = np.unique(
            keys * len(keys) + rng.permutation(codes), return_inverse=True
        )
        if len(keys) - len(unique_keys) < _MIN_CHANCE_FRACTION * repeat_count:
            return False
    return True


def _iter_feature_codes(samples: Array) -> Iterator[Indices]:
    """Yield each feature as integer codes. Adjacent one-hot columns count as one feature."""
    one_hot_codes = np.zeros(len(samples), np.int64)
    for column in samples.T:
        values, codes = np.unique(column, return_inverse=True)
        if len(values) != 2:
            yield codes
            continue
        if one_hot_codes[codes == 1].any():
            yield one_hot_codes
            one_hot_codes = np.zeros(len(samples), np.int64)
        one_hot_codes[codes == 1] = one_hot_codes.max() + 1
    yield one_hot_codes
