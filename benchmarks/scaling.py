"""Measures how training at batch 64 scales with threads, and predicts that for 16 cores.

Run: python benchmarks/scaling.py. It needs only xorcube's own dependencies.

The prediction times each task of a step on one core, as the step is divided for 16 threads, and
assigns the tasks to 16 cores in order. Work outside the threads stays serial. The prediction omits
transfers between the cores' caches, so it is optimistic.
"""

import heapq
import timeit
import warnings
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import joblib
import numpy as np
from recording import record_table
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import xorcube as xc
from xorcube.backends.numba import cnn, lcn, trainer
from xorcube.backends.numba.training_plan import TrainingPlan
from xorcube.utils import threads

PREDICTED_THREAD_COUNT = 16
THREAD_COUNTS = [count for count in (1, 2, 4, 8, 16) if count <= joblib.cpu_count()]
BATCH_SIZE = 64
ROUND_COUNT = 3


def list_workloads():
    """Return each workload's name, model, samples, targets and epoch count."""
    rng = np.random.default_rng(0)
    fields = rng.uniform(-1, 1, (8192, 1024)).astype(np.float32)
    images = rng.integers(256, size=(5312, 28, 28), dtype=np.uint8)
    labels = np.arange(len(fields)) % 10
    study_network = xc.recipe("published-study").readout
    lcn_fields = fields[:, :256].copy()
    return [
        ('`recipe("best")`, 28 by 28 images', xc.recipe("best"), images, labels[: len(images)], 4),
        ("The study's network, dim 10", study_network, fields, labels, 12),
        ("LCN, depth 24, dim 8", xc.LCNRegressor(depth=24), lcn_fields, lcn_fields, 8),
    ]


def configure_model(model, epochs, thread_count):
    model = clone(model).set_params(n_jobs=thread_count, random_state=0)
    network = getattr(model, "readout", model)
    network.set_params(epochs=epochs, batch_size=BATCH_SIZE, validation_fraction=0)
    return model


def profile_fit(fit):
    """Return the seconds of a fit, its last training call, and each parallel region's size."""
    regions = []
    training_calls = []
    run_workers = threads.run_workers
    compute_thread_count = threads.compute_thread_count
    train_chunk = trainer.NumbaTrainer.train_chunk
    usable_counts = []

    def record_thread_count(work, task_count, n_jobs):
        usable_counts.append(compute_thread_count(work, task_count, PREDICTED_THREAD_COUNT))
        return 1

    def time_workers(is_training, *arguments):
        seconds = timeit.timeit(partial(run_workers, *arguments), number=1)
        regions.append((is_training, usable_counts[-1], seconds))

    def record_training_call(*arguments):
        training_calls.append(arguments)
        return train_chunk(*arguments)

    with ExitStack() as stack:
        for module in threads, cnn, lcn, trainer:
            timed = partial(time_workers, module is trainer)
            stack.enter_context(patch.object(module, "run_workers", timed))
            stack.enter_context(patch.object(module, "compute_thread_count", record_thread_count))
        stack.enter_context(patch.object(trainer.NumbaTrainer, "train_chunk", record_training_call))
        seconds = timeit.timeit(fit, number=1)
    return seconds, training_calls[0], regions


def time_task(training_call, partition, first_task):
    """Return the seconds of the tasks of one step, from `first_task` on."""
    network_trainer, chunk, _ = training_call
    chunk = chunk._replace(indices=chunk.indices[: partition[0]])

    def create_advanced_queue():
        queue = np.zeros(threads.STOP_INDEX + 1, np.int64)
        queue[[threads.NEXT_INDEX, threads.DONE_INDEX]] = first_task
        return queue

    step = partial(network_trainer.train_chunk, chunk, np.zeros(1, np.float32))
    with (
        patch.object(TrainingPlan, "partition_step", lambda *_: partition),
        patch.object(threads, "create_task_queue", create_advanced_queue),
        patch.object(network_trainer, "_batch_size", partition[0]),
    ):
        return min(timeit.repeat(step, number=1, repeat=20))


def compute_makespan(task_seconds, thread_count):
    finish_times = [0.0] * thread_count
    for seconds in task_seconds:
        heapq.heapreplace(finish_times, finish_times[0] + seconds)
    return max(finish_times)


def predict_step(training_call, thread_count):
    """Return the task count of each stage, and the seconds of a step on `thread_count` cores."""
    batch_size, task_size, bounds = training_call[0]._plan.partition_step(thread_count)
    overhead = time_task(training_call, (task_size, task_size, bounds[:1]), 1)
    sample_seconds = time_task(training_call, (task_size, task_size, bounds[:1]), 0) - overhead
    stages = [
        [sample_seconds] * (batch_size // task_size),
        [
            time_task(training_call, (batch_size, batch_size, bounds[i : i + 2]), 1) - overhead
            for i in range(len(bounds) - 1)
        ],
    ]
    return list(map(len, stages)), sum(compute_makespan(stage, thread_count) for stage in stages)


def predict_scaling(fit, step_count):
    seconds, training_call, regions = profile_fit(fit)
    thread_count = max(count for is_training, count, _ in regions if is_training)
    task_counts, step_seconds = predict_step(training_call, thread_count)
    serial_seconds = seconds - sum(region_seconds for *_, region_seconds in regions)
    start_seconds = min(timeit.repeat(partial(threads.run_workers, lambda *_: 0, 2, 0), number=1))
    predicted_seconds = serial_seconds + step_count * step_seconds
    for is_training, count, region_seconds in regions:
        predicted_seconds += (count - 1) * start_seconds
        predicted_seconds += 0 if is_training else region_seconds / count
    return [
        " + ".join(map(str, task_counts)),
        f"{serial_seconds / seconds:.1%}",
        f"{seconds / predicted_seconds:.1f}x",
    ]


def measure_workload(name, model, X, y, epochs):
    fits = [partial(configure_model(model, epochs, count).fit, X, y) for count in THREAD_COUNTS]
    fits[-1]()  # compiles and warms up
    rounds = [[timeit.timeit(fit, number=1) for fit in fits] for _ in range(ROUND_COUNT)]
    serial_seconds, *parallel_seconds = np.median(rounds, axis=0)
    return [
        name,
        f"{epochs} of {len(X):,}",
        f"{epochs * len(X) / serial_seconds:,.0f}",
        *(f"{serial_seconds / seconds:.2f}x" for seconds in parallel_seconds),
        *predict_scaling(fits[0], epochs * len(X) / BATCH_SIZE),
    ]


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)  # the targets are random
    header = [
        "Training at batch 64",
        "Epochs",
        "Samples/s, 1 thread",
        *(f"{count} threads" for count in THREAD_COUNTS[1:]),
        "Tasks in a step",
        "Serial fraction",
        f"{PREDICTED_THREAD_COUNT} cores, predicted",
    ]
    rows = [measure_workload(*workload) for workload in list_workloads()]
    record_table("scaling", header, rows, thread_count=THREAD_COUNTS[-1])


if __name__ == "__main__":
    main()
