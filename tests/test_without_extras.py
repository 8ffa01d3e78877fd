"""The errors for a missing optional dependency, and for an invalid device."""

import sys

import pytest
from command_line import run_cli_expect_error

import xorcube as xc


def test_device_without_torch_raises(wine, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match="'cuda' needs PyTorch, which is not installed"):
        xc.CubeClassifier(device="cuda").fit(*wine)


def test_scheduler_without_dask_fails(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "distributed", None)
    scheduler_file = tmp_path / "scheduler.json"
    assert "extra 'dask'" in run_cli_expect_error(
        "study", "--scheduler", scheduler_file, "--out", tmp_path
    )


@pytest.mark.parametrize("device", ["gpu", "CUDA", 0, "cuda:x"])
def test_invalid_device_raises(device, wine):
    with pytest.raises(ValueError, match="device must be 'cpu', 'cuda'"):
        xc.CNNClassifier(device=device).fit(*wine)
