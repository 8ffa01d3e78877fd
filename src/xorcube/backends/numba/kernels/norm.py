"""Layer normalization over a sample's channels and vertices, with a gain and bias per channel."""

from xorcube.backends.numba.kernels.activations import apply_activation
from xorcube.backends.numba.kernels.arithmetic import mask_lanes, sum_lanes, zeros
from xorcube.backends.numba.kernels.jit import Floats, inline, subroutine
from xorcube.backends.numba.kernels.table import Layer
from xorcube.backends.numba.kernels.tiles import LANES, Tile, load_vector, store_tile

EPSILON = 1e-5


@inline
def _zero_padding_lanes(tile: Tile, n_vertices: int) -> Tile:
    return tile if n_vertices >= LANES else mask_lanes(tile, (1 << n_vertices) - 1)


@subroutine
def _compute_statistics(layer: Layer, x: Floats) -> tuple[float, float]:
    """Return the mean and the inverse standard deviation, in two passes to avoid cancellation."""
    n_vertices = 1 << layer.dim
    stride = layer.input_channel_stride
    mean = 0.0
    variance = 0.0
    for start in range(0, layer.n_inputs * stride, stride):
        total = zeros(1)
        for i in range(start, start + n_vertices, LANES):
            total += load_vector(x, i)
        mean += sum_lanes(total) / (layer.n_inputs * n_vertices)
    for start in range(0, layer.n_inputs * stride, stride):
        total = zeros(1)
        for i in range(start, start + n_vertices, LANES):
            centered = load_vector(x, i) - mean
            total += centered * centered
        total = _zero_padding_lanes(total, n_vertices)
        variance += sum_lanes(total) / (layer.n_inputs * n_vertices)
    # If the variance overflows, `variance - variance` makes the result NaN instead of 0.
    return mean, (variance + EPSILON) ** -0.5 + (variance - variance)


@subroutine
def norm_forward(layer: Layer, parameters: Floats, x: Floats, out: Floats) -> None:
    n_vertices = 1 << layer.dim
    mean, inverse_std = _compute_statistics(layer, x)
    for channel in range(layer.n_inputs):
        gain = inverse_std * parameters[layer.weight_offset + channel]
        bias = parameters[layer.bias_offset + channel]
        input_start = channel * layer.input_channel_stride
        output_start = channel * layer.output_channel_stride
        for vertex in range(0, n_vertices, LANES):
            value = (load_vector(x, input_start + vertex) - mean) * gain + bias
            value = apply_activation(layer.activation, _zero_padding_lanes(value, n_vertices))
            store_tile(out, output_start + vertex, 0, value)


@subroutine
def norm_backward(
    layer: Layer, parameters: Floats, x: Floats, out_gradient: Floats, gradient: Floats
) -> None:
    """Add one sample's parameter gradient to `gradient`, and overwrite `x` with its gradient."""
    n_vertices = 1 << layer.dim
    mean, inverse_std = _compute_statistics(layer, x)
    # The gradient through the statistics is `-(mean_term + variance_term * (x - mean))`.
    mean_term = 0.0
    variance_term = 0.0
    for channel in range(layer.n_inputs):
        input_start = channel * layer.input_channel_stride
        output_start = channel * layer.output_channel_stride
        delta_sum = zeros(1)
        product_sum = zeros(1)
        for vertex in range(0, n_vertices, LANES):
            delta = load_vector(out_gradient, output_start + vertex)
            delta_sum += delta
            product_sum += delta * (load_vector(x, input_start + vertex) - mean)
        bias_gradient = sum_lanes(delta_sum)
        gain_gradient = sum_lanes(product_sum) * inverse_std
        gradient[layer.bias_offset + channel] += bias_gradient
        gradient[layer.weight_offset + channel] += gain_gradient
        gain = parameters[layer.weight_offset + channel] * inverse_std
        scale = gain / (layer.n_inputs * n_vertices)
        mean_term += scale * bias_gradient
        variance_term += scale * gain_gradient * inverse_std
    for channel in range(layer.n_inputs):
        gain = inverse_std * parameters[layer.weight_offset + channel]
        input_start = channel * layer.input_channel_stride
        output_start = channel * layer.output_channel_stride
        for vertex in range(0, n_vertices, LANES):
            correction = (load_vector(x, input_start + vertex) - mean) * variance_term + mean_term
            direct = load_vector(out_gradient, output_start + vertex) * gain
            input_gradient = _zero_padding_lanes(direct - correction, n_vertices)
            store_tile(x, input_start + vertex, 0, input_gradient)
