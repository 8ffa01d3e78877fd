"""Driven reservoirs: one update per time step, with lagged outputs as extra input channels.

A stream's state consists of two arrays:

    state:            the features (the newest slices), the newest slice, the partial sums
    feedback buffer:  the step count, then a ring buffer of recent outputs as [step][output]

The input weight layout is `[block][channel, then the bias][lane]`. The channels are the inputs,
followed by the outputs at each lag.
"""

from collections.abc import Callable

from xorcube.backends.numba.kernels.arithmetic import copy_vectors, zeros
from xorcube.backends.numba.kernels.jit import (
    ConstDoubles,
    ConstFloats,
    ConstInts,
    Doubles,
    Floats,
    Ints,
    inline,
    kernel,
    subroutine,
)
from xorcube.backends.numba.kernels.reservoir import step_reservoir
from xorcube.backends.numba.kernels.scaling import Scaling, scale_value
from xorcube.backends.numba.kernels.task_queue import acquire_task, is_stopped
from xorcube.backends.numba.kernels.tiles import LANE_BITS, LANES, Tile, load_vector, store_tile

# (recurrent weights, input weights, channel scaling, feedback lags, leak rate, dim, history depth,
# n_slices, n_inputs, number of feedback outputs)
Reservoir = tuple[ConstFloats, ConstFloats, Scaling, ConstInts, float, int, int, int, int, int]
# (states by slot, feedback buffers by slot, segment table). A row of the table is (start step,
# stop step, source slot, target slot). Slot 0 is the initial state; target 0 discards the result.
Segments = tuple[Floats, Doubles, ConstInts]
# (inputs, feedback outputs), both as [step][channel]
Signals = tuple[ConstDoubles, ConstDoubles]
# One thread's (buffer for a state, a slice and a step's channels; feedback buffer)
Scratch = tuple[Floats, Doubles]


@inline
def get_feedback_offset(feedback: Doubles, lag: int, n_outputs: int) -> int:
    """Return the offset in `feedback` of the outputs `lag` steps before the current step."""
    return 1 + (int(feedback[0]) - lag) * n_outputs % (feedback.size - 1)


@inline
def _add_channel_input(
    source: tuple[ConstFloats, Floats], total: Tile, vertex: int, n_axes: int, n_rows: int
) -> tuple[Tile, Tile]:
    weights, channels = source
    offset = vertex * (channels.size + 1)
    input_term = load_vector(weights, offset + channels.size * LANES)
    for channel in range(channels.size):
        input_term += load_vector(weights, offset + channel * LANES) * channels[channel]
    return total + input_term, zeros(1)


@subroutine
def _advance_state(
    reservoir: Reservoir, inputs: ConstDoubles, buffer: Floats, feedback: Doubles, state_size: int
) -> None:
    """Update the state `buffer[:state_size]` by one step."""
    weights, input_weights, scaling, lags, leak_rate, dim, depth, n_slices, n_inputs, n_outputs = (
        reservoir
    )
    n_axes = max(dim, LANE_BITS)
    n_vertices = 1 << dim
    slice_start = state_size - (depth << n_axes)
    channels_start = state_size + (1 << n_axes)
    old_slice = buffer[slice_start:]
    new_slice = buffer[state_size:channels_start]
    partial_sums = buffer[slice_start + (1 << n_axes) :]
    channels = buffer[channels_start : channels_start + n_inputs + lags.size * n_outputs]
    for i in range(n_inputs):
        channels[i] = scale_value(inputs[i], scaling, i)
    for lag_index in range(lags.size):
        offset = get_feedback_offset(feedback, lags[lag_index], n_outputs)
        first_channel = n_inputs + lag_index * n_outputs
        for i in range(n_outputs):
            channels[first_channel + i] = scale_value(
                feedback[offset + i], scaling, first_channel + i
            )

    source = (input_weights, channels)
    shape = (n_axes, depth, depth)
    state = (old_slice, new_slice, partial_sums)
    step_reservoir(
        _add_channel_input, source, weights, state, shape, leak_rate, int(feedback[0]), 1
    )
    for vertex in range(0, 1 << n_axes, LANES):
        store_tile(old_slice, vertex, 0, load_vector(new_slice, vertex))
    for age in range(n_slices - 1, 0, -1):
        copy_vectors(
            buffer, (age - 1) * n_vertices, LANES, buffer, age * n_vertices, LANES, n_vertices
        )
    copy_vectors(new_slice, 0, LANES, buffer, 0, LANES, n_vertices)


