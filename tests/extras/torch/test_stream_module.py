"""The module `StreamReservoir`, and the parameter `device` of the stream estimators."""

import numpy as np
import pytest
import torch
from command_line import run_cli_expect_error, run_cli_json
from numpy.testing import assert_allclose, assert_array_equal

import xorcube as xc
from xorcube.torch import StreamReservoir

SERIES = np.sin(np.arange(120) / 5)


@pytest.mark.parametrize(
    "settings", [{}, {"history_depth": 3, "n_slices": 2, "leak_rate": 0.4, "settle": True}]
)
def test_module_matches_estimator(torch_device, settings):
    X = np.random.default_rng(0).normal(size=(4, 12, 3))
    estimator = xc.StreamReservoir(5, standardize=False, random_state=1, **settings).fit(X)
    module = StreamReservoir(5, 3, random_state=1, device=torch_device, **settings)
    for name, expected in estimator.weights_._asdict().items():
        assert_array_equal(module.get_buffer(name).cpu(), expected)
    features = module(torch.tensor(X, device=torch_device))
    assert_allclose(features.cpu(), estimator.transform(X), atol=1e-5)
    assert not list(module.parameters())


def test_module_gradient():
    module = StreamReservoir(2, 2, history_depth=2, n_slices=2, leak_rate=0.5).double()
    inputs = torch.randn(2, 4, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(module, inputs)


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (1, 1)])
def test_module_output_shape(shape):
    module = StreamReservoir(3, history_depth=2, n_slices=2)
    assert module(torch.ones(*shape, 1)).shape == (*shape, 16)


def test_module_autocast():
    module = StreamReservoir(3)
    inputs = torch.randn(2, 4, 1)
    with torch.autocast("cpu"):
        features = module(inputs)
    torch.testing.assert_close(features, module(inputs), atol=0.02, rtol=0)


def test_module_validation():
    with pytest.raises(ValueError, match=r"\(n_sequences, n_steps, 2\), not \(4, 2\)"):
        StreamReservoir(3, 2)(torch.ones(4, 2))
    with pytest.raises(ValueError, match="device, cpu, not meta"):
        StreamReservoir(3)(torch.ones(1, 4, 1, device="meta"))
    with pytest.raises(ValueError, match="n_channels"):
        StreamReservoir(3, 0)
    with pytest.raises(ValueError, match="standardize"):
        StreamReservoir(3, standardize=True)


@pytest.mark.parametrize(
    "estimator_class", [xc.StreamReservoir, xc.ESNClassifier, xc.ESNRegressor, xc.ESNForecaster]
)
def test_unknown_device(estimator_class):
    with pytest.raises(ValueError, match="device must be"):
        estimator_class(device="tpu").fit(SERIES, None)


def test_device_is_inherited_and_not_stored(device, tmp_path):
    readout = xc.CNNRegressor(epochs=1)
    model = xc.ESNRegressor(reservoir=xc.StreamReservoir(3), readout=readout, device=device)
    expected = model.fit(SERIES[:-1], SERIES[1:]).predict(SERIES)

    def list_devices(model):
        components = model, model.reservoir_, model.readout_, model.predictor_.readout
        return [component.device for component in components]

    assert list_devices(model) == 4 * [device]
    xc.save(model, tmp_path / "model.xcube")
    loaded = xc.load(tmp_path / "model.xcube")
    assert list_devices(loaded) == 4 * [None]
    assert_allclose(loaded.predict(SERIES), expected, atol=1e-4)
    assert list_devices(loaded.set_params(device=device)) == 4 * [device]


def test_forecast_command_device(device, tmp_path):
    path = tmp_path / "series.npy"
    np.save(path, SERIES)
    arguments = ["forecast", str(path), "--horizon", "3", "--device"]
    assert len(run_cli_json(*arguments, device)) == len(run_cli_json(*arguments, "cpu"))
    assert "device must be" in run_cli_expect_error(*arguments, "tpu")
