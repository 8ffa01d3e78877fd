"""The reservoir update, and episodes of repeated updates.

The delay line is stored in transposed form. Instead of `depth` previous slices, the state holds
the newest slice and the partial sums of the next `depth - 1` steps. A slice's neighbors are then
loaded once for all ages, and all other memory is read sequentially.

A block is LANES vertices. With `n_rows` samples per tile, the layouts are

    slice:              [block][sample][lane]
    partial sums:       [block][future step][sample][lane]
    recurrent weights:  [block][age][axis][lane]
    input weights:      [block][axis, then the bias][lane]

A hypercube with fewer than LANES vertices runs as one block, whose padding weights are zero.
"""

from collections.abc import Callable

from xorcube.backends.numba.kernels.arithmetic import (
    copy_vectors,
    flush_to_zero,
    tanh,
    xor_lanes,
    zeros,
)
from xorcube.backends.numba.kernels.jit import ConstFloats, Floats, Ints, inline, kernel, subroutine
from xorcube.backends.numba.kernels.neighbors import accumulate_neighbors
from xorcube.backends.numba.kernels.task_queue import acquire_task, is_stopped
from xorcube.backends.numba.kernels.tiles import (
    LANE_BITS,
    LANES,
    ROWS,
    Tile,
    find_aligned_start,
    load_tile,
    load_vector,
    store_tile,
)

# (recurrent weights, input weights, initial state). The state is one sample's newest slice, the
# first step's recurrent sum and the partial sums after it, which all samples share.
EpisodeArrays = tuple[ConstFloats, ConstFloats, ConstFloats]
# (field width, dim, history depth, n_steps, number of output slices)
EpisodeSizes = tuple[int, int, int, int, int]
# (n_axes, history depth, number of ages that later steps need)
StepShape = tuple[int, int, int]


@inline
def _compute_recurrent_sum(
    weights: ConstFloats,
    newest: Floats,
    partial_sums: Floats,
    vertex: int,
    shape: StepShape,
    age: int,
    n_rows: int,
) -> Tile:
    """Return the sum for the step `age` steps ahead, up to the newest slice's term."""
    n_axes, depth, _ = shape
    if age < depth - 1:
        total = load_tile(
            partial_sums, (vertex * (depth - 1) + age * LANES) * n_rows, LANES, n_rows
        )
    else:
        total = zeros(n_rows)
    offset = (vertex * depth + age * LANES) * n_axes
    return accumulate_neighbors(total, weights, offset, newest, vertex, n_axes, n_rows)


@inline
def _advance_partial_sums(
    weights: ConstFloats,
    newest: Floats,
    partial_sums: Floats,
    vertex: int,
    shape: StepShape,
    n_rows: int,
) -> None:
    _, depth, n_ages = shape
    for age in range(1, n_ages):
        total = _compute_recurrent_sum(weights, newest, partial_sums, vertex, shape, age, n_rows)
        store_tile(partial_sums, (vertex * (depth - 1) + (age - 1) * LANES) * n_rows, LANES, total)


@inline
def step_reservoir(
    add_input: Callable[..., tuple[Tile, Tile]],
    source: object,
    weights: ConstFloats,
    state: tuple[Floats, Floats, Floats],
    shape: StepShape,
    leak_rate: float,
    step: int,
    n_rows: int,
) -> None:
    """Run one update. `state` is (old slice, buffer for the new slice, partial sums).

    `add_input(source, total, vertex, n_axes, n_rows)` returns a block's `total` plus its input
    term, and the bias that is added after the tanh. With zero ages in `shape`, the buffer for the
    new slice already holds the recurrent sums.
    """
    old_slice, new_slice, partial_sums = state
    n_axes, _, n_ages = shape
    # One sample waits for the weights, so odd steps reverse the order of 16 chunks, and start with
    # those that are in cache.
    order_mask = (15 << (n_axes - 4)) & -LANES if step & 1 and n_rows == 1 else 0
    for i in range(0, 1 << n_axes, LANES):
        vertex = i ^ order_mask
        if n_ages:
            total = _compute_recurrent_sum(
                weights, old_slice, partial_sums, vertex, shape, 0, n_rows
            )
        else:
            total = load_tile(new_slice, vertex * n_rows, LANES, n_rows)
        total, bias = add_input(source, total, vertex, n_axes, n_rows)
        value = tanh(total) + bias
        previous = load_tile(old_slice, vertex * n_rows, LANES, n_rows)
        # Not `(1 - leak_rate) * previous + leak_rate * value`: LLVM could fuse either product, so
        # the rounding would depend on the tile height.
        updated = previous - leak_rate * previous + leak_rate * value
        store_tile(new_slice, vertex * n_rows, LANES, flush_to_zero(updated))
        _advance_partial_sums(weights, old_slice, partial_sums, vertex, shape, n_rows)


