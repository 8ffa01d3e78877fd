"""The moments of features and targets, accumulated in float64 on a device."""

import functools
import operator
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from xorcube.backends.interface import MomentBatch
from xorcube.backends.torch.devices import upload_array
from xorcube.core.moments import Moments
from xorcube.utils.typing import Array


def accumulate_moments(batches: Iterable[MomentBatch], device: torch.device) -> Moments:
    # `Moments.__add__` uses only arithmetic operators, so it also merges moments that hold tensors.
    batch_moments = (_compute_batch_moments(batch, device) for batch in batches)
    total = functools.reduce(operator.add, batch_moments)
    tensors: list[Tensor] = [total.x_mean, total.y_mean, total.gram, total.cross]
    return Moments(total.weight, *(tensor.numpy(force=True) for tensor in tensors))


def _compute_batch_moments(batch: MomentBatch, device: torch.device) -> Moments:
    features, targets, sample_weight = batch
    if sample_weight is None:
        sample_weight = np.ones(len(features))
    weights = upload_array(sample_weight, device, np.float64)
    X, x_mean = _center_and_weight(features, weights)
    Y, y_mean = _center_and_weight(targets, weights)
    return Moments(float(sample_weight.sum(dtype=np.float64)), x_mean, y_mean, X.T @ X, X.T @ Y)


def _center_and_weight(array: Array | Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return `array` centered and scaled by the square roots of `weights`, and its mean."""
    if not isinstance(array, Tensor):
        transfer_dtype = np.float32 if array.dtype == np.float32 else np.float64
        array = upload_array(array, weights.device, transfer_dtype)
    values = array.double()
    # Subtracting a sample first makes a constant column exactly zero.
    deviations = values - values[0]
    shift = (weights / weights.sum()) @ deviations
    deviations -= shift
    deviations *= weights.sqrt()[:, None]
    return deviations, values[0] + shift
