"""The LCN's weight layout, forward pass and training step on the CPU."""

from functools import partial

import numpy as np

from xorcube.backends.numba.delay_line import unpack_vertices
from xorcube.backends.numba.kernels.batches import Batches, Optimizer, Partition
from xorcube.backends.numba.kernels.lcn import LCNWorkspace, predict_fields
from xorcube.backends.numba.kernels.lcn_training import count_training_fields, train_fields
from xorcube.backends.numba.kernels.tiles import (
    LANE_BITS,
    LANES,
    ROWS,
    aligned_zeros,
    allocate_workspace,
)
from xorcube.backends.numba.training_plan import Segment, TrainingPlan
from xorcube.core.architecture import LCNArchitecture, Weights
from xorcube.core.hypercube import check_field_shape
from xorcube.core.network import TrainingChunk
from xorcube.utils.threads import compute_thread_count, run_workers
from xorcube.utils.typing import Floats, Ints

# The samples of a group pass through a layer together, while its weights are in cache.
_MAX_GROUP_SIZE = 32
_MAX_GROUP_VALUE_COUNT = 1 << 24
_MAX_MICROBATCH_SIZE = 16 * ROWS
_MAX_MICROBATCH_VALUE_COUNT = 1 << 25


class LCNKernels:
    def __init__(self, architecture: LCNArchitecture) -> None:
        depth = architecture.depth
        self._architecture = architecture
        self._axis_count = max(architecture.dim, LANE_BITS)
        self._shape = self._axis_count, depth, architecture.span, architecture.tanh_last
        self.decayed_count = depth * architecture.span * self._axis_count << self._axis_count
        self.sample_work = self.decayed_count
        bias_count = depth << self._axis_count if architecture.has_bias else 0
        self.parameter_count = self.decayed_count + bias_count

    def pack_weights(self, weights: Weights) -> Floats:
        parameters = aligned_zeros(self.parameter_count)
        blocks, biases = self._split_parameters(parameters)
        for layer, (weight, bias) in enumerate(weights):
            dim, span, vertex_count = weight.shape
            weight_blocks = weight[:, ::-1].reshape(dim, span, -1, min(vertex_count, LANES))
            blocks[layer, :, :, :dim, :vertex_count] = weight_blocks.transpose(1, 2, 0, 3)
            if len(biases):
                biases[layer, :vertex_count] = bias
        return parameters

    def unpack_weights(self, parameters: Floats) -> Weights:
        dim = self._architecture.dim
        blocks, biases = self._split_parameters(parameters)
        if not len(biases):
            biases = np.zeros((len(blocks), 1 << dim), np.float32)
        weights = []
        for taps, bias in zip(blocks, biases, strict=True):
            weight = np.stack([unpack_vertices(tap, dim)[:dim] for tap in taps[::-1]], axis=1)
            weights.append((weight, bias[: 1 << dim].copy()))
        return weights

    def compute_scores(self, parameters: Floats, fields: Floats, n_jobs: int | None) -> Floats:
        check_field_shape(fields.shape, self._architecture.dim)
        sample_count = len(fields)
        field_count = self._architecture.span + 1
        scores = np.empty((sample_count, self._architecture.n_outputs), np.float32)
        inputs = fields.ravel(), fields.shape[-1]
        indices = np.arange(sample_count)
        work = sample_count * self.sample_work
        thread_count = compute_thread_count(work, -(-sample_count // ROWS), n_jobs)
        if 2 * sample_count < ROWS:  # single rows are faster than a tile of mostly padding
            group_size = 1
        else:
            thread_sample_count = -(-sample_count // (thread_count * ROWS)) * ROWS
            group_size = min(thread_sample_count, self._compute_group_size(field_count))
        stride = self._compute_stride(min(group_size, ROWS))
        workspace_size = -(-group_size // ROWS) * field_count * stride

        def run_worker(queue: Ints, thread_index: int) -> None:
            workspace = allocate_workspace(workspace_size), stride, field_count
            outputs = scores.ravel()
            predict_fields(
                queue, workspace, self._shape, parameters, inputs, indices, outputs, group_size
            )

        run_workers(run_worker, thread_count, work)
        return scores

    def plan_training(self, batch_size: int) -> TrainingPlan:
        tile_size = count_training_fields(self._architecture.depth) * self._compute_stride(ROWS)
        max_size = max(_MAX_MICROBATCH_VALUE_COUNT // tile_size, 2) * ROWS
        microbatch_size = min(batch_size, max_size, _MAX_MICROBATCH_SIZE)
        segments = [
            Segment(0, self.decayed_count, self._axis_count * LANES),
            Segment(self.decayed_count, self.parameter_count, LANES),
        ]
        shared_size = -(-microbatch_size // ROWS) * tile_size
        return TrainingPlan(microbatch_size, ROWS, _MAX_GROUP_SIZE, segments, shared_size, 0)

    def create_train_function(self, plan: TrainingPlan) -> partial[None]:
        field_count = count_training_fields(self._architecture.depth)
        workspace = aligned_zeros(plan.shared_size), self._compute_stride(ROWS), field_count
        return partial(self._train_batches, workspace)

    def _train_batches(
        self,
        workspace: LCNWorkspace,
        queue: Ints,
        thread_index: int,
        parameters: Floats,
        chunk: TrainingChunk,
        label_smoothing: float,
        optimizer: Optimizer,
        batches: Batches,
        partition: Partition,
    ) -> None:
        inputs = chunk.fields.ravel(), chunk.fields.shape[-1]
        targets = chunk.targets.ravel(), chunk.targets.shape[-1]
        job = workspace, self._shape, parameters, inputs, targets, chunk.sample_weight
        train_fields(queue, job, optimizer, batches, partition)

    def _compute_group_size(self, field_count: int) -> int:
        max_size = _MAX_GROUP_VALUE_COUNT // (field_count << self._axis_count)
        return max(min(_MAX_GROUP_SIZE, max_size) // ROWS, 1) * ROWS

    def _compute_stride(self, tile_height: int) -> int:
        """Pad each field by three blocks, so that a vertex's fields use different cache sets."""
        return tile_height * ((1 << self._axis_count) + 3 * LANES)

    def _split_parameters(self, parameters: Floats) -> tuple[Floats, Floats]:
        axis_count, depth, span, _ = self._shape
        blocks = parameters[: self.decayed_count].reshape(depth, span, -1, axis_count, LANES)
        return blocks, parameters[self.decayed_count :].reshape(-1, 1 << axis_count)
