"""`ESNRegressor` and its live stream."""

import pickle
import tracemalloc

import equations
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

import xorcube as xc

U, Y = xc.datasets.make_narma(1500, random_state=1)
CNN = xc.CNNRegressor([xc.Conv(16, "tanh"), xc.Conv(16)], epochs=2, batch_size=8)


def make_model(readout=None, dim=6, **params):
    reservoir = xc.StreamReservoir(dim, history_depth=2, input_scaling=0.2)
    return xc.ESNRegressor(reservoir=reservoir, readout=readout, random_state=0, **params)


def make_forecaster():
    return xc.ESNForecaster(reservoir=xc.StreamReservoir(6))


def test_default_narma_score_with_unscaled_data():
    X = 1000 + U
    y = 1e-4 * Y - 5
    model = xc.ESNRegressor(random_state=0).fit(X[:1200], y[:1200])
    assert model.score(X[1200:], y[1200:]) > 0.95
    assert r2_score(y[1200:], model.predict(X[1200:])) > 0.9  # including the warm-up


@pytest.mark.parametrize("step_count", [80, 1500])
def test_fit_equals_ridge_on_states_after_warmup(step_count):
    def concatenate_after_warmup(sequences):
        return np.concatenate([sequence[10:] for sequence in sequences])

    X = np.split(U[:step_count], [25, 45])
    y = np.split(Y[:step_count], [25, 45])
    corrupted = [np.r_[np.full(10, 1e6), targets[10:]] for targets in y]
    model = make_model(xc.RidgeReadout(1e-4), warmup=10).fit(X, corrupted)
    states = concatenate_after_warmup(model.reservoir_.transform(X))
    expected = equations.predict_ridge(states, concatenate_after_warmup(y), 1e-4, states)
    np.testing.assert_allclose(concatenate_after_warmup(model.predict(X)), expected, atol=1e-7)
    np.testing.assert_allclose(model.readout_.predict(states), expected, atol=1e-7)
    assert model.score(X, corrupted) == model.score(X, y)


def test_alpha_selected_on_consecutive_steps():
    # Smooth noise is predictable from adjacent steps, but not from an independent input.
    rng = np.random.default_rng(0)
    X = np.convolve(rng.normal(size=1100), np.hanning(101), "valid")
    y = np.convolve(rng.normal(size=1100), np.hanning(101), "valid")
    model = make_model(dim=8).fit(X[:600], y[:600])
    assert np.abs(model.predict(X)[600:] - y[:600].mean()).max() < y.std()


def test_predict_preserves_target_shape():
    from_flat = make_model().fit(U, Y).predict(U)
    from_column = make_model().fit(U[:, None], Y[:, None]).predict(U)
    np.testing.assert_array_equal(from_flat[:, None], from_column)

    targets = np.column_stack([Y, np.full(len(Y), 3.0)])
    assert make_model().fit(U, targets).predict(U)[:, 1].tolist() == [3] * len(U)

    model = make_model().fit([U, U[:99]], [targets, targets[:99]])
    assert [values.shape for values in model.predict([U[:5], U[:1]])] == [(5, 2), (1, 2)]

    model = make_model().fit(U.reshape(5, 300, 1), Y.reshape(5, 300))
    assert model.predict(np.ones((2, 7, 1))).shape == (2, 7)


def test_feedback_learns_flip_flop():
    pulses = np.random.default_rng(0).choice([-1, 0, 1], 3000, p=[0.01, 0.98, 0.01])
    pulses[[0, 2000]] = 1
    last_pulses = pulses[np.maximum.accumulate(np.where(pulses != 0, np.arange(3000), 0))]

    def compute_score(feedback):
        reservoir = xc.StreamReservoir(7, spectral_radius=0.2, input_scaling=1)
        model = xc.ESNRegressor(feedback=feedback, reservoir=reservoir, random_state=0)
        return model.fit(pulses[:2000], last_pulses[:2000]).score(pulses[2000:], last_pulses[2000:])

    assert compute_score(feedback=False) < 0.7
    assert compute_score(feedback=True) > 0.99


@pytest.mark.parametrize("readout", [None, Ridge(1e-3), CNN], ids=repr)
def test_stream_matches_predict(readout):
    model = make_model(readout).fit(U, Y)
    stream = model.stream()
    segments = [
        stream.run(U[:5]),
        [stream.step(u) for u in U[5:9]],
        pickle.loads(pickle.dumps(stream)).run(U[9:300]),
    ]
    np.testing.assert_allclose(np.concatenate(segments), model.predict(U[:300]), atol=1e-5)


@pytest.mark.parametrize("readout", [None, CNN], ids=repr)
def test_generate_matches_repeated_step(readout):
    wave = np.sin(np.arange(600) / 4)
    stream = make_model(readout).fit(wave[:-1], wave[1:]).stream()
    with pytest.raises(ValueError, match="step or run first"):
        stream.generate(3)
    expected = [stream.run(wave[:200])[-1]]
    reference_stream = stream.copy()
    for _ in range(30):
        expected.append(reference_stream.step(expected[-1]))
    np.testing.assert_array_equal(np.r_[stream.generate(20), stream.generate(10)], expected[1:])
    assert stream.n_steps == 230


