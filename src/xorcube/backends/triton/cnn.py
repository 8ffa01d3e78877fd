"""The CNN on the Triton kernels, differentiable with autograd. Weights must be float32."""

import torch
from torch import Tensor

from xorcube.backends.torch.operations import TensorWeights, apply_head, pad_fields
from xorcube.backends.triton.cnn_operators import apply_convolution, apply_normalization, apply_pool
from xorcube.core.architecture import CNNArchitecture

_NORMALIZATION_EPSILON = 1e-5


def compute_cnn_features(
    architecture: CNNArchitecture, weights: TensorWeights, fields: Tensor
) -> Tensor:
    """Return the head's input, (n, n_features), with the vertex index varying fastest."""
    return _apply_layers(architecture, weights, fields).mT.flatten(1)


def compute_cnn_scores(
    architecture: CNNArchitecture, weights: TensorWeights, fields: Tensor
) -> Tensor:
    weight, bias = weights[-1]
    # The weight is usually smaller than the features, so it is the one that is transposed.
    return apply_head(_apply_layers(architecture, weights, fields).flatten(1), weight.mT, bias)


def _apply_layers(architecture: CNNArchitecture, weights: TensorWeights, fields: Tensor) -> Tensor:
    """Return the last layer's output as (sample, vertex, channel)."""
    x = pad_fields(fields, architecture.dim, architecture.channels, torch.float32).mT.contiguous()
    remaining_weights = iter(weights)
    for stage in architecture.stages[:-1]:
        if stage.kind == "conv":
            x = apply_convolution(x, *next(remaining_weights), stage.activation)
        elif stage.kind == "norm":
            x, _ = apply_normalization(
                x, *next(remaining_weights), stage.activation, _NORMALIZATION_EPSILON
            )
        else:
            x = apply_pool(x, stage.kind.removesuffix(" pool"))
    return x
