"""Many streams at once, against the CPU kernels and float64 autograd."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import xorcube as xc
from xorcube.backends.numba.backend import NUMBA_BACKEND
from xorcube.backends.torch.streams import run_streams
from xorcube.backends.triton import stream_launchers, stream_operators, streams
from xorcube.core.scaling import ColumnScaler
from xorcube.core.streams import (
    FusedReadout,
    LinearWeights,
    StreamParameters,
    StreamWeights,
    compute_state_size,
    make_segment_table,
)
from xorcube.torch import StreamReservoir

# An empty segment, unused rows, a shared source slot, an update in place and a discarded state.
SEGMENTS = make_segment_table([0, 5, 7, 9], [5, 5, 9, 12], [1, 1, 2, 0], [3, 4, 2, 0])
USED_ROWS = np.r_[0:5, 7:12]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def launch_spy(monkeypatch):
    """Run two or more segments on the device, and record each launch."""
    monkeypatch.setattr(streams, "MIN_SEGMENT_COUNT", 2)
    spy = Mock(wraps=stream_launchers.run_segments)
    monkeypatch.setattr(stream_launchers, "run_segments", spy)
    return spy


def draw_parameters(rng, dim=3, depth=3, n_slices=2, n_inputs=2, lags=(), n_outputs=2):
    channel_count = n_inputs + len(lags) * n_outputs
    shapes = (depth, dim, 1 << dim), (channel_count, 1 << dim), (1 << dim,)
    weights = StreamWeights(*(np.float32(rng.uniform(-0.2, 0.2, shape)) for shape in shapes))
    scaler = ColumnScaler(rng.normal(size=channel_count), rng.uniform(1, 4, channel_count))
    state = np.float32(rng.uniform(-0.5, 0.5, compute_state_size(dim, depth, n_slices)))
    state[n_slices << dim :][: 1 << dim] = state[: 1 << dim]
    return StreamParameters(weights, 0.7, n_slices, scaler, state).with_feedback(lags, n_outputs)


def draw_buffer(rng, parameters):
    """Return four slots, of which the first two have taken 2 and 7 steps."""
    buffer = parameters.create_buffer(4)
    NUMBA_BACKEND.get_stream_executor(parameters).compute_states(
        buffer,
        make_segment_table([0, 2], [2, 9], 0, [1, 2]),
        rng.normal(size=(9, parameters.n_inputs)),
        rng.normal(size=(9, parameters.n_outputs)),
        1,
    )
    return buffer


def draw_readout(rng, parameters, has_autoregression=True, clip_factor=0.2):
    coefficients = rng.normal(size=(2, parameters.n_features)) / parameters.n_features**0.5
    autoregressive = rng.uniform(-0.3, 0.3, (len(parameters.lags) if has_autoregression else 0, 2))
    target_range = np.array([[-0.2, -0.1], [0.1, 0.3]])
    weights = LinearWeights(coefficients, np.array([0.1, -0.1]))
    return FusedReadout(weights, autoregressive, target_range, 4, clip_factor)


def assert_matches_cpu(tensor_device, parameters, buffer, compute_results):
    expected_buffer = buffer.select_slots([1, 2, 3, 4])
    expected = compute_results(NUMBA_BACKEND.get_stream_executor(parameters), expected_buffer)
    actual = compute_results(streams.create_executor(tensor_device, parameters), buffer)
    assert actual.dtype == expected.dtype
    assert_allclose(actual, expected, atol=1e-5)
    for actual_array, expected_array in zip(buffer, expected_buffer, strict=True):
        assert_allclose(actual_array, expected_array, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"dim": 1, "depth": 1, "n_slices": 1, "n_inputs": 33},
        {"dim": 10},
        {"dim": 5, "depth": 4, "n_slices": 4, "lags": (1, 4)},
    ],
)
def test_states(tensor_device, rng, launch_spy, options):
    parameters = draw_parameters(rng, **options)
    inputs = rng.normal(size=(parameters.n_inputs, 12)).T
    outputs = rng.normal(size=(12, 2)) if parameters.lags else None

    def compute_states(executor, buffer):
        return executor.compute_states(buffer, SEGMENTS, inputs, outputs, 1)[USED_ROWS]

    assert_matches_cpu(tensor_device, parameters, draw_buffer(rng, parameters), compute_states)
    assert launch_spy.call_count == 1


@pytest.mark.parametrize(
    ("options", "is_teacher_forced", "readout_options"),
    [
        ({"lags": (1, 4)}, False, {}),
        ({"lags": (1, 4)}, True, {}),
        ({"lags": (2,), "n_inputs": 0}, False, {"has_autoregression": False}),
        ({"lags": tuple(range(1, 35)), "depth": 1, "n_slices": 1}, False, {}),
        ({"dim": 9, "depth": 2}, False, {"clip_factor": 1e250}),
    ],
)
def test_predictions(tensor_device, rng, launch_spy, options, is_teacher_forced, readout_options):
    parameters = draw_parameters(rng, **options)
    readout = draw_readout(rng, parameters, **readout_options)
    inputs = rng.normal(size=(12, parameters.n_inputs))
    outputs = rng.normal(size=(12, 2)) if is_teacher_forced else None

    def compute_predictions(executor, buffer):
        return executor.compute_predictions(readout, buffer, SEGMENTS, inputs, outputs, 1)

    assert_matches_cpu(tensor_device, parameters, draw_buffer(rng, parameters), compute_predictions)
    assert launch_spy.call_count == 1


@pytest.mark.parametrize(("dim", "warmup"), [(2, 0), (9, 1)])
def test_summaries(tensor_device, rng, launch_spy, dim, warmup):
    parameters = replace(draw_parameters(rng, dim, depth=2), scaler=None)
    arguments = np.array([0, 2, 5, 9]), rng.normal(size=(9, 2)), warmup, 1
    expected = NUMBA_BACKEND.get_stream_executor(parameters).compute_summaries(*arguments)
    actual = streams.create_executor(tensor_device, parameters).compute_summaries(*arguments)
    assert_allclose(actual, expected, atol=1e-5)
    assert launch_spy.call_count == 1


@pytest.mark.parametrize(("byte_limit", "launch_count"), [(5500, 2), (1000, 0)])
def test_memory_limit(tensor_device, rng, launch_spy, monkeypatch, byte_limit, launch_count):
    monkeypatch.setattr(streams, "get_tensor_byte_limit", lambda device: byte_limit)
    parameters = draw_parameters(rng, lags=(1,))
    inputs, outputs = rng.normal(size=(2, 12, 2))

    def compute_states(executor, buffer):
        return executor.compute_states(buffer, SEGMENTS, inputs, outputs, 1)[USED_ROWS]

    assert_matches_cpu(tensor_device, parameters, draw_buffer(rng, parameters), compute_states)
    assert launch_spy.call_count == launch_count


@pytest.mark.parametrize(
    "segments",
    [
        make_segment_table(0, 6, 1, 1),
        make_segment_table([0, 3], [3, 6], [0, 1], [1, 2]),
        make_segment_table([0, 3], [3, 6], 1, 1),
    ],
)
def test_sequential_segments_run_on_cpu(tensor_device, rng, launch_spy, segments):
    parameters = draw_parameters(rng)
    inputs = rng.normal(size=(6, 2))

    def compute_states(executor, buffer):
        return executor.compute_states(buffer, segments, inputs, None, 1)

    assert_matches_cpu(tensor_device, parameters, draw_buffer(rng, parameters), compute_states)
    launch_spy.assert_not_called()


@pytest.mark.parametrize("kind", ["reservoir", "classifier", "regressor", "forecaster"])
def test_estimators_use_device(device, rng, launch_spy, kind):
    X = rng.normal(size=(2, 9, 1))
    reservoir = xc.StreamReservoir(2, random_state=0)
    options = {"reservoir": reservoir, "readout": xc.RidgeReadout(alpha=0.1), "warmup": 1}
    model, y = {
        "reservoir": (reservoir, None),
        "classifier": (xc.ESNClassifier(**options), [0, 1]),
        "regressor": (xc.ESNRegressor(**options, feedback=True), X[..., 0] ** 2),
        "forecaster": (xc.ESNForecaster(**options, difference=False, log=False), None),
    }[kind]

    def compute_outputs():
        if kind == "reservoir":
            return model.transform(X)
        if kind == "classifier":
            return model.decision_function(X)
        return model.forecast(3) if kind == "forecaster" else model.predict(X)

    model.fit(X, y)
    expected = compute_outputs()
    launch_spy.assert_not_called()
    model.set_params(device=device)
    assert_allclose(compute_outputs(), expected, atol=1e-4)
    launch_spy.assert_called_once()
    model.fit(X, y)
    assert kind == "reservoir" or launch_spy.call_count > 1
    model.set_params(device="cpu")
    launch_spy.reset_mock()
    assert_allclose(compute_outputs(), expected, atol=1e-4)
    launch_spy.assert_not_called()


def draw_operator_arguments(rng, tensor_device, step_count=5, **options):
    parameters = draw_parameters(rng, **options)
    arrays = *parameters.weights, parameters.initial_state
    weights = [torch.tensor(array, device=tensor_device) for array in arrays]
    inputs = torch.tensor(np.float32(rng.normal(size=(step_count, 2, 2))), device=tensor_device)
    return weights, inputs.transpose(0, 1).requires_grad_(), 0.7, parameters.n_slices


@pytest.mark.parametrize(
    "options",
    [{"dim": 5}, {"dim": 10, "depth": 1, "n_slices": 1, "step_count": 3}, {"step_count": 0}],
)
def test_operator_gradient(tensor_device, rng, options):
    weights, inputs, *settings = draw_operator_arguments(rng, tensor_device, **options)
    actual = stream_operators.run_streams(weights, inputs, *settings)
    expected = run_streams([weight.double() for weight in weights], inputs.double(), *settings)
    torch.testing.assert_close(actual, expected.float())
    output_grad = actual.new_tensor(rng.normal(size=actual.shape))
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, output_grad),
        torch.autograd.grad(expected, inputs, output_grad.double()),
    )


@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor")  # `opcheck` itself reads it
def test_operator_registration(tensor_device, rng):
    weights, inputs, *settings = draw_operator_arguments(rng, tensor_device, step_count=2, dim=2)
    torch.library.opcheck(stream_operators.run_streams_operator, (inputs, *weights, *settings))


def test_module_compiles(tensor_device):
    module = StreamReservoir(2, random_state=0, device=tensor_device)
    inputs = torch.ones(2, 3, 1, device=tensor_device, requires_grad=True)
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True)
    actual, expected = (
        torch.autograd.grad(run(inputs).sum(), inputs) for run in (compiled, module)
    )
    torch.testing.assert_close(actual, expected)


def test_module_supports_function_transforms(tensor_device):
    module = StreamReservoir(3, 2, random_state=0, device=tensor_device)
    inputs = torch.linspace(-1, 1, 20, device=tensor_device).view(2, 5, 2).requires_grad_()
    [expected] = torch.autograd.grad(module(inputs).square().sum(), inputs)
    actual = torch.func.grad(lambda x: module(x).square().sum())(inputs)
    torch.testing.assert_close(actual, expected)


def test_module_uses_kernel_for_frozen_float32_weights(tensor_device, launch_spy):
    module = StreamReservoir(2, random_state=0, device=tensor_device)
    inputs = torch.ones(2, 3, 1, device=tensor_device, requires_grad=True)
    features = module(inputs)
    (grad,) = torch.autograd.grad(features.sum(), inputs, create_graph=True)
    with pytest.raises(RuntimeError, match="backpropagate_streams"):
        grad.sum().backward()
    module.bias.requires_grad_()
    torch.testing.assert_close(module(inputs), features)
    launch_spy.assert_called_once()


@pytest.mark.parametrize(("dim", "depth"), [(1, 1), (10, 2)])
def test_kernels_compile(compiled_kernels, rng, dim, depth):
    cpu = torch.device("cpu")
    options = {"dim": dim, "depth": depth, "n_slices": depth}
    parameters = draw_parameters(rng, lags=(1, 2), **options)
    inputs = np.zeros((4, 2))
    segments = make_segment_table([0, 2], [2, 4])
    streams.create_executor(cpu, parameters).compute_predictions(
        draw_readout(rng, parameters), parameters.create_buffer(), segments, inputs, None, 1
    )
    executor = streams.create_executor(cpu, draw_parameters(rng, **options))
    executor.compute_summaries(np.array([0, 2, 4]), inputs, 0, 1)
    stream_operators.run_streams(*draw_operator_arguments(rng, cpu, **options)).sum().backward()
    assert len(compiled_kernels) == 5