def test_learning_stream_matches_partial_fit():
    model = make_model(xc.RidgeReadout(1e-5), warmup=20).fit(U[:100], Y[:100])
    original_pickle = pickle.dumps(model)
    stream = model.stream(learn=True)
    stream.run(U[100:700], Y[100:700])
    stream = pickle.loads(pickle.dumps(stream))
    for u, y in zip(U[700:], Y[700:], strict=True):
        stream.step(u, y)
    assert pickle.dumps(model) == original_pickle
    model.partial_fit(U[100:], Y[100:])
    np.testing.assert_allclose(stream.reset().run(U), model.predict(U), atol=1e-6)


def test_forgetting_adapts_to_changed_targets():
    model = make_model().fit(U, Y)
    targets = 5 - Y

    def compute_final_error(forgetting):
        predictions = model.stream(learn=True, forgetting=forgetting).run(U, targets)
        return np.abs(predictions - targets)[-300:].mean()

    assert compute_final_error(forgetting=0) > 1
    assert compute_final_error(forgetting=0.01) < 0.1


def test_cnn_online_learning_independent_of_segment_boundaries():
    model = make_model(CNN, warmup=5).fit(U[:100], U[:100])
    targets = 0.5 - U
    predictions = model.stream(learn=True).run(U[:600], targets[:600])
    stream = model.stream(learn=True)
    segments = [stream.run(U[:77], targets[:77]), stream.copy().run(U[77:99], targets[77:99])]
    np.testing.assert_array_equal(np.concatenate(segments), predictions[:99])
    assert r2_score(targets[500:600], predictions[500:]) > 0.8
    assert model.score(U, U) > 0.5  # the streams trained copies


@pytest.mark.parametrize("split_index", [30, 700])
def test_partial_fit_matches_fit(split_index):
    model = make_model(xc.RidgeReadout(1e-3), warmup=10).set_params(reservoir__standardize=False)
    X = np.split(U, [split_index])
    y = np.split(Y, [split_index])
    incremental = model.partial_fit(X[0], y[0]).partial_fit(X[1], y[1]).predict(U)
    np.testing.assert_allclose(incremental, model.fit(X, y).predict(U), atol=1e-8)


def test_partial_fit_reselects_alpha_only_for_large_batch():
    model = make_model().partial_fit(U[:30], Y[:30])
    initial_alpha = model.readout_.alpha_
    assert model.partial_fit(U[30:31], Y[30:31]).readout_.alpha_ == initial_alpha
    assert model.partial_fit(U[31:], Y[31:]).readout_.alpha_ < initial_alpha
    assert model.score(U, Y) > 0.7


@pytest.mark.parametrize("model_factory", [make_model, make_forecaster])
@pytest.mark.parametrize("sequence_count", [1, 10])
def test_fit_memory_independent_of_step_count(model_factory, sequence_count):
    def measure_peak_bytes(step_count):
        shape = (sequence_count, step_count // sequence_count)
        X = list(np.random.default_rng(0).normal(size=shape).cumsum(axis=1))
        model = model_factory()
        tracemalloc.start()
        model.fit(X, X if isinstance(model, xc.ESNRegressor) else None)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    measure_peak_bytes(10_000)  # loads the kernels
    baseline_bytes = measure_peak_bytes(10_000)
    assert measure_peak_bytes(1_000_000) < baseline_bytes + 900_000  # under 1 byte per step


def test_grid_search_over_reservoir_parameter():
    grid = {"reservoir__spectral_radius": [0, 0.9]}
    search = GridSearchCV(make_model(), grid, cv=TimeSeriesSplit(2)).fit(U, Y)
    assert search.best_estimator_.reservoir_.spectral_radius == 0.9


@pytest.mark.parametrize(
    ("params", "X", "y", "message"),
    [
        ({}, np.ones((3, 250)), Y[:250], r"\(3, 250\) and y has \(250, 1\)"),
        ({}, [U, U], [Y, Y[1:]], r"X\[1\] has shape \(1500, 1\) and y\[1\]"),
        ({}, [U, U], [0, 1], "ESNClassifier"),
        ({}, U, ["a"] * len(U), "string|number"),
        ({"warmup": 50}, [U, U[:50]], [Y, Y[:50]], "Sequence 1 has 50 steps"),
        ({"validation_fraction": 0}, U, Y, "select readout__alpha"),
        ({"readout": Ridge(), "feedback": True}, U, Y, "RidgeReadout or a CNNRegressor"),
        ({"readout": xc.CNNClassifier()}, U, Y, "must be a regressor"),
    ],
)
def test_fit_invalid_input_raises(params, X, y, message):
    with pytest.raises(ValueError, match=message):
        make_model(**params).fit(X, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.score(U, np.c_[Y, Y]), "2 targets"),
        (lambda model: model.stream().step(1, 1), "learn=True"),
        (lambda model: model.stream(forgetting=0.1), "learn=True"),
        (lambda model: model.stream(learn=True).step(1, np.nan), "y contains NaN"),
    ],
)
def test_fitted_model_invalid_input_raises(call, message):
    model = make_model().fit(U, Y)
    with pytest.raises(ValueError, match=message):
        call(model)


def test_partial_fit_unsupported_readout_raises():
    model = make_model(Ridge()).fit(U, Y)
    with pytest.raises(ValueError, match="cannot continue learning"):
        model.partial_fit(U, Y)


def test_generate_target_count_mismatch_raises():
    stream = make_model().fit(U, np.c_[Y, Y]).stream()
    with pytest.raises(ValueError, match="as many targets"):
        stream.generate(2)
