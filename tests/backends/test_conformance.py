"""Each back end against the float64 reference equations.

The PyTorch parameters are marked slow, so that `make test-all` runs them with that extra installed.
"""

import copy
import gc
import os
import pickle
import weakref
from dataclasses import astuple

import equations
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from xorcube import Conv, Pool
from xorcube.backends.selection import get_backend
from xorcube.core.architecture import CNNArchitecture, LCNArchitecture
from xorcube.core.episodes import EpisodeParameters, EpisodeWeights
from xorcube.core.network import Network, OptimizerConfig, TrainingChunk
from xorcube.core.streams import (
    FusedReadout,
    LinearWeights,
    StreamParameters,
    StreamWeights,
    compute_state_size,
    make_segment_table,
)
from xorcube.utils.exceptions import TooLargeError

LAYERS = (
    Conv(3, "tanh", normalize=True),
    Pool(),
    Conv(2, "leaky_relu", self_tap=False),
    Pool("mean"),
)
CNNS = {
    "cnn": CNNArchitecture(LAYERS, dim=4, channels=2, n_outputs=3),
    "cnn_relu": CNNArchitecture((Conv(5), Conv(2, None)), dim=6, channels=1, n_outputs=1),
    "cnn_head_only": CNNArchitecture((), dim=3, channels=3, n_outputs=2),
}
LCNS = {
    "lcn": LCNArchitecture(3, depth=3, span=2, tanh_last=False, has_bias=True, n_outputs=5),
    "lcn_no_bias": LCNArchitecture(2, depth=2, span=3, tanh_last=True, has_bias=False, n_outputs=4),
}
ARCHITECTURES = CNNS | LCNS
BATCH_SIZE = 5
LEARNING_RATES = np.float32([0.02, 0.01, 0.03])
UPDATE_FUNCTIONS = {"adam": equations.update_adam, "sgd": equations.update_sgd}


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("torch:cpu", marks=pytest.mark.slow),
        pytest.param("cuda", marks=pytest.mark.slow),
        pytest.param("triton:cpu", marks=pytest.mark.slow),
    ]
)
def backend(request):
    if request.param == "triton:cpu" and os.environ.get("TRITON_INTERPRET") != "1":
        pytest.skip("TRITON_INTERPRET is not set.")
    if request.param != "cpu":
        torch = pytest.importorskip("torch")
        if request.param == "cuda" and not torch.cuda.is_available():
            pytest.skip("There is no GPU.")
    return get_backend(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draw_uniform(rng, limit, *shape):
    return rng.uniform(-limit, limit, shape).astype(np.float32)


def draw_episode_parameters(rng, dim=3, depth=2, n_steps=3, n_slices=1):
    weights = EpisodeWeights(
        recurrent=draw_uniform(rng, (dim * depth) ** -0.5, depth, dim, 1 << dim),
        input=draw_uniform(rng, 0.5, dim, 1 << dim),
        bias=draw_uniform(rng, 1, 1 << dim),
        start=draw_uniform(rng, 0.5, depth, 1 << dim),
    )
    return EpisodeParameters(weights, 0.7, n_steps, n_slices)


def draw_stream_parameters(rng, channel_count=3):
    weights = StreamWeights(
        recurrent=draw_uniform(rng, 0.3, 3, 4, 16),
        input=draw_uniform(rng, 0.3, channel_count, 16),
        bias=draw_uniform(rng, 0.3, 16),
    )
    initial_state = np.zeros(compute_state_size(dim=4, depth=3, n_slices=2), np.float32)
    return StreamParameters(weights, 0.7, 2, None, initial_state)


def has_bias(architecture):
    return isinstance(architecture, CNNArchitecture) or architecture.has_bias


def draw_network(rng, architecture):
    """Return a network whose biases and gains differ from their initial values."""
    weights = architecture.draw_weights(rng)
    for weight, bias in weights:
        weight += draw_uniform(rng, 0.1, *weight.shape)
        if has_bias(architecture):
            bias += draw_uniform(rng, 0.1, *bias.shape)
    return Network(architecture, weights)


def draw_fields(rng, architecture, sample_count):
    """Return fields that are one vertex shorter than the hypercube."""
    return draw_uniform(rng, 1, sample_count, architecture.channels, (1 << architecture.dim) - 1)


def draw_chunk(rng, architecture, loss="squared_error"):
    """Return two full batches and a short one, shuffled from a larger dataset."""
    targets = draw_uniform(rng, 1, 16, architecture.n_outputs)
    if loss == "cross_entropy":
        targets = targets.argmax(axis=1)
    sample_weight = 1 + draw_uniform(rng, 0.5, 16)
    indices = rng.permutation(16)[: 2 * BATCH_SIZE + 3]
    return TrainingChunk(draw_fields(rng, architecture, 16), targets, sample_weight, indices)


def create_trainer(backend, network, optimizer="adam", state=None):
    config = OptimizerConfig(optimizer, weight_decay=0.5, label_smoothing=0.1)
    return backend.create_trainer(network, config, state, BATCH_SIZE, None)


def call_on_device(backend, method, fields):
    return backend.to_numpy(method(backend.to_device(fields), None))


def compute_scores(backend, network, fields):
    return call_on_device(backend, backend.get_network_executor(network).compute_scores, fields)


def flatten_weights(*weight_lists):
    arrays = [array for weights in weight_lists for pair in weights for array in pair]
    return np.concatenate(arrays, axis=None)


def compute_reference_scores(architecture, weights, fields):
    if isinstance(architecture, CNNArchitecture):
        return equations.compute_cnn_scores(architecture.layers, weights, fields, architecture.dim)
    last_field = equations.run_lcn(weights, fields[:, 0], architecture.tanh_last)
    return last_field[:, : architecture.n_outputs]


def compute_reference_loss(architecture, weights, chunk, indices):
    """Return the sum of the weighted losses."""
    scores = compute_reference_scores(architecture, weights, chunk.fields[indices])
    arguments = scores, chunk.targets[indices], chunk.sample_weight[indices]
    if chunk.targets.ndim == 1:
        return len(indices) * equations.compute_cross_entropy(*arguments, label_smoothing=0.1)
    return len(indices) * equations.compute_squared_error(*arguments)


def estimate_gradient(array, function, *arguments):
    """Return central differences of `function(*arguments)`, which must read `array`."""
    gradient = np.zeros_like(array)
    for index, value in np.ndenumerate(array):
        for sign in 1, -1:
            array[index] = value + sign * 1e-6
            gradient[index] += sign * function(*arguments) / 2e-6
        array[index] = value
    return gradient


def train_reference(network, chunk, optimizer):
    """Return the weights after `chunk`, and the sum of its losses."""
    architecture = network.architecture
    weights = [(np.float64(weight), np.float64(bias)) for weight, bias in network.weights]
    arrays = [weight for weight, _ in weights]
    if has_bias(architecture):
        arrays += [bias for _, bias in weights]
    scale = 1 / BATCH_SIZE
    if isinstance(architecture, LCNArchitecture):
        scale *= architecture.n_outputs / 2
    moments = [(0, 0)] * len(arrays)
    total_loss = 0
    for step, rate in enumerate(LEARNING_RATES.tolist()):
        arguments = architecture, weights, chunk, chunk.indices[step * BATCH_SIZE :][:BATCH_SIZE]
        total_loss += compute_reference_loss(*arguments)
        gradients = [estimate_gradient(a, compute_reference_loss, *arguments) for a in arrays]
        for index, array in enumerate(arrays):
            weight_decay = 0.5 if array.ndim > 1 else 0
            array[:], moments[index] = UPDATE_FUNCTIONS[optimizer](
                array, scale * gradients[index], moments[index], step + 1, rate, weight_decay
            )
    return weights, total_loss


@pytest.mark.parametrize("sample_count", [1, 37])
@pytest.mark.parametrize(
    ("dim", "depth", "n_steps", "n_slices"), [(2, 1, 9, 1), (5, 3, 4, 2), (7, 4, 2, 4)]
)
def test_episodes(backend, rng, dim, depth, n_steps, n_slices, sample_count):
    parameters = draw_episode_parameters(rng, dim, depth, n_steps, n_slices)
    fields = draw_uniform(rng, 1, sample_count, (1 << dim) - 1)
    actual = call_on_device(backend, backend.get_episode_executor(parameters).run_episodes, fields)
    expected = equations.run_episodes(parameters.weights, fields, 0.7, n_steps, n_slices)
    assert actual.dtype == np.float32
    assert_allclose(actual, expected, atol=1e-5)


def test_stream_states(backend, rng):
    parameters = draw_stream_parameters(rng)
    inputs = rng.normal(size=(30, 3))
    segments = make_segment_table([0, 11], [11, 30])
    executor = backend.get_stream_executor(parameters)
    actual = executor.compute_states(parameters.create_buffer(), segments, inputs, None, None)
    for steps in slice(11), slice(11, 30):
        expected = equations.run_stream(parameters.weights, inputs[steps], 0.7, 2)
        assert_allclose(actual[steps], expected, atol=1e-5)


def test_stream_closed_loop(backend, rng):
    lags = [1, 3]
    parameters = draw_stream_parameters(rng).with_feedback(lags, n_outputs=1)
    coefficients = rng.normal(size=(1, 32)) / 32
    inputs = rng.normal(size=(25, 1))
    expected = np.zeros((25, 1))
    equations.run_stream(
        parameters.weights, inputs, 0.7, 2, lambda state: coefficients @ state + 0.5, lags, expected
    )
    weights = LinearWeights(coefficients, np.array([0.5]))
    readout = FusedReadout(weights, np.empty(0), np.array([[-1e9], [1e9]]), 0, 0.0)
    actual = backend.get_stream_executor(parameters).compute_predictions(
        readout, parameters.create_buffer(), make_segment_table(0, 25), inputs, None, None
    )
    assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("sample_count", [1, 37])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_network_scores(backend, rng, name, sample_count):
    network = draw_network(rng, ARCHITECTURES[name])
    fields = draw_fields(rng, network.architecture, sample_count)
    actual = compute_scores(backend, network, fields)
    expected = compute_reference_scores(network.architecture, network.weights, fields)
    assert actual.dtype == np.float32
    assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("name", CNNS)
def test_cnn_features(backend, rng, name):
    network = draw_network(rng, CNNS[name])
    fields = draw_fields(rng, network.architecture, 7)
    *layers, (head, _) = network.weights
    identity_head = np.eye(head[0].size).reshape(-1, *head.shape[1:]), 0
    expected = compute_reference_scores(network.architecture, [*layers, identity_head], fields)
    actual = call_on_device(backend, backend.get_network_executor(network).compute_features, fields)
    assert_allclose(actual, expected, atol=1e-5)


def test_oversized_fields_raise(backend, rng):
    executor = backend.get_episode_executor(draw_episode_parameters(rng))
    with pytest.raises(ValueError, match="dim=3"):
        call_on_device(backend, executor.run_episodes, np.ones((2, 9)))
    for architecture in CNNS["cnn"], LCNS["lcn"]:
        fields = np.ones((2, architecture.channels, 17))
        with pytest.raises(ValueError, match=f"dim={architecture.dim}"):
            compute_scores(backend, draw_network(rng, architecture), fields)


def test_to_device_accepts_any_layout(backend):
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    read_only = np.broadcast_to(array, array.shape)
    for source in array.T, array[::-1], array[:1][::-1], read_only, array.astype(">f8"), array > 2:
        actual = backend.to_numpy(backend.to_device(source))
        assert actual.dtype == np.float32
        assert_array_equal(actual, source)


@pytest.mark.parametrize("optimizer", UPDATE_FUNCTIONS)
@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("cnn", "cross_entropy"),
        ("cnn", "squared_error"),
        ("lcn", "squared_error"),
        ("lcn_no_bias", "squared_error"),
    ],
)
def test_training_steps(backend, rng, name, loss, optimizer):
    network = draw_network(rng, ARCHITECTURES[name])
    chunk = draw_chunk(rng, network.architecture, loss)
    expected_weights, expected_loss = train_reference(network, chunk, optimizer)
    trainer = create_trainer(backend, network, optimizer)
    assert trainer.train_chunk(chunk, LEARNING_RATES) == pytest.approx(expected_loss, rel=1e-5)
    actual_weights = trainer.get_network().weights
    assert_allclose(flatten_weights(actual_weights), flatten_weights(expected_weights), atol=2e-5)
    assert_allclose(
        call_on_device(backend, trainer.executor.compute_scores, chunk.fields),
        compute_reference_scores(network.architecture, actual_weights, chunk.fields),
        atol=1e-5,
    )


