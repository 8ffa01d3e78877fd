"""What the conformance suite does not cover: PyTorch's global settings, devices and transfers."""

import threading
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
from fitted_models import TABLE, VALUES
from sklearn.base import clone
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import xorcube as xc
from xorcube.backends.torch import executors, trainer
from xorcube.backends.torch.backend import TorchBackend
from xorcube.backends.torch.moments import _compute_batch_moments
from xorcube.backends.torch.precision import use_full_precision
from xorcube.core.network import OptimizerConfig, TrainingChunk

TRAINING = {"epochs": 3, "batch_size": 25, "random_state": 0}
LAYERS = [xc.Conv(3, "tanh", normalize=True), xc.Pool(), xc.Conv(2, "leaky_relu"), xc.Pool("mean")]
NETWORKS = {"cnn": xc.CNNRegressor(LAYERS, **TRAINING), "lcn": xc.LCNRegressor(**TRAINING)}
MATMUL_SETTINGS = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)


def get_matmul_precisions():
    return [setting.fp32_precision for setting in MATMUL_SETTINGS]


@pytest.fixture(autouse=True)
def restore_matmul_precision():
    yield
    torch.set_float32_matmul_precision("highest")
    for setting in torch.backends, *MATMUL_SETTINGS:
        setting.fp32_precision = "none"


@contextmanager
def override_setting(set_value, value, default):
    set_value(value)
    try:
        yield
    finally:
        set_value(default)


def make_cube_regressor(name, device):
    reservoir = xc.ReservoirEncoder(4)
    return xc.CubeRegressor(
        reservoir=reservoir, readout=NETWORKS[name], device=device, random_state=0
    )


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(
    "setting", ["autocast", "default_dtype", "default_device", "inference_mode", "matmul_precision"]
)
def test_results_are_independent_of_torch_settings(setting, name, device, torch_device):
    model = make_cube_regressor(name, device)
    expected = model.fit(TABLE, VALUES).predict(TABLE)
    create_context = {
        "autocast": partial(torch.autocast, torch_device.type),
        "default_dtype": partial(
            override_setting, torch.set_default_dtype, torch.float64, torch.float32
        ),
        "default_device": partial(torch.device, "meta"),
        "inference_mode": torch.inference_mode,
        "matmul_precision": partial(
            override_setting, torch.set_float32_matmul_precision, "medium", "highest"
        ),
    }[setting]
    with create_context():
        np.testing.assert_array_equal(model.predict(TABLE), expected)
        np.testing.assert_allclose(model.fit(TABLE, VALUES).predict(TABLE), expected, atol=1e-6)


def test_executor_from_inference_mode_is_trainable(device):
    model = clone(NETWORKS["cnn"]).fit(TABLE, VALUES).set_params(device=device)
    with torch.inference_mode():
        model.predict(TABLE)
    model.partial_fit(TABLE, VALUES)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (torch.backends.cuda.matmul, "allow_tf32", True),
        (torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        (torch.backends.mkldnn.matmul, "fp32_precision", "bf16"),
        (torch.backends, "fp32_precision", "tf32"),
    ],
    ids=["legacy", "cuda", "mkldnn", "global"],
)
def test_reduced_precision_is_disabled_and_restored(owner, name, value, torch_device):
    setattr(owner, name, value)
    expected = get_matmul_precisions()
    with use_full_precision(torch_device):
        assert get_matmul_precisions() == ["ieee", "ieee"]
        assert not torch.backends.cuda.matmul.allow_tf32
    assert get_matmul_precisions() == expected
    assert getattr(owner, name) == value


def test_precision_is_restored_by_last_thread(torch_device):
    torch.set_float32_matmul_precision("high")
    has_entered = threading.Event()
    may_exit = threading.Event()

    def hold_context():
        with use_full_precision(torch_device):
            has_entered.set()
            may_exit.wait(timeout=60)

    thread = threading.Thread(target=hold_context)
    with use_full_precision(torch_device):
        thread.start()
        has_entered.wait(timeout=60)
    precision_during_thread = torch.get_float32_matmul_precision()
    may_exit.set()
    thread.join()
    assert precision_during_thread == "highest"
    assert torch.get_float32_matmul_precision() == "high"


class SingleDeviceMode(TorchDispatchMode):
    """Fails on an operation that mixes devices, as CUDA does. A scalar reads as 0."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._local_scalar_dense.default:
            return 0.0
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert len({tensor.device for tensor in tensors if tensor.ndim}) <= 1, function
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("name", NETWORKS)
def test_tensors_stay_on_device(name, optimizer):
    model = make_cube_regressor(name, "cpu").fit(TABLE, VALUES)
    fields = np.ones((8, 16), np.float32)
    targets = np.zeros(8, np.int64) if name == "cnn" else fields[:, :1]
    chunk = TrainingChunk(fields[:, None], targets, fields[:, 0], np.arange(8))
    backend = TorchBackend("meta")
    with SingleDeviceMode():
        episode_executor = backend.get_episode_executor(model.reservoir_.parameters_)
        features = episode_executor.run_episodes(backend.to_device(fields), None)
        config = OptimizerConfig(optimizer, label_smoothing=0.1)
        network_trainer = backend.create_trainer(model.readout_.network_, config, None, 4, None)
        network_trainer.train_chunk(chunk, np.float32([0.1, 0.1]))
        scores = network_trainer.executor.compute_scores(features[:, None], None)
        moments = _compute_batch_moments((fields, fields, None), backend.device)
        gram = (moments + moments).gram
    assert scores.is_meta
    assert gram.is_meta
    assert gram.dtype == torch.float64


def test_fit_uploads_dataset_and_weights_once(device):
    model = clone(NETWORKS["cnn"]).set_params(device=device)
    with (
        patch.object(trainer, "upload_array", wraps=trainer.upload_array) as upload_samples,
        patch.object(executors, "upload_array", wraps=executors.upload_array) as upload_weights,
    ):
        model.fit(TABLE, VALUES).predict(TABLE)
    uploaded_arrays = [call.args[0] for call in upload_samples.call_args_list]
    assert [array.shape for array in uploaded_arrays if array.ndim == 3] == [(120, 1, 5)]
    assert upload_weights.call_count == 1


@pytest.mark.parametrize("byte_limit", [0, 1 << 30], ids=["streamed", "resident"])
@pytest.mark.parametrize("name", NETWORKS)
def test_results_are_independent_of_memory_limits(name, byte_limit, device, monkeypatch):
    model = make_cube_regressor(name, device)
    expected = model.fit(TABLE, VALUES).predict(TABLE)
    monkeypatch.setattr(trainer, "get_tensor_byte_limit", lambda device: byte_limit)
    for module in trainer, executors:
        monkeypatch.setattr(module, "get_batch_value_count", lambda device: 1000)
    np.testing.assert_allclose(model.fit(TABLE, VALUES).predict(TABLE), expected, atol=1e-4)


def test_out_of_range_gpu_index_raises(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for index in 2, 256:
        with pytest.raises(ValueError, match=f"'cuda:{index}' must be below 2"):
            TorchBackend(f"cuda:{index}")
