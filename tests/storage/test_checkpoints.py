import shutil
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import pytest
from fitted_models import (
    DRIVE,
    FIELDS,
    IMAGES,
    LABELS,
    LAYERS,
    TABLE,
    VALUES,
    WAVE,
    interrupt_after,
    make_reservoir,
)
from sklearn.dummy import DummyClassifier

import xorcube as xc
from xorcube.backends.numba.trainer import NumbaTrainer
from xorcube.storage.checkpoints import get_active_checkpoint

FIT_FUNCTIONS = {
    "adam": lambda: xc.CNNClassifier(LAYERS, epochs=6).fit(TABLE, LABELS).predict_proba(TABLE),
    "sgd with patience": lambda: (
        xc.CNNRegressor(LAYERS, epochs=40, optimizer="sgd", patience=4, refit_head=True)
        .fit(TABLE, DRIVE[:120])
        .predict(TABLE)
    ),
    "lcn": lambda: xc.LCNRegressor(depth=2, epochs=6).fit(TABLE, VALUES).predict(TABLE),
    "augmented": lambda: (
        xc.CubeClassifier(
            reservoir=xc.ReservoirEncoder(),
            readout=xc.CNNClassifier(LAYERS, epochs=6),
            augment=xc.Augment(rotation=9, field_noise=0.1),
        )
        .fit(IMAGES, LABELS)
        .predict_proba(IMAGES)
    ),
    "stream": lambda: (
        xc.ESNRegressor(reservoir=make_reservoir(), readout=xc.CNNRegressor(LAYERS, epochs=6))
        .fit(DRIVE, WAVE)
        .predict(DRIVE)
    ),
    "two networks": lambda: [
        xc.FaceCodec(2, decoder=xc.LCNRegressor(depth=2, epochs=2)).fit(FIELDS).score(FIELDS)
        for _ in range(2)
    ],
}


def fit_with_checkpoint(path, X=TABLE, **params):
    model = xc.CNNClassifier(LAYERS, epochs=5, random_state=0).set_params(**params)
    with xc.checkpoint(path):
        return model.fit(X, LABELS)


@pytest.mark.parametrize("name", FIT_FUNCTIONS)
def test_unseeded_fit_resumes_exactly(name, tmp_path):
    early = tmp_path / "early"
    late = tmp_path / "late"
    with interrupt_after(1), xc.checkpoint(early):
        FIT_FUNCTIONS[name]()
    shutil.copy(early, late)
    with interrupt_after(2), xc.checkpoint(late):
        FIT_FUNCTIONS[name]()
    results = []
    for path in early, late, late:
        with xc.checkpoint(path):
            results.append(FIT_FUNCTIONS[name]())

    # Without its network records, the checkpoint gives an uninterrupted fit with the same seed.
    with xc.checkpoint(early):
        checkpoint = get_active_checkpoint()
        checkpoint.network_records.clear()
        checkpoint.write()
    with xc.checkpoint(early):
        np.testing.assert_equal(results, [FIT_FUNCTIONS[name]()] * 3)


def test_resume_skips_finished_epochs(tmp_path):
    uninterrupted = fit_with_checkpoint(None)
    with interrupt_after(3):
        fit_with_checkpoint(tmp_path / "run")
    with patch.object(
        NumbaTrainer, "train_chunk", autospec=True, side_effect=NumbaTrainer.train_chunk
    ) as train_chunk:
        resumed = fit_with_checkpoint(tmp_path / "run", n_jobs=1)
    assert train_chunk.call_count == 2
    assert resumed.history_ == uninterrupted.history_
    np.testing.assert_equal(resumed.weights_, uninterrupted.weights_)


@pytest.mark.parametrize(
    "changed_arguments",
    [{"epochs": 6}, {"random_state": 1}, {"standardize": False}, {"X": TABLE[::-1]}],
)
def test_mismatched_checkpoint_raises_and_is_preserved(changed_arguments, tmp_path):
    path = tmp_path / "run"
    with interrupt_after(2):
        fit_with_checkpoint(path)
    expected = path.read_bytes()
    with pytest.raises(ValueError, match="other data, settings or seeds"):
        fit_with_checkpoint(path, **changed_arguments)
    assert path.read_bytes() == expected


def test_non_checkpoint_file_is_not_overwritten(tmp_path):
    path = tmp_path / "model"
    xc.save(fit_with_checkpoint(None), path)
    with pytest.raises(xc.ModelFileError, match="a model, and not a checkpoint"):
        fit_with_checkpoint(path)
    assert xc.load(path).best_epoch_


class CountingClassifier(DummyClassifier):
    fit_count = 0
    max_fit_count = 0

    def fit(self, X, y):
        if CountingClassifier.fit_count == CountingClassifier.max_fit_count:
            raise KeyboardInterrupt
        CountingClassifier.fit_count += 1
        return super().fit(X, y)


def test_study_resumes_after_finished_trials(tmp_path, monkeypatch):
    def run_study(path, max_fit_count=99, X=TABLE):
        monkeypatch.setattr(CountingClassifier, "fit_count", 0)
        monkeypatch.setattr(CountingClassifier, "max_fit_count", max_fit_count)
        arms = {
            "cnn": xc.CNNClassifier(LAYERS, epochs=1),
            "dummy": CountingClassifier(strategy="uniform"),
        }
        with suppress(KeyboardInterrupt), xc.checkpoint(path):
            return xc.sensitivity_study(
                X, LABELS, arms=arms, seeds=2
            ).rows, CountingClassifier.fit_count

    rows, fit_count = run_study(None)
    assert run_study(tmp_path / "run", max_fit_count=3) is None
    assert run_study(tmp_path / "run") == (rows, fit_count - 3)
    assert run_study(tmp_path / "run", X=-TABLE)[1] == fit_count
