"""The kernels' layout of a reservoir's weights and delay line, and its linear dynamics."""

import math

import numpy as np

from xorcube.backends.numba.kernels.normalize import normalize_state
from xorcube.backends.numba.kernels.reservoir import run_linear_steps
from xorcube.backends.numba.kernels.tiles import LANE_BITS, LANES, aligned_zeros
from xorcube.utils.typing import Floats


def pack_vertices(values: Floats) -> Floats:
    """Convert (..., vertex) to (block, ..., lane), padding a small hypercube with zeros."""
    *outer_shape, vertex_count = values.shape
    blocks = aligned_zeros(max(vertex_count // LANES, 1), *outer_shape, LANES)
    blocks[..., :vertex_count] = np.moveaxis(values.reshape(*outer_shape, len(blocks), -1), -2, 0)
    return blocks


def unpack_vertices(blocks: Floats, dim: int) -> Floats:
    return np.moveaxis(blocks, 0, -2).reshape(*blocks.shape[1:-1], -1)[..., : 1 << dim].copy()


def pad_axes(weights: Floats) -> Floats:
    """Give (..., axis, vertex) zero weights for the lane axes that a small hypercube lacks."""
    missing_count = LANE_BITS - weights.shape[-2]
    if missing_count <= 0:
        return weights
    return np.pad(weights, [(0, 0)] * (weights.ndim - 2) + [(0, missing_count), (0, 0)])


def transpose_history(packed_weights: Floats, slices: Floats) -> Floats:
    """Return the kernels' state for a delay line that holds `slices`, the newest first."""
    _, depth, axis_count, _ = packed_weights.shape
    state = aligned_zeros(depth << axis_count)
    scratch = aligned_zeros(1 << axis_count)
    for older_slice in slices[:0:-1]:
        state[: len(older_slice)] = older_slice
        run_linear_steps(packed_weights.ravel(), state, scratch, axis_count, 0.0, 1)
    state[: slices.shape[1]] = slices[0]
    return state


class PowerIteration:
    """Estimates the spectral radius of a delay line with weights of shape (age, axis, vertex)."""

    def __init__(self, weights: Floats, initial_slices: Floats) -> None:
        self._weights = pack_vertices(pad_axes(weights))
        self._initial_state = transpose_history(self._weights, initial_slices)

    def estimate_log_radius(self, gain: float, expected_radius: float) -> float:
        """Return the late least-squares slope of the log norm, for the weights times `gain`.

        The leading eigenvalues are often a complex pair or a cluster, so the norm oscillates.
        """
        weights = self._weights
        axis_count = weights.shape[2]
        step_count = min(max((1 << 27) // weights.size, 288), 768)
        # Normalize before float32 overflows, and often enough to respond to Ctrl-C.
        max_stride = int(12 / (abs(math.log(expected_radius)) + 1e-3))
        stride = max(1, min(15, max_stride, (1 << 29) // weights.size))
        scratch = aligned_zeros(1 << axis_count)
        state = aligned_zeros(self._initial_state.size)
        state[:] = self._initial_state
        log_growth = []
        for _ in range(step_count // stride):
            run_linear_steps(weights.ravel(), state, scratch, axis_count, gain, stride)
            log_growth.append(math.log(normalize_state(state)))
        log_norms = np.cumsum(log_growth)[len(log_growth) // 2 :]
        centered_steps = stride * (np.arange(len(log_norms)) - (len(log_norms) - 1) / 2)
        return float(centered_steps @ log_norms / (centered_steps @ centered_steps))