@inline
def _add_field_input(
    source: tuple[ConstFloats, Floats, int], total: Tile, vertex: int, n_axes: int, n_rows: int
) -> tuple[Tile, Tile]:
    """Add the input term of `field[v ^ block_mask]`. `block_mask` is a multiple of LANES."""
    weights, field, block_mask = source
    offset = vertex * (n_axes + 1)
    total = accumulate_neighbors(total, weights, offset, field, vertex ^ block_mask, n_axes, n_rows)
    return total, load_vector(weights, offset + n_axes * LANES)


@inline
def _repeat_rows(source: ConstFloats, target: Floats, n_rows: int) -> None:
    for i in range(0, source.size, LANES):
        store_tile(target, i * n_rows, LANES, load_tile(source, i, 0, n_rows))


@subroutine
def _run_episode(
    queue: Ints,
    workspace: Floats,
    arrays: EpisodeArrays,
    sizes: EpisodeSizes,
    leak_rate: float,
    fields: ConstFloats,
    features: Floats,
    n_rows: int,
) -> None:
    """Run one episode on a tile of at most `n_rows` `fields`."""
    weights, input_weights, initial_state = arrays
    width, dim, depth, n_steps, n_slices = sizes
    n_axes = max(dim, LANE_BITS)
    n_vertices = 1 << dim
    n_samples = fields.size // width
    slice_size = n_rows << n_axes
    field = workspace[:slice_size]
    old_slice = workspace[slice_size : 2 * slice_size]
    new_slice = workspace[2 * slice_size : 3 * slice_size]
    partial_sums = workspace[3 * slice_size :]
    for vertex in range(width & -LANES, 1 << n_axes, LANES):
        store_tile(field, vertex * n_rows, LANES, zeros(n_rows))
    for row in range(n_samples):
        copy_vectors(fields, row * width, LANES, field, row * LANES, LANES * n_rows, width)
    _repeat_rows(initial_state, workspace[slice_size:], n_rows)

    for step in range(n_steps):
        if is_stopped(queue):
            return
        # The input is `field[v ^ step]`. Lanes are permuted in place, and blocks when loaded.
        if step:
            lane_mask = (step ^ (step - 1)) & (n_vertices - 1)
            for i in range(0, slice_size, LANES * n_rows):
                permuted = xor_lanes(load_tile(field, i, LANES, n_rows), lane_mask)
                store_tile(field, i, LANES, permuted)
        block_mask = step & (n_vertices - 1) & -LANES
        shape = (n_axes, depth, min(depth, n_steps - step) if step else 0)
        source = (input_weights, field, block_mask)
        state = (old_slice, new_slice, partial_sums)
        step_reservoir(_add_field_input, source, weights, state, shape, leak_rate, step, n_rows)
        new_slice, old_slice, _ = state  # swap the two buffers
        age = n_steps - 1 - step
        if age < n_slices:
            for row in range(n_samples):
                target = (row * n_slices + age) * n_vertices
                copy_vectors(
                    old_slice, row * LANES, LANES * n_rows, features, target, LANES, n_vertices
                )


@kernel
def run_episodes(
    queue: Ints,
    workspace: Floats,
    arrays: EpisodeArrays,
    sizes: EpisodeSizes,
    leak_rate: float,
    fields: ConstFloats,
    features: Floats,
    task_size: int,
) -> None:
    """Run an episode on each of `fields`, and write its last slices to `features`.

    `task_size` is the number of fields per task: 1 or a multiple of ROWS. `workspace` holds
    `depth + 2` slices of 1 or ROWS samples respectively.
    """
    workspace = workspace[find_aligned_start(workspace) :]
    width, dim, _, _, n_slices = sizes
    n_features = n_slices << dim
    n_samples = fields.size // width
    n_tasks = (n_samples + task_size - 1) // task_size
    while True:
        start = acquire_task(queue, n_tasks, n_tasks) * task_size
        if start < 0:
            return
        for sample in range(start, min(start + task_size, n_samples), ROWS):
            group = fields[sample * width :]
            out = features[sample * n_features :]
            if task_size == 1:
                _run_episode(queue, workspace, arrays, sizes, leak_rate, group[:width], out, 1)
            else:
                _run_episode(
                    queue, workspace, arrays, sizes, leak_rate, group[: ROWS * width], out, ROWS
                )


@kernel
def run_linear_steps(
    weights: ConstFloats, state: Floats, scratch: Floats, n_axes: int, gain: float, n_steps: int
) -> None:
    """Update one sample's `state` with `gain * weights` only: no input, leak or tanh."""
    n_vertices = 1 << n_axes
    depth = state.size // n_vertices
    shape = (n_axes, depth, depth)
    partial_sums = state[n_vertices:]
    for _ in range(n_steps):
        for vertex in range(0, n_vertices, LANES):
            total = _compute_recurrent_sum(weights, state, partial_sums, vertex, shape, 0, 1)
            store_tile(scratch, vertex, 0, gain * total)
            _advance_partial_sums(weights, state, partial_sums, vertex, shape, 1)
        _repeat_rows(scratch[:n_vertices], state, 1)
