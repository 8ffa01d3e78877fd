"""Reservoir streams as a differentiable function, for `xorcube.torch`."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def run_streams(
    weights: Sequence[Tensor], inputs: Tensor, leak_rate: float, n_slices: int
) -> Tensor:
    """Map (n, n_steps, n_channels) to (n, n_steps, n_slices * 2**dim).

    `weights` are those of `StreamWeights`, and then a row of `StateBuffer.states`.
    """
    recurrent, input_weights, bias, initial_state = weights
    _, dim, vertex_count = recurrent.shape
    input_terms = inputs @ input_weights + bias
    if not inputs.shape[1]:
        return input_terms.repeat(1, 1, n_slices)
    masks = 2 ** torch.arange(dim, device=bias.device)
    neighbors = torch.arange(vertex_count, device=bias.device) ^ masks[:, None]
    state = initial_state.reshape(-1, vertex_count)
    slices = [row.expand(inputs.shape[0], -1) for row in state[:n_slices]]
    partial_sums = state[n_slices + 1 :]
    features = []
    for input_term in input_terms.unbind(1):
        sums = (recurrent * slices[0][:, None, neighbors]).sum(2)
        sums = sums + functional.pad(partial_sums, (0, 0, 0, 1))
        partial_sums = sums[:, 1:]
        newest = torch.lerp(slices[0], torch.tanh(input_term + sums[:, 0]), leak_rate)
        slices = [newest, *slices[:-1]]
        features.append(torch.cat(slices, dim=1))
    return torch.stack(features, dim=1)
