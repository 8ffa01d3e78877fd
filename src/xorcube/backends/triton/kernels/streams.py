"""Reservoir streams. A program runs all steps of one segment, so programs never communicate.

A program's threads exchange values through global memory. Between two barriers, no address is both
read and written: a step reads one of the segment's two state buffers, and writes the other. A state
has the layout of a row of `StateBuffer.states`.
Segment `i` has the rows from `offsets[i]` to `offsets[i + 1]`.
"""

# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl

from xorcube.backends.triton.kernels.activations import compute_tanh


@triton.jit
def _sum_neighbors(weight_ptr, slice_ptr, vertex, DIM: tl.constexpr, IS_TRANSPOSED: tl.constexpr):
    """Multiply a slice by one age's weights, (axis, vertex), or by their transpose."""
    total = tl.zeros(vertex.shape, tl.float32)
    for axis in tl.static_range(DIM):
        neighbor = vertex ^ (1 << axis)
        weight_index = neighbor if IS_TRANSPOSED else vertex
        total += tl.load(weight_ptr + (axis << DIM) + weight_index) * tl.load(slice_ptr + neighbor)
    return total


@triton.jit
def _scale_values(values, scaling_ptr, channel, mask):
    """Apply a `ColumnScaler`, which is given as (channel, [mean, inverse scale, linear limit])."""
    mean = tl.load(scaling_ptr + 3 * channel, mask, 0.0)
    inverse_scale = tl.load(scaling_ptr + 3 * channel + 1, mask, 0.0)
    limit = tl.load(scaling_ptr + 3 * channel + 2, mask, 0.0)
    z = (values - mean) * inverse_scale
    compressed = limit + tl.log(1 + tl.maximum(tl.abs(z) - limit, 0.0))
    return tl.where(tl.abs(z) > limit, tl.where(z < 0, -compressed, compressed), z)


@triton.jit
def _load_lagged_outputs(outputs_ptr, history_ptr, step, lag, column, output_count, mask):
    """Return the outputs `lag` steps before `step`. The history has those before step 0."""
    lagged_step = step - lag
    recent = tl.load(
        outputs_ptr + lagged_step * output_count + column, mask & (lagged_step >= 0), 0.0
    )
    previous = tl.load(
        history_ptr + (-1 - lagged_step) * output_count + column, mask & (lagged_step < 0), 0.0
    )
    return recent + previous


@triton.jit
def _advance_state(
    old_ptr, new_ptr, channels_ptr, recurrent_ptr, input_weight_ptr, bias_ptr,
    vertex, channel_count, depth, slice_count, leak_rate, DIM: tl.constexpr,
):  # fmt: skip
    """Write one block of each row of the new state, and return the block's tanh."""
    size = tl.full((), 1 << DIM, tl.int64)
    newest_ptr = old_ptr + slice_count * size
    sum_index = (slice_count + 1) * size + vertex
    total = tl.load(bias_ptr + vertex)
    for channel in range(channel_count):
        weights = tl.load(input_weight_ptr + channel * size + vertex)
        total += weights * tl.load(channels_ptr + channel)
    if depth > 1:
        total += tl.load(old_ptr + sum_index)
    total += _sum_neighbors(recurrent_ptr, newest_ptr, vertex, DIM, False)
    activation = compute_tanh(total)
    previous = tl.load(newest_ptr + vertex)
    updated = previous - leak_rate * previous + leak_rate * activation
    tl.store(new_ptr + vertex, updated)
    tl.store(new_ptr + slice_count * size + vertex, updated)
    for age in range(1, slice_count):
        tl.store(new_ptr + age * size + vertex, tl.load(old_ptr + (age - 1) * size + vertex))
    for age in range(1, depth):
        weight_ptr = recurrent_ptr + age * DIM * size
        partial_sum = _sum_neighbors(weight_ptr, newest_ptr, vertex, DIM, False)
        if depth > age + 1:
            partial_sum += tl.load(old_ptr + sum_index + age * size)
        tl.store(new_ptr + sum_index + (age - 1) * size, partial_sum)
    return activation


@triton.jit
def _compute_dot(coefficient_ptr, features_ptr, feature_count, BLOCK: tl.constexpr):
    products = tl.zeros((BLOCK,), tl.float64)
    for block_start in range(0, feature_count, BLOCK):
        index = block_start + tl.arange(0, BLOCK)
        products += tl.load(coefficient_ptr + index) * tl.load(features_ptr + index).to(tl.float64)
    return tl.sum(products, 0)


