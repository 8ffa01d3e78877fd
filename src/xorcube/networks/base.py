"""The base class of the trained networks: parameters, input scaling, and the steps of a fit."""

import math
from abc import ABCMeta, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from xorcube.backends.interface import DeviceArray, NetworkExecutor, Trainer
from xorcube.backends.selection import get_backend
from xorcube.base.estimator import NativeEstimator, check_fitted, make_rng
from xorcube.base.validation import check_finite_array, check_finite_outputs, validate_features
from xorcube.core.architecture import Architecture, Weights
from xorcube.core.network import OPTIMIZER_NAMES, Network, OptimizerConfig, OptimizerState
from xorcube.core.scaling import ColumnScaler
from xorcube.networks.checkpointing import NetworkCheckpointer, ResumePoint
from xorcube.networks.dataset import TrainingDataset
from xorcube.networks.running_scale import RunningScale, update_input_scaler
from xorcube.networks.training import EpochRecord, Schedule, TrainingState, run_training
from xorcube.preprocessing.duplicates import find_duplicate_groups
from xorcube.preprocessing.splitting import split_stratified
from xorcube.storage.checkpoints import get_active_checkpoint
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.out_of_core import BATCH_VALUE_COUNT, apply_in_batches
from xorcube.utils.parameters import check_choice, check_flag, check_integer, check_real
from xorcube.utils.progress import open_progress_bar
from xorcube.utils.typing import Array, Floats, Ints, Seed

# A constant learning rate must be lower than one that decays.
_CONSTANT_RATE_FACTOR = 0.2
# The gradient of a smaller batch is too noisy for SGD's default learning rate.
_MIN_FULL_RATE_BATCH_SIZE = 16


