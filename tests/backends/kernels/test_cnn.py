"""The CNN's kernels against the reference implementation and finite differences."""

import equations
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from network_kernels import (
    NetworkProblem,
    check_thread_independence,
    get_packed_gradient,
    unpack_gradients,
)

from xorcube import Conv, Pool
from xorcube.backends.numba.cnn_layout import CNNLayout
from xorcube.backends.numba.kernels.table import SPECTRAL_CONV
from xorcube.core.architecture import CNNArchitecture
from xorcube.core.network import TrainingChunk

LABEL_SMOOTHING = 0.1
CONVOLUTIONS = st.builds(
    Conv,
    st.integers(1, 20),
    st.sampled_from(list(equations.ACTIVATIONS)),
    st.booleans(),
    st.booleans(),
)
POOLS = st.builds(Pool, st.sampled_from(["max", "mean"]))


@st.composite
def draw_problem(draw):
    layers = tuple(draw(st.lists(CONVOLUTIONS | POOLS, max_size=4)))
    pool_count = sum(isinstance(layer, Pool) for layer in layers)
    min_dim = pool_count
    if any(isinstance(layer, Conv) and layer.normalize for layer in layers):
        min_dim += 3  # the standard deviation of fewer values can be mostly rounding error
    elif layers and isinstance(layers[-1], Conv):
        min_dim += 1
    dim = draw(st.integers(max(2, min_dim), 7))
    architecture = CNNArchitecture(layers, dim, draw(st.integers(1, 3)), draw(st.integers(2, 11)))
    n_samples = draw(st.integers(1, 37))
    width = draw(st.integers(1, 1 << dim))
    return make_problem(architecture, n_samples, width, has_classes=draw(st.booleans()))


def make_problem(architecture, n_samples, width, has_classes=True):
    rng = np.random.default_rng(n_samples)
    weights = []
    for weight, bias in architecture.draw_weights(rng):
        factors = np.float32(rng.uniform(0.5, 1.5, weight.shape))
        weights.append((weight * factors, np.float32(rng.normal(0, 0.1, bias.shape))))
    fields = rng.standard_normal((n_samples, architecture.channels, width), np.float32)
    if has_classes:
        targets = rng.integers(architecture.n_outputs, size=n_samples)
    else:
        targets = rng.standard_normal((n_samples, architecture.n_outputs), np.float32)
    sample_weight = rng.uniform(0.5, 2, n_samples).astype(np.float32)
    chunk = TrainingChunk(fields, targets, sample_weight, rng.permutation(n_samples))
    return NetworkProblem(architecture, weights, chunk)


def compute_reference_scores(problem):
    architecture, weights, chunk = problem
    return equations.compute_cnn_scores(
        architecture.layers, weights, chunk.fields, architecture.dim
    )


def compute_reference_loss(problem):
    scores = compute_reference_scores(problem)
    _, targets, sample_weight, _ = problem.chunk
    if targets.ndim == 2:
        return equations.compute_squared_error(scores, targets, sample_weight)
    return equations.compute_cross_entropy(scores, targets, sample_weight, LABEL_SMOOTHING)


def list_arrays(weights):
    return [array for pair in weights for array in pair]


def check_scores(problem):
    executor = problem.create_executor()
    fields = problem.chunk.fields
    scores = executor.compute_scores(fields, 2)
    expected = compute_reference_scores(problem)
    has_norm = any(stage.kind == "norm" for stage in problem.architecture.stages)
    tolerance = (1e-4 if has_norm else 1e-5) * np.abs(expected).max()
    np.testing.assert_allclose(scores, expected, atol=tolerance)
    np.testing.assert_array_equal(executor.compute_scores(fields[-1:], 1), scores[-1:])

    head_weight, head_bias = problem.weights[-1]
    features = np.float64(executor.compute_features(fields, 2))
    head_scores = features @ head_weight.reshape(len(head_weight), -1).T + head_bias
    np.testing.assert_allclose(head_scores, expected, atol=tolerance)


def check_gradients(problem):
    n_samples = len(problem.chunk.indices)
    trainer = problem.create_trainer(n_samples, n_jobs=2, label_smoothing=LABEL_SMOOTHING)
    for _ in range(2):  # the second step reuses the first step's workspace
        loss = trainer.train_chunk(problem.chunk, np.zeros(1, np.float32)) / n_samples
    assert loss == pytest.approx(compute_reference_loss(problem), rel=1e-4, abs=1e-6)

    gradients = unpack_gradients(trainer)
    total_norm = np.linalg.norm(get_packed_gradient(trainer))
    rng = np.random.default_rng(0)
    for layer_index, array_index in np.ndindex(len(gradients), 2):
        gradient = gradients[layer_index][array_index]
        direction = rng.normal(size=gradient.shape)
        losses = [
            compute_reference_loss(
                problem.perturb_weights(layer_index, array_index, step * direction)
            )
            for step in (1e-6, 0, -1e-6)
        ]
        # At a non-differentiable point the one-sided slopes differ, and either is valid.
        forward_slope, backward_slope = -np.diff(losses) / 1e-6
        rounding_error = 2e-4 * np.linalg.norm(gradient) + 1e-5 * total_norm
        tolerance = float(1e-6 + rounding_error + abs(forward_slope - backward_slope))
        slope = (forward_slope + backward_slope) / 2
        assert (gradient * direction).sum() == pytest.approx(slope, abs=tolerance)


