"""Training steps on the CPU."""

from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from xorcube.backends.numba.kernels.optimizer import OPTIMIZERS
from xorcube.backends.numba.kernels.task_queue import CLAIM_STRIDE
from xorcube.backends.numba.kernels.tiles import LANES, aligned_zeros
from xorcube.backends.numba.networks import (
    NetworkKernels,
    get_network_executor,
    get_network_kernels,
    wrap_executor,
)
from xorcube.backends.numba.training_plan import TrainingPlan
from xorcube.core.architecture import Architecture, Weights
from xorcube.core.network import Network, OptimizerConfig, OptimizerState, TrainingChunk
from xorcube.utils.memory import check_memory
from xorcube.utils.threads import compute_thread_count, run_workers
from xorcube.utils.typing import Floats, Ints

# Minimum multiply-adds per thread in a microbatch; below it, synchronization costs more.
_MIN_MICROBATCH_WORK_PER_THREAD = 500_000
# The moments in the kernels' layout, (block, order, lane), of each state that a trainer returned.
_PACKED_MOMENTS = WeakKeyDictionary[OptimizerState, Floats]()


class NumbaTrainer:
    """Shares its arrays with the network and the state that it was given or has returned.

    It copies them before it next writes to them.
    """

    def __init__(
        self,
        network: Network,
        config: OptimizerConfig,
        state: OptimizerState | None,
        batch_size: int,
        n_jobs: int | None,
    ) -> None:
        self.executor = get_network_executor(network)
        self._architecture = network.architecture
        self._kernels = self.executor.kernels
        self._config = config
        self._batch_size = batch_size
        self._n_jobs = n_jobs
        self._step_count = state.step_count if state else 0
        self._moments = _pack_moments(self._kernels, state)
        self._are_parameters_shared = True
        self._are_moments_shared = state is not None
        self._gradient = aligned_zeros(self._kernels.parameter_count)
        self._plan = self._kernels.plan_training(batch_size)
        self._train_batches = self._kernels.create_train_function(self._plan)

    def train_chunk(self, chunk: TrainingChunk, learning_rates: Floats) -> float:
        self._copy_shared_arrays()
        config = self._config
        update_rule = (
            OPTIMIZERS.index(config.optimizer),
            config.momentum,
            config.weight_decay,
            self._kernels.decayed_count,
        )
        losses = np.zeros(len(chunk.indices), np.float32)
        thread_count = _count_threads(self._kernels, self._plan, len(chunk.indices), self._n_jobs)
        microbatch_size, task_size, bounds = self._plan.partition_step(thread_count)
        claims = np.zeros((len(bounds) - 1) * CLAIM_STRIDE, np.int64)

        def run_worker(queue: Ints, thread_index: int) -> None:
            first_item = thread_index * (len(bounds) - 1) // thread_count
            self._train_batches(
                queue,
                thread_index,
                self.executor.parameters,
                chunk,
                config.label_smoothing,
                (update_rule, self._moments.ravel(), self._gradient, self._step_count),
                (chunk.indices, self._batch_size, learning_rates, losses),
                (microbatch_size, task_size, bounds, claims, first_item),
            )

        run_workers(run_worker, thread_count, 3 * self._kernels.sample_work * len(chunk.indices))
        self._step_count += len(learning_rates)
        return float(losses.sum(dtype=np.float64))

    def get_network(self) -> Network:
        self._are_parameters_shared = True
        return wrap_executor(self._architecture, self.executor)

    def get_optimizer_state(self) -> OptimizerState:
        self._are_moments_shared = True
        unpack = partial(_unpack_moments, self._kernels, self._moments)
        state = OptimizerState(self._config.optimizer, self._step_count, unpack)
        _PACKED_MOMENTS[state] = self._moments
        return state

    def _copy_shared_arrays(self) -> None:
        if self._are_parameters_shared:
            parameters = _copy_aligned(self.executor.parameters)
            self.executor = self.executor._replace(parameters=parameters)
        if self._are_moments_shared:
            self._moments = _copy_aligned(self._moments)
        self._are_parameters_shared = False
        self._are_moments_shared = False


def check_training_memory(architecture: Architecture, batch_size: int, n_jobs: int | None) -> None:
    kernels = get_network_kernels(architecture)
    plan = kernels.plan_training(batch_size)
    thread_count = _count_threads(kernels, plan, batch_size, n_jobs)
    value_count = 6 * kernels.parameter_count + plan.shared_size
    value_count += (1 + thread_count) * plan.workspace_size
    check_memory(
        4 * value_count,
        f"Training {architecture.n_weights:,} weights on a cube of dim={architecture.dim}",
        "Use a smaller cube, or fewer or smaller layers.",
    )


def _count_threads(
    kernels: NetworkKernels, plan: TrainingPlan, sample_count: int, n_jobs: int | None
) -> int:
    sample_work = 3 * kernels.sample_work
    useful_count = sample_work * plan.microbatch_size // _MIN_MICROBATCH_WORK_PER_THREAD
    max_count = min(useful_count, max(plan.max_thread_count, 2))
    return compute_thread_count(sample_work * sample_count, max_count, n_jobs)


def _pack_moments(kernels: NetworkKernels, state: OptimizerState | None) -> Floats:
    if state and state in _PACKED_MOMENTS:
        return _PACKED_MOMENTS[state]
    packed_moments = aligned_zeros(kernels.parameter_count // LANES, 2, LANES)
    for order, moment in enumerate(state.moments if state else []):
        packed_moments[:, order] = kernels.pack_weights(moment).reshape(-1, LANES)
    return packed_moments


def _unpack_moments(kernels: NetworkKernels, packed_moments: Floats) -> list[Weights]:
    return [kernels.unpack_weights(packed_moments[:, order].ravel()) for order in range(2)]


def _copy_aligned(array: Floats) -> Floats:
    copy = aligned_zeros(*array.shape)
    copy[:] = array
    return copy
