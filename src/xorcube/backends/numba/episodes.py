"""Reservoir episodes on the CPU."""

import numpy as np

from xorcube.backends.numba.delay_line import pack_vertices, pad_axes, transpose_history
from xorcube.backends.numba.kernels import reservoir
from xorcube.backends.numba.kernels.tiles import (
    LANES,
    ROWS,
    aligned_zeros,
    allocate_workspace,
    round_up,
)
from xorcube.core.episodes import EpisodeParameters
from xorcube.core.hypercube import check_field_shape
from xorcube.utils.threads import compute_thread_count, run_workers
from xorcube.utils.typing import Floats, Ints

# Minimum multiply-adds per task; below it, contention on the queue dominates.
_MIN_TASK_WORK = 1 << 21


class NumbaEpisodeExecutor:
    def __init__(self, parameters: EpisodeParameters) -> None:
        weights = parameters.weights
        recurrent = pack_vertices(pad_axes(weights.recurrent))
        inputs = pack_vertices(np.vstack([pad_axes(weights.input), weights.bias]))
        initial_state = _precompute_first_step(recurrent, weights.start)
        self._packed_weights = recurrent.ravel(), inputs.ravel(), initial_state
        self._sizes = parameters.dim, parameters.depth, parameters.n_steps, parameters.n_slices
        self._leak_rate = parameters.leak_rate
        self._initial_slices = weights.start
        self._sample_work = parameters.n_steps * (recurrent.size + 2 * inputs.size)
        self._row_workspace_size = (parameters.depth + 2) * len(recurrent) * LANES

    def run_episodes(self, fields: Floats, n_jobs: int | None) -> Floats:
        dim, _, n_steps, n_slices = self._sizes
        check_field_shape(fields.shape, dim)
        sample_count, width = fields.shape
        features = np.empty((sample_count, n_slices, 1 << dim), np.float32)
        if n_steps < n_slices:
            features[:, n_steps:] = self._initial_slices[: n_slices - n_steps]

        if 2 * sample_count < ROWS:  # single rows are faster than a tile of mostly padding
            tile_height = task_size = 1
        else:
            tile_height = ROWS
            task_size = round_up(-(-_MIN_TASK_WORK // self._sample_work), ROWS)

        def run_worker(queue: Ints, thread_index: int) -> None:
            reservoir.run_episodes(
                queue,
                allocate_workspace(tile_height * self._row_workspace_size),
                self._packed_weights,
                (width, *self._sizes),
                self._leak_rate,
                fields.ravel(),
                features.ravel(),
                task_size,
            )

        work = sample_count * self._sample_work
        task_count = -(-sample_count // task_size)
        run_workers(run_worker, compute_thread_count(work, task_count, n_jobs), work)
        return features.reshape(sample_count, -1)


def _precompute_first_step(recurrent: Floats, initial_slices: Floats) -> Floats:
    """Return the newest slice, the first step's recurrent sum, and the partial sums after it."""
    axis_count = recurrent.shape[2]
    history = transpose_history(recurrent, initial_slices)
    state = aligned_zeros((1 << axis_count) + history.size)
    newest_slice, sums = np.split(state, [1 << axis_count])
    sums[:] = history
    reservoir.run_linear_steps(recurrent.ravel(), sums, newest_slice, axis_count, 1.0, 1)
    newest_slice[:] = history[: 1 << axis_count]
    return state