@inline
def _locate_delay_row(age: int, depth: int, slice_offset: int, slice_size: int) -> tuple[int, int]:
    """Return a row's offset and vector stride. The partial sums are [block][future step][lane]."""
    if age == 0:
        return slice_offset, LANES
    return slice_offset + slice_size + (age - 1) * LANES, (depth - 1) * LANES


@inline
def run_segments(
    on_step: Callable[..., None],
    readout: object,
    queue: Ints,
    scratch: Scratch,
    reservoir: Reservoir,
    segments: Segments,
    signals: Signals,
) -> None:
    """Run each segment, and call `on_step(readout, features, feedback, segment, step)` per step.

    The reservoir runs in closed loop if `on_step` writes to the outputs in `signals`.
    """
    buffer, feedback = scratch
    states, feedback_buffers, table = segments
    inputs, outputs = signals
    dim, depth, n_slices, n_inputs, n_outputs = reservoir[5:]
    n_features = n_slices << dim
    stored_size = n_features + (depth << dim)
    # In `buffer`, the features and each slice are padded to whole vectors.
    slice_stride = 1 << max(dim, LANE_BITS)
    slice_offset = (n_features + LANES - 1) & -LANES
    state_size = slice_offset + depth * slice_stride
    n_segments = table.size // 4
    while True:
        segment = acquire_task(queue, n_segments, n_segments)
        if segment < 0:
            return
        source_slot = table[4 * segment + 2]
        target_slot = table[4 * segment + 3]
        source = states[source_slot * stored_size :]
        copy_vectors(source, 0, LANES, buffer, 0, LANES, n_features)
        for age in range(depth):
            offset, stride = _locate_delay_row(age, depth, slice_offset, slice_stride)
            copy_vectors(source, n_features + (age << dim), LANES, buffer, offset, stride, 1 << dim)
        for i in range(feedback.size):
            feedback[i] = feedback_buffers[source_slot * feedback.size + i]
        for step in range(table[4 * segment], table[4 * segment + 1]):
            if is_stopped(queue):
                return
            _advance_state(reservoir, inputs[step * n_inputs :], buffer, feedback, state_size)
            on_step(readout, buffer[:n_features], feedback, segment, step)
            for i in range(n_outputs):
                value = outputs[step * n_outputs + i]
                feedback[get_feedback_offset(feedback, 0, n_outputs) + i] = value
            feedback[0] += 1
        if target_slot:
            target = states[target_slot * stored_size :]
            copy_vectors(buffer, 0, LANES, target, 0, LANES, n_features)
            for age in range(depth):
                offset, stride = _locate_delay_row(age, depth, slice_offset, slice_stride)
                stored = n_features + (age << dim)
                copy_vectors(buffer, offset, stride, target, stored, LANES, 1 << dim)
            for i in range(feedback.size):
                feedback_buffers[target_slot * feedback.size + i] = feedback[i]


@inline
def _copy_features(
    out: Floats, features: Floats, feedback: Doubles, segment: int, step: int
) -> None:
    copy_vectors(features, 0, LANES, out, step * features.size, LANES, features.size)


@kernel
def write_states(
    queue: Ints,
    scratch: Scratch,
    reservoir: Reservoir,
    segments: Segments,
    signals: Signals,
    out: Floats,
) -> None:
    """Write the features of every step to `out`, as `[step][feature]`."""
    run_segments(_copy_features, out, queue, scratch, reservoir, segments, signals)
