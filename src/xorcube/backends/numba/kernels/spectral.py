"""Convolution in the Walsh-Hadamard domain, for layers with many channels.

At frequency `s`, all taps from one channel to another reduce to a single factor::

    self + sum_j (-1)**(bit j of s) * w[j]

A channel pair then costs one multiplication per vertex, instead of one per vertex and tap.
`factors` defines their layout.
"""

from xorcube.backends.numba.kernels.activations import (
    NONE,
    apply_activation,
    backpropagate_activation,
)
from xorcube.backends.numba.kernels.arithmetic import fill_zeros, multiply_outer, zeros
from xorcube.backends.numba.kernels.factors import backpropagate_factors, count_pairs, pad_channels
from xorcube.backends.numba.kernels.jit import Floats, subroutine
from xorcube.backends.numba.kernels.table import Layer
from xorcube.backends.numba.kernels.tiles import (
    LANE_BITS,
    LANES,
    ROWS,
    add_row_sums,
    broadcast_rows,
    load_tile,
    load_vector,
    store_outer,
    store_tile,
)
from xorcube.backends.numba.kernels.walsh import apply_walsh_transform

# Frequencies and samples per chunk of the gradient. Every pair rereads the chunk, so it must fit
# in cache.
_CHUNK_SIZE = 128
_SAMPLE_CHUNK_SIZE = 16

# (outputs, samples, their product) of a tile that mixes channels. Samples share a factor's sum.
_GROUP_OUTPUTS = 4 if ROWS == 8 else 1
_GROUP_SAMPLES = min(ROWS, 4)
_GROUP_ROWS = _GROUP_OUTPUTS * _GROUP_SAMPLES

type Spectra = tuple[Floats, int]  # (array, stride between samples)
type MixShape = tuple[int, int, int, int]  # (dim, n_inputs, n_outputs, stride between channels)


@subroutine
def _mix_tile(
    factors: Floats,
    source: Spectra,
    target: Spectra,
    sample: int,
    shape: MixShape,
    tile_outputs: int,
    tile_samples: int,
    tile_rows: int,
) -> None:
    dim, n_inputs, n_outputs, stride = shape
    x, source_stride = source
    out, target_stride = target
    n_pairs = count_pairs(n_inputs, n_outputs)
    for frequency in range(0, 1 << dim, LANES):
        block_start = (LANES + (frequency >> LANE_BITS)) * n_pairs
        for output in range(0, n_outputs, tile_outputs):
            pair = (output & -ROWS) * pad_channels(n_inputs) + (output & (ROWS - 1))
            start = sample * source_stride + frequency
            total = zeros(tile_rows)
            for _ in range(n_inputs):
                factor = load_tile(factors, pair * LANES, LANES, tile_outputs)
                factor += broadcast_rows(factors, block_start + pair, tile_outputs)
                total += multiply_outer(factor, load_tile(x, start, source_stride, tile_samples))
                pair += ROWS
                start += stride
            start = sample * target_stride + output * stride + frequency
            store_outer(out, start, stride, target_stride, tile_samples, total)


@subroutine
def _mix_channels(
    factors: Floats, source: Spectra, target: Spectra, samples: tuple[int, int], shape: MixShape
) -> None:
    """Multiply the spectra of the range `samples` by `factors`, and sum over the input channels."""
    first, stop = samples
    remainder_start = stop - (stop - first) % _GROUP_SAMPLES
    for sample in range(first, remainder_start, _GROUP_SAMPLES):
        _mix_tile(
            factors, source, target, sample, shape, _GROUP_OUTPUTS, _GROUP_SAMPLES, _GROUP_ROWS
        )
    for sample in range(remainder_start, stop):
        _mix_tile(factors, source, target, sample, shape, ROWS, 1, ROWS)


@subroutine
def spectral_forward(
    layer: Layer, parameters: Floats, buffer: Floats, records: Floats, n_samples: int
) -> None:
    """Convolve `n_samples` samples, and save their input spectra in `records`."""
    samples = (0, n_samples)
    dim = layer.dim
    stride = layer.input_channel_stride
    activation = layer.activation
    spectra = records[layer.record_offset :]
    out = buffer[layer.output_offset :]
    for sample in range(*samples):
        x = buffer[layer.input_offset + sample * layer.input_sample_stride :]
        for start in range(0, layer.n_inputs * stride, stride):
            apply_walsh_transform(x[start:], spectra[sample * layer.record_stride + start :], dim)
    _mix_channels(
        buffer[layer.factor_offset :],
        (spectra, layer.record_stride),
        (out, layer.output_sample_stride),
        samples,
        (dim, layer.n_inputs, layer.n_outputs, stride),
    )
    for sample in range(*samples):
        for channel in range(layer.n_outputs):
            field = out[sample * layer.output_sample_stride + channel * stride :]
            bias = parameters[layer.bias_offset + channel]
            if activation == NONE:
                field[0] += bias  # a constant has only frequency 0
            apply_walsh_transform(field, field, dim)
            if activation != NONE:
                # Without the addition, an in-place ReLU becomes a masked store, which is slow.
                for vertex in range(0, 1 << dim, LANES):
                    activated = apply_activation(activation, load_vector(field, vertex) + bias)
                    store_tile(field, vertex, 0, activated)