@dataclass(eq=False, repr=False, kw_only=True)
class BaseNetwork(NativeEstimator, metaclass=ABCMeta):
    """`CNNClassifier` documents the parameters."""

    dim: int | None = None
    epochs: int | None = None
    batch_size: int = 64
    optimizer: str = "adam"
    momentum: float = 0.9
    learning_rate: float | None = None
    rate_floor: float = 0.01
    weight_decay: float = 0.01
    validation_fraction: float = 0.1
    patience: int | None = None
    standardize: bool = True
    random_state: Seed = None
    n_jobs: int | None = None
    device: str | None = None
    verbose: bool = False

    _MAX_NDIM: ClassVar[int]

    @property
    def weights_(self) -> Weights:
        check_fitted(self)
        return self.network_.copy_weights()

    def summary(self) -> str:
        """Describe the fitted network.

        Returns
        -------
        str
            A table of its shapes and parameter counts.
        """
        check_fitted(self)
        return self.network_.architecture.format_summary()

    @abstractmethod
    def _make_architecture(self, sample_shape: tuple[int, ...], n_outputs: int) -> Architecture: ...

    @abstractmethod
    def _get_default_learning_rate(self, architecture: Architecture) -> float: ...

    @abstractmethod
    def _compute_metrics(self, scores: Floats, targets: Array) -> dict[str, Array]:
        """Return each sample's "loss", the "error" that selects the epoch, and any others."""

    def _set_initial_state(self, network: Network, sample_weight: Array) -> None:
        self.network_: Network = network
        self.dim_ = network.architecture.dim
        self.n_weights_ = network.architecture.n_weights
        self.is_imported_ = False
        self.history_: list[EpochRecord] = []
        self.optimizer_state_: OptimizerState | None = None
        self.mean_sample_weight_ = float(sample_weight.mean())
        self.scaler_: ColumnScaler | None = None
        # `partial_fit` starts its running scales from the scalers, which count as `fit_weight_`.
        self.fit_weight_ = float(sample_weight.sum())
        self.input_scale_: RunningScale | None = None
        self.target_scale_: RunningScale | None = None

    def _fit_network(
        self,
        dataset: TrainingDataset,
        n_outputs: int,
        strata: Ints,
        find_groups: Callable[[], Ints] | None,
    ) -> tuple[Ints, Ints]:
        """Train a new network, and return the training and the validation indices."""
        config = self._make_optimizer_config()
        rng = make_rng(self.random_state)
        train_indices, validation_indices = self._split_samples(dataset, strata, find_groups, rng)
        architecture = self._make_architecture(self.sample_shape_, n_outputs)
        schedule = self._make_schedule(architecture, len(train_indices))
        self._initialize_network(architecture, schedule, dataset, train_indices, rng)

        backend = get_backend(self.device)
        checkpointer = None
        if checkpoint := get_active_checkpoint():
            example_fields = self._convert_to_fields(dataset.X[train_indices[:2]])
            example_fields = backend.arrays.download_samples(example_fields)
            checkpointer = NetworkCheckpointer(
                checkpoint, architecture, schedule, config, dataset, example_fields, rng
            )
        dataset = dataset.normalize_weights(self.mean_sample_weight_)
        probe = dataset.sample_by_weight(train_indices, rng)
        # Resuming sets the state of `rng`, so it must follow every draw that precedes the epochs.
        start = (checkpointer and checkpointer.resume_training()) or ResumePoint(self.network_)
        trainer = backend.create_trainer(
            start.network, config, start.optimizer_state, schedule.batch_size, self.n_jobs
        )
        state = self._run_training(
            trainer,
            schedule,
            dataset,
            (train_indices, validation_indices),
            probe,
            rng,
            [partial(checkpointer.save_epoch, trainer)] if checkpointer else [],
            start.training_state,
        )
        self.network_ = state.best_network or trainer.get_network()
        self.history_ = state.history
        self.best_epoch_ = state.best_epoch
        self.seed_ = int(rng.integers(2**63))
        return train_indices, validation_indices

    def _partial_fit_network(self, dataset: TrainingDataset, n_outputs: int) -> None:
        config = self._make_optimizer_config()
        indices = dataset.used_indices
        if not hasattr(self, "network_"):
            architecture = self._make_architecture(self.sample_shape_, n_outputs)
            schedule = self._make_schedule(architecture, len(indices), is_single_pass=True)
            rng = make_rng(self.random_state)
            self._initialize_network(architecture, schedule, dataset, indices, rng)
            self.seed_ = int(rng.integers(2**63))
        if not self.network_.architecture.is_trainable:
            raise ValueError(
                "An imported network's tanh is an approximation that can only predict. Call fit to "
                "train new weights for these layers."
            )
        schedule = self._make_schedule(
            self.network_.architecture, len(indices), is_single_pass=True
        )
        if self.scaler_:
            self.scaler_, self.input_scale_ = update_input_scaler(
                self.scaler_, self.input_scale_, self.fit_weight_, dataset
            )
        state = self.optimizer_state_
        if state and state.optimizer != config.optimizer:
            state = None
        trainer = get_backend(self.device).create_trainer(
            self.network_, config, state, schedule.batch_size, self.n_jobs
        )
        rng = np.random.default_rng([self.seed_, len(self.history_)])
        dataset = dataset.normalize_weights(self.mean_sample_weight_)
        probe = dataset.sample_by_weight(indices, rng)
        [record] = self._run_training(
            trainer, schedule, dataset, (indices, indices[:0]), probe, rng
        ).history
        self.network_ = trainer.get_network()
        self.optimizer_state_ = trainer.get_optimizer_state()
        self.best_epoch_ = len(self.history_) + 1
        self.history_.append(record | {"epoch": self.best_epoch_})

    def _split_samples(
        self,
        dataset: TrainingDataset,
        strata: Ints,
        find_groups: Callable[[], Ints] | None,
        rng: np.random.Generator,
    ) -> tuple[Ints, Ints]:
        fraction = check_real("validation_fraction", self.validation_fraction, 0, 1, "[)")
        if self.patience is not None and not fraction:
            raise ValueError("patience needs held-out rows. Set validation_fraction above 0.")
        indices = dataset.used_indices
        find_groups = find_groups or partial(find_duplicate_groups, dataset.X, dataset.targets)
        groups = find_groups()[indices] if fraction else None
        split = split_stratified(strata[indices], fraction, rng, groups)
        return indices[split.train], indices[split.test]

    def _initialize_network(
        self,
        architecture: Architecture,
        schedule: Schedule,
        dataset: TrainingDataset,
        indices: Ints,
        rng: np.random.Generator,
    ) -> None:
        backend = get_backend(self.device)
        backend.check_training_memory(architecture, schedule.batch_size, self.n_jobs)
        weights = dataset.sample_weight[indices]
        self._set_initial_state(Network(architecture, architecture.draw_weights(rng)), weights)
        if check_flag("standardize", self.standardize):
            self.scaler_ = dataset.fit_scaler(indices, backend.arrays, rng)

    def _load_pretrained_weights(self, network: Network) -> None:
        """Become fitted with an imported network, which takes samples up to its cube's width."""
        architecture = network.architecture
        self._set_initial_state(network, np.ones(1))
        self.is_imported_ = True
        self.best_epoch_ = 0
        self.seed_ = 0
        self.sample_shape_: tuple[int, ...] = (1 << architecture.dim,)
        if architecture.channels > 1:
            self.sample_shape_ = (architecture.channels, *self.sample_shape_)
        self.n_features_in_ = math.prod(self.sample_shape_)

    def _run_training(
        self,
        trainer: Trainer,
        schedule: Schedule,
        dataset: TrainingDataset,
        split: tuple[Ints, Ints],
        probe: tuple[Ints, Ints],
        rng: np.random.Generator,
        callbacks: list[Callable[[TrainingState], None]] | None = None,
        state: TrainingState | None = None,
    ) -> TrainingState:
        """`probe` has the indices and the counts of the samples that estimate the training loss."""
        train_indices, validation_indices = split
        evaluate_probe = self._make_evaluator(dataset, *probe)
        evaluate_holdout = None
        if len(validation_indices):
            weights = dataset.sample_weight[validation_indices]
            evaluate_holdout = self._make_evaluator(dataset, validation_indices, weights)
        arrays = get_backend(self.device).arrays
        iter_epoch = dataset.make_epoch_iterator(
            train_indices, schedule.batch_size, self._convert_to_fields, arrays, rng
        )
        with open_progress_bar(schedule.epochs, self.verbose) as update_bar:

            def show_progress(state: TrainingState) -> None:
                update_bar(len(state.history), _format_epoch(state.history[-1]))

            return run_training(
                trainer,
                schedule,
                iter_epoch,
                lambda: evaluate_probe(trainer.executor)["validation_loss"],
                (lambda: evaluate_holdout(trainer.executor)) if evaluate_holdout else None,
                [*(callbacks or []), show_progress],
                state,
            )

    def _make_evaluator(
        self, dataset: TrainingDataset, indices: Ints, sample_weight: Array
    ) -> Callable[[NetworkExecutor], EpochRecord]:
        """Return a function that averages a network's metrics over `indices`."""
        arrays = get_backend(self.device).arrays
        fields = arrays.map_rows(
            lambda rows: self._convert_to_fields(arrays.take_rows(dataset.X, rows)), indices
        )
        row_size = max(self.n_features_in_, dataset.targets[0].size)
        total_weight = float(sample_weight.sum())

        @np.errstate(invalid="ignore")  # the training loop reports a loss that is not finite
        def evaluate_network(executor: NetworkExecutor) -> EpochRecord:
            totals: dict[str, float] = defaultdict(float)
            for rows in iter_row_slices(len(indices), row_size, BATCH_VALUE_COUNT):
                scores = self._run_executor(executor, fields[rows])
                metrics = self._compute_metrics(scores, dataset.targets[indices[rows]])
                for name, values in metrics.items():
                    totals[name] += float((values * sample_weight[rows]).sum())
            return {f"validation_{name}": total / total_weight for name, total in totals.items()}

        return evaluate_network

    def _make_optimizer_config(self) -> OptimizerConfig:
        check_choice("optimizer", self.optimizer, OPTIMIZER_NAMES)
        momentum = check_real("momentum", self.momentum, 0, 1, "[)")
        weight_decay = check_real("weight_decay", self.weight_decay)
        return OptimizerConfig(self.optimizer, momentum, weight_decay)

    def _make_schedule(
        self, architecture: Architecture, sample_count: int, is_single_pass: bool = False
    ) -> Schedule:
        batch_size = min(check_integer("batch_size", self.batch_size, 1), sample_count)
        rate = self.learning_rate
        if rate is None:
            rate = self._get_default_learning_rate(architecture)
            if self.optimizer == "sgd":
                rate *= min(1, batch_size / _MIN_FULL_RATE_BATCH_SIZE)
            if is_single_pass:
                rate *= _CONSTANT_RATE_FACTOR
        rate = check_real("learning_rate", rate, 0, 1e6, "(]")
        if is_single_pass:
            return Schedule(1, sample_count, batch_size, rate, 1.0)
        epochs = self.epochs
        if epochs is None:
            epochs = min(max(math.ceil(2000 / math.ceil(sample_count / batch_size)), 8), 200)
        return Schedule(
            check_integer("epochs", epochs, 1),
            sample_count,
            batch_size,
            rate,
            check_real("rate_floor", self.rate_floor, 0, 1),
            None if self.patience is None else check_integer("patience", self.patience, 1),
        )

    def _validate_for_prediction(self, X: ArrayLike) -> Array:
        check_fitted(self)
        if self.is_imported_:
            X = _pad_to_shape(check_finite_array(X, "X"), self.sample_shape_)
        return validate_features(self, X)

    def _convert_to_fields(self, X: DeviceArray) -> DeviceArray:
        arrays = get_backend(self.device).arrays
        fields = arrays.scale_columns(arrays.upload_samples(X), self.scaler_)
        return fields.reshape(len(X), -1, X.shape[-1])

    def _run_executor(self, executor: NetworkExecutor, fields: DeviceArray) -> Floats:
        backend = get_backend(self.device)
        return backend.to_numpy(executor.compute_scores(backend.to_device(fields), self.n_jobs))

    def _compute_scores(self, X: DeviceArray) -> Floats:
        executor = get_backend(self.device).get_network_executor(self.network_)
        scores = apply_in_batches(
            lambda batch: self._run_executor(executor, self._convert_to_fields(batch)),
            X,
            max(self.n_features_in_, self.network_.architecture.n_outputs),
        )
        check_finite_outputs(scores)
        return scores


def _pad_to_shape(X: Array, sample_shape: tuple[int, ...]) -> Array:
    """Pad short channels with zeros, or split full channels that are concatenated."""
    if X.shape[1:] == (math.prod(sample_shape),):
        return X.reshape(-1, *sample_shape)
    padding = sample_shape[-1] - X.shape[-1]
    if X.shape[1:-1] == sample_shape[:-1] and padding > 0:
        return np.pad(X, [(0, 0)] * len(sample_shape) + [(0, padding)])
    return X


def _format_epoch(record: EpochRecord) -> str:
    text = f"loss {record['loss']:.4g}"
    if "validation_accuracy" in record:
        return f"{text}, held-out accuracy {record['validation_accuracy']:.4f}"
    if "validation_loss" in record:
        return f"{text}, held-out loss {record['validation_loss']:.4g}"
    return text