@pytest.mark.parametrize("optimizer", UPDATE_FUNCTIONS)
@pytest.mark.parametrize("name", ["cnn", "lcn_no_bias"])
def test_optimizer_state_transfers_between_backends(backend, rng, name, optimizer):
    network = draw_network(rng, ARCHITECTURES[name])
    chunks = [draw_chunk(rng, network.architecture) for _ in range(4)]
    uninterrupted = create_trainer(backend, network, optimizer)
    state = None
    for chunk, next_backend in zip(chunks, [backend, backend, get_backend(), backend], strict=True):
        uninterrupted.train_chunk(chunk, LEARNING_RATES)
        trainer = create_trainer(next_backend, network, optimizer, state)
        trainer.train_chunk(chunk, LEARNING_RATES)
        network = trainer.get_network()
        state = trainer.get_optimizer_state()
    assert state.optimizer == optimizer
    assert state.step_count == 12
    expected_moments = uninterrupted.get_optimizer_state().moments
    assert_allclose(
        flatten_weights(network.weights, *state.moments),
        flatten_weights(uninterrupted.get_network().weights, *expected_moments),
        atol=2e-5,
    )


@pytest.mark.parametrize("name", ["cnn", "lcn"])
def test_training_does_not_mutate_networks_or_states(backend, rng, name):
    initial_network = draw_network(rng, ARCHITECTURES[name])
    chunk = draw_chunk(rng, initial_network.architecture)
    original_chunk = copy.deepcopy(chunk)
    initial_scores = compute_scores(backend, initial_network, chunk.fields)
    initial_weights = flatten_weights(initial_network.weights)
    trainer = create_trainer(backend, initial_network)
    trainer.train_chunk(chunk, LEARNING_RATES)
    expected_scores = compute_scores(backend, trainer.get_network(), chunk.fields)
    expected = flatten_weights(
        trainer.get_network().weights, *trainer.get_optimizer_state().moments
    )

    # These are first read after the trainer, and another that starts from them, have continued.
    network = trainer.get_network()
    state = trainer.get_optimizer_state()
    trainer.train_chunk(chunk, LEARNING_RATES)
    create_trainer(backend, network, state=state).train_chunk(chunk, LEARNING_RATES)

    assert state.step_count == 3
    assert_array_equal(flatten_weights(network.weights, *state.moments), expected)
    assert_array_equal(compute_scores(backend, network, chunk.fields), expected_scores)
    assert_array_equal(flatten_weights(initial_network.weights), initial_weights)
    assert_array_equal(compute_scores(backend, initial_network, chunk.fields), initial_scores)
    for array, original in zip(chunk, original_chunk, strict=True):
        assert_array_equal(array, original)


