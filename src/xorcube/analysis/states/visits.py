"""Visit counts of a trajectory at each vertex of the hypercube."""

from typing import NamedTuple

import numpy as np

from xorcube.analysis.states.labels import Labels
from xorcube.analysis.states.trajectory import Trajectory
from xorcube.core.hypercube import compute_min_dimension
from xorcube.utils.typing import Ints

MAX_CUBE_BITS = 12


class Visits(NamedTuple):
    """Statistics per vertex. The most significant bit of a vertex index is column 0."""

    counts: Ints
    labels: Labels | None
    majority_codes: Ints  # the most frequent label (the lowest code in a tie), or -1 if none
    is_binary: bool  # if False, vertices are sign patterns of real values

    @property
    def dim(self) -> int:
        return compute_min_dimension(len(self.counts))


def count_visits(trajectory: Trajectory, labels: Labels | None) -> Visits:
    """Count the samples at each vertex, and find the most frequent label there."""
    n_vertices = 1 << trajectory.n_pbits
    vertices = trajectory.bits.compute_vertex_indices()
    majority_codes = np.full(n_vertices, -1)
    if labels is not None:
        pairs, pair_counts = np.unique(labels.codes * n_vertices + vertices, return_counts=True)
        pairs_by_frequency = pairs[np.argsort(-pair_counts, kind="stable")]
        pair_codes, pair_vertices = np.divmod(pairs_by_frequency, n_vertices)
        visited, first_indices = np.unique(pair_vertices, return_index=True)
        majority_codes[visited] = pair_codes[first_indices]
    counts = np.bincount(vertices, minlength=n_vertices)
    return Visits(counts, labels, majority_codes, trajectory.is_binary)
