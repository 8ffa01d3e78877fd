"""One optimizer step, on buffers whose addresses never change, so that a graph can replay it."""

from collections.abc import Sequence

import torch
import triton
from torch import Tensor

from xorcube.backends.torch.executors import NetworkOperations
from xorcube.backends.torch.trainer import BETA2
from xorcube.backends.triton.kernels.losses import compute_cross_entropy, compute_squared_error
from xorcube.backends.triton.kernels.optimizer import update_parameters
from xorcube.core.network import OptimizerConfig

_BLOCK_SIZE = 1024
_COLUMN_COUNTS = (16, 128)  # narrower tiles for few outputs; each value is one compilation


class TrainingStep:
    """Holds a window of consecutive batches. Each `run_step` trains on the next one.

    The values that differ between steps are all selected on the device, by `batch_index`.
    """

    def __init__(
        self,
        operations: NetworkOperations,
        config: OptimizerConfig,
        decay_mask: Tensor,
        sample_shapes: Sequence[tuple[int, ...]],
        batch_count: int,
        batch_size: int,
    ) -> None:
        """`sample_shapes` has the shapes of one sample's fields and targets."""
        self.sample_shapes = sample_shapes
        self.batch_count = batch_count
        self._operations = operations
        self._config = config
        self._batch_size = batch_size
        self._decay_mask = decay_mask
        # The parameters, the first moments and the second moments.
        self.state = [torch.empty_like(decay_mask) for _ in range(3)]
        self.batch_index = decay_mask.new_zeros(1, dtype=torch.int64)
        field_shape, target_shape = sample_shapes
        window_shape = batch_count, batch_size
        target_dtype = torch.float32 if target_shape else torch.int64
        self._fields = decay_mask.new_empty((*window_shape, *field_shape))
        self._targets = decay_mask.new_empty((*window_shape, *target_shape), dtype=target_dtype)
        self._sample_weight = decay_mask.new_empty(window_shape)
        self._losses = decay_mask.new_empty(window_shape)
        self._coefficients = decay_mask.new_empty((batch_count, 3))

    def load_window(self, samples: Sequence[Tensor], coefficients: Tensor) -> None:
        """Copy the fields, the targets and the weights in `samples`, and select the first batch."""
        sample_count = len(samples[0])
        padding = slice(sample_count, len(coefficients) * self._batch_size)
        buffers = self._fields, self._targets, self._sample_weight
        for buffer, values in zip(buffers, samples, strict=True):
            rows = buffer.flatten(0, 1)
            rows[:sample_count].copy_(values)
            # A short batch repeats its last sample, because a zero weight does not cancel a NaN.
            rows[padding].copy_(values[-1:])
        self._sample_weight.view(-1)[padding].zero_()
        self._coefficients[: len(coefficients)].copy_(coefficients)
        self.batch_index.zero_()

    def run_step(self) -> None:
        parameters = self.state[0].detach().requires_grad_()
        weights = self._operations.split_parameters(parameters)
        fields = self._fields.index_select(0, self.batch_index)[0]
        scores = self._operations.compute_scores(weights, fields)
        score_gradient = self._compute_losses(scores.detach().contiguous())
        # Autograd's worker thread is shared by all fits, so a capture must not depend on it.
        with torch.autograd.set_multithreading_enabled(False):
            [gradient] = torch.autograd.grad(scores, parameters, score_gradient)
        self._update_parameters(gradient.contiguous())
        self.batch_index.add_(1)

    def sum_losses(self, batch_count: int) -> Tensor:
        return self._losses[:batch_count].sum(dtype=torch.float64)

    def _compute_losses(self, scores: Tensor) -> Tensor:
        """Store the batch's weighted losses, and return the gradient with respect to `scores`."""
        output_count = scores.shape[1]
        column_count = next((size for size in _COLUMN_COUNTS if size >= output_count), _BLOCK_SIZE)
        row_count = _BLOCK_SIZE // column_count
        kernel = compute_squared_error
        loss_arguments = []
        if not self._targets.is_floating_point():
            kernel = compute_cross_entropy
            loss_arguments = [float(self._config.label_smoothing)]
        gradient = torch.empty_like(scores)
        kernel[(triton.cdiv(self._batch_size, row_count),)](
            scores,
            self._targets,
            self._sample_weight,
            self.batch_index,
            self._losses,
            gradient,
            self._batch_size,
            output_count,
            # A short last batch also uses 1 / batch_size, so that its samples are not upweighted.
            self._operations.gradient_scale / self._batch_size,
            *loss_arguments,
            ROWS=row_count,
            COLUMNS=column_count,
            enable_fp_fusion=True,
        )
        return gradient

    def _update_parameters(self, gradient: Tensor) -> None:
        update_parameters[(triton.cdiv(len(gradient), _BLOCK_SIZE),)](
            *self.state,
            gradient,
            self._decay_mask,
            self._coefficients,
            self.batch_index,
            len(gradient),
            1.0 - self._config.momentum,
            1.0 - BETA2,
            IS_ADAM=self._config.optimizer == "adam",
            BLOCK=_BLOCK_SIZE,
            enable_fp_fusion=True,
        )
