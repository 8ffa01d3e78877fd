"""The locally connected network (LCN): the forward pass, and prediction.

Each weight is used once per sample. Samples are therefore processed in groups of several tiles,
one layer at a time, while that layer's weights are in cache. The layouts are

    parameters:  [layer][age][block][axis][lane], then the optional biases as [layer][vertex]
    workspace:   [tile][field][block][sample][lane]

A hypercube with fewer than LANES vertices runs as one block, whose padding weights remain zero.
"""

from xorcube.backends.numba.kernels.arithmetic import (
    copy_vectors,
    flush_to_zero,
    tanh,
    zeros,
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
from xorcube.backends.numba.kernels.neighbors import accumulate_neighbors
from xorcube.backends.numba.kernels.task_queue import acquire_task, is_stopped
from xorcube.backends.numba.kernels.tiles import (
    LANES,
    ROWS,
    find_aligned_start,
    load_tile,
    prefetch_tile_for_write,
    store_tile,
)

# (n_axes, depth, span, whether the last layer applies tanh)
Shape = tuple[int, int, int, bool]
# (one thread's buffer, stride between fields, fields per tile). With fewer fields than the
# network has, they form a ring buffer.
LCNWorkspace = tuple[Floats, int, int]
# (values as [sample][column], number of columns)
Matrix = tuple[ConstFloats, int]


@inline
def count_weights(shape: Shape) -> int:
    n_axes, depth, span, _ = shape
    return (depth * span * n_axes) << n_axes


@subroutine
def gather_samples(
    source: Matrix, indices: ConstInts, field: Floats, n_axes: int, n_rows: int
) -> None:
    """Copy `source[indices]` into `field`, and zero the padding vertices and samples."""
    values, width = source
    padding_start = width & -LANES if indices.size == n_rows else 0
    for vertex in range(padding_start, 1 << n_axes, LANES):
        store_tile(field, vertex * n_rows, LANES, zeros(n_rows))
    for row in range(indices.size):
        copy_vectors(values, indices[row] * width, LANES, field, row * LANES, LANES * n_rows, width)


@subroutine
def run_forward(
    queue: Ints,
    workspace: LCNWorkspace,
    shape: Shape,
    parameters: Floats,
    inputs: Matrix,
    indices: ConstInts,
    n_rows: int,
) -> None:
    buffer, stride, n_fields = workspace
    n_axes, depth, span, tanh_last = shape
    n_tiles = (indices.size + n_rows - 1) // n_rows
    biases = parameters[count_weights(shape) :]
    for tile in range(n_tiles):
        tile_indices = indices[tile * n_rows : (tile + 1) * n_rows]
        gather_samples(inputs, tile_indices, buffer[tile * n_fields * stride :], n_axes, n_rows)
    for layer in range(depth):
        input_slot = layer % n_fields
        output_slot = (layer + 1) % n_fields
        for tile in range(n_tiles):
            if is_stopped(queue):
                return
            fields = buffer[tile * n_fields * stride :]
            for vertex in range(0, 1 << n_axes, LANES):
                if n_fields > depth:  # in training, other cores have read the fields
                    prefetch_tile_for_write(fields, (output_slot + 1) * stride + vertex * n_rows)
                total = zeros(n_rows)
                if biases.size:
                    total = load_tile(biases, (layer << n_axes) + vertex, 0, n_rows)
                for age in range(min(span, layer + 1)):
                    wraparound = n_fields if age > input_slot else 0
                    field = fields[(input_slot - age + wraparound) * stride :]
                    offset = (((layer * span + age) << n_axes) + vertex) * n_axes
                    total = accumulate_neighbors(
                        total, parameters, offset, field, vertex, n_axes, n_rows
                    )
                if tanh_last or layer < depth - 1:
                    total = tanh(flush_to_zero(total))
                store_tile(fields, output_slot * stride + vertex * n_rows, LANES, total)


@kernel
def predict_fields(
    queue: Ints,
    workspace: LCNWorkspace,
    shape: Shape,
    parameters: Floats,
    inputs: Matrix,
    indices: ConstInts,
    outputs: Floats,
    group_size: int,
) -> None:
    """Write the leading vertices of each sample's last field to `outputs`.

    `group_size` is the number of samples per task: 1 or a multiple of ROWS.
    """
    buffer, stride, n_fields = workspace
    buffer = buffer[find_aligned_start(buffer) :]
    workspace = (buffer, stride, n_fields)
    width = outputs.size // indices.size
    n_tasks = (indices.size + group_size - 1) // group_size
    n_rows = min(group_size, ROWS)
    while True:
        start = acquire_task(queue, n_tasks, n_tasks) * group_size
        if start < 0:
            return
        group = indices[start : start + group_size]
        if group_size == 1:
            run_forward(queue, workspace, shape, parameters, inputs, group, 1)
        else:
            run_forward(queue, workspace, shape, parameters, inputs, group, ROWS)
        for i in range(group.size):
            source = (i // n_rows * n_fields + shape[1] % n_fields) * stride + i % n_rows * LANES
            copy_vectors(buffer, source, LANES * n_rows, outputs, (start + i) * width, LANES, width)
