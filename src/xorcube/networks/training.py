"""The training loop. It is independent of layers, images, files and devices."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from xorcube.backends.interface import Trainer
from xorcube.core.network import Network, TrainingChunk
from xorcube.utils.typing import Floats

# One epoch's metrics. "validation_error", if present, selects the best epoch.
EpochRecord = dict[str, float]
# Guessing between two classes costs 0.69, so a lower initial loss is no reference for divergence.
_MIN_INITIAL_LOSS = 0.5


@dataclass(frozen=True)
class Schedule:
    """Cosine decay of the learning rate. The field order is part of a checkpoint's fingerprint."""

    epochs: int
    sample_count: int
    batch_size: int
    learning_rate: float
    rate_floor: float
    patience: int | None = None

    def count_batches(self, sample_count: int) -> int:
        return -(-sample_count // self.batch_size)

    def compute_learning_rates(self, first_step: int, step_count: int) -> Floats:
        last_step = max(self.epochs * self.count_batches(self.sample_count) - 1, 1)
        steps = np.arange(first_step, first_step + step_count)
        decay = (1 + np.cos(steps * np.pi / last_step)) / 2
        factors = self.rate_floor + (1 - self.rate_floor) * decay
        return (self.learning_rate * factors).astype(np.float32)


class DivergenceError(ValueError):
    """The training loss grew without bound."""


@dataclass
class TrainingState:
    initial_loss: float
    step: int = 0
    history: list[EpochRecord] = field(default_factory=list)
    best_epoch: int = 0  # counted from 1
    best_network: Network | None = None  # None without validation, where the last epoch is used
    is_finished: bool = False


def run_training(
    trainer: Trainer,
    schedule: Schedule,
    iter_epoch: Callable[[], Iterable[TrainingChunk]],
    compute_training_loss: Callable[[], float],
    compute_validation_metrics: Callable[[], EpochRecord] | None = None,
    callbacks: Sequence[Callable[[TrainingState], None]] = (),
    state: TrainingState | None = None,
) -> TrainingState:
    """Train until the schedule ends, continuing from `state` if it is given."""
    state = state or TrainingState(max(compute_training_loss(), _MIN_INITIAL_LOSS))
    while not state.is_finished:
        record = _run_epoch(trainer, schedule, iter_epoch(), state)
        epoch = len(state.history) + 1
        if compute_validation_metrics is None:
            state.best_epoch = epoch
        else:
            record |= compute_validation_metrics()
            if record["validation_error"] < _get_best_error(state):
                state.best_epoch = epoch
                state.best_network = trainer.get_network()
        state.history.append(record)
        is_stalled = epoch - state.best_epoch == schedule.patience
        state.is_finished = epoch == schedule.epochs or is_stalled
        for callback in callbacks:
            callback(state)
    _check_convergence(schedule, state, compute_training_loss())
    return state


def _get_best_error(state: TrainingState) -> float:
    return state.history[state.best_epoch - 1]["validation_error"] if state.best_epoch else math.inf


def _run_epoch(
    trainer: Trainer, schedule: Schedule, chunks: Iterable[TrainingChunk], state: TrainingState
) -> EpochRecord:
    epoch = len(state.history) + 1
    loss = 0.0
    for chunk in chunks:
        step_count = schedule.count_batches(len(chunk.indices))
        learning_rates = schedule.compute_learning_rates(state.step, step_count)
        loss += trainer.train_chunk(chunk, learning_rates) / schedule.sample_count
        state.step += step_count
    if not loss < 1000 * state.initial_loss:
        details = _format_divergence_message(schedule, state.initial_loss, loss, epoch)
        raise DivergenceError(f"Training diverged: {details}")
    return {"epoch": epoch, "learning_rate": float(learning_rates[-1]), "loss": loss}


def _check_convergence(schedule: Schedule, state: TrainingState, loss: float) -> None:
    details = _format_divergence_message(schedule, state.initial_loss, loss, len(state.history))
    # After a spike, a network whose units have all died returns to about its initial loss.
    has_spiked = max(record["loss"] for record in state.history) > 100 * state.initial_loss
    if not loss <= (0.9 if has_spiked else 10) * state.initial_loss:
        raise DivergenceError(f"Training diverged: {details}")
    if loss > 2 * state.initial_loss:
        warnings.warn(f"Training has not converged: {details}", ConvergenceWarning, stacklevel=5)


def _format_divergence_message(
    schedule: Schedule, initial_loss: float, loss: float, epoch: int
) -> str:
    return (
        f"the loss went from {initial_loss:.3g} to {loss:.3g} by epoch {epoch}. "
        f"Lower learning_rate from {schedule.learning_rate:g}, or standardize the input."
    )
