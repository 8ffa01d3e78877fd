"""A CNN's prediction."""

from xorcube.backends.numba.kernels.arithmetic import copy_vectors
from xorcube.backends.numba.kernels.jit import Floats, Ints, kernel
from xorcube.backends.numba.kernels.passes import (
    FieldData,
    PackedNetwork,
    Workspace,
    load_sample,
    prepare_weights,
    run_forward,
)
from xorcube.backends.numba.kernels.task_queue import acquire_task
from xorcube.backends.numba.kernels.tiles import LANES, ROWS, find_aligned_start


@kernel
def predict_scores(
    queue: Ints,
    workspace: Workspace,
    network: PackedNetwork,
    data: FieldData,
    scores: Floats,
    features: Floats,
) -> None:
    """Write the head's outputs to `scores`, and its inputs to `features` unless that is empty."""
    buffer, argmax_masks = workspace
    buffer = buffer[find_aligned_start(buffer) :]
    head = network[0][-1]
    n_vertices = 1 << head.dim
    n_channels = head.n_inputs if features.size else 0
    n_samples = scores.size // head.n_outputs
    n_tasks = (n_samples + ROWS - 1) // ROWS
    prepare_weights(buffer, network)
    while True:
        start = acquire_task(queue, n_tasks, n_tasks) * ROWS
        if start < 0:
            return
        tile_size = min(ROWS, n_samples - start)
        for sample in range(tile_size):
            load_sample(buffer, network[0][0], data, start + sample, sample)
        run_forward(queue, (buffer, argmax_masks), network, tile_size, buffer)
        for sample in range(tile_size):
            for output in range(head.n_outputs):
                score = buffer[head.output_offset + output * ROWS + sample]
                scores[(start + sample) * head.n_outputs + output] = score
            for channel in range(n_channels):
                sample_start = head.input_offset + sample * head.input_sample_stride
                source = sample_start + channel * head.input_channel_stride
                target = ((start + sample) * n_channels + channel) * n_vertices
                copy_vectors(buffer, source, LANES, features, target, LANES, n_vertices)
