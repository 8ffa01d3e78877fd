"""The forward and backward passes over a CNN's layer table, for a tile of up to ROWS samples."""

from xorcube.backends.numba.kernels.arithmetic import copy_vectors, fill_zeros
from xorcube.backends.numba.kernels.conv import (
    accumulate_conv_gradient,
    conv_backward,
    conv_forward,
    conv_pool_forward,
    transpose_weights,
)
from xorcube.backends.numba.kernels.factors import write_factors
from xorcube.backends.numba.kernels.head import accumulate_head_gradient, head_forward
from xorcube.backends.numba.kernels.jit import Bits, ConstFloats, Floats, Ints, subroutine
from xorcube.backends.numba.kernels.norm import norm_backward, norm_forward
from xorcube.backends.numba.kernels.pool import pool_backward, pool_forward
from xorcube.backends.numba.kernels.spectral import (
    accumulate_spectral_gradient,
    spectral_backward,
    spectral_forward,
)
from xorcube.backends.numba.kernels.table import (
    CONV,
    MAX_POOL,
    NORM,
    SPECTRAL_CONV,
    Layer,
    LayerTable,
)
from xorcube.backends.numba.kernels.task_queue import is_stopped
from xorcube.backends.numba.kernels.tiles import LANES, ROWS, prefetch

# Maximum number of values to prefetch from a sample.
_PREFETCH_SIZE = 8 * LANES

Workspace = tuple[Floats, Bits]  # (one thread's activation buffer, its argmax masks)
PackedNetwork = tuple[LayerTable, Floats]  # (layers, parameters)
FieldData = tuple[ConstFloats, int, int]  # (fields as [sample][channel][vertex], n_channels, width)


@subroutine
def prepare_weights(buffer: Floats, network: PackedNetwork) -> None:
    """Recompute the spectral factors. Call this whenever the parameters change."""
    layers, parameters = network
    for layer in layers:
        if layer.kind == SPECTRAL_CONV:
            write_factors(layer, parameters[layer.weight_offset :], buffer)


@subroutine
def transpose_direct_weights(buffer: Floats, network: PackedNetwork) -> None:
    """Recompute what `conv_backward` reads. Call this whenever the parameters change."""
    layers, parameters = network
    for layer in layers:
        if layer.kind == CONV and layer.needs_input_gradient:
            transpose_weights(layer, parameters, buffer[layer.scratch_offset :])


@subroutine
def load_sample(buffer: Floats, layer: Layer, data: FieldData, index: int, sample: int) -> None:
    """Copy the fields at `index` to the input of `layer` for `sample`, padded with zeros."""
    fields, n_channels, width = data
    for channel in range(n_channels):
        sample_start = layer.input_offset + sample * layer.input_sample_stride
        target = sample_start + channel * layer.input_channel_stride
        fill_zeros(buffer, target + (width & -LANES), target + (1 << layer.dim))
        source = (index * n_channels + channel) * width
        copy_vectors(fields, source, LANES, buffer, target, LANES, width)


@subroutine
def prefetch_sample(data: FieldData, index: int) -> None:
    fields, n_channels, width = data
    for i in range(0, min(n_channels * width, _PREFETCH_SIZE), LANES):
        prefetch(fields, index * n_channels * width + i)


@subroutine
def _run_layer_forward(
    workspace: Workspace, parameters: Floats, layer: Layer, output_layer: Layer, sample: int
) -> None:
    """`output_layer` is the max pool that is fused with `layer`, or else `layer` itself."""
    buffer, argmax_masks = workspace
    x = buffer[layer.input_offset + sample * layer.input_sample_stride :]
    out = buffer[output_layer.output_offset + sample * output_layer.output_sample_stride :]
    masks = argmax_masks[
        output_layer.scratch_offset + sample * output_layer.scratch_sample_stride :
    ]
    if layer.kind == NORM:
        norm_forward(layer, parameters, x, out)
    elif layer.kind != CONV:
        pool_forward(layer, x, out, masks)
    elif output_layer.kind == CONV:
        conv_forward(layer, parameters, x, out)
    else:
        conv_pool_forward(layer, output_layer, parameters, x, out, masks)


@subroutine
def run_forward(
    queue: Ints, workspace: Workspace, network: PackedNetwork, n_samples: int, records: Floats
) -> None:
    """Compute the scores of the loaded samples, in the head's output buffer."""
    buffer = workspace[0]
    layers, parameters = network
    head = layers[layers.size - 1]
    index = 0
    while index < layers.size - 1 and not is_stopped(queue):
        layer = layers[index]
        if layer.kind == CONV and layers[index + 1].kind == MAX_POOL:
            index += 1
        if layer.kind == SPECTRAL_CONV:
            saved = records if layer.is_deferred else buffer
            spectral_forward(layer, parameters, buffer, saved, n_samples)
        else:
            for sample in range(n_samples):
                _run_layer_forward(workspace, parameters, layer, layers[index], sample)
        index += 1
    head_forward(head, parameters, buffer[head.input_offset :], buffer[head.output_offset :])


@subroutine
def _run_layer_backward(
    workspace: Workspace, parameters: Floats, layer: Layer, sample: int, gradient: Floats
) -> None:
    buffer, argmax_masks = workspace
    x = buffer[layer.input_offset + sample * layer.input_sample_stride :]
    out_gradient = buffer[layer.output_offset + sample * layer.output_sample_stride :]
    if layer.kind == CONV:
        accumulate_conv_gradient(layer, x, out_gradient, gradient)
        if layer.needs_input_gradient:
            conv_backward(layer, buffer[layer.scratch_offset :], x, out_gradient)
    elif layer.kind == NORM:
        norm_backward(layer, parameters, x, out_gradient, gradient)
    elif layer.needs_input_gradient:
        masks = argmax_masks[layer.scratch_offset + sample * layer.scratch_sample_stride :]
        pool_backward(layer, x, out_gradient, masks)


@subroutine
def run_backward(
    queue: Ints,
    workspace: Workspace,
    network: PackedNetwork,
    samples: tuple[int, int],
    records: Floats,
    gradient: Floats,
) -> None:
    """Backpropagate the range `samples` from the head's input to the first convolution."""
    buffer = workspace[0]
    layers, parameters = network
    head = layers[layers.size - 1]
    first, stop = samples
    for index in range(layers.size - 2, -1, -1):
        if is_stopped(queue):
            return
        layer = layers[index]
        if layer.kind != SPECTRAL_CONV:
            for sample in range(first, stop):
                _run_layer_backward(workspace, parameters, layer, sample, gradient)
            continue
        spectral_backward(
            layer, buffer, records if layer.is_deferred else buffer, samples, gradient
        )
        if not layer.is_deferred:
            saved = buffer[first * layer.record_stride :]
            weight_range = (0, layer.n_weights)
            accumulate_spectral_gradient(layer, buffer, saved, stop - first, weight_range, gradient)
    if not head.is_deferred:
        saved = buffer[first * head.record_stride :]
        accumulate_head_gradient(head, saved, stop - first, (0, head.n_weights), gradient)
    for sample in range(first, stop):
        for output in range(head.n_outputs):
            delta = buffer[head.output_offset + output * ROWS + sample]
            gradient[head.bias_offset + output] += delta
