"""The CPU back end."""

__lazy_modules__ = ["xorcube.backends.numba.moments", "xorcube.backends.numba.streams"]

import functools
import operator
from collections.abc import Iterable
from itertools import chain

import numpy as np

from xorcube.backends.interface import ExecutorCache, MomentBatch
from xorcube.backends.numba.arrays import NumbaArrayOperations
from xorcube.backends.numba.episodes import NumbaEpisodeExecutor
from xorcube.backends.numba.moments import accumulate_unweighted_moments
from xorcube.backends.numba.networks import NumbaNetworkExecutor, get_network_executor
from xorcube.backends.numba.streams import NumbaStreamExecutor
from xorcube.backends.numba.trainer import NumbaTrainer, check_training_memory
from xorcube.core.architecture import Architecture
from xorcube.core.episodes import EpisodeParameters
from xorcube.core.moments import Moments, WeightedSamples
from xorcube.core.network import Network, OptimizerConfig, OptimizerState
from xorcube.core.streams import StreamParameters
from xorcube.utils.memory import get_array_byte_limit
from xorcube.utils.typing import Array, Floats


class NumbaBackend:
    """Runs the compiled kernels. Its arrays are contiguous NumPy arrays."""

    def __init__(self) -> None:
        self.arrays = NumbaArrayOperations()
        self._episodes = ExecutorCache(NumbaEpisodeExecutor)
        self._streams: ExecutorCache[StreamParameters, NumbaStreamExecutor]
        self._streams = ExecutorCache(lambda parameters: NumbaStreamExecutor(parameters))

    def get_episode_executor(self, parameters: EpisodeParameters) -> NumbaEpisodeExecutor:
        return self._episodes.get_executor(parameters)

    def get_stream_executor(self, parameters: StreamParameters) -> "NumbaStreamExecutor":
        return self._streams.get_executor(parameters)

    def get_network_executor(self, network: Network) -> NumbaNetworkExecutor:
        return get_network_executor(network)

    def check_training_memory(
        self, architecture: Architecture, batch_size: int, n_jobs: int | None
    ) -> None:
        check_training_memory(architecture, batch_size, n_jobs)

    def create_trainer(
        self,
        network: Network,
        config: OptimizerConfig,
        state: OptimizerState | None,
        batch_size: int,
        n_jobs: int | None,
    ) -> NumbaTrainer:
        return NumbaTrainer(network, config, state, batch_size, n_jobs)

    def accumulate_moments(self, batches: Iterable[MomentBatch], n_jobs: int | None) -> Moments:
        batches = iter(batches)
        features, targets, weights = next(batches)
        uses_kernel = weights is None
        # An exhausted iterator releases the first batch, which a list would keep in memory.
        batches = chain(iter([(features, targets, weights)]), batches)
        del features, targets, weights
        if uses_kernel:
            return accumulate_unweighted_moments(batches, n_jobs)
        return functools.reduce(operator.add, map(_compute_weighted_moments, batches))

    def get_array_byte_limit(self) -> int:
        return get_array_byte_limit()

    def to_device(self, array: Array) -> Floats:
        return np.ascontiguousarray(array, np.float32)

    def to_numpy(self, array: Array) -> Array:
        return array


def _compute_weighted_moments(batch: MomentBatch) -> Moments:
    X, Y, weights = batch
    weights = np.ones(len(X)) if weights is None else weights
    return Moments.from_samples(WeightedSamples(X, Y, weights))


NUMBA_BACKEND = NumbaBackend()
