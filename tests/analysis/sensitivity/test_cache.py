"""Checkpoints of the first release must resume, so the trials' keys must not change."""

import numpy as np
import pytest

import xorcube as xc
from xorcube.analysis.sensitivity.cache import _StableHasher
from xorcube.storage.checkpoints import Checkpoint

LABELS = np.arange(40) % 2
TABLE = np.arange(160.0).reshape(40, 4) ** 2 % 17
IMAGES = np.arange(1440.0).reshape(40, 6, 6) ** 2 % 17
RELEASED_VERSION = "0.1.0.dev0"

# The keys under which that release stores each arm's trial with the clean training set.
TABLE_KEYS = {
    "bypass": "d5b686f7984296febc9c83948ad6419addf7a62a8a0a9f911149636129acdec3",
    "reservoir": "966767f42fbd2141ce8b387dfdce59baba87996d9e47c428cb17fe5b13c11949",
    "gain_control": "d61c1b52af95a465bb22f0667573a1c5c3a9c75aa1a2fca191a748c5aa70da81",
    "robust": "534b0c1263cb94f68ea9ec6a5e6787f97bb084f50cb4417db3884412c5debfa5",
}
IMAGE_KEYS = {
    "bypass": "201cc568366af35c7db9b207f7be21b5b4b6708c3cd258b1f5e009977cd72527",
    "reservoir": "7436a3d69de816aca2992c6473c5084c71d4ca8437f9436882375e0e1e4e2678",
    "gain_control": "9b388841cc4a06659c75272edf2ad48a4adad3f72ab8fbfe5d1baf91182e2023",
}
CUSTOM_ARM_KEYS = {
    "ridge": "02a6dbcc87ac18a7fc83ca162ce50f25e975cac17e0f5c76f1765824fc535c34",
    "cube": "df0c204f6d0f9d4c1211849717253f67d1d14b0d0a5a698c04c82114e7106165",
}
CUSTOM_ARMS = {"ridge": xc.RidgeReadout(), "cube": xc.CubeClassifier()}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("X", "parameters", "expected_keys"),
    [
        (TABLE, {"epochs": 1, "recipe": "robust"}, TABLE_KEYS),
        (IMAGES, {"epochs": 1}, IMAGE_KEYS),
        (TABLE, {"arms": CUSTOM_ARMS, "corrupt": xc.LabelNoise(0.2)}, CUSTOM_ARM_KEYS),
    ],
    ids=["table", "images", "custom arms"],
)
def test_resume_from_released_checkpoint(X, parameters, expected_keys, tmp_path, monkeypatch):
    monkeypatch.setattr("xorcube.analysis.sensitivity.cache.__version__", RELEASED_VERSION)
    checkpoint = Checkpoint(tmp_path / "study.ckpt")
    # No trial can produce a negative accuracy, so these rows can come only from the checkpoint.
    stored_values = {"training": "clean", "noise": 0.5, "seed": 0, "accuracy": -1.0}
    stored_rows = [{"arm": arm, **stored_values, "train_accuracy": -1.0} for arm in expected_keys]
    for row in stored_rows:
        checkpoint.trial_records[expected_keys[row["arm"]]] = [row]
    checkpoint.write()

    with xc.checkpoint(checkpoint.path):
        result = xc.sensitivity_study(X, LABELS, noise=[0.5], **parameters)
    assert [row for row in result.rows if row["training"] == "clean"] == stored_rows


def test_added_parameter_changes_hash_when_set():
    default_hash = _StableHasher().hash(xc.CubeClassifier())
    assert _StableHasher().hash(xc.CubeClassifier(table="passthrough")) != default_hash
