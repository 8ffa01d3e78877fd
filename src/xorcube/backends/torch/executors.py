"""The executors of episodes and networks. They hold weights on a device, and never change them."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xorcube.backends.torch.devices import get_batch_value_count, upload_array
from xorcube.backends.torch.operations import (
    TensorWeights,
    compute_cnn_features,
    compute_cnn_scores,
    compute_lcn_scores,
    run_episodes,
)
from xorcube.backends.torch.precision import use_full_precision
from xorcube.core.architecture import Architecture, CNNArchitecture, Weights
from xorcube.core.episodes import EpisodeParameters
from xorcube.utils.batching import iter_row_slices


class TorchEpisodeExecutor:
    def __init__(self, device: torch.device, parameters: EpisodeParameters) -> None:
        self._run_batch = partial(
            run_episodes,
            [upload_array(array, device) for array in parameters.weights],
            leak_rate=parameters.leak_rate,
            n_steps=parameters.n_steps,
            n_slices=parameters.n_slices,
        )
        self._row_size = (parameters.depth + 4) << parameters.dim

    def run_episodes(self, fields: Tensor, n_jobs: int | None) -> Tensor:
        return _apply_in_batches(self._run_batch, fields, self._row_size)


class NetworkOperations(NamedTuple):
    """What differs between a CNN and an LCN. The sizes count float32 values for one sample."""

    architecture: Architecture
    compute_scores: Callable[[TensorWeights, Tensor], Tensor]
    inference_row_size: int
    training_row_size: int
    gradient_scale: float
    compute_features: Callable[[TensorWeights, Tensor], Tensor] | None = None  # of a CNN

    def split_parameters(self, parameters: Tensor) -> TensorWeights:
        """Return views of flat `parameters` as each layer's weight and bias."""
        shapes = [shape for pair in self.architecture.list_weight_shapes() for shape in pair]
        parts = parameters.split([math.prod(shape) for shape in shapes])
        views = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))

    def download_weights(self, parameters: Tensor) -> Weights:
        weights = self.split_parameters(parameters.to("cpu", copy=True))
        return [(weight.numpy(), bias.numpy()) for weight, bias in weights]


def make_network_operations(architecture: Architecture) -> NetworkOperations:
    if isinstance(architecture, CNNArchitecture):
        sizes = [(stage.inputs + stage.outputs) << stage.dim for stage in architecture.stages[:-1]]
        # For the backward pass, a convolution keeps a copy of its input for each tap.
        tap_sizes = [
            (stage.dim * stage.inputs) << stage.dim
            for stage in architecture.stages
            if stage.kind == "conv"
        ]
        sizes.append(architecture.n_features + architecture.n_outputs)
        return NetworkOperations(
            architecture,
            partial(compute_cnn_scores, architecture),
            inference_row_size=2 * max(sizes),
            training_row_size=sum(sizes) + sum(tap_sizes),
            gradient_scale=1.0,
            compute_features=partial(compute_cnn_features, architecture),
        )
    return NetworkOperations(
        architecture,
        partial(compute_lcn_scores, architecture),
        inference_row_size=(architecture.span + 3) << architecture.dim,
        training_row_size=(architecture.depth + architecture.span + 3) << architecture.dim,
        # An LCN shares no weight, so it minimizes half the sum over the outputs, not their mean.
        gradient_scale=architecture.n_outputs / 2,
    )


def upload_weights(weights: Weights, device: torch.device) -> Tensor:
    """Return all arrays of `weights` as one flat tensor."""
    arrays = [array for pair in weights for array in pair]
    return upload_array(np.concatenate(arrays, axis=None), device)


class TorchNetworkExecutor(NamedTuple):
    operations: NetworkOperations
    parameters: Tensor  # flat

    def compute_scores(self, fields: Tensor, n_jobs: int | None) -> Tensor:
        return self._evaluate_batches(self.operations.compute_scores, fields)

    def compute_features(self, fields: Tensor, n_jobs: int | None) -> Tensor:
        assert self.operations.compute_features is not None
        return self._evaluate_batches(self.operations.compute_features, fields)

    def download_weights(self) -> Weights:
        return self.operations.download_weights(self.parameters)

    def _evaluate_batches(
        self, function: Callable[[TensorWeights, Tensor], Tensor], fields: Tensor
    ) -> Tensor:
        function = partial(function, self.operations.split_parameters(self.parameters))
        return _apply_in_batches(function, fields, self.operations.inference_row_size)


def _apply_in_batches(function: Callable[..., Tensor], fields: Tensor, row_size: int) -> Tensor:
    """Compute `function(fields)` in batches. `row_size` is the values that it needs per row."""
    value_count = get_batch_value_count(fields.device)
    first_rows, *remaining_batches = iter_row_slices(len(fields), row_size, value_count)
    with use_full_precision(fields.device):
        first_output = function(fields[first_rows])
        if not remaining_batches:
            return first_output
        result = first_output.new_empty((len(fields), *first_output.shape[1:]))
        result[first_rows] = first_output
        for rows in remaining_batches:
            result[rows] = function(fields[rows])
        return result
