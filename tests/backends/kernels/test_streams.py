"""The stream kernels against the reference implementation."""

import equations
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xorcube as xc
from xorcube.backends.numba.backend import NUMBA_BACKEND
from xorcube.core.moments import Moments, WeightedSamples
from xorcube.core.sequences import Sequences
from xorcube.core.streams import (
    LinearWeights,
    StreamParameters,
    StreamWeights,
    compute_state_size,
    make_segment_table,
)
from xorcube.models.esn.online import create_rls_state
from xorcube.models.esn.predictor import SequencePredictor
from xorcube.reservoir.state_iterator import StateBatchIterator


def draw_parameters(dim, depth, n_channels, rng, leak_rate=1.0, n_slices=1):
    shapes = (depth, dim, 1 << dim), (n_channels, 1 << dim), (1 << dim,)
    limits = 1 / np.sqrt(dim * depth), 0.5 / np.sqrt(n_channels), 0.3
    pairs = zip(limits, shapes, strict=True)
    arrays = [rng.uniform(-limit, limit, shape).astype(np.float32) for limit, shape in pairs]
    initial_state = np.zeros(compute_state_size(dim, depth, n_slices), np.float32)
    return StreamParameters(StreamWeights(*arrays), leak_rate, n_slices, None, initial_state)


def compute_states(parameters, offsets, inputs, outputs=None, n_jobs=1):
    """Run each sequence between consecutive `offsets` from the initial state."""
    executor = NUMBA_BACKEND.get_stream_executor(parameters)
    segments = make_segment_table(offsets[:-1], offsets[1:])
    return executor.compute_states(parameters.create_buffer(), segments, inputs, outputs, n_jobs)


def make_unclipped_predictor(parameters, readout):
    target_range = np.array([[-1e9], [1e9]]).repeat(len(readout.intercepts), axis=1)
    return SequencePredictor(parameters, readout, np.empty(0), target_range, warmup=0)


@given(st.data(), st.integers(2, 8), st.integers(1, 9), st.integers(1, 20), st.floats(0.05, 1))
def test_states_match_reference(data, dim, depth, n_channels, leak_rate):
    n_slices = 1 << data.draw(st.integers(0, depth.bit_length() - 1))
    rng = np.random.default_rng(dim)
    parameters = draw_parameters(dim, depth, n_channels, rng, leak_rate, n_slices)
    inputs = rng.normal(size=(30, n_channels))
    states = compute_states(parameters, [0, 11, 30], inputs, n_jobs=2)
    for steps in slice(11), slice(11, 30):
        expected = equations.run_stream(parameters.weights, inputs[steps], leak_rate, n_slices)
        np.testing.assert_allclose(states[steps], expected, atol=3e-6)


def test_large_dim():
    rng = np.random.default_rng(0)
    parameters = draw_parameters(15, 3, 2, rng, leak_rate=0.7, n_slices=2)
    inputs = rng.normal(size=(6, 2))
    expected = equations.run_stream(parameters.weights, inputs, 0.7, 2)
    np.testing.assert_allclose(compute_states(parameters, [0, 6], inputs), expected, atol=3e-6)


@given(
    st.integers(2, 6), st.integers(0, 3), st.integers(1, 3), st.sets(st.integers(1, 9), min_size=1)
)
def test_closed_loop_matches_reference(dim, n_inputs, n_outputs, lags):
    rng = np.random.default_rng(dim)
    lags = sorted(lags)
    n_channels = n_inputs + len(lags) * n_outputs
    parameters = draw_parameters(dim, 2, n_channels, rng, leak_rate=0.8, n_slices=2)
    parameters = parameters.with_feedback(lags, n_outputs)
    coefficients = rng.normal(size=(n_outputs, 2 << dim)) / (2 << dim)
    intercepts = rng.normal(size=n_outputs)
    inputs = rng.normal(size=(25, n_inputs))

    def apply_readout(state):
        return coefficients @ state + intercepts

    expected = np.zeros((25, n_outputs))
    equations.run_stream(parameters.weights, inputs, 0.8, 2, apply_readout, lags, expected)
    predictor = make_unclipped_predictor(parameters, LinearWeights(coefficients, intercepts))
    predicted = predictor.predict_sequences(Sequences([inputs]), None, n_jobs=1)
    np.testing.assert_allclose(predicted, expected, atol=1e-5)


def test_autoregressive_feedback_and_clipping():
    predictor = SequencePredictor(
        draw_parameters(4, 1, 1, np.random.default_rng(0)).with_feedback([1], 1),
        LinearWeights(np.zeros((1, 16)), np.ones(1)),
        autoregressive_coefficients=np.full(1, 2.0),
        target_range=np.array([[0.0], [5]]),
        warmup=4,
    )
    predicted = predictor.predict_sequences(Sequences([np.empty((6, 0))]), None, n_jobs=1)
    assert predicted.ravel().tolist() == [1, 3, 5, 5, 10, 10]


