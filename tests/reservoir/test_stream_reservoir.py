import copy
import pickle

import equations
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xorcube as xc

SIGNAL = np.random.default_rng(0).normal(size=(60, 3))


def fit_reservoir(X=SIGNAL, dim=5, **params):
    return xc.StreamReservoir(dim, random_state=0, **params).fit(X)


def test_explicit_scaling_matches_reference():
    reservoir = fit_reservoir(
        history_depth=4, n_slices=2, leak_rate=0.6, input_scaling=0.3, bias_scaling=0.2
    )
    weights = reservoir.weights_
    np.testing.assert_allclose(
        reservoir.transform(SIGNAL), equations.run_stream(weights, SIGNAL, 0.6, 2), atol=3e-6
    )
    assert np.abs(weights.input).max() == pytest.approx(0.3, rel=0.1)
    assert np.abs(weights.bias).max() == pytest.approx(0.2, rel=0.1)
    assert equations.compute_spectral_radius(weights.recurrent) == pytest.approx(0.9, rel=0.01)


def test_default_scaling_invariant_to_units():
    raw = np.column_stack([1e6 + SIGNAL[:, 0], 1e-6 * SIGNAL[:, 1], np.full(60, 7.0)])
    clean = SIGNAL * [1, 1, 0]
    np.testing.assert_allclose(
        fit_reservoir(raw).transform(raw), fit_reservoir(clean).transform(clean), atol=1e-5
    )


def test_scaler_covers_rare_spike():
    spikes = np.zeros(200_000)
    spikes[123_457] = 5
    reservoir = fit_reservoir(spikes)
    assert np.abs(reservoir.transform([5.0]) - reservoir.transform([0.0])).max() > 0.3


def test_settle_starts_at_fixed_point():
    reservoir = fit_reservoir(settle=True, leak_rate=0.2, history_depth=3)
    states = reservoir.transform(np.tile(reservoir.parameters_.scaler.mean, (50, 1)))
    assert np.ptp(states, axis=0).max() < 1e-5 < np.abs(states).mean()
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(reservoir)).stream().state, reservoir.stream().state
    )


@given(st.lists(st.integers(0, 60), max_size=8), st.integers(2, 6))
def test_run_and_step_match_transform(split_indices, dim):
    reservoir = fit_reservoir(dim=dim, history_depth=4, n_slices=4)
    stream = reservoir.stream()
    states = []
    for chunk in np.split(SIGNAL, sorted(set(split_indices) - {0, 60})):
        if len(chunk) % 2:
            states.extend(map(stream.step, chunk))
        else:
            states.extend(stream.run(chunk))
        if len(chunk) % 3:
            stream = pickle.loads(pickle.dumps(stream))
    np.testing.assert_array_equal(states, reservoir.transform(SIGNAL))
    np.testing.assert_array_equal(stream.state, states[-1])
    assert stream.n_steps == 60


@pytest.mark.parametrize("copy_stream", [copy.copy, copy.deepcopy, lambda stream: stream.copy()])
def test_stream_copy_is_independent_and_resettable(copy_stream):
    reservoir = fit_reservoir()
    stream = reservoir.stream()
    expected = reservoir.transform(SIGNAL)
    stream.step(SIGNAL[0])
    copied = copy_stream(stream)
    copied.step(SIGNAL[9])
    np.testing.assert_array_equal(stream.step(SIGNAL[1]), expected[1])
    np.testing.assert_array_equal(copied.reset().step(SIGNAL[0]), expected[0])


def test_stream_unaffected_by_refit():
    reservoir = fit_reservoir()
    stream = reservoir.stream()
    expected = reservoir.transform(SIGNAL)
    reservoir.fit(SIGNAL[:, 0])
    np.testing.assert_array_equal(stream.run(SIGNAL), expected)


@pytest.mark.parametrize(
    ("method", "sample", "message"),
    [
        ("step", [1, np.nan, 0], "NaN at row 0, column 1"),
        ("step", [1, 0], "2 features, but StreamReservoir is expecting 3"),
        ("step", np.ones((2, 3)), "call run"),
        ("step", ["a", "b", "c"], "string|numbers"),
        ("step", None, "must be a sequence of numbers"),
        ("run", np.vstack([SIGNAL, [0, 0, np.inf]]), "infinity at row 60, column 2"),
        ("run", [SIGNAL, SIGNAL], "one sequence"),
    ],
)
def test_invalid_input_preserves_stream_state(method, sample, message):
    stream = fit_reservoir().stream()
    expected = stream.run(SIGNAL)[-1]
    with pytest.raises(ValueError, match=message):
        getattr(stream, method)(sample)
    np.testing.assert_array_equal(stream.state, expected)
    assert stream.n_steps == 60


def test_step_checks_feature_names():
    frame = pd.DataFrame(SIGNAL, columns=list("abc"))
    reservoir = fit_reservoir(frame)
    np.testing.assert_array_equal(
        reservoir.stream().step(frame.iloc[0]), reservoir.transform(frame)[0]
    )
    with pytest.raises(ValueError, match="same order"):
        reservoir.stream().step(frame.iloc[0, ::-1])


def test_transform_multiple_sequences():
    reservoir = fit_reservoir([SIGNAL[:7], SIGNAL[7:]], n_jobs=2)
    short, long = reservoir.transform([SIGNAL[:7], SIGNAL])
    np.testing.assert_array_equal(long, reservoir.transform(SIGNAL))
    np.testing.assert_array_equal(short, long[:7])
    assert reservoir.transform(SIGNAL.reshape(6, 10, 3)).shape == (6, 10, 32)
