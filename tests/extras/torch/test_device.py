"""The estimators' parameter `device`, on PyTorch's CPU device and on a GPU if there is one."""

import subprocess
import sys
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from command_line import run_cli_csv, run_cli_expect_error, run_cli_json
from fitted_models import FIELDS, FRAME, IMAGES, LABELS, TABLE, VALUES, interrupt_after
from sklearn.base import clone

import xorcube as xc
from xorcube.backends.numba.backend import NumbaBackend
from xorcube.backends.torch.backend import TorchBackend

TRAINING = {"epochs": 3, "batch_size": 25, "random_state": 0}
LAYERS = [xc.Conv(3, "tanh", normalize=True), xc.Pool(), xc.Conv(2, "leaky_relu"), xc.Pool("mean")]
SAMPLE_WEIGHT = np.arange(len(TABLE)) % 3
CASES = {
    "adam": (xc.CNNClassifier(LAYERS, label_smoothing=0.1, weight_decay=1, **TRAINING), LABELS),
    "sgd": (xc.CNNClassifier(LAYERS, optimizer="sgd", momentum=0.7, **TRAINING), LABELS),
    "sgd_no_momentum": (xc.CNNRegressor(LAYERS, optimizer="sgd", momentum=0, **TRAINING), VALUES),
    "multioutput": (xc.CNNRegressor(LAYERS, **TRAINING), TABLE[:, :2]),
    "lcn": (xc.LCNRegressor(dim=3, depth=3, span=2, **TRAINING), TABLE[:, ::-1]),
    "lcn_sgd": (xc.LCNRegressor(depth=2, bias=False, optimizer="sgd", **TRAINING), TABLE),
}
EXECUTOR_METHODS = ("get_episode_executor", "get_network_executor", "create_trainer")


def disable_backend(backend_class, method_names=EXECUTOR_METHODS):
    error = AssertionError(f"{backend_class.__name__} was called.")
    return patch.multiple(backend_class, **dict.fromkeys(method_names, Mock(side_effect=error)))


def compute_outputs(model, X=TABLE):
    return getattr(model, "predict_proba", model.predict)(X)


def make_cube_regressor(readout_device=None, **parameters):
    readout = xc.CNNRegressor([xc.Conv(2)], refit_head=True, device=readout_device, **TRAINING)
    reservoir = xc.ReservoirEncoder(4)
    return xc.CubeRegressor(reservoir=reservoir, readout=readout, random_state=0, **parameters)


@pytest.mark.parametrize("name", CASES)
def test_training_matches_cpu(name, device):
    model, y = CASES[name]

    def train_model(device):
        trained = clone(model).set_params(device=device).fit(TABLE, y, SAMPLE_WEIGHT)
        return trained.partial_fit(TABLE, y).partial_fit(TABLE, y)

    expected = train_model("cpu")
    with disable_backend(NumbaBackend), torch.no_grad():
        actual = train_model(device)
        outputs = compute_outputs(actual)
    np.testing.assert_allclose(outputs, compute_outputs(expected), atol=1e-3)
    for record, expected_record in zip(actual.history_, expected.history_, strict=True):
        assert record == pytest.approx(expected_record, rel=1e-3)


def test_components_inherit_device(device):
    expected = make_cube_regressor().fit(TABLE, VALUES).predict(TABLE)
    with disable_backend(NumbaBackend):
        actual = make_cube_regressor(device=device).fit(TABLE, VALUES).predict(TABLE)
    np.testing.assert_allclose(actual, expected, atol=0.02)


def test_ridge_accumulates_moments_on_device(device):
    expected = xc.RidgeReadout(1.0).fit(TABLE, VALUES, SAMPLE_WEIGHT).coef_
    with disable_backend(NumbaBackend, ["accumulate_moments"]):
        actual = xc.RidgeReadout(1.0, device=device).fit(TABLE, VALUES, SAMPLE_WEIGHT).coef_
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_set_params_device_reaches_fitted_components(is_loaded, device, tmp_path):
    model = make_cube_regressor().fit(TABLE, VALUES)
    expected = model.predict(TABLE)
    if is_loaded:
        xc.save(model, tmp_path / "model")
        model = xc.load(tmp_path / "model")
    with disable_backend(NumbaBackend):
        actual = model.set_params(device=device).predict(TABLE)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    with disable_backend(TorchBackend):
        np.testing.assert_array_equal(model.set_params(device=None).predict(TABLE), expected)


