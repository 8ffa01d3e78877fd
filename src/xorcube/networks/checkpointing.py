"""A network's record in a checkpoint: everything that one epoch passes to the next."""

from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from xorcube.backends.interface import Trainer
from xorcube.core.architecture import Architecture
from xorcube.core.network import Network, OptimizerConfig, OptimizerState, check_weight_shapes
from xorcube.networks.dataset import TrainingDataset
from xorcube.networks.training import Schedule, TrainingState
from xorcube.storage.checkpoints import Checkpoint, compute_fingerprint
from xorcube.storage.container import wrap_decode_errors
from xorcube.utils.typing import Floats


class ResumePoint(NamedTuple):
    network: Network
    optimizer_state: OptimizerState | None = None
    training_state: TrainingState | None = None


class NetworkCheckpointer:
    """Reads and writes one network's record, whose keys are the same in every format."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        architecture: Architecture,
        schedule: Schedule,
        config: OptimizerConfig,
        dataset: TrainingDataset,
        example_fields: Floats,
        rng: np.random.Generator,
    ) -> None:
        """`example_fields` are a few scaled samples, which identify the scaler."""
        self._checkpoint = checkpoint
        self._architecture = architecture
        self._optimizer = config.optimizer
        self._generators = [rng.bit_generator]
        if (redraw_rng := getattr(dataset.redraw, "rng", None)) is not None:
            self._generators.append(redraw_rng.bit_generator)
        self._key = compute_fingerprint(
            astuple(architecture),
            astuple(schedule),
            astuple(config),
            [generator.state for generator in self._generators],
            getattr(dataset.redraw, "settings", None),
            dataset.X,
            dataset.targets,
            dataset.sample_weight,
            example_fields,
        )

    def resume_training(self) -> ResumePoint | None:
        """Restore the random generators and return the stored state, if there is one."""
        record = self._checkpoint.claim_network(self._key)
        if record is None:
            return None
        with wrap_decode_errors(self._checkpoint.path):
            progress = record["progress"]
            best_weights = progress["best_weights"]
            for weights in filter(None, [record["weights"], best_weights, *record["momentum"]]):
                check_weight_shapes(self._architecture, weights)
            for generator, state in zip(self._generators, record["generators"], strict=True):
                generator.state = state
            training_state = TrainingState(
                progress["start_loss"],
                progress["step"],
                list(progress["history"]),
                progress["best_epoch"],
                best_weights and Network(self._architecture, best_weights),
                progress["is_over"],
            )
            optimizer_state = None
            if not training_state.is_finished:
                step_count = training_state.step
                optimizer_state = OptimizerState(self._optimizer, step_count, record["momentum"])
            network = Network(self._architecture, record["weights"])
            return ResumePoint(network, optimizer_state, training_state)

    def save_epoch(self, trainer: Trainer, state: TrainingState) -> None:
        if not (state.is_finished or self._checkpoint.is_due()):
            return
        self._checkpoint.network_records[self._key] = {
            "progress": {
                "start_loss": state.initial_loss,
                "step": state.step,
                "history": list(state.history),
                "best_epoch": state.best_epoch,
                "best_weights": state.best_network and state.best_network.weights,
                "is_over": state.is_finished,
            },
            "weights": trainer.get_network().weights,
            "momentum": [] if state.is_finished else trainer.get_optimizer_state().moments,
            "generators": [generator.state for generator in self._generators],
        }
        self._checkpoint.write()
