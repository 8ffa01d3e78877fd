"""The LCN's kernels against the reference implementation and finite differences."""

import equations
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from network_kernels import NetworkProblem, get_packed_gradient, unpack_gradients

from xorcube.core.architecture import LCNArchitecture
from xorcube.core.network import TrainingChunk


@st.composite
def draw_problem(draw):
    dim = draw(st.integers(2, 7))
    sizes = [draw(st.integers(1, maximum)) for maximum in (7, 6, 1 << dim, 1 << dim, 150)]
    return make_problem(dim, *sizes, draw(st.booleans()), draw(st.booleans()))


def make_problem(dim, depth, span, width, n_outputs, n_samples, tanh_last=False, has_bias=True):
    rng = np.random.default_rng(n_samples)
    architecture = LCNArchitecture(dim, depth, span, tanh_last, has_bias, n_outputs)
    weights = architecture.draw_weights(rng)
    if has_bias:
        weights = [(weight, np.float32(rng.normal(0, 0.3, 1 << dim))) for weight, _ in weights]
    chunk = TrainingChunk(
        rng.standard_normal((n_samples, 1, width), np.float32),
        rng.standard_normal((n_samples, n_outputs), np.float32),
        rng.uniform(0.5, 2, n_samples).astype(np.float32),
        rng.permutation(n_samples),
    )
    return NetworkProblem(architecture, weights, chunk)


def compute_reference_scores(problem):
    architecture, weights, chunk = problem
    last_field = equations.run_lcn(weights, chunk.fields[:, 0], architecture.tanh_last)
    return last_field[:, : architecture.n_outputs]


def compute_reference_loss(problem):
    scores = compute_reference_scores(problem)
    chunk = problem.chunk
    return equations.compute_squared_error(scores, chunk.targets, chunk.sample_weight)


def check_scores(problem):
    executor = problem.create_executor()
    fields = problem.chunk.fields
    scores = executor.compute_scores(fields, 2)
    np.testing.assert_allclose(scores, compute_reference_scores(problem), atol=2e-5)
    np.testing.assert_array_equal(executor.compute_scores(fields[-1:], 1), scores[-1:])
    np.testing.assert_equal(executor.unpack_weights(), problem.weights)


def check_gradients(problem):
    architecture, _, chunk = problem
    n_samples = len(chunk.indices)
    trainer = problem.create_trainer(n_samples, n_jobs=2)
    for _ in range(2):  # the second step must overwrite the first step's gradient
        loss = trainer.train_chunk(chunk, np.zeros(1, np.float32)) / n_samples
    assert loss == pytest.approx(compute_reference_loss(problem), rel=1e-4)

    gradients = unpack_gradients(trainer)
    rng = np.random.default_rng(0)
    array_count = 2 if architecture.has_bias else 1
    for layer_index, array_index in np.ndindex(architecture.depth, array_count):
        gradient = gradients[layer_index][array_index]
        direction = rng.standard_normal(gradient.shape)
        forward_loss, backward_loss = (
            compute_reference_loss(
                problem.perturb_weights(layer_index, array_index, step * direction)
            )
            for step in (1e-6, -1e-6)
        )
        slope = (forward_loss - backward_loss) / 2e-6 * architecture.n_outputs / 2
        tolerance = 1e-4 * float(np.linalg.norm(gradient)) + 1e-6
        assert (gradient * direction).sum() == pytest.approx(slope, abs=tolerance)


@given(draw_problem())
def test_scores_match_reference(problem):
    check_scores(problem)


@given(draw_problem())
def test_gradients_match_finite_differences(problem):
    check_gradients(problem)


def test_large_dim():
    problem = make_problem(11, 4, 3, 1500, 2048, 9)
    check_scores(problem)
    check_gradients(problem)


def test_empty_shards_add_no_gradient():
    problem = make_problem(5, 3, 2, 20, 9, 129)
    chunk = problem.chunk
    trainer = problem.create_trainer(128, n_jobs=1)
    trainer.train_chunk(chunk, np.zeros(2, np.float32))
    reference = problem.create_trainer(1, n_jobs=1)
    reference.train_chunk(chunk._replace(indices=chunk.indices[-1:]), np.zeros(1, np.float32))
    np.testing.assert_allclose(
        128 * get_packed_gradient(trainer), get_packed_gradient(reference), rtol=1e-5, atol=1e-9
    )


def test_training_deterministic_across_n_jobs():
    problem = make_problem(8, 10, 5, 256, 256, 300)
    trainers = [problem.create_trainer(128, n_jobs) for n_jobs in (1, 3)]
    for trainer in trainers:
        trainer.train_chunk(problem.chunk, np.full(3, 0.01, np.float32))
    np.testing.assert_array_equal(*(trainer.executor.parameters for trainer in trainers))
