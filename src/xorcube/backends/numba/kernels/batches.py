"""The minibatch loop shared by the CNN and the LCN, which runs without returning to Python.

A batch is processed in microbatches, each in two stages. In the first, threads divide the samples,
and save what the weight gradients need. In the second, they divide the parameters, and each sums
its gradients over the samples in order. Neither division therefore affects the result.
"""

from collections.abc import Callable

from xorcube.backends.numba.kernels.arithmetic import fill_zeros
from xorcube.backends.numba.kernels.jit import ConstFloats, ConstInts, Floats, Ints, inline
from xorcube.backends.numba.kernels.optimizer import UpdateRule, update_parameters
from xorcube.backends.numba.kernels.task_queue import acquire_staged_task, claim_item, finish_task

# (rule, moments, gradient, number of previous steps)
Optimizer = tuple[UpdateRule, Floats, Floats, int]
# (sample indices in training order, batch size, learning rate per batch, output loss per sample)
Batches = tuple[ConstInts, int, ConstFloats, Floats]
# (microbatch size, samples per task of the first stage, parameter bounds of the second's tasks,
# the claims on those tasks, the task that this thread claims first)
Partition = tuple[int, int, ConstInts, Ints, int]
# (sample indices, position of the first in the microbatch, gradient scale, output loss per sample)
SampleTask = tuple[ConstInts, int, float, Floats]


@inline
def run_training_steps(
    backpropagate_samples: Callable[..., None],
    accumulate_gradient: Callable[..., None],
    job: object,
    queue: Ints,
    parameters: Floats,
    optimizer: Optimizer,
    batches: Batches,
    partition: Partition,
) -> None:
    """Run one optimizer step per batch.

    The first stage calls `backpropagate_samples(job, queue, task, is_new_step)`, where
    `is_new_step` means that the parameters have changed since this thread's last call. The second
    calls `accumulate_gradient(job, n_samples, start, stop, gradient)` for `gradient[start:stop]`.
    """
    rule, moments, gradient, n_previous_steps = optimizer
    indices, batch_size, learning_rates, losses = batches
    microbatch_size, task_size, bounds, claims, first_item = partition
    n_microbatches = -(-batch_size // microbatch_size)
    n_sample_tasks = -(-microbatch_size // task_size)
    stage_sizes = (n_sample_tasks, bounds.size - 1)
    period = n_sample_tasks + bounds.size - 1
    prepared_step = -1
    claimed_stage = 0
    item = 0
    while True:
        task = acquire_staged_task(
            queue, period * n_microbatches * learning_rates.size, stage_sizes
        )
        if task < 0:
            return
        step, microbatch = divmod(task // period, n_microbatches)
        first = step * batch_size + microbatch * microbatch_size
        last = min(first + microbatch_size, (step + 1) * batch_size, indices.size)
        index = task % period
        if index >= n_sample_tasks:
            stage = task // period + 1
            item = claim_item(claims, stage, item if stage == claimed_stage else first_item)
            claimed_stage = stage
            start = bounds[item]
            stop = bounds[item + 1]
            if microbatch == 0:
                fill_zeros(gradient, start, stop)
            if first < last:
                accumulate_gradient(job, last - first, start, stop, gradient)
            if microbatch == n_microbatches - 1:
                step_number = n_previous_steps + step + 1
                rate = learning_rates[step]
                update_parameters(
                    rule, parameters, moments, gradient, start, stop, step_number, rate
                )
        elif first + index * task_size < last:
            start = first + index * task_size
            stop = min(start + task_size, last)
            # A short last batch also uses 1 / batch_size, so that its samples are not upweighted.
            samples = (indices[start:stop], start - first, 1 / batch_size, losses[start:stop])
            backpropagate_samples(job, queue, samples, step != prepared_step)
            prepared_step = step
        finish_task(queue)