@settings(max_examples=20)
@given(st.lists(st.integers(1, 2500), min_size=1, max_size=4), st.data())
def test_batches_and_snapshots_match_single_run(lengths, data):
    rng = np.random.default_rng(0)
    step_count = sum(lengths)
    parameters = draw_parameters(3, 2, 3, rng, leak_rate=0.9).with_feedback([1, 3], 1)
    inputs = Sequences([rng.normal(size=(length, 1)) for length in lengths])
    outputs = Sequences([rng.normal(size=(length, 1)) for length in lengths])
    positions = data.draw(st.sets(st.integers(1, step_count), max_size=5))
    positions = np.array(sorted(positions), np.int64)
    expected = compute_states(
        parameters, inputs.offsets, inputs.concatenate_steps(), outputs.concatenate_steps()
    )

    iterator = StateBatchIterator(parameters, inputs, outputs, positions)
    first_stop = data.draw(st.integers(0, step_count))
    batches = [*iterator.iter_batches(first_stop), *iterator.iter_batches(step_count)]
    np.testing.assert_array_equal(np.concatenate([states for _, states in batches]), expected)

    snapshots = iterator.get_snapshots(positions)
    np.testing.assert_array_equal(snapshots.states[1:, :8], expected[positions - 1])
    for slot, position in enumerate(positions, 1):
        if position not in inputs.offsets:
            feedback = np.concatenate(list(iterator.iter_feedback_values(np.array([position]))))
            np.testing.assert_array_equal(parameters.get_feedback_values(snapshots, slot), feedback)


@pytest.mark.parametrize("dim", [2, 5])
def test_summaries_match_states(dim):
    rng = np.random.default_rng(0)
    warmup = 2
    offsets = np.cumsum([0, 3, 4, 5, 12])
    parameters = draw_parameters(dim, 1, 1, rng, leak_rate=0.5)
    inputs = rng.normal(size=(24, 1))
    sequence_states = np.split(compute_states(parameters, offsets, inputs), offsets[1:-1])
    executor = NUMBA_BACKEND.get_stream_executor(parameters)
    summaries = executor.compute_summaries(offsets, inputs, warmup, n_jobs=1)
    for summary, all_states in zip(summaries, sequence_states, strict=True):
        states = all_states[warmup:]
        half_length = (len(states) + 1) // 2
        means = states[:half_length].mean(0), states[-half_length:].mean(0)
        expected = np.concatenate([*means, states.max(0), states.min(0), states[-1]])
        np.testing.assert_allclose(summary, expected, atol=1e-6)


@given(
    st.integers(1, 70), st.integers(1, 20), st.lists(st.integers(1, 900), min_size=1, max_size=3)
)
def test_moments_match_reference_for_any_n_jobs(n_features, n_targets, batch_sizes):
    rng = np.random.default_rng(n_features)
    X = rng.normal(0.9, 1e-3, (sum(batch_sizes), n_features)).astype(np.float32)
    Y = rng.normal(1e6, 1, (len(X), n_targets))
    batch_indices = np.split(np.arange(len(X)), np.cumsum(batch_sizes)[:-1])
    batches = [(X[indices], Y[indices], None) for indices in batch_indices]
    serial = NUMBA_BACKEND.accumulate_moments(batches, n_jobs=1)
    parallel = NUMBA_BACKEND.accumulate_moments(batches, n_jobs=3)
    reference = Moments.from_samples(WeightedSamples(X, Y, np.ones(len(X))))
    for name, expected in vars(reference).items():
        np.testing.assert_allclose(getattr(serial, name), expected, rtol=1e-9, atol=1e-10)
        np.testing.assert_array_equal(getattr(serial, name), getattr(parallel, name))


def fit_online(dim, alpha, forgetting, X, Y, offline_count):
    """Fit `offline_count` steps, learn the rest online, and return the readout and all states."""
    parameters = draw_parameters(dim, 1, 1, np.random.default_rng(0))
    executor = NUMBA_BACKEND.get_stream_executor(parameters)
    buffer = parameters.create_buffer(1)
    segments = make_segment_table(0, offline_count, 1, 1)
    states = executor.compute_states(buffer, segments, X[:offline_count], None, 1)
    ridge = xc.RidgeReadout(alpha).fit(states, Y[:offline_count])
    readout = LinearWeights(ridge.coef_.copy(), ridge.intercept_.copy())
    make_unclipped_predictor(parameters, readout).run_segments(
        buffer,
        make_segment_table(0, len(X) - offline_count, 1, 1),
        X[offline_count:],
        Y[offline_count:],
        rls_state=create_rls_state(ridge, forgetting),
    )
    return readout, compute_states(parameters, [0, len(X)], X)


@pytest.mark.parametrize(
    ("dim", "alpha", "offline_count"), [(2, 1, 50), (5, 1e-2, 3), (5, 1e-8, 99)]
)
def test_online_learning_matches_batch_fit(dim, alpha, offline_count):
    X = np.random.default_rng(0).normal(size=(300, 1))
    Y = np.hstack([np.roll(X, 1) ** 2, 100 + X])
    (coefficients, intercepts), states = fit_online(dim, alpha, 0.0, X, Y, offline_count)
    expected = equations.predict_ridge(states, Y, alpha, states)
    np.testing.assert_allclose(states @ coefficients.T + intercepts, expected, atol=1e-5)


def test_forgetting_matches_exponential_sample_weights():
    X = np.random.default_rng(0).normal(size=(400, 1))
    Y = np.hstack([X, X**2]) * np.linspace(-1, 1, 400)[:, None]
    (coefficients, intercepts), states = fit_online(3, 1e-9, 0.02, X, Y, 100)
    weights = 0.98 ** np.minimum(np.arange(400)[::-1], 300)
    expected = xc.RidgeReadout(1e-9).fit(states, Y, weights).predict(states)
    np.testing.assert_allclose(states @ coefficients.T + intercepts, expected, atol=1e-3)


def test_forgetting_stable_on_constant_input():
    X = np.vstack([np.random.default_rng(0).normal(size=(100, 1)), np.ones((30_000, 1))])
    Y = np.random.default_rng(1).normal(size=(len(X), 2))
    readout, _ = fit_online(3, 1e-3, 0.1, X, Y, 100)
    assert np.abs(readout.coefficients).max() < 1