@given(draw_problem())
def test_scores_match_reference(problem):
    check_scores(problem)


@given(draw_problem())
def test_gradients_match_finite_differences(problem):
    check_gradients(problem)


@pytest.mark.parametrize(
    ("layers", "dim", "n_samples"),
    [
        ((Conv(16, None), Pool()), 10, 9),
        ((Conv(5, "tanh"), Pool("mean"), Conv(9, "tanh", self_tap=False)), 12, 3),
        ((Conv(2, "tanh"), Pool("mean")), 16, 2),
        ((Conv(3), Pool(), Pool()), 2, 5),
        ((Pool(), Conv(7, normalize=True), Pool()), 2, 5),
        ((Conv(5, normalize=True), Pool(), Conv(3, "tanh", normalize=True)), 10, 9),
    ],
)
def test_multi_chunk_and_single_vertex_hypercubes(layers, dim, n_samples):
    problem = make_problem(CNNArchitecture(layers, dim, 1, 3), n_samples, (1 << dim) - 1)
    check_scores(problem)
    check_gradients(problem)


@pytest.mark.parametrize(("dim", "n_samples"), [(5, 19), (6, 3), (7, 19), (8, 3), (11, 1)])
def test_spectral_convolution(dim, n_samples):
    layers = (
        Conv(17, "leaky_relu"),
        Conv(9, "tanh", self_tap=False),
        Conv(20, normalize=True),
        Conv(13),
        Pool(),
    )
    problem = make_problem(CNNArchitecture(layers, dim, 11, 3), n_samples, (1 << dim) - 3)
    layout = CNNLayout(problem.architecture, for_training=True)
    assert layout.table["kind"].tolist().count(SPECTRAL_CONV) == 4
    check_scores(problem)
    check_gradients(problem)


@pytest.mark.parametrize(("dim", "is_deferred"), [(5, True), (8, False)])
def test_gradients_accumulate_over_microbatches(dim, is_deferred):
    architecture = CNNArchitecture((Conv(21, "tanh"), Conv(18, "tanh")), dim, 1, 2 + is_deferred)
    layout = CNNLayout(architecture, for_training=True)
    assert layout.table["is_deferred"].tolist() == [False, is_deferred, is_deferred]
    check_gradients(make_problem(architecture, 150, 1 << dim))


@pytest.mark.parametrize("batch_size", [1, 3, 7, 64, 150])
@pytest.mark.parametrize(("dim", "n_outputs"), [(5, 2), (8, 3)])
def test_training_independent_of_thread_count(dim, n_outputs, batch_size, monkeypatch):
    layers = (Conv(21), Conv(37, normalize=True), Pool(), Conv(3))
    problem = make_problem(CNNArchitecture(layers, dim, 2, n_outputs), 157, 1 << dim)
    check_thread_independence(problem, batch_size, monkeypatch)


def test_largest_dim():
    check_scores(make_problem(CNNArchitecture((Pool(), Conv(1), Pool()), 20, 1, 2), 1, 1 << 20))


@pytest.mark.parametrize(
    ("optimizer", "update"), [("adam", equations.update_adam), ("sgd", equations.update_sgd)]
)
def test_optimizer_matches_reference(optimizer, update):
    problem = make_problem(CNNArchitecture((Conv(3, normalize=True), Pool()), 5, 2, 3), 40, 30)
    trainer = problem.create_trainer(40, n_jobs=1, optimizer=optimizer, weight_decay=0.3)
    expected = [np.float64(array) for array in list_arrays(problem.weights)]
    moments = [(0, 0)] * len(expected)
    for step, learning_rate in enumerate([0.01, 0.02, 0.005], 1):
        trainer.train_chunk(problem.chunk, np.float32([learning_rate]))
        for index, gradient in enumerate(list_arrays(unpack_gradients(trainer))):
            decay = 0.3 if gradient.ndim > 1 else 0  # biases and gains are not decayed
            expected[index], moments[index] = update(
                expected[index], np.float64(gradient), moments[index], step, learning_rate, decay
            )
    actual = list_arrays(trainer.get_network().weights)
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_array, expected_array, atol=1e-6)


def test_multi_batch_chunk_matches_single_batch_chunks():
    problem = make_problem(CNNArchitecture((Conv(4), Pool()), 6, 1, 3), 97, 64)
    chunk = problem.chunk
    learning_rates = np.float32([0.01, 0.008, 0.004, 0.001])
    trainer = problem.create_trainer(32, n_jobs=2, weight_decay=0.1)
    trainer.train_chunk(chunk, learning_rates)
    reference = problem.create_trainer(32, n_jobs=2, weight_decay=0.1)
    for index in range(4):  # the last batch has one sample, so most of its tasks are empty
        batch = chunk._replace(indices=chunk.indices[32 * index : 32 * (index + 1)])
        reference.train_chunk(batch, learning_rates[index : index + 1])
    np.testing.assert_array_equal(trainer.executor.parameters, reference.executor.parameters)
