"""Episodes: a kernel that keeps a small hypercube's weights in registers, and one for any size.

The weights have the shapes of `EpisodeWeights`, and are contiguous.
"""

import triton
import triton.language as tl

from xorcube.backends.triton.kernels.activations import compute_tanh
from xorcube.backends.triton.kernels.neighbors import accumulate_neighbors, compute_block_indices


@triton.jit(do_not_specialize=["depth"])
def compute_initial_partial_sums(
    recurrent_ptr: tl.tensor,
    start_ptr: tl.tensor,
    partial_sums_ptr: tl.tensor,
    depth: tl.tensor,
    DIM: tl.constexpr,
) -> None:
    """Write what the initial slices, except the newest, contribute to each of `depth` steps."""
    VERTEX_COUNT: tl.constexpr = 1 << DIM
    vertex = tl.arange(0, VERTEX_COUNT)
    step = tl.program_id(0)
    total = tl.zeros((VERTEX_COUNT,), tl.float32)
    for age in range(1, depth - step):
        for axis in tl.static_range(DIM):
            weight = tl.load(recurrent_ptr + ((age + step) * DIM + axis) * VERTEX_COUNT + vertex)
            total += weight * tl.load(start_ptr + age * VERTEX_COUNT + (vertex ^ (1 << axis)))
    tl.store(partial_sums_ptr + step * VERTEX_COUNT + vertex, total)


@triton.jit(do_not_specialize=["sample_count", "step_count", "slice_count"])
def run_episodes_in_registers(
    fields_ptr: tl.tensor,
    output_ptr: tl.tensor,
    recurrent_ptr: tl.tensor,
    input_weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    start_ptr: tl.tensor,
    partial_sums_ptr: tl.tensor,
    sample_count: tl.tensor,
    step_count: tl.tensor,
    slice_count: tl.tensor,
    leak_rate: tl.tensor,
    DIM: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Map (sample, vertex) to (sample, slice, vertex). Slices from `step_count` on are not written.

    The delay line is in transposed form: `partial_sums[m]` is what the older slices contribute to
    the step `m` ahead, so one gather for each axis serves all ages.
    """
    VERTEX_COUNT: tl.constexpr = 1 << DIM
    vertex = tl.arange(0, VERTEX_COUNT)
    input_weights: tl.tuple = ()
    for axis in tl.static_range(DIM):
        input_weights += (tl.load(input_weight_ptr + axis * VERTEX_COUNT + vertex),)
    recurrent_weights: tl.tuple = ()
    for index in tl.static_range(DEPTH * DIM):
        recurrent_weights += (tl.load(recurrent_ptr + index * VERTEX_COUNT + vertex),)
    bias = tl.load(bias_ptr + vertex)

    for sample in range(tl.program_id(0), sample_count, tl.num_programs(0)):
        offset = sample * tl.full((), VERTEX_COUNT, tl.int64)
        state = tl.load(start_ptr + vertex)
        partial_sums: tl.tuple = ()
        for age in tl.static_range(DEPTH):
            partial_sums += (tl.load(partial_sums_ptr + age * VERTEX_COUNT + vertex),)
        for step in range(step_count):
            total = tl.zeros((VERTEX_COUNT,), tl.float32)
            center = vertex ^ (step & (VERTEX_COUNT - 1))
            for axis in tl.static_range(DIM):
                total += input_weights[axis] * tl.load(fields_ptr + offset + (center ^ (1 << axis)))
                neighbor = tl.gather(state, vertex ^ (1 << axis), 0)
                updated_sums: tl.tuple = ()
                for age in tl.static_range(DEPTH):
                    weight = recurrent_weights[age * DIM + axis]
                    updated_sums += (partial_sums[age] + weight * neighbor,)
                partial_sums = updated_sums
            state += leak_rate * (compute_tanh(total + partial_sums[0]) + bias - state)
            shifted_sums: tl.tuple = ()
            for age in tl.static_range(1, DEPTH):
                shifted_sums += (partial_sums[age],)
            shifted_sums += (tl.zeros((VERTEX_COUNT,), tl.float32),)
            partial_sums = shifted_sums
            slice_index = step_count - 1 - step
            if slice_index < slice_count:
                slice_ptr = output_ptr + offset * slice_count + slice_index * VERTEX_COUNT
                tl.store(slice_ptr + vertex, state)


@triton.jit(do_not_specialize=["depth", "step"])
def run_step(
    fields_ptr: tl.tensor,
    history_ptr: tl.tensor,
    recurrent_ptr: tl.tensor,
    input_weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    sample_count: tl.tensor,
    depth: tl.tensor,
    step: tl.tensor,
    leak_rate: tl.tensor,
    DIM: tl.constexpr,
    BLOCK_VERTICES: tl.constexpr,
    BLOCK_SAMPLES: tl.constexpr,
) -> None:
    """Run one step on (vertex, sample) arrays. The history is a ring buffer of `depth + 1` slots.

    Before `step`, the slice of each age is in slot `(step + depth - 1 - age) % (depth + 1)`. The
    step writes the remaining slot, which no program reads.
    """
    vertex, sample = compute_block_indices(DIM, BLOCK_VERTICES, BLOCK_SAMPLES)
    vertex_count = tl.full((), 1 << DIM, tl.int64)
    slice_size = vertex_count * sample_count
    center = vertex ^ (step & (vertex_count - 1))
    total = tl.zeros((BLOCK_VERTICES, BLOCK_SAMPLES), tl.float32)
    total = accumulate_neighbors(
        total, fields_ptr, input_weight_ptr, vertex_count, vertex, center, sample, sample_count,
        DIM, IS_TRANSPOSED=False,
    )  # fmt: skip
    for age in range(depth):
        slice_ptr = history_ptr + (step + depth - 1 - age) % (depth + 1) * slice_size
        tap_ptr = recurrent_ptr + age * DIM * vertex_count
        total = accumulate_neighbors(
            total, slice_ptr, tap_ptr, vertex_count, vertex, vertex, sample, sample_count,
            DIM, IS_TRANSPOSED=False,
        )  # fmt: skip
    mask = sample < sample_count
    state_ptr = history_ptr + vertex * sample_count + sample
    state = tl.load(state_ptr + (step + depth - 1) % (depth + 1) * slice_size, mask, 0.0)
    state += leak_rate * (compute_tanh(total) + tl.load(bias_ptr + vertex) - state)
    tl.store(state_ptr + (step + depth) % (depth + 1) * slice_size, state, mask)
