"""Find near-copies: samples that are much closer to each other than is expected by chance.

Where the data has the intrinsic dimension D, the ratio r of the distances to two consecutive
neighbors satisfies P(ratio < r) <= r**D. A smaller ratio separates a sample's copies from the rest.
"""

__lazy_modules__ = ["scipy.sparse", "scipy.sparse.csgraph"]

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from xorcube.core.scaling import compute_inverse_std
from xorcube.preprocessing.splitting import Indices, find_first_indices
from xorcube.utils.batching import sample_row_indices
from xorcube.utils.out_of_core import apply_in_batches
from xorcube.utils.typing import Array

# Also the maximum size of a group of near-copies.
_NEIGHBOR_COUNT = 32
# In standard deviations.
_TARGET_TOLERANCE = 0.25
_FEATURE_TOLERANCE = 0.75
# Of further features, a third may exceed the tolerance, as blank pixels with added noise do.
_STRICT_FEATURE_COUNT = 16
_MAX_TARGET_FREQUENCY = 0.03
_PROBE_COUNT = 64
# The expected fraction of the sum of 16 exponential spacings that the largest contributes.
_LARGEST_SPACING_FRACTION = 0.21
# Neighbors are searched within the leaves of random projection trees, so time is linear.
_LEAF_SIZE = 2048
_TREE_COUNT = 3
_BATCH_VALUE_COUNT = 1 << 17
# Distances between wider samples are measured on a random subset of the features.
_MAX_WIDTH = 256


class _Criterion(NamedTuple):
    """A test for near-copies: a distance ratio must be this improbable, and this small."""

    significance: float
    max_ratio: float


_STRICT = _Criterion(0.003, 0.5)
_LOOSE = _Criterion(0.1, 0.8)


class _Neighbors(NamedTuple):
    """The nearest neighbors of some samples within one leaf."""

    leaf: Indices
    points: Array  # the leaf's standardized samples, which the next two fields index
    queries: Indices
    indices: Indices  # (n_queries, n_neighbors), nearest first
    log_distances: Array


def match_targets(y: Array, first: Indices, second: Indices) -> Array:
    """Return which pairs of samples have the same class, or nearly the same values."""
    if y.dtype.kind == "i":
        return y[first] == y[second]
    sample = y[sample_row_indices(len(y), 256)].reshape(-1, y[0].size).astype(np.float64)
    differences = (y[first] - y[second]).reshape(len(first), y[0].size)
    differences = differences * compute_inverse_std(sample.std(axis=0), sample.mean(axis=0))
    return np.square(differences).mean(axis=1) <= _TARGET_TOLERANCE**2


def merge_near_duplicates(X: Array, y: Array | None, sketch: Array, groups: Indices) -> Indices:
    """Merge the `groups` of exact copies that are near-copies. `sketch` has some columns of `X`."""
    distinct = np.flatnonzero(groups == np.arange(len(groups)))
    if len(distinct) <= _NEIGHBOR_COUNT:
        return groups
    rng = np.random.default_rng(0)
    probe = _find_neighbors(X, next(_iter_leaves(sketch, distinct, rng)), _PROBE_COUNT)
    criterion = _choose_criterion(probe, y)
    if criterion is None:
        return groups
    pairs = np.hstack(
        [
            _select_pairs(_find_neighbors(X, leaf, len(leaf)), y, criterion)
            for _ in range(_TREE_COUNT if len(distinct) > _LEAF_SIZE else 1)
            for leaf in _iter_leaves(sketch, distinct, rng)
        ]
    )
    graph = coo_array((np.ones(pairs.shape[1]), pairs), shape=(len(X), len(X)))
    components = connected_components(graph, directed=False)[1][groups]
    # A larger component is a chain of neighbors, as on a grid.
    is_chain = np.bincount(components[distinct])[components] > _NEIGHBOR_COUNT
    return np.where(is_chain, groups, find_first_indices(components))


def _choose_criterion(probe: _Neighbors, y: Array | None) -> _Criterion | None:
    """Return a criterion that far more probed samples meet than chance explains, if any."""

    def measure_fraction(criterion: _Criterion) -> float:
        return len(np.unique(_select_pairs(probe, y, criterion)[0])) / len(probe.queries)

    loose_fraction = measure_fraction(_LOOSE)
    if loose_fraction < _LOOSE.significance:
        return None
    strict_fraction = measure_fraction(_STRICT)
    # The loose test also merges unrelated samples, so it must find many more copies.
    if loose_fraction >= max(0.5, 1.1 * strict_fraction):
        return _LOOSE
    return _STRICT if strict_fraction >= 0.1 else None