def test_component_device_overrides_parent(device):
    network_methods = ["get_network_executor", "create_trainer"]
    with (
        disable_backend(TorchBackend, network_methods),
        disable_backend(NumbaBackend, ["get_episode_executor"]),
    ):
        make_cube_regressor("cpu", device=device).fit(TABLE, VALUES).predict(TABLE)
    with disable_backend(NumbaBackend, network_methods):
        model = make_cube_regressor(device).fit(TABLE, VALUES)
        model.set_params(device="cpu").predict(TABLE)
    assert model.reservoir_.device == "cpu"
    assert model.readout_.device == device


def test_set_params_device_reaches_codec_decoder(device):
    decoder = xc.LCNRegressor(dim=3, depth=2, **TRAINING)
    codec = xc.FaceCodec(2, decoder=decoder, random_state=0).fit(FIELDS)
    expected = codec.inverse_transform(codec.transform(FIELDS))
    with disable_backend(NumbaBackend):
        actual = codec.set_params(device=device).inverse_transform(codec.transform(FIELDS))
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_saved_model_predicts_without_torch(device, tmp_path):
    readout = xc.CNNClassifier(LAYERS, device=device, **TRAINING)
    model = xc.CubeClassifier(readout=readout, augment=xc.Augment(shift=1), device=device)
    xc.save(model.fit(IMAGES, LABELS), tmp_path / "model")
    np.save(tmp_path / "X.npy", IMAGES)
    script = """import sys, numpy as np, xorcube as xc
np.save("actual.npy", xc.load("model").predict_proba(np.load("X.npy")))
assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = compute_outputs(model, IMAGES)
    np.testing.assert_allclose(np.load(tmp_path / "actual.npy"), expected, atol=1e-5)


def test_checkpoint_resumes_exactly(device, tmp_path):
    model = clone(CASES["adam"][0]).set_params(device=device)
    expected = compute_outputs(model.fit(TABLE, LABELS))
    with interrupt_after(2), xc.checkpoint(tmp_path / "progress"):
        model.fit(TABLE, LABELS)
    with xc.checkpoint(tmp_path / "progress"):
        np.testing.assert_array_equal(compute_outputs(model.fit(TABLE, LABELS)), expected)


def test_cli_device_option(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.assign(y=VALUES).to_csv("rows.csv", index=False)
    device_option = "--device", device
    with disable_backend(NumbaBackend):
        run_cli_json("fit", "rows.csv", "--target", "y", "-o", "model", *device_option)
        actual = run_cli_csv("predict", "model", "rows.csv", *device_option)
        assert run_cli_json("evaluate", "model", "rows.csv", *device_option)
    np.testing.assert_allclose(actual, run_cli_csv("predict", "model", "rows.csv"), atol=1e-3)


def test_sensitivity_study_device(device, wine):
    expected = xc.sensitivity_study(*wine, epochs=2, noise=[0.5])
    with disable_backend(NumbaBackend):
        actual = xc.sensitivity_study(*wine, epochs=2, noise=[0.5], device=device)
    for row, expected_row in zip(actual.rows, expected.rows, strict=True):
        assert row == pytest.approx(expected_row, abs=0.03)


@pytest.mark.skipif(torch.cuda.is_available(), reason="There is a GPU.")
def test_cuda_without_gpu_raises():
    model = xc.CubeClassifier().fit(TABLE, LABELS).set_params(device="cuda")
    with pytest.raises(ValueError, match="'cuda' needs a GPU"):
        model.predict(TABLE)
    with pytest.raises(ValueError, match="'cuda' needs a GPU"):
        model.fit(TABLE, LABELS)


@pytest.mark.skipif(torch.cuda.is_available(), reason="There is a GPU.")
def test_cli_cuda_without_gpu_fails(tmp_path):
    assert "needs a GPU" in run_cli_expect_error("study", "--device", "cuda", "--out", tmp_path)
    assert "needs a GPU" in run_cli_expect_error(
        "fit", "any.csv", "-o", tmp_path / "m", "--device", "cuda"
    )
