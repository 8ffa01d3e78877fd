"""Short or irregular series give plausible forecasts, and sustained trends still continue."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xorcube as xc

JUMP = np.array([0] * 34 + [3, 20], float)


@pytest.fixture(scope="module")
def jump_model():
    return xc.ESNForecaster(random_state=0).fit(JUMP)


def test_final_jump_is_not_compounded(jump_model):
    forecast = jump_model.forecast(12)
    lower, upper = jump_model.forecast_interval(12)
    assert ((lower >= 0) & (lower <= forecast) & (forecast <= upper)).all()
    assert forecast.max() < 100
    assert upper.max() < 1000
    np.testing.assert_allclose(jump_model.forecast(12, JUMP), forecast)
    np.testing.assert_allclose(jump_model.stream().forecast(12), forecast)


def test_one_step_forecasts_are_bounded(jump_model):
    values = np.array([60.0, 25, 900, 30])
    expected = jump_model.predict(np.append(JUMP, values))[-4:]
    assert expected[0] < 100
    stream = jump_model.stream()
    np.testing.assert_allclose([stream.step(value) for value in values], expected, atol=1e-3)
    np.testing.assert_allclose(jump_model.stream().run(values), expected, atol=1e-3)


@settings(max_examples=15)
@given(
    st.integers(12, 60),
    st.sampled_from([0, 1, 1e-6, -5]),
    st.lists(st.integers(-20, 500), min_size=1, max_size=4),
)
def test_forecast_after_irregular_end_stays_near_observed_range(length, level, tail):
    series = np.array([level] * length + tail, float)
    forecast = xc.ESNForecaster(random_state=0).fit(series).forecast(12)
    assert np.abs(forecast - series[-1]).max() <= 4 * np.ptp(series) + 1e-6


@pytest.mark.parametrize(
    "series",
    [3.0 * np.arange(100), 100 * 1.1 ** np.arange(100), 5 - 2.0 * np.arange(100)],
    ids=["linear", "exponential", "falling"],
)
def test_sustained_trend_extrapolation_longer_than_series(series):
    forecast = xc.ESNForecaster(random_state=0).fit(series[:30]).forecast(70)
    np.testing.assert_allclose(forecast, series[30:], rtol=0.01)


def test_growth_after_flat_start_continues():
    series = 10 * 1.1 ** np.arange(-30, 54).clip(0)
    series *= 1 + 0.02 * np.random.default_rng(0).normal(size=len(series))
    forecast = xc.ESNForecaster(random_state=0).fit(series[:60]).forecast(24)
    np.testing.assert_allclose(forecast, series[60:], rtol=0.25)


def test_bounds_follow_history_and_stream_to_larger_scale():
    steps = np.arange(144)
    series = 1.01**steps * (10 + 8 * np.sin(steps * np.pi / 6))
    model = xc.ESNForecaster(log=True, difference=True, random_state=0).fit(series[:120])
    stream = model.stream().reset()
    stream.run(1000 * series[:130])
    for forecast in model.forecast(14, 1000 * series[:130]), stream.forecast(14):
        np.testing.assert_allclose(forecast, 1000 * series[130:], rtol=0.05)