def _iter_leaves(sketch: Array, indices: Indices, rng: np.random.Generator) -> Iterator[Indices]:
    if len(indices) <= _LEAF_SIZE:
        yield np.sort(indices)
        return
    sample = sketch[rng.choice(indices, 256)].astype(np.float64)
    inverse_scale = compute_inverse_std(sample.std(axis=0), sample.mean(axis=0))
    direction = inverse_scale * rng.normal(size=len(inverse_scale))
    middle = len(indices) // 2
    projections = apply_in_batches(
        lambda batch: np.einsum("rf,f->r", sketch.take(batch, axis=0), direction),
        indices,
        len(direction),
        _BATCH_VALUE_COUNT,
    )
    order = projections.argpartition(middle)
    yield from _iter_leaves(sketch, indices[order[:middle]], rng)
    yield from _iter_leaves(sketch, indices[order[middle:]], rng)


def _find_neighbors(X: Array, leaf: Indices, query_count: int) -> _Neighbors:
    points = _standardize_samples(X[leaf].reshape(len(leaf), -1))
    queries = sample_row_indices(len(leaf), query_count)
    squared_norms = np.einsum("rf,rf->r", points, points)
    distances = squared_norms[queries, None] + squared_norms - 2 * points[queries] @ points.T
    distances[np.arange(len(queries)), queries] = np.inf
    neighbors = distances.argpartition(_NEIGHBOR_COUNT - 1, axis=1)[:, :_NEIGHBOR_COUNT]
    distances = np.take_along_axis(distances, neighbors, 1)
    neighbors = np.take_along_axis(neighbors, distances.argsort(axis=1), 1)
    # The floor is the rounding error of the squared distances.
    log_distances = np.log(np.sort(distances, axis=1).clip(1e-12 * points.shape[1])) / 2
    return _Neighbors(leaf, points, queries, neighbors, log_distances)


def _select_pairs(neighbors: _Neighbors, y: Array | None, criterion: _Criterion) -> Indices:
    """Return the indices of queried samples and of their near-copies, of shape (2, n_pairs)."""
    spacings = np.diff(neighbors.log_distances, axis=1)
    # Twice the neighbors lie within 2**(1 / D) times the distance.
    # The largest spacing is excluded, since it may be a group's boundary.
    outer_spacings = spacings[:, _NEIGHBOR_COUNT // 2 - 1 :]
    trimmed_sum = np.median(outer_spacings.sum(axis=1) - outer_spacings.max(axis=1))
    inverse_dimension = min(trimmed_sum / (1 - _LARGEST_SPACING_FRACTION) / np.log(2), 1)
    max_ratio = min(criterion.significance**inverse_dimension, criterion.max_ratio)
    is_boundary = spacings > -np.log(max_ratio)
    is_near = np.logical_or.accumulate(is_boundary[:, ::-1], axis=1)[:, ::-1]
    if criterion == _LOOSE and y is not None and y.dtype.kind == "f":
        is_near |= _match_rare_targets(neighbors, y)[:, :-1]
    rows, ranks = is_near.nonzero()
    pairs = np.array([neighbors.queries[rows], neighbors.indices[rows, ranks]])
    if not pairs.size:
        return pairs
    # Observations of one entity form a cluster too, but differ widely in a feature or the target.
    differences = np.abs(np.subtract(*neighbors.points[pairs]))
    exempt_counts = (np.count_nonzero(differences, axis=1) - _STRICT_FEATURE_COUNT).clip(0) // 3
    is_copy = np.count_nonzero(differences > _FEATURE_TOLERANCE, axis=1) <= exempt_counts
    if y is not None:
        is_copy &= match_targets(y, *neighbors.leaf[pairs])
    return neighbors.leaf[pairs[:, ~np.isin(rows, rows[~is_copy])]]


def _match_rare_targets(neighbors: _Neighbors, y: Array) -> Array:
    """Mask the leading neighbors with exactly the query's target, if few samples have that value.

    Copies with noise added to their features share it, even where no spacing isolates them.
    """
    keys = y[neighbors.leaf].reshape(len(neighbors.leaf), -1).sum(axis=1)
    _, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    query_codes = codes[neighbors.queries, None]
    is_rare = counts[query_codes] <= _MAX_TARGET_FREQUENCY * len(keys)
    return np.logical_and.accumulate(codes[neighbors.indices] == query_codes, axis=1) & is_rare


def _standardize_samples(samples: Array) -> Array:
    """Return up to `_MAX_WIDTH` features with zero mean and unit variance, in float64."""
    if samples.shape[1] > _MAX_WIDTH:
        samples = samples[:, sample_row_indices(samples.shape[1], _MAX_WIDTH)]
    points = samples - samples[0].astype(np.float64)
    points -= points.mean(axis=0)
    points *= compute_inverse_std(
        np.sqrt(np.einsum("rf,rf->f", points, points) / len(points)), samples[0]
    )
    return points
