"""Execution of one trial of the sensitivity study: one arm, training set and seed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator

from xorcube.analysis.sensitivity.corruption import Corruption, LabelNoise
from xorcube.analysis.sensitivity.data import StudyData
from xorcube.analysis.sensitivity.result import StudyRow
from xorcube.base.estimator import make_rng
from xorcube.base.meta_estimator import clone_sub_estimator
from xorcube.preprocessing.images.packer import ImagePacker
from xorcube.preprocessing.table_packer import TablePacker
from xorcube.utils.typing import Array, LabeledSamples

_Packer = ImagePacker | TablePacker


class Trial(NamedTuple):
    """The identifier of a trial. The field order is part of the checkpoint format."""

    seed: int
    training: str
    arm: str


class _RandomStream(IntEnum):
    """Independent streams of a seed, so that adding an arm or noise level changes no other row."""

    SPLIT = 0
    CORRUPTION = 1
    TEST_NOISE = 2
    ESTIMATOR = 3


class _TrialData(NamedTuple):
    seed: int
    training: str
    train: LabeledSamples
    test: LabeledSamples
    unit_noise: Array


@dataclass
class TrialRunner:
    """The inputs that all trials share. It is pickled to run trials in other processes."""

    data: StudyData
    arms: Mapping[str, BaseEstimator]
    corruptions: Sequence[Corruption]
    noise_levels: Sequence[float]
    n_jobs: int | None
    device: str | None
    _cached_data: _TrialData | None = field(default=None, init=False)

    @config_context(transform_output="default")
    def run_trial(self, trial: Trial) -> tuple[Trial, list[StudyRow]]:
        """Fit the trial's arm. Return the trial, and one row per noise level."""
        data = self._get_trial_data(trial.seed, trial.training)
        X_train, y_train = data.train
        X_test, y_test = data.test
        model = clone_sub_estimator(
            self.arms[trial.arm],
            _make_stream_rng(trial.seed, _RandomStream.ESTIMATOR),
            n_jobs=self.n_jobs,
            device=self.device,
            task="classification",
        )
        model.fit(X_train, y_train)
        train_accuracy = _compute_accuracy(model, X_train, y_train)
        rows = [
            StudyRow(
                arm=trial.arm,
                training=trial.training,
                noise=level,
                seed=trial.seed,
                accuracy=_compute_accuracy(model, X_test + level * data.unit_noise, y_test),
                train_accuracy=train_accuracy,
            )
            for level in self.noise_levels
        ]
        return trial, rows

    def _get_trial_data(self, seed: int, training: str) -> _TrialData:
        """Return the packed data, which consecutive trials in one process share."""
        data = self._cached_data  # read once, since another thread may replace it
        if data is None or (data.seed, data.training) != (seed, training):
            # Releasing the previous data first halves the peak memory.
            del data
            self._cached_data = None
            data = self._prepare_trial_data(seed, training)
            self._cached_data = data
        return data

    def _prepare_trial_data(self, seed: int, training: str) -> _TrialData:
        split_rng = _make_stream_rng(seed, _RandomStream.SPLIT)
        (X, y), (X_test, y_test) = self.data.split_train_test(split_rng)
        packer: _Packer = (
            TablePacker() if X.ndim == 2 else ImagePacker(layout="rows_center", n_jobs=self.n_jobs)
        )
        packer.fit(X)
        test_fields = _pack_flat(packer, X_test)
        noise_rng = _make_stream_rng(seed, _RandomStream.TEST_NOISE)
        unit_noise = noise_rng.standard_normal(test_fields.shape, np.float32)
        if training == "clean":
            train_fields = _pack_flat(packer, X)
        else:
            train_fields, y = self._corrupt_and_pack(X, y, packer, seed)
        train_fields.flags.writeable = False  # all arms share this array
        return _TrialData(seed, training, (train_fields, y), (test_fields, y_test), unit_noise)

    def _corrupt_and_pack(self, X: Array, y: Array, packer: _Packer, seed: int) -> LabeledSamples:
        rng = _make_stream_rng(seed, _RandomStream.CORRUPTION)
        augments = []
        for corruption in self.corruptions:
            if isinstance(corruption, LabelNoise):
                y = corruption.corrupt_labels(y, rng)
            else:
                augment = clone_sub_estimator(corruption, rng, n_jobs=self.n_jobs).fit(X)
                augment_rng = make_rng(augment.random_state)
                X = augment._augment_images(X, augment_rng)
                augments.append((augment, augment_rng))
        fields = _pack_flat(packer, X)
        for augment, augment_rng in augments:
            fields = augment._add_field_noise(fields, augment_rng)
        return fields, y


def _pack_flat(packer: _Packer, X: Array) -> Array:
    return packer.transform(X).reshape(len(X), -1)


def _compute_accuracy(model: BaseEstimator, X: Array, y: Array) -> float:
    return float(np.mean(model.predict(X) == y))


def _make_stream_rng(seed: int, stream: _RandomStream) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[stream.value]))