def test_pickled_training_state_is_plain_numpy(backend, rng):
    trainer = create_trainer(backend, draw_network(rng, CNNS["cnn"]))
    chunk = draw_chunk(rng, CNNS["cnn"])
    trainer.train_chunk(chunk, LEARNING_RATES)
    data = pickle.dumps((trainer.get_network(), trainer.get_optimizer_state()))
    assert b"torch" not in data
    assert b"backends" not in data
    network, state = pickle.loads(data)
    resumed = create_trainer(backend, network, state=state)
    assert resumed.train_chunk(chunk, LEARNING_RATES) == trainer.train_chunk(chunk, LEARNING_RATES)


def test_training_memory_check(backend):
    backend.check_training_memory(CNNS["cnn"], BATCH_SIZE, None)
    architecture = CNNArchitecture((Conv(64),), dim=20, channels=1, n_outputs=1000)
    with pytest.raises(TooLargeError, match="dim=20"):
        backend.check_training_memory(architecture, BATCH_SIZE, None)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_moments(backend, rng, dtype, is_weighted):
    # The offsets make float32 sums, or float64 sums about zero, fail the tolerance.
    X = (1e5 + rng.normal(size=(100, 19))).astype(dtype)
    X[:, 3] = 0.1
    Y = 1e3 + rng.normal(size=(100, 2))
    weights = rng.uniform(0.1, 2, 100) if is_weighted else np.ones(100)
    batches = (
        (X[rows], Y[rows], weights[rows] if is_weighted else None)
        for rows in (slice(60), slice(60, 61), slice(61, 100))
    )
    moments = backend.accumulate_moments(batches, None)

    x_mean = np.average(np.float64(X), axis=0, weights=weights)
    y_mean = np.average(Y, axis=0, weights=weights)
    weighted = weights * (X - x_mean).T
    expected = weights.sum(), x_mean, y_mean, weighted @ (X - x_mean), weighted @ (Y - y_mean)
    for actual_value, expected_value in zip(astuple(moments), expected, strict=True):
        assert_allclose(actual_value, expected_value, rtol=0, atol=1e-8)
    assert isinstance(moments.gram, np.ndarray)
    assert not moments.gram[3].any()


@pytest.mark.parametrize("kind", ["episode", "stream", "network"])
def test_executor_is_built_once_and_does_not_retain_its_data(backend, rng, kind):
    get_executor, draw_data = {
        "episode": (backend.get_episode_executor, draw_episode_parameters),
        "stream": (backend.get_stream_executor, draw_stream_parameters),
        "network": (backend.get_network_executor, lambda rng: draw_network(rng, CNNS["cnn"])),
    }[kind]
    data = draw_data(rng)
    executor = get_executor(data)
    assert get_executor(data) is executor
    assert get_executor(draw_data(rng)) is not executor
    reference = weakref.ref(data)
    del data
    gc.collect()
    assert reference() is None


def test_trained_network_reuses_trainer_executor(backend, rng):
    trainer = create_trainer(backend, draw_network(rng, CNNS["cnn"]))
    trainer.train_chunk(draw_chunk(rng, CNNS["cnn"]), LEARNING_RATES)
    network = trainer.get_network()
    assert backend.get_network_executor(network) is trainer.executor
    assert "weights" not in vars(network)  # not converted until they are read
