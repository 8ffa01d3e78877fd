"""`ESNForecaster`: accuracy, exogenous inputs, spikes, streams, intervals and validation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xorcube as xc
from xorcube.models.forecasting.lags import select_lags

T = np.arange(500)
WAVE = np.sin(T / 4)
NOISE = np.random.default_rng(0).normal(size=(500, 2))


def make_model(**params):
    params.setdefault("reservoir", xc.StreamReservoir(6))
    return xc.ESNForecaster(random_state=0, **params)


@pytest.mark.parametrize(
    "series",
    [
        1000 + 100 * np.sin(T),
        1e9 + WAVE + 0.05 * T,
        1e-9 * np.exp(T / 100) * (3 + WAVE),
        np.column_stack([WAVE, 5 * T + np.cos(T / 4), np.full(500, 7)]),
    ],
    ids=["offset", "trend", "growth", "mixed"],
)
def test_default_forecast_accuracy(series):
    forecast = xc.ESNForecaster(random_state=0).fit(series[:450]).forecast(50)
    tolerance = 0.02 * np.diff(series[400:], axis=0).std()
    np.testing.assert_allclose(forecast, series[450:], rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "series", [np.full(20, 4.0), 3.0 * np.arange(20) - 9], ids=["constant", "line"]
)
def test_forecast_exact_for_linear_series(series):
    model = xc.ESNForecaster(random_state=0).fit(series[:12])
    np.testing.assert_allclose(model.forecast(8), series[12:], atol=1e-9)
    np.testing.assert_allclose(model.forecast_interval(8), [series[12:]] * 2, atol=1e-9)


@pytest.mark.slow
def test_lorenz_forecast_valid_for_ten_lyapunov_times():
    orbit = xc.datasets.make_lorenz(8000, random_state=0)
    model = xc.ESNForecaster(random_state=0).fit(orbit[:5000])
    origins = range(5000, 7400, 300)
    forecasts = model.forecast(552, [orbit[origin - 300 : origin] for origin in origins])
    errors = np.array(forecasts) - [orbit[origin : origin + 552] for origin in origins]
    assert np.median(np.sqrt(np.square(errors / 27).mean(axis=2)).max(axis=1)) < 0.25


def test_long_season_detected_in_noise():
    season = np.random.default_rng(1).normal(size=60)
    series = np.tile(season, 9)[:500] + 0.3 * NOISE[:, 0]
    model = xc.ESNForecaster(random_state=0).fit(series[:420])
    assert 60 in model.lags_
    assert np.abs(model.forecast(60) - season).mean() < 0.3


def test_random_walk_forecast_stays_near_last_value():
    walk = NOISE[:, 1].cumsum()
    model = xc.ESNForecaster(random_state=0).fit(walk)
    assert model.difference_.all()
    assert np.abs(model.forecast(10, walk + 1000) - walk[-1] - 1000).max() < 2


def test_select_lags_requires_significance():
    autocorrelations = np.zeros((40, 1))
    autocorrelations[::12, 0] = 0.6 ** np.arange(4)
    assert select_lags(autocorrelations, row_count=1000) == (1, 12)
    assert select_lags(autocorrelations, row_count=10) == (1,)


def test_exogenous_inputs_aligned_and_validated():
    prices = pd.DataFrame(NOISE, columns=["price", "competitor_price"])
    sales = 100 + WAVE - 3 * NOISE[:, 0]
    model = make_model(reservoir=xc.StreamReservoir(7, input_scaling=0.02))
    model.fit(sales[:450], inputs=prices[:450])
    np.testing.assert_allclose(model.forecast(20, inputs=prices[450:470]), sales[450:470], atol=0.3)
    forecast = model.forecast(20, sales[:480], inputs=prices[480:], history_inputs=prices[:480])
    np.testing.assert_allclose(forecast, sales[480:], atol=0.3)
    for arguments, message in [
        ({"inputs": prices.iloc[450:470, ::-1]}, "same order"),
        ({}, "needs inputs"),
        ({"inputs": prices[:19]}, "the 20 future steps"),
        ({"inputs": prices[:20], "history": sales}, "needs history_inputs"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.forecast(20, **arguments)


@pytest.mark.parametrize(
    "compute_effect",
    [lambda inputs: 20 * inputs, lambda inputs: 0.5 * inputs.cumsum()],
    ids=["level", "integrated"],
)
def test_constant_input_effect_on_differenced_series(compute_effect):
    is_active = np.random.default_rng(1).random(300) < 0.15
    series = compute_effect(is_active) + 0.1 * NOISE[:300, 0].cumsum() + T[:300]
    model = xc.ESNForecaster(random_state=0).fit(series, inputs=is_active)
    active = model.forecast(40, inputs=np.full(40, 1))
    inactive = model.forecast(40, inputs=np.full(40, 0))
    assert active[-1] - inactive[-1] == pytest.approx(20, abs=5)


@pytest.mark.parametrize("step", [0, 120, 197])
def test_forecast_robust_to_outlier(step):
    clean = 100 + T + 10 * np.sin(T * np.pi / 6)
    series = (clean + NOISE[:, 0])[:200].round().astype(np.int16)
    series[step] = 9999
    model = make_model(lags=[1, 12]).fit(series)
    assert model.spikes_.tolist() == [[0, step, 0]]
    assert series[step] == 9999
    np.testing.assert_allclose(model.forecast(24), clean[200:224], atol=15)
    np.testing.assert_array_equal(model.forecast(24, series), model.forecast(24))
    assert not make_model(despike=False).fit(series).spikes_.size


@pytest.mark.parametrize("case", ["periodic", "exogenous", "frequent", "level_shift"])
def test_despike_preserves_systematic_spikes(case):
    steps = np.arange(1000)
    noise = np.random.default_rng(0).normal(size=1000)
    masks = {
        "periodic": np.isin(steps, [9, 309, 609]),
        "exogenous": steps == 400,
        "frequent": np.isin(steps, range(0, 999, 37)) ^ (noise > 2),
        "level_shift": steps >= 400,
    }
    inputs = masks[case] if case == "exogenous" else None
    model = make_model().fit(noise + np.where(masks[case], 100, 0), inputs=inputs)
    assert not model.spikes_.size


def test_forecast_from_history_with_offset():
    model = make_model().fit(WAVE[:400])
    np.testing.assert_allclose(model.forecast(20, 50 + WAVE[:480]), 50 + WAVE[480:], atol=0.3)


def test_log_transform_of_counts_with_zeros():
    counts = np.exp(0.15 * T[:40] + 0.1 * NOISE[:40, 0]).round() - 1
    model = xc.ESNForecaster(random_state=0).fit(counts[:30])
    assert model.log_.all()
    assert model.forecast(10)[-1] == pytest.approx(counts[-1], rel=0.4)


def test_zero_floor_applies_to_counts_but_not_trends():
    counts = np.where(NOISE[:, 0] > 1, 20, 0)
    lower, _ = make_model().fit(counts).forecast_interval(9)
    assert lower.tolist() == [0] * 9
    assert make_model().fit(20.0 - T[:15]).forecast(9)[-1] == pytest.approx(-3)


def test_forgetting_stable_after_constant_input():
    series = 50 + 10 * WAVE + 0.1 * T + NOISE[:, 0]
    observations = np.r_[np.full(2000, series[-1]), series[-100:]]
    stream = make_model().fit(series).stream(learn=True, forgetting=0.05)
    assert np.abs(stream.run(observations) - observations).max() < 50


def test_forecast_multiple_series():
    panel = [
        level + np.sin((T + level) / 4)[:length]
        for level, length in [(0, 300), (70, 110), (-9, 500)]
    ]
    model = make_model().fit([series[:-10] for series in panel])
    np.testing.assert_allclose(model.forecast(10), [series[-10:] for series in panel], atol=0.01)
    np.testing.assert_array_equal(model.forecast(10, panel[1][:-10]), model.forecast(10)[1])


def test_column_vector_matches_flat_series():
    from_flat = make_model().fit(WAVE).forecast(9, WAVE[:, None])
    from_column = make_model().fit(WAVE[:, None]).forecast(9, WAVE)
    np.testing.assert_array_equal(from_flat[:, None], from_column)


@settings(max_examples=12)
@given(st.booleans(), st.booleans(), st.sampled_from([[1], [2, 7]]), st.integers(20, 400))
def test_forecast_stream_and_predict_consistency(difference, log, lags, split):
    series = np.exp(0.1 * NOISE + WAVE[:, None])
    inputs = NOISE[::-1, 0]
    future_inputs = inputs[split : split + 5]
    model = make_model(
        difference=difference, log=log, lags=lags, warmup=10, readout=xc.RidgeReadout(0.1)
    )
    model.fit(series[:split], inputs=inputs[:split])
    stream = model.stream()
    original_pickle = pickle.dumps(model)

    forecast = model.forecast(5, inputs=future_inputs)
    from_history = model.forecast(
        5, series[:split], inputs=future_inputs, history_inputs=inputs[:split]
    )
    np.testing.assert_array_equal(from_history, forecast)
    np.testing.assert_array_equal(stream.forecast(5, future_inputs), forecast)

    first_step = stream.step(series[split], inputs[split])
    stream = pickle.loads(pickle.dumps(stream))
    streamed = np.vstack([first_step, stream.run(series[split + 1 :], inputs[split + 1 :])])
    np.testing.assert_allclose(streamed, model.predict(series, inputs=inputs)[split:], rtol=1e-12)
    np.testing.assert_allclose(first_step.clip(0), forecast[0], rtol=1e-12)

    stream.reset().run(series[:split], inputs[:split])
    np.testing.assert_allclose(stream.forecast(5, future_inputs), forecast, rtol=1e-12)
    assert pickle.dumps(model) == original_pickle


def test_learning_stream_adapts_to_new_frequency():
    model = make_model().fit(WAVE + 0.01 * NOISE[:, 0])
    series = 3 * np.sin(T / 1.5)

    def compute_max_error(stream):
        stream.run(series[:480])
        return np.abs(stream.forecast(20) - series[480:]).max()

    assert compute_max_error(model.stream()) > 0.1
    assert compute_max_error(model.stream(learn=True, forgetting=0.02)) < 0.1


def test_forecast_with_cnn_readout():
    readout = xc.CNNRegressor([xc.Conv(8, "tanh")], epochs=60)
    model = make_model(readout=readout).fit(50 + WAVE[:450])
    np.testing.assert_allclose(model.forecast(20), 50 + WAVE[450:470], atol=0.2)
    assert model.errors_.shape[1:] == (36, 1)
    assert model.score(50 + WAVE) > 0.99


@pytest.mark.parametrize("process", ["white_noise", "random_walk"])
def test_forecast_interval_coverage(process):
    noise = np.random.default_rng(2).normal(size=6000)
    series = noise.cumsum() if process == "random_walk" else noise
    model = make_model(horizon=10).fit(series[:1500])
    origins = range(1500, 5980, 20)
    histories = [series[origin - 300 : origin] for origin in origins]
    lower, upper = model.forecast_interval(20, histories, level=0.8)
    actual = np.array([series[origin : origin + 20] for origin in origins])
    is_covered = (lower <= actual) & (actual <= upper)
    assert 0.75 < is_covered[:, :10].mean() < 0.9
    assert is_covered[:, 10:].mean() > 0.8  # extrapolated widths


def test_transposed_series_warns():
    with pytest.warns(UserWarning, match="10 steps of 100 channels") as caught:
        make_model().fit(NOISE.reshape(10, 100))
    assert caught[0].filename == __file__


def test_short_history_warns():
    series = np.tile(NOISE[:50, 0], 10)
    model = make_model(lags=[1, 50]).fit(series)
    with pytest.warns(UserWarning, match="history of 20 steps is too short") as caught:
        model.forecast(3, series[:20])
    assert caught[0].filename == __file__
    np.testing.assert_allclose(model.forecast(3, series[:90]), series[90:93], atol=0.01)


@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({}, WAVE[:5], "too short to forecast"),
        ({}, NOISE.T, r"\(2, 500\). A series must have shape \(n_steps, n_channels\)"),
        ({"log": True}, WAVE, "not all positive"),
        ({"difference": [True]}, NOISE, "1 values, but X has 2"),
        ({"lags": 12}, WAVE, r"such as \[1, 12\]"),
        ({"lags": [0]}, WAVE, "from 1 to 499"),
        ({"horizon": 0}, WAVE, "horizon"),
    ],
)
def test_fit_invalid_input_raises(params, X, message):
    with pytest.raises(ValueError, match=message):
        make_model(**params).fit(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit(WAVE, WAVE), "inputs="),
        (lambda model: model.predict(5), r"use forecast\(5\)"),
        (lambda model: model.forecast_interval(5, 0.8), "level=0.8"),
        (lambda model: model.forecast(2.5), "horizon"),
        (lambda model: model.forecast(10**13), "limit"),
        (lambda model: model.forecast(2, NOISE), r"history has shape \(500, 2\)"),
        (lambda model: model.forecast(2, inputs=[1, 2]), "without known inputs"),
        (lambda model: model.forecast_interval(2, level=90), "level"),
        (lambda model: model.stream().reset().forecast(2), "at least one observation"),
    ],
)
def test_fitted_model_invalid_input_raises(call, message):
    model = make_model().fit(WAVE)
    with pytest.raises(ValueError, match=message):
        call(model)


def test_log_model_nonpositive_observation_raises():
    model = make_model(log=True).fit(2 + WAVE)
    with pytest.raises(ValueError, match="history is not all positive"):
        model.forecast(2, WAVE)
    with pytest.raises(ValueError, match="not all positive"):
        model.stream().step(0)


def test_forecast_interval_without_backtest_raises():
    model = make_model(validation_fraction=0, readout=xc.RidgeReadout(1)).fit(WAVE)
    with pytest.raises(ValueError, match="validation_fraction above 0"):
        model.forecast_interval(2)


def test_descending_time_index_raises():
    series = pd.Series(np.sin(np.arange(60.0)), pd.date_range("2020-01-01", periods=60))
    with pytest.raises(ValueError, match="not oldest first"):
        xc.ESNForecaster().fit(series[::-1])
