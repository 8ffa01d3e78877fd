"""A CNN's training step.

A layer with many weights for its activations is deferred: the first stage saves its inputs and
output gradients in each sample's record, and the second computes its weight gradient from those.
Other gradients are summed in the first stage, in one buffer for each shard of consecutive samples.
"""

from xorcube.backends.numba.kernels.arithmetic import zeros
from xorcube.backends.numba.kernels.batches import (
    Batches,
    Optimizer,
    Partition,
    SampleTask,
    run_training_steps,
)
from xorcube.backends.numba.kernels.head import (
    accumulate_head_gradient,
    head_backward,
)
from xorcube.backends.numba.kernels.jit import (
    ConstFloats,
    ConstInts,
    Floats,
    Ints,
    kernel,
    subroutine,
)
from xorcube.backends.numba.kernels.losses import compute_cross_entropy, compute_squared_error
from xorcube.backends.numba.kernels.passes import (
    FieldData,
    PackedNetwork,
    Workspace,
    load_sample,
    prefetch_sample,
    prepare_weights,
    run_backward,
    run_forward,
    transpose_direct_weights,
)
from xorcube.backends.numba.kernels.spectral import accumulate_spectral_gradient
from xorcube.backends.numba.kernels.table import HEAD
from xorcube.backends.numba.kernels.tiles import LANES, ROWS, load_vector, store_tile

# (class labels, regression targets, sample weights, label smoothing). Regression has no labels.
Targets = tuple[ConstInts, ConstFloats, ConstFloats, float]
# (records, their size, shard gradients, shard size, number of deferred parameters). Those come
# first, so the gradient of shard s is indexed from `s * (n_parameters - n_deferred)`.
Microbatch = tuple[Floats, int, Floats, int, int]
TrainingJob = tuple[Workspace, PackedNetwork, FieldData, Targets, Microbatch]


@subroutine
def _compute_loss(
    scores: Floats, n_outputs: int, targets: Targets, index: int, scale: float
) -> float:
    """Return a sample's weighted loss, and overwrite `scores` with `scale` times its gradient."""
    labels, values, sample_weight, label_smoothing = targets
    weight = sample_weight[index]
    if labels.size:
        label = labels[index]
        return weight * compute_cross_entropy(
            scores, n_outputs, label, label_smoothing, weight * scale
        )
    target = values[index * n_outputs : (index + 1) * n_outputs]
    return weight * compute_squared_error(scores, target, weight * scale)


@subroutine
def _backpropagate_samples(
    job: TrainingJob, queue: Ints, task: SampleTask, is_new_step: bool
) -> None:
    workspace, network, data, targets, microbatch = job
    records, record_size, shard_gradients, shard_size, n_deferred = microbatch
    indices, position, scale, losses = task
    buffer = workspace[0]
    layers, parameters = network
    head = layers[layers.size - 1]
    features = buffer[head.input_offset :]
    scores = buffer[head.output_offset :]
    if is_new_step:
        prepare_weights(buffer, network)
        transpose_direct_weights(buffer, network)
    for start in range(0, indices.size, ROWS):
        tile = indices[start : start + ROWS]
        tile_records = records[(position + start) * record_size :]
        for sample in range(tile.size):
            load_sample(buffer, layers[0], data, tile[sample], sample)
        for index in indices[start + ROWS : start + 2 * ROWS]:
            prefetch_sample(data, index)
        run_forward(queue, workspace, network, tile.size, tile_records)
        for sample in range(tile.size):
            loss = _compute_loss(scores[sample:], head.n_outputs, targets, tile[sample], scale)
            losses[start + sample] = loss
        # The scores of unused rows would feed back into those rows, and decay to subnormal values.
        for sample in range(tile.size, ROWS):
            for output in range(head.n_outputs):
                scores[output * ROWS + sample] = 0.0
        saved = tile_records if head.is_deferred else buffer
        head_backward(head, parameters, features, scores, saved, tile.size)
        for first in range(0, tile.size, shard_size):
            shard = (position + start + first) // shard_size
            gradient = shard_gradients[shard * (parameters.size - n_deferred) :]
            samples = (first, min(first + shard_size, tile.size))
            run_backward(queue, workspace, network, samples, tile_records, gradient)


@subroutine
def _accumulate_gradient(
    job: TrainingJob, n_samples: int, start: int, stop: int, gradient: Floats
) -> None:
    (buffer, _), (layers, _), _, _, (records, _, shard_gradients, shard_size, n_deferred) = job
    if start >= n_deferred:
        for shard in range(-(-n_samples // shard_size)):
            shard_gradient = shard_gradients[shard * (gradient.size - n_deferred) :]
            for i in range(start, stop, LANES):
                store_tile(
                    gradient, i, 0, load_vector(gradient, i) + load_vector(shard_gradient, i)
                )
                store_tile(shard_gradient, i, 0, zeros(1))
    for layer in layers:
        if layer.is_deferred and 0 <= start - layer.weight_offset < layer.n_weights:
            weight_range = (start - layer.weight_offset, stop - layer.weight_offset)
            if layer.kind == HEAD:
                accumulate_head_gradient(layer, records, n_samples, weight_range, gradient)
            else:
                accumulate_spectral_gradient(
                    layer, buffer, records, n_samples, weight_range, gradient
                )


@kernel
def train_batches(
    queue: Ints, job: TrainingJob, optimizer: Optimizer, batches: Batches, partition: Partition
) -> None:
    run_training_steps(
        _backpropagate_samples,
        _accumulate_gradient,
        job,
        queue,
        job[1][1],
        optimizer,
        batches,
        partition,
    )
