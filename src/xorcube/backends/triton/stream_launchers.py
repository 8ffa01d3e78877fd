"""Launch the stream kernels on contiguous tensors.

`offsets` holds the first row of each segment, and then the row count.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from xorcube.backends.triton.kernels.streams import (
    backpropagate_streams_kernel,
    run_segments_kernel,
    summarize_segments_kernel,
)
from xorcube.core.streams import SUMMARY_COUNT

_MAX_BLOCK_SIZE = 512
_CHANNEL_BLOCK_SIZE = 32
_VALUES_PER_WARP = 64


class ReservoirTensors(NamedTuple):
    recurrent: Tensor  # (age, axis, vertex)
    input: Tensor  # (channel, vertex)
    bias: Tensor
    leak_rate: float
    n_slices: int
    scaling: Tensor | None = None  # (channel, [mean, inverse scale, linear limit]), float64


class FeedbackTensors(NamedTuple):
    lags: Tensor
    outputs: Tensor  # (row, output), float64
    history: Tensor  # (segment, lag - 1, output): the outputs before each segment's first step


class ReadoutTensors(NamedTuple):
    coefficients: Tensor  # (output, feature), float64 like the other weights
    intercepts: Tensor
    autoregressive_coefficients: Tensor | None  # (lag, output)
    limits: Tensor  # ([during, after] the warm-up, [low, high], output)
    warmups: Tensor  # each segment's remaining warm-up steps
    predictions: Tensor  # (row, output), which the kernel writes


def run_segments(
    reservoir: ReservoirTensors,
    offsets: Tensor,
    inputs: Tensor,
    initial_states: Tensor,
    *,
    feedback: FeedbackTensors | None = None,
    readout: ReadoutTensors | None = None,
    features: Tensor | None = None,
    activations: Tensor | None = None,
) -> Tensor:
    """Write the results that are given, and return two state buffers for each segment.

    The buffer with the final state has the index `step_count % 2`.
    """
    depth, dim, vertex_count = reservoir.recurrent.shape
    segment_count = len(offsets) - 1
    states = initial_states.new_empty(segment_count, 2, initial_states.shape[-1])
    states[:, 0] = initial_states
    channels = states.new_empty(segment_count, len(reservoir.input))
    output_count = len(readout.intercepts) if readout else 0
    lag_count = 0
    max_lag = 0
    if feedback:
        lag_count = len(feedback.lags)
        _, max_lag, output_count = feedback.history.shape
    with torch.cuda.device_of(states):
        run_segments_kernel[(segment_count,)](
            offsets, inputs, states, channels,
            reservoir.recurrent, reservoir.input, reservoir.bias, reservoir.scaling,
            *(feedback or [None] * len(FeedbackTensors._fields)),
            *(readout or [None] * len(ReadoutTensors._fields)),
            features, activations,
            inputs.shape[-1], output_count, lag_count, max_lag, depth, reservoir.n_slices,
            float(reservoir.leak_rate),
            DIM=dim, CHANNEL_BLOCK=_CHANNEL_BLOCK_SIZE,
            **_get_launch_options(vertex_count),
        )  # fmt: skip
    return states


def summarize_segments(offsets: Tensor, features: Tensor, warmup: int) -> Tensor:
    """Return (segment, SUMMARY_COUNT * feature). The feature count must be a power of two."""
    segment_count = len(offsets) - 1
    feature_count = features.shape[1]
    summaries = features.new_empty(segment_count, SUMMARY_COUNT * feature_count)
    options = _get_launch_options(feature_count)
    with torch.cuda.device_of(features):
        summarize_segments_kernel[(segment_count * feature_count // options["BLOCK"],)](
            offsets, features, summaries, feature_count, warmup, **options
        )
    return summaries


def backpropagate_streams(
    feature_grad: Tensor, activations: Tensor, recurrent: Tensor, leak_rate: float
) -> Tensor:
    """Return the gradient of the sums before the tanh, as (stream, step, vertex)."""
    stream_count, step_count, vertex_count = activations.shape
    depth, dim, _ = recurrent.shape
    slice_grad = activations.new_zeros(stream_count, 2, vertex_count)
    sum_grad = activations.new_empty(activations.shape)
    with torch.cuda.device_of(activations):
        backpropagate_streams_kernel[(stream_count,)](
            feature_grad, activations, recurrent, slice_grad, sum_grad,
            step_count, depth, feature_grad.shape[2] // vertex_count, float(leak_rate),
            DIM=dim, **_get_launch_options(vertex_count),
        )  # fmt: skip
    return sum_grad


def _get_launch_options(value_count: int) -> dict[str, int]:
    block_size = min(value_count, _MAX_BLOCK_SIZE)
    return {
        "BLOCK": block_size,
        "num_warps": max(block_size // _VALUES_PER_WARP, 1),
        "num_stages": 1,  # a prefetch must not cross a barrier
        "enable_fp_fusion": True,
    }