@triton.jit(
    do_not_specialize=[
        "input_count", "output_count", "lag_count", "max_lag", "depth", "slice_count"
    ]
)  # fmt: skip
def run_segments_kernel(
    offsets_ptr, inputs_ptr, states_ptr, channels_ptr,
    recurrent_ptr, input_weight_ptr, bias_ptr, scaling_ptr,
    lags_ptr, outputs_ptr, history_ptr,
    coefficient_ptr, intercept_ptr, autoregressive_ptr, limits_ptr, warmups_ptr,
    predictions_ptr, features_ptr, activations_ptr,
    input_count, output_count, lag_count, max_lag, depth, slice_count, leak_rate,
    DIM: tl.constexpr, BLOCK: tl.constexpr, CHANNEL_BLOCK: tl.constexpr,
):  # fmt: skip
    """Run segments. The loop is closed if `outputs_ptr` is `predictions_ptr`.

    The scaling, the feedback, the readout and each result are skipped if their pointers are None.
    """
    segment = tl.program_id(0).to(tl.int64)
    start = tl.load(offsets_ptr + segment)
    step_count = tl.load(offsets_ptr + segment + 1) - start
    size = tl.full((), 1 << DIM, tl.int64)
    feature_count = slice_count * size
    state_size = feature_count + depth * size
    feedback_count = lag_count * output_count
    channel_count = input_count + feedback_count
    channels_ptr += segment * channel_count
    if lags_ptr is not None:
        outputs_ptr += start * output_count
        history_ptr += segment * max_lag * output_count

    for step in range(step_count):
        row = start + step
        for input_start in range(0, input_count, CHANNEL_BLOCK):
            channel = input_start + tl.arange(0, CHANNEL_BLOCK)
            is_input = channel < input_count
            inputs = tl.load(inputs_ptr + row * input_count + channel, is_input, 0.0)
            if scaling_ptr is not None:
                inputs = _scale_values(inputs, scaling_ptr, channel, is_input)
            tl.store(channels_ptr + channel, inputs.to(tl.float32), is_input)
        if lags_ptr is not None:
            for feedback_start in range(0, feedback_count, CHANNEL_BLOCK):
                index = feedback_start + tl.arange(0, CHANNEL_BLOCK)
                is_feedback = index < feedback_count
                lags = tl.load(lags_ptr + index // output_count, is_feedback, 1)
                columns = index % output_count
                feedback = _load_lagged_outputs(
                    outputs_ptr, history_ptr, step, lags, columns, output_count, is_feedback
                )
                if scaling_ptr is not None:
                    feedback = _scale_values(
                        feedback, scaling_ptr, input_count + index, is_feedback
                    )
                tl.store(channels_ptr + input_count + index, feedback.to(tl.float32), is_feedback)
        tl.debug_barrier()

        old_ptr = states_ptr + (2 * segment + step % 2) * state_size
        new_ptr = states_ptr + (2 * segment + (step + 1) % 2) * state_size
        for vertex_start in range(0, 1 << DIM, BLOCK):
            vertex = vertex_start + tl.arange(0, BLOCK)
            activation = _advance_state(
                old_ptr, new_ptr, channels_ptr, recurrent_ptr, input_weight_ptr, bias_ptr,
                vertex, channel_count, depth, slice_count, leak_rate, DIM,
            )  # fmt: skip
            if activations_ptr is not None:
                tl.store(activations_ptr + row * size + vertex, activation)
        tl.debug_barrier()

        if features_ptr is not None:
            for feature_start in range(0, feature_count, BLOCK):
                feature = feature_start + tl.arange(0, BLOCK)
                tl.store(features_ptr + row * feature_count + feature, tl.load(new_ptr + feature))
        if predictions_ptr is not None:
            is_warmup = step < tl.load(warmups_ptr + segment)
            low_ptr = limits_ptr + tl.where(is_warmup, 0, 2 * output_count)
            for output in range(output_count):
                value = tl.load(intercept_ptr + output) + _compute_dot(
                    coefficient_ptr + output * feature_count, new_ptr, feature_count, BLOCK
                )
                if autoregressive_ptr is not None:
                    terms = tl.zeros((CHANNEL_BLOCK,), tl.float64)
                    for lag_start in range(0, lag_count, CHANNEL_BLOCK):
                        lag_index = lag_start + tl.arange(0, CHANNEL_BLOCK)
                        is_lag = lag_index < lag_count
                        lag = tl.load(lags_ptr + lag_index, is_lag, 1)
                        factor_ptr = autoregressive_ptr + lag_index * output_count + output
                        terms += tl.load(factor_ptr, is_lag, 0.0) * _load_lagged_outputs(
                            outputs_ptr, history_ptr, step, lag, output, output_count, is_lag
                        )
                    value += tl.sum(terms, 0)
                value = tl.maximum(value, tl.load(low_ptr + output))
                value = tl.minimum(value, tl.load(low_ptr + output_count + output))
                tl.store(predictions_ptr + row * output_count + output, value)
            tl.debug_barrier()


@triton.jit(do_not_specialize=["warmup"])
def summarize_segments_kernel(
    offsets_ptr, features_ptr, summaries_ptr, feature_count, warmup, BLOCK: tl.constexpr
):
    """Write the five summaries of one block of one segment's features."""
    block_count = feature_count // BLOCK
    segment = (tl.program_id(0) // block_count).to(tl.int64)
    feature = tl.program_id(0) % block_count * BLOCK + tl.arange(0, BLOCK)
    start = tl.load(offsets_ptr + segment) + warmup
    step_count = tl.load(offsets_ptr + segment + 1) - start
    # If the length is odd, the middle step belongs to both halves.
    half_length = (step_count + 1) // 2
    first_sum = tl.zeros((BLOCK,), tl.float64)
    second_sum = tl.zeros((BLOCK,), tl.float64)
    maximum = tl.full((BLOCK,), float("-inf"), tl.float32)
    minimum = tl.full((BLOCK,), float("inf"), tl.float32)
    values = tl.zeros((BLOCK,), tl.float32)
    for step in range(step_count):
        values = tl.load(features_ptr + (start + step) * feature_count + feature)
        first_sum += tl.where(half_length > step, values, 0.0).to(tl.float64)
        second_sum += tl.where(step_count - half_length <= step, values, 0.0).to(tl.float64)
        maximum = tl.maximum(maximum, values)
        minimum = tl.minimum(minimum, values)
    divisor = half_length.to(tl.float64)
    row = 5 * segment
    summaries_ptr += feature
    tl.store(summaries_ptr + row * feature_count, (first_sum / divisor).to(tl.float32))
    tl.store(summaries_ptr + (row + 1) * feature_count, (second_sum / divisor).to(tl.float32))
    tl.store(summaries_ptr + (row + 2) * feature_count, maximum)
    tl.store(summaries_ptr + (row + 3) * feature_count, minimum)
    tl.store(summaries_ptr + (row + 4) * feature_count, values)


@triton.jit(do_not_specialize=["step_count", "depth", "slice_count"])
def backpropagate_streams_kernel(
    feature_grad_ptr, activations_ptr, recurrent_ptr, slice_grad_ptr, sum_grad_ptr,
    step_count, depth, slice_count, leak_rate, DIM: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Write the gradient of each step's sum before the tanh, for streams of equal length.

    `slice_grad_ptr` is two buffers for each stream, for the gradient of the newest slice.
    """
    stream = tl.program_id(0).to(tl.int64)
    size = tl.full((), 1 << DIM, tl.int64)
    for later_count in range(step_count):
        row = (stream + 1) * step_count - 1 - later_count
        old_ptr = slice_grad_ptr + (2 * stream + later_count % 2) * size
        new_ptr = slice_grad_ptr + (2 * stream + (later_count + 1) % 2) * size
        for vertex_start in range(0, 1 << DIM, BLOCK):
            vertex = vertex_start + tl.arange(0, BLOCK)
            grad = (1 - leak_rate) * tl.load(old_ptr + vertex)
            for age in range(tl.minimum(slice_count, later_count + 1)):
                grad += tl.load(
                    feature_grad_ptr + ((row + age) * slice_count + age) * size + vertex
                )
            for age in range(tl.minimum(depth, later_count)):
                later_ptr = sum_grad_ptr + (row + 1 + age) * size
                weight_ptr = recurrent_ptr + age * DIM * size
                grad += _sum_neighbors(weight_ptr, later_ptr, vertex, DIM, True)
            tl.store(new_ptr + vertex, grad)
            activation = tl.load(activations_ptr + row * size + vertex)
            sum_grad = leak_rate * (1 - activation * activation) * grad
            tl.store(sum_grad_ptr + row * size + vertex, sum_grad)
        tl.debug_barrier()
