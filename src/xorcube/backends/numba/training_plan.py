"""The division of a training step into tasks. `kernels.batches` describes the two stages."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from xorcube.backends.numba.kernels.batches import Batches, Optimizer, Partition
from xorcube.backends.numba.kernels.tiles import round_up
from xorcube.core.network import TrainingChunk
from xorcube.utils.typing import Floats, Ints

# A task of the second stage updates its parameters while their gradient is still in cache.
_MAX_TASK_PARAMETER_COUNT = 8192
_MIN_TASK_PARAMETER_COUNT = 1024

# Takes the queue, the thread's index, the parameters, the chunk, the label smoothing, the
# optimizer, the batches and the partition.
type TrainFunction = Callable[
    [Ints, int, Floats, TrainingChunk, float, Optimizer, Batches, Partition], None
]


class Segment(NamedTuple):
    """A range of parameters that no task leaves, and the unit in which tasks divide it."""

    start: int
    stop: int
    unit: int


class TrainingPlan(NamedTuple):
    """What a network requires of the division, for one batch size."""

    microbatch_size: int
    sample_unit: int  # a task of the first stage starts at a multiple of this
    max_task_size: int  # the samples of a task, when there are few threads
    segments: Sequence[Segment]
    shared_size: int  # the values that all threads share
    workspace_size: int  # the values that each thread allocates

    @property
    def max_thread_count(self) -> int:
        return -(-self.microbatch_size // self.sample_unit)

    def partition_step(self, thread_count: int) -> tuple[int, int, Ints]:
        """Return the items of a `Partition` that do not depend on the thread."""
        sample_task_count = round_up(-(-self.microbatch_size // self.max_task_size), thread_count)
        task_size = -(-self.microbatch_size // sample_task_count)
        parameter_count = self.segments[-1].stop
        task_parameter_count = min(parameter_count // thread_count, _MAX_TASK_PARAMETER_COUNT)
        task_parameter_count = max(task_parameter_count, _MIN_TASK_PARAMETER_COUNT)
        bounds: list[int] = []
        for start, stop, unit in self.segments:
            task_count = max(-(-(stop - start) // task_parameter_count), 1)
            bounds.extend(range(start, stop, round_up(max((stop - start) // task_count, 1), unit)))
        bounds.append(parameter_count)
        return self.microbatch_size, round_up(task_size, self.sample_unit), np.array(bounds)
