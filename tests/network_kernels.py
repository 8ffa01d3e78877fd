"""Shared setup for the tests of the CNN's and the LCN's kernels."""

from typing import NamedTuple

import numpy as np

from xorcube.backends.numba.backend import NUMBA_BACKEND
from xorcube.core.architecture import Architecture, Weights
from xorcube.core.network import Network, OptimizerConfig, TrainingChunk


class NetworkProblem(NamedTuple):
    architecture: Architecture
    weights: Weights
    chunk: TrainingChunk

    def create_executor(self):
        return NUMBA_BACKEND.get_network_executor(Network(self.architecture, self.weights))

    def create_trainer(self, batch_size, n_jobs, **optimizer_options):
        network = Network(self.architecture, self.weights)
        config = OptimizerConfig(**optimizer_options)
        return NUMBA_BACKEND.create_trainer(network, config, None, batch_size, n_jobs)

    def perturb_weights(self, layer_index, array_index, offset):
        """Return a copy with `offset` added to one layer's weight (0) or bias (1), in float64."""
        weights = [list(pair) for pair in self.weights]
        weights[layer_index][array_index] = weights[layer_index][array_index] + offset
        return self._replace(weights=weights)


def get_packed_gradient(trainer):
    """Return the last batch's gradient, in the kernels' packed layout."""
    return trainer._gradient


def unpack_gradients(trainer):
    """Return the last batch's gradient for each layer, and check that the padding has none."""
    kernels = trainer.executor.kernels
    packed = get_packed_gradient(trainer)
    gradients = kernels.unpack_weights(packed)
    np.testing.assert_array_equal(kernels.pack_weights(gradients), packed, "padding has a gradient")
    return gradients
