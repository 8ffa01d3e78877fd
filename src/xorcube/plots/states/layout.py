"""Geometry of the nested hypercube: vertex positions, marker sizes and label positions."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from xorcube.utils.typing import Doubles, Ints

# At this scale, eight cubes at the corners of a larger one do not occlude each other.
_NESTING_SCALE = 0.283
_LABEL_PLACEMENT_PASSES = 3
# Costs of a label position, in units of one overlapped edge point.
_OVERLAP_COST = 400
_PROXIMITY_COST = 20


class View(NamedTuple):
    """Nesting and camera parameters, with angles in degrees."""

    inner_scale: float  # of the cubes directly inside the outermost one
    level_rotation: tuple[float, float, float]  # prevents edges from crossing vertices
    elevation: float
    azimuth: float


def get_view(dim: int) -> View:
    """Return parameters that were optimized for the distance between projected vertices."""
    if dim <= 2:
        return View(1, (0, 0, 0), 0, -90)
    if dim == 4:
        return View(0.5, (2, 7, -7), 24, -71)
    if dim == 5:
        return View(0.454, (-9, 5, -10), 25, -67)
    return View((_NESTING_SCALE, 0.36, 0.35)[dim % 3], (0, 0, 0), 19.9, -56.7)


def compute_vertex_coordinates(dim: int) -> Doubles:
    """Return coordinates of shape (2**dim, 3). The three lowest bits span the smallest cubes."""
    view = get_view(dim)
    bit_indices = np.arange(dim)
    depths = (dim - 1) // 3 - bit_indices // 3
    rotations = Rotation.from_rotvec(depths[:, None] * view.level_rotation, degrees=True)
    lengths = np.where(depths, view.inner_scale * _NESTING_SCALE ** (depths - 1), 1)
    edge_vectors = rotations.apply(np.eye(3)[[0, 2, 1]][bit_indices % 3]) * lengths[:, None]
    bits = (np.arange(1 << dim)[:, None] >> bit_indices) & 1
    return (2 * bits - 1) @ edge_vectors


def project_orthographic(coordinates: Doubles, view: View) -> Doubles:
    """Project 3-D `coordinates` on the image plane of the camera of `view`."""
    elevation, azimuth = np.radians([view.elevation, view.azimuth])
    right = (-np.sin(azimuth), np.cos(azimuth), 0)
    up = (
        -np.sin(elevation) * np.cos(azimuth),
        -np.sin(elevation) * np.sin(azimuth),
        np.cos(elevation),
    )
    return coordinates @ np.transpose([right, up])


def compute_marker_diameters(positions: Doubles, counts: Ints, max_diameter: float) -> Doubles:
    """Return the largest non-overlapping diameters with areas proportional to `counts`."""
    relative_diameters = np.sqrt(counts / counts.max())
    first, second = KDTree(positions).query_pairs(max_diameter, output_type="ndarray").T
    distances = np.linalg.norm(positions[first] - positions[second], axis=1)
    max_scales = 1.9 * distances / (relative_diameters[first] + relative_diameters[second])
    return relative_diameters * np.min(max_scales, initial=max_diameter)


def compute_label_centers(
    positions: Doubles, radii: Doubles, edges: Doubles, label_size: Doubles
) -> Doubles:
    """Position a label next to each vertex's marker, avoiding edges, markers and other labels."""
    angles = np.radians(np.arange(0, 360, 15))
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    weights = np.linspace(0, 1, 60)[:, None, None]
    edge_points = (weights * edges[:, 0] + (1 - weights) * edges[:, 1]).reshape(-1, 2)
    # The offset of a label's center from the point at which the label touches the marker.
    center_offsets = (1.6 * directions).clip(-1, 1) * label_size / 2
    candidates = positions[:, None] + (radii[:, None, None] + 2) * directions + center_offsets

    def compute_clearances(points: Doubles) -> Doubles:
        """Return the distance from each candidate's bounding box to each of `points`."""
        axis_distances = np.abs(candidates[:, :, None] - points) - label_size / 2
        return np.linalg.norm(axis_distances.clip(0), axis=3)

    # A label close to another vertex's marker is ambiguous.
    is_same_vertex = np.eye(len(positions), dtype=bool)[:, None]
    marker_clearances = np.where(is_same_vertex, np.inf, compute_clearances(positions) - radii)
    costs = (
        np.count_nonzero(compute_clearances(edge_points) < 1, axis=2)
        + _OVERLAP_COST * np.count_nonzero(marker_clearances < 1, axis=2)
        + _PROXIMITY_COST * np.count_nonzero(marker_clearances < 7, axis=2)
    )
    # Ties are broken in favor of outward and vertical directions.
    outward_bonus = 0.5 * positions @ directions.T / np.ptp(positions)
    costs = costs - outward_bonus - 0.3 * np.abs(directions[:, 1])

    centers = np.full_like(positions, np.inf)
    for _ in range(_LABEL_PLACEMENT_PASSES):
        for vertex in range(len(positions)):
            centers[vertex] = np.inf
            overlaps = (np.abs(candidates[vertex, :, None] - centers) < label_size + 1).all(axis=2)
            best_index = np.argmin(costs[vertex] + _OVERLAP_COST * overlaps.sum(axis=1))
            centers[vertex] = candidates[vertex, best_index]
    return centers