@subroutine
def spectral_backward(
    layer: Layer, buffer: Floats, records: Floats, samples: tuple[int, int], gradient: Floats
) -> None:
    """Overwrite the inputs of the range `samples` with their gradient, and add that of the bias.

    The spectra of the output gradients are saved in `records`.
    """
    dim = layer.dim
    stride = layer.input_channel_stride
    output_spectra = records[layer.record_offset + layer.n_inputs * stride :]
    for sample in range(*samples):
        out_gradient = buffer[layer.output_offset + sample * layer.output_sample_stride :]
        for channel in range(layer.n_outputs):
            spectrum = output_spectra[sample * layer.record_stride + channel * stride :]
            apply_walsh_transform(out_gradient[channel * stride :], spectrum, dim)
            gradient[layer.bias_offset + channel] += spectrum[0]
    if not layer.needs_input_gradient:
        return
    input_spectra = buffer[layer.gradient_spectra_offset :]
    sample_stride = layer.input_sample_stride
    activation = layer.input_activation
    _mix_channels(
        buffer[layer.transposed_factor_offset :],
        (output_spectra, layer.record_stride),
        (input_spectra, sample_stride),
        samples,
        (dim, layer.n_outputs, layer.n_inputs, stride),
    )
    for sample in range(*samples):
        for start in range(0, layer.n_inputs * stride, stride):
            spectrum = input_spectra[sample * sample_stride + start :]
            field = buffer[layer.input_offset + sample * layer.input_sample_stride + start :]
            apply_walsh_transform(spectrum, field if activation == NONE else spectrum, dim)
            if activation != NONE:
                for vertex in range(0, 1 << dim, LANES):
                    values = load_vector(field, vertex)
                    delta = load_vector(spectrum, vertex)
                    store_tile(
                        field, vertex, 0, backpropagate_activation(activation, values, delta)
                    )


@subroutine
def _accumulate_factor_gradient(
    layer: Layer, x: Floats, deltas: Floats, n_samples: int, n_outputs: int, gradient: Floats
) -> None:
    """Summing over samples first divides the number of horizontal sums by `n_samples`."""
    n_vertices = 1 << layer.dim
    n_inputs = layer.n_inputs
    stride = layer.input_channel_stride
    sample_stride = layer.record_stride
    n_pairs = count_pairs(n_inputs, n_outputs)
    for start in range(0, n_vertices, _CHUNK_SIZE):
        for output in range(0, n_outputs, ROWS):
            for channel in range(n_inputs):
                pair = output * pad_channels(n_inputs) + channel * ROWS
                for frequency in range(start, min(start + _CHUNK_SIZE, n_vertices), LANES):
                    total = zeros(ROWS)
                    for sample in range(n_samples):
                        i = sample * sample_stride + frequency
                        delta = load_tile(deltas, output * stride + i, stride, ROWS)
                        total += delta * load_vector(x, channel * stride + i)
                    block_offset = (LANES + (frequency >> LANE_BITS)) * n_pairs + pair
                    add_row_sums(gradient, block_offset, total)
                    total += load_tile(gradient, pair * LANES, LANES, ROWS)
                    store_tile(gradient, pair * LANES, LANES, total)


@subroutine
def accumulate_spectral_gradient(
    layer: Layer,
    buffer: Floats,
    records: Floats,
    n_samples: int,
    weight_range: tuple[int, int],
    gradient: Floats,
) -> None:
    """Add the gradient of `weight_range`, which covers whole tiles of outputs, from `records`."""
    dim = layer.dim
    n_inputs = layer.n_inputs
    start, stop = weight_range
    first_output = start // (n_inputs * (dim + 1))
    n_outputs = min(stop // (n_inputs * (dim + 1)), layer.n_outputs) - first_output
    factor_gradient = buffer[layer.factor_gradient_offset :]
    n_terms = LANES + (1 << (dim - LANE_BITS))
    fill_zeros(factor_gradient, 0, n_terms * count_pairs(n_inputs, n_outputs))
    for first in range(0, n_samples, _SAMPLE_CHUNK_SIZE):
        x = records[layer.record_offset + first * layer.record_stride :]
        deltas = x[(n_inputs + first_output) * layer.input_channel_stride :]
        chunk_size = min(_SAMPLE_CHUNK_SIZE, n_samples - first)
        _accumulate_factor_gradient(layer, x, deltas, chunk_size, n_outputs, factor_gradient)
    weight_gradient = gradient[layer.weight_offset + start :]
    backpropagate_factors(
        factor_gradient, weight_gradient, dim, n_inputs, n_outputs, layer.self_tap
    )
