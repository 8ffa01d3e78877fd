"""An LCN's training step, with squared error.

The workspace is shared by all threads, and has a tile for every ROWS samples of a microbatch. A
tile holds the `depth + 1` fields, then the targets, then the gradient of each layer's
pre-activation. The second stage computes all weight gradients from those.
"""

from xorcube.backends.numba.kernels.arithmetic import (
    dot_rows,
    flush_to_zero,
    mask_lanes,
    sum_lanes,
    zeros,
)
from xorcube.backends.numba.kernels.batches import (
    Batches,
    Optimizer,
    Partition,
    SampleTask,
    run_training_steps,
)
from xorcube.backends.numba.kernels.jit import (
    ConstFloats,
    ConstInts,
    Floats,
    Ints,
    inline,
    kernel,
    subroutine,
)
from xorcube.backends.numba.kernels.lcn import (
    LCNWorkspace,
    Matrix,
    Shape,
    count_weights,
    gather_samples,
    run_forward,
)
from xorcube.backends.numba.kernels.neighbors import (
    accumulate_edge_gradient,
    add_products,
    backpropagate_neighbors,
)
from xorcube.backends.numba.kernels.task_queue import is_stopped
from xorcube.backends.numba.kernels.tiles import (
    LANES,
    ROWS,
    broadcast,
    load_tile,
    prefetch,
    prefetch_tile,
    prefetch_tile_for_write,
    store_tile,
)

# (workspace, shape, parameters, inputs, targets, sample weights)
TrainingJob = tuple[LCNWorkspace, Shape, Floats, Matrix, Matrix, ConstFloats]


def count_training_fields(depth: int) -> int:
    return 2 * depth + 2


@inline
def _locate_deltas(layer: int, depth: int, stride: int) -> int:
    return (depth + 2 + layer) * stride


@subroutine
def _compute_loss(job: TrainingJob, fields: Floats, indices: ConstInts, scale: float) -> float:
    """Return the sum of a tile's weighted mean squared errors, and write the last layer's deltas.

    The gradient is that of half the sum over vertices. Weights are not shared, so the gradient
    of the mean would shrink with the number of vertices.
    """
    (_, stride, _), (n_axes, depth, _, tanh_last), _, _, targets, sample_weight = job
    width = targets[1]
    target_field = fields[(depth + 1) * stride :]
    deltas = fields[_locate_deltas(depth - 1, depth, stride) :]
    # The target field first serves as scratch for gathering the sample weights.
    for row in range(ROWS):
        target_field[row] = sample_weight[indices[row]] if row < indices.size else 0.0
    weights = broadcast(target_field, 0)
    total = zeros(1)
    gather_samples(targets, indices, target_field, n_axes, ROWS)
    for vertex in range(0, 1 << n_axes, LANES):
        value = load_tile(fields, depth * stride + vertex * ROWS, LANES, ROWS)
        n_valid_lanes = min(max(width - vertex, 0), LANES)
        target = load_tile(target_field, vertex * ROWS, LANES, ROWS)
        residual = mask_lanes(value - target, (1 << n_valid_lanes) - 1)
        total = dot_rows(total, weights * residual, residual)
        delta = scale * weights * residual
        if tanh_last:
            delta = delta * (1 - value * value)
        store_tile(deltas, vertex * ROWS, LANES, flush_to_zero(delta))
    return sum_lanes(total) / width


@subroutine
def _backpropagate_field(
    job: TrainingJob, fields: Floats, layer: int, tile_position: tuple[int, int]
) -> None:
    """Compute a tile's deltas for the layer before `layer`, from those of the layers that read it.

    `tile_position` is (tile index, tiles in the task). The weights are not read sequentially, so
    the tiles divide the prefetching of the next field's weights among them.
    """
    (_, stride, _), (n_axes, depth, span, _), parameters, _, _, _ = job
    deltas = fields[_locate_deltas(layer - 1, depth, stride) :]
    for vertex in range(0, 1 << n_axes, LANES):
        prefetch_tile_for_write(deltas, vertex * ROWS - stride)
        total = zeros(ROWS)
        for age in range(min(span, depth - layer)):
            offset = (((layer + age) * span + age) * n_axes) << n_axes
            axis = tile_position[0]
            while axis < n_axes:
                prefetch_offset = offset - span * (n_axes << n_axes) + vertex * n_axes
                prefetch(parameters, prefetch_offset + axis * LANES)
                axis += tile_position[1]
            later_deltas = deltas[(age + 1) * stride :]
            total = backpropagate_neighbors(
                total, parameters[offset:], later_deltas, vertex, n_axes
            )
        value = load_tile(fields, layer * stride + vertex * ROWS, LANES, ROWS)
        store_tile(deltas, vertex * ROWS, LANES, flush_to_zero(total * (1 - value * value)))


@subroutine
def _backpropagate_samples(
    job: TrainingJob, queue: Ints, task: SampleTask, is_new_step: bool
) -> None:
    (buffer, stride, n_fields), shape, parameters, inputs, _, _ = job
    indices, position, scale, losses = task
    tile_size = n_fields * stride
    tiles = buffer[position // ROWS * tile_size :]
    n_tiles = -(-indices.size // ROWS)
    run_forward(queue, (tiles, stride, n_fields), shape, parameters, inputs, indices, ROWS)
    for tile in range(n_tiles):
        tile_indices = indices[tile * ROWS : (tile + 1) * ROWS]
        losses[tile * ROWS] = _compute_loss(job, tiles[tile * tile_size :], tile_indices, scale)
    for layer in range(shape[1] - 1, 0, -1):
        for tile in range(n_tiles):
            if is_stopped(queue):
                return
            _backpropagate_field(job, tiles[tile * tile_size :], layer, (tile, n_tiles))


@subroutine
def _accumulate_gradient(
    job: TrainingJob, n_samples: int, start: int, stop: int, gradient: Floats
) -> None:
    (buffer, stride, n_fields), shape, _, _, _, _ = job
    n_axes, depth, span, _ = shape
    n_weights = count_weights(shape)
    matrix_size = n_axes << n_axes
    for tile in range(-(-n_samples // ROWS)):
        fields = buffer[tile * n_fields * stride :]
        for matrix in range(start // matrix_size, -(-min(stop, n_weights) // matrix_size)):
            layer, age = divmod(matrix, span)
            if age > layer:  # these weights read the zeros before the input
                continue
            x = fields[(layer - age) * stride :]
            deltas = fields[_locate_deltas(layer, depth, stride) :]
            offset = matrix * matrix_size
            first_vertex = max(start - offset, 0) // n_axes
            for vertex in range(first_vertex, min(stop - offset, matrix_size) // n_axes, LANES):
                prefetch_tile(x, n_fields * stride + vertex * ROWS)
                prefetch_tile(deltas, n_fields * stride + vertex * ROWS)
                accumulate_edge_gradient(gradient[offset:], x, deltas, vertex, n_axes)
        for i in range(max(start, n_weights), stop, LANES):
            layer, vertex = divmod(i - n_weights, 1 << n_axes)
            delta_start = _locate_deltas(layer, depth, stride) + vertex * ROWS
            add_products(gradient, i, load_tile(fields, delta_start, LANES, ROWS), zeros(ROWS) + 1)


@kernel
def train_fields(
    queue: Ints, job: TrainingJob, optimizer: Optimizer, batches: Batches, partition: Partition
) -> None:
    run_training_steps(
        _backpropagate_samples,
        _accumulate_gradient,
        job,
        queue,
        job[2],
        optimizer,
        batches,
        partition,
    )
