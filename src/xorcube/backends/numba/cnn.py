"""The CNN's forward pass and training step on the CPU."""

import numpy as np

from xorcube.backends.numba.cnn_layout import CNNLayout
from xorcube.backends.numba.kernels.batches import Batches, Optimizer, Partition
from xorcube.backends.numba.kernels.net import predict_scores
from xorcube.backends.numba.kernels.net_training import Microbatch, train_batches
from xorcube.backends.numba.kernels.tiles import ROWS, aligned_zeros, allocate_workspace, round_up
from xorcube.backends.numba.training_plan import TrainingPlan
from xorcube.core.architecture import CNNArchitecture, Weights
from xorcube.core.hypercube import check_field_shape
from xorcube.core.network import TrainingChunk
from xorcube.utils.threads import compute_thread_count, run_workers
from xorcube.utils.typing import Bits, Floats, Ints

_NO_FLOATS = np.empty(0, np.float32)
_NO_LABELS = np.empty(0, np.int64)
# A shard is the least that one thread runs. Smaller ones would mostly pad the head's tile.
_SHARD_SIZE = 4
_MAX_SHARD_COUNT = 16
_MAX_RECORD_VALUE_COUNT = 1 << 25
# Minimum multiply-adds per task; below it, contention on the queue dominates.
_MIN_TASK_WORK = 1 << 19


class CNNKernels:
    def __init__(self, architecture: CNNArchitecture) -> None:
        self._architecture = architecture
        self.inference_layout = CNNLayout(architecture, False)
        self.training_layout = CNNLayout(architecture, True)
        self.parameter_count = self.training_layout.n_parameters
        self.decayed_count = self.training_layout.n_decayed
        self.sample_work = self.training_layout.cost

    def pack_weights(self, weights: Weights) -> Floats:
        return self.inference_layout.pack_weights(weights)

    def unpack_weights(self, parameters: Floats) -> Weights:
        return self.inference_layout.unpack_weights(parameters)

    def compute_scores(self, parameters: Floats, fields: Floats, n_jobs: int | None) -> Floats:
        return self._run_forward(parameters, fields, _NO_FLOATS, n_jobs)

    def compute_features(self, parameters: Floats, fields: Floats, n_jobs: int | None) -> Floats:
        features = np.empty((len(fields), self._architecture.n_features), np.float32)
        self._run_forward(parameters, fields, features.ravel(), n_jobs)
        return features

    def plan_training(self, batch_size: int) -> TrainingPlan:
        layout = self.training_layout
        max_size = min(batch_size, max(_MAX_RECORD_VALUE_COUNT // layout.record_size, 16))
        shard_size = _select_shard_size(max_size)
        microbatch_size = min(max_size, _MAX_SHARD_COUNT * shard_size)
        max_task_size = round_up(-(-_MIN_TASK_WORK // self.sample_work), ROWS)
        shared_size = sum(self._compute_shared_sizes(microbatch_size, shard_size))
        return TrainingPlan(
            microbatch_size,
            shard_size,
            max_task_size,
            layout.segments,
            shared_size,
            layout.workspace_size,
        )

    def create_train_function(self, plan: TrainingPlan) -> "_CNNTrainFunction":
        layout = self.training_layout
        shard_size = plan.sample_unit
        sizes = self._compute_shared_sizes(plan.microbatch_size, shard_size)
        records, shard_gradients = map(aligned_zeros, sizes)
        microbatch = records, layout.record_size, shard_gradients, shard_size, layout.n_deferred
        return _CNNTrainFunction(layout, microbatch)

    def _compute_shared_sizes(self, microbatch_size: int, shard_size: int) -> tuple[int, int]:
        """Return the sizes of a microbatch's records and of its shard gradients."""
        layout = self.training_layout
        shard_count = -(-microbatch_size // shard_size)
        gradient_size = layout.n_deferred + shard_count * (layout.n_parameters - layout.n_deferred)
        return microbatch_size * layout.record_size, gradient_size

    def _run_forward(
        self, parameters: Floats, fields: Floats, features: Floats, n_jobs: int | None
    ) -> Floats:
        architecture = self._architecture
        layout = self.inference_layout
        check_field_shape(fields.shape, architecture.dim, architecture.channels)
        scores = np.empty((len(fields), architecture.n_outputs), np.float32)

        def run_worker(queue: Ints, thread_index: int) -> None:
            network = layout.table, parameters
            data = _flatten_fields(fields)
            workspace = allocate_workspace(layout.workspace_size), layout.create_argmax_masks()
            predict_scores(queue, workspace, network, data, scores.ravel(), features)

        work = len(fields) * self.sample_work
        run_workers(run_worker, compute_thread_count(work, -(-len(fields) // ROWS), n_jobs), work)
        return scores


class _CNNTrainFunction:
    def __init__(self, layout: CNNLayout, microbatch: Microbatch) -> None:
        self._layout = layout
        self._microbatch = microbatch
        self._workspaces: dict[int, tuple[Floats, Bits]] = {}

    def __call__(
        self,
        queue: Ints,
        thread_index: int,
        parameters: Floats,
        chunk: TrainingChunk,
        label_smoothing: float,
        optimizer: Optimizer,
        batches: Batches,
        partition: Partition,
    ) -> None:
        layout = self._layout
        if thread_index not in self._workspaces:
            self._workspaces[thread_index] = layout.create_workspace()
        if chunk.targets.dtype.kind == "i":
            targets = chunk.targets, _NO_FLOATS, chunk.sample_weight, label_smoothing
        else:
            targets = _NO_LABELS, chunk.targets.ravel(), chunk.sample_weight, label_smoothing
        network = layout.table, parameters
        data = _flatten_fields(chunk.fields)
        job = self._workspaces[thread_index], network, data, targets, self._microbatch
        train_batches(queue, job, optimizer, batches, partition)


def _select_shard_size(batch_size: int) -> int:
    """Return a power of two that is independent of the thread count, so that sums are too."""
    if batch_size >= _MAX_SHARD_COUNT * ROWS:
        return max(ROWS, _SHARD_SIZE)
    return min(1 << max(batch_size // 2, 1).bit_length() - 1, _SHARD_SIZE)


def _flatten_fields(fields: Floats) -> tuple[Floats, int, int]:
    _, channels, width = fields.shape
    return fields.ravel(), channels, width
