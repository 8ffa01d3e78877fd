"""The linear head, for ROWS samples at a time.

The weight layout is `[input // LANES][output][input % LANES]`, with the inputs padded to a multiple
of ROWS blocks. Scores are `[output][sample]`.
"""

from xorcube.backends.numba.kernels.activations import backpropagate_activation
from xorcube.backends.numba.kernels.arithmetic import zeros
from xorcube.backends.numba.kernels.jit import Floats, inline, subroutine
from xorcube.backends.numba.kernels.table import Layer
from xorcube.backends.numba.kernels.tiles import (
    LANE_BITS,
    LANES,
    ROWS,
    add_row_sums,
    broadcast,
    broadcast_rows,
    load_tile,
    load_vector,
    prefetch,
    prefetch_tile_for_write,
    store_tile,
)

# Inputs per chunk of the forward pass. Every output rereads the chunk, so it must fit in cache.
_CHUNK_SIZE = 4096 // ROWS
# Samples per chunk of the weight gradient, which every output rereads too.
_SAMPLE_CHUNK_SIZE = 32
_PREFETCH_DISTANCE = 16 * LANES


@inline
def _count_padded_inputs(layer: Layer) -> int:
    return layer.n_weights // layer.n_outputs


@subroutine
def head_forward(layer: Layer, parameters: Floats, x: Floats, scores: Floats) -> None:
    n_inputs = _count_padded_inputs(layer)
    n_outputs = layer.n_outputs
    stride = layer.input_sample_stride
    for output in range(n_outputs):
        for sample in range(ROWS):
            scores[output * ROWS + sample] = parameters[layer.bias_offset + output]
    # The hardware prefetcher misses these strided reads, so prefetch the next chunk's weights.
    prefetch_offset = layer.weight_offset + _CHUNK_SIZE * n_outputs
    for start in range(0, n_inputs, _CHUNK_SIZE):
        for output in range(n_outputs):
            total = zeros(ROWS)
            offset = layer.weight_offset + start * n_outputs + output * LANES
            for i in range(start, min(start + _CHUNK_SIZE, n_inputs), LANES):
                total += load_tile(x, i, stride, ROWS) * load_vector(parameters, offset)
                offset += n_outputs * LANES
                prefetch(parameters, prefetch_offset)
                prefetch_offset += LANES
            add_row_sums(scores, output * ROWS, total)


@subroutine
def head_backward(
    layer: Layer,
    parameters: Floats,
    x: Floats,
    out_gradient: Floats,
    records: Floats,
    n_samples: int,
) -> None:
    """Save each sample's `x` and `out_gradient` in its record, and overwrite `x` with its gradient.

    The records are rarely in cache, so their stores are interleaved with the arithmetic.
    """
    n_inputs = _count_padded_inputs(layer)
    n_outputs = layer.n_outputs
    stride = layer.input_sample_stride
    record_stride = layer.record_stride
    activation = layer.input_activation
    offset = layer.weight_offset
    records = records[layer.record_offset :]
    for i in range(0, n_inputs, LANES):
        prefetch_row = (i >> LANE_BITS) & (ROWS - 1)
        if prefetch_row < n_samples:
            prefetch_tile_for_write(records, prefetch_row * record_stride + i + _PREFETCH_DISTANCE)
        for sample in range(n_samples):
            store_tile(records, sample * record_stride + i, 0, load_vector(x, sample * stride + i))
        total = zeros(ROWS)
        for output in range(n_outputs):
            total += broadcast(out_gradient, output * ROWS) * load_vector(parameters, offset)
            offset += LANES
        values = load_tile(x, i, stride, ROWS)
        store_tile(x, i, stride, backpropagate_activation(activation, values, total))
    for sample in range(n_samples):
        deltas = records[sample * record_stride + n_inputs :]
        for output in range(n_outputs):
            deltas[output] = out_gradient[output * ROWS + sample]


@subroutine
def accumulate_head_gradient(
    layer: Layer, records: Floats, n_samples: int, weight_range: tuple[int, int], gradient: Floats
) -> None:
    """Add the gradient of `weight_range` from the records. Rows are consecutive blocks here."""
    n_inputs = _count_padded_inputs(layer)
    n_outputs = layer.n_outputs
    stride = layer.record_stride
    weight_gradient = gradient[layer.weight_offset :]
    for first in range(0, n_samples, _SAMPLE_CHUNK_SIZE):
        chunk = records[layer.record_offset + first * stride :]
        chunk_size = min(_SAMPLE_CHUNK_SIZE, n_samples - first) * stride
        for i in range(weight_range[0] // n_outputs, weight_range[1] // n_outputs, ROWS * LANES):
            for output in range(n_outputs):
                offset = i * n_outputs + output * LANES
                total = load_tile(weight_gradient, offset, n_outputs * LANES, ROWS)
                prefetch_offset = i + (ROWS + output % ROWS) * LANES
                for record in range(0, chunk_size, stride):
                    delta = broadcast_rows(chunk, record + n_inputs + output, 1)
                    total += delta * load_tile(chunk, record + i, LANES, ROWS)
                    prefetch(chunk, record + prefetch_offset)
                store_tile(weight_gradient, offset, n_outputs * LANES, total)
