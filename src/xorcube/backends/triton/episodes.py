"""Episodes on the Triton kernels: the executor, and a custom operator for `xorcube.torch`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from xorcube.backends.torch import operations
from xorcube.backends.torch.devices import get_batch_value_count, upload_array
from xorcube.backends.triton.kernels import episodes as kernels
from xorcube.backends.triton.kernels.neighbors import (
    BLOCK_SAMPLES,
    count_blocks,
    get_block_constants,
)
from xorcube.backends.triton.operands import check_operand
from xorcube.core.episodes import EpisodeParameters, EpisodeWeights
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.parameters import check_integer

_WARP_SIZE = 32
_MAX_WARP_COUNT = 8
# Of a thread's 255 registers, the others hold the state, the partial sums and the addresses.
_MAX_WEIGHTS_PER_THREAD = 200
# The register kernel is unrolled over the depth, so its compilation time grows with it.
_MAX_UNROLLED_DEPTH = 8
# Each program loads all weights once, and then loops over its samples.
_MAX_PROGRAM_COUNT = 1024


class TritonEpisodeExecutor(NamedTuple):
    weights: Sequence[Tensor]  # in the order of `EpisodeWeights`
    leak_rate: float
    n_steps: int
    n_slices: int

    def run_episodes(self, fields: Tensor, n_jobs: int | None) -> Tensor:
        weights = _check_weights(self.weights, fields.device)
        depth, dim, vertex_count = weights[0].shape
        check_integer("n_slices", self.n_slices, 1, depth)
        output = weights[0].new_empty((len(fields), self.n_slices * vertex_count))
        slices = output.view(len(fields), self.n_slices, vertex_count)
        run_batch = _run_in_registers if _fits_in_registers(dim, depth) else _run_stepwise
        batch_size = get_batch_value_count(fields.device) // ((depth + 3) * vertex_count)
        if batch_size > BLOCK_SAMPLES:
            batch_size -= batch_size % BLOCK_SAMPLES
        with torch.cuda.device_of(fields):
            for rows in iter_row_slices(len(fields), 1, batch_size):
                batch = operations.pad_fields(fields[rows], dim, 1, torch.float32)[:, 0]
                run_batch(weights, batch, slices[rows], float(self.leak_rate), self.n_steps)
        return output


def create_executor(device: torch.device, parameters: EpisodeParameters) -> TritonEpisodeExecutor:
    weights = [upload_array(array, device) for array in parameters.weights]
    return TritonEpisodeExecutor(
        weights, parameters.leak_rate, parameters.n_steps, parameters.n_slices
    )


def run_episodes(
    weights: Sequence[Tensor], fields: Tensor, leak_rate: float, n_steps: int, n_slices: int
) -> Tensor:
    """Compute `operations.run_episodes` for float32 weights, as a differentiable operator."""
    fields = operations.pad_fields(fields, weights[0].shape[1], 1, torch.float32)[:, 0]
    return run_episodes_operator(list(weights), fields, leak_rate, n_steps, n_slices)


def _check_weights(weights: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    depth, dim, _ = weights[0].shape
    shapes = [(depth, dim, 1 << dim), (dim, 1 << dim), (1 << dim,), (depth, 1 << dim)]
    return [
        check_operand(name, weight, shape, device)
        for name, weight, shape in zip(EpisodeWeights._fields, weights, shapes, strict=True)
    ]


def _fits_in_registers(dim: int, depth: int) -> bool:
    vertices_per_thread = max((1 << dim) // (_MAX_WARP_COUNT * _WARP_SIZE), 1)
    weights_per_thread = vertices_per_thread * dim * (depth + 1)
    return depth <= _MAX_UNROLLED_DEPTH and weights_per_thread <= _MAX_WEIGHTS_PER_THREAD


def _run_in_registers(
    weights: Sequence[Tensor], fields: Tensor, output: Tensor, leak_rate: float, n_steps: int
) -> None:
    """Write the episodes of `fields` to `output`, a contiguous (sample, slice, vertex) array."""
    recurrent, input_weights, bias, start = weights
    depth, dim, vertex_count = recurrent.shape
    sample_count, n_slices, _ = output.shape
    warp_count = min(max(vertex_count // _WARP_SIZE, 1), _MAX_WARP_COUNT)
    options = {"num_warps": warp_count, "num_stages": 1, "enable_fp_fusion": True}
    partial_sums = torch.empty_like(start)
    kernels.compute_initial_partial_sums[depth,](
        recurrent, start, partial_sums, depth, DIM=dim, **options
    )
    kernels.run_episodes_in_registers[min(sample_count, _MAX_PROGRAM_COUNT),](
        fields.contiguous(), output, recurrent, input_weights, bias, start, partial_sums,
        sample_count, n_steps, n_slices, leak_rate, DIM=dim, DEPTH=depth, **options,
    )  # fmt: skip
    if n_steps < n_slices:
        output[:, n_steps:] = start[: n_slices - n_steps]


def _run_stepwise(
    weights: Sequence[Tensor], fields: Tensor, output: Tensor, leak_rate: float, n_steps: int
) -> None:
    """Do the same as `_run_in_registers`, with one launch for each step."""
    recurrent, input_weights, bias, start = weights
    depth, dim, vertex_count = recurrent.shape
    sample_count, n_slices, _ = output.shape
    transposed_fields = fields.T.contiguous()
    history = fields.new_empty((depth + 1, vertex_count, sample_count))
    history[:depth] = start.flip(0)[:, :, None]
    constants = get_block_constants(dim)
    for step in range(n_steps):
        kernels.run_step[count_blocks(dim, sample_count),](
            transposed_fields, history, recurrent, input_weights, bias, sample_count, depth, step,
            leak_rate, **constants, enable_fp_fusion=True,
        )  # fmt: skip
    for age in range(n_slices):
        output[:, age] = history[(n_steps + depth - 1 - age) % (depth + 1)].T


@torch.library.custom_op("xorcube::run_episodes", mutates_args=())
def run_episodes_operator(
    weights: list[Tensor], fields: Tensor, leak_rate: float, n_steps: int, n_slices: int
) -> Tensor:
    return TritonEpisodeExecutor(weights, leak_rate, n_steps, n_slices).run_episodes(fields, None)


@run_episodes_operator.register_fake
def _allocate_output(
    weights: list[Tensor], fields: Tensor, leak_rate: float, n_steps: int, n_slices: int
) -> Tensor:
    return weights[0].new_empty((fields.shape[0], n_slices * weights[0].shape[2]))


def _save_inputs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    weights, fields, *ctx.settings = inputs
    ctx.save_for_backward(*weights, fields)


def _compute_gradients(ctx: Any, output_gradient: Tensor) -> tuple[Any, ...]:
    """Recompute the episodes with PyTorch's operations, and differentiate those."""
    *weights, fields = ctx.saved_tensors
    if not fields.shape[0]:  # PyTorch's operations cannot differentiate an empty batch
        return list(map(torch.zeros_like, weights)), torch.zeros_like(fields), None, None, None
    # With `create_graph`, a second derivative raises PyTorch's error instead of being zero.
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # The gradients are taken at views, so that hooks on the inputs do not run twice.
        inputs = [tensor.view_as(tensor) for tensor in [*weights, fields]]
        output = operations.run_episodes(inputs[:-1], inputs[-1], *ctx.settings)
    variables = [tensor for tensor in inputs if tensor.requires_grad]
    gradients = iter(
        torch.autograd.grad(output, variables, output_gradient, create_graph=create_graph)
    )
    *weight_gradients, field_gradient = [
        next(gradients) if tensor.requires_grad else None for tensor in inputs
    ]
    return weight_gradients, field_gradient, None, None, None


run_episodes_operator.register_autograd(_compute_gradients, setup_context=_save_inputs)
