"""The episode kernel against the reference implementation."""

import equations
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xorcube.backends.numba.backend import NUMBA_BACKEND
from xorcube.backends.numba.delay_line import pack_vertices, pad_axes, unpack_vertices
from xorcube.core.episodes import EpisodeParameters, EpisodeWeights


def draw_weights(dim, depth, rng, gain=1.0):
    shapes = (depth, dim, 1 << dim), (dim, 1 << dim), (1 << dim,), (depth, 1 << dim)
    limits = gain / np.sqrt(dim * depth), 0.5, 0.3, 0.5
    pairs = zip(limits, shapes, strict=True)
    return EpisodeWeights(
        *(rng.uniform(-limit, limit, shape).astype(np.float32) for limit, shape in pairs)
    )


def draw_weights_without_bias(gain):
    weights = draw_weights(5, 2, np.random.default_rng(0), gain)
    return weights._replace(bias=np.zeros(32, np.float32))


def run_episodes(parameters, fields, n_jobs=1):
    executor = NUMBA_BACKEND.get_episode_executor(parameters)
    return executor.run_episodes(NUMBA_BACKEND.to_device(fields), n_jobs)


def check_features(dim, depth, n_steps, n_slices, leak_rate, n_samples, width):
    rng = np.random.default_rng(n_steps)
    weights = draw_weights(dim, depth, rng)
    fields = rng.standard_normal((n_samples, width), np.float32)
    parameters = EpisodeParameters(weights, leak_rate, n_steps, n_slices)
    features = run_episodes(parameters, fields, n_jobs=2)
    expected = equations.run_episodes(weights, fields, leak_rate, n_steps, n_slices)
    np.testing.assert_allclose(features, expected, atol=3e-6)
    np.testing.assert_array_equal(run_episodes(parameters, fields[-1:]), features[-1:])


@given(st.data(), st.integers(2, 8), st.integers(1, 9), st.integers(1, 70), st.floats(0.05, 1))
def test_features_match_reference(data, dim, depth, n_steps, leak_rate):
    n_slices = 1 << data.draw(st.integers(0, depth.bit_length() - 1))
    n_samples = data.draw(st.integers(1, 19))
    width = data.draw(st.integers(1, 1 << dim))
    check_features(dim, depth, n_steps, n_slices, leak_rate, n_samples, width)


@pytest.mark.parametrize(("dim", "depth", "n_steps", "n_samples"), [(13, 4, 20, 5), (20, 1, 2, 1)])
def test_large_dim(dim, depth, n_steps, n_samples):
    check_features(dim, depth, n_steps, 1, 0.5, n_samples, (1 << dim) - 3)


def test_extreme_inputs_saturate():
    parameters = EpisodeParameters(draw_weights_without_bias(gain=1.0), 1.0, 3, 1)
    fields = np.random.default_rng(1).uniform(-1e30, 1e30, (9, 32))
    np.testing.assert_allclose(np.abs(run_episodes(parameters, fields)), 1, atol=1e-6)


def test_decaying_state_flushes_to_zero():
    weights = draw_weights_without_bias(gain=0.1)
    for n_steps in range(10, 120, 5):
        parameters = EpisodeParameters(weights, 1.0, n_steps, 1)
        features = np.abs(run_episodes(parameters, np.zeros((1, 32))))
        assert ((features == 0) | (features > 1e-19)).all()
    assert not features.any()


@pytest.mark.parametrize("dim", [2, 6])
def test_weight_packing_round_trip(dim):
    weights = draw_weights(dim, 3, np.random.default_rng(0))
    for array in weights:
        np.testing.assert_array_equal(unpack_vertices(pack_vertices(array), dim), array)
    np.testing.assert_array_equal(pad_axes(weights.recurrent)[:, :dim], weights.recurrent)
