import io

import numpy as np
import pandas as pd
import pytest

import xorcube as xc

HISTORY = np.arange(200.0).reshape(100, 2)
FORECAST = np.ones((10, 2))


def test_forecast_starts_after_history():
    figure = xc.plot_forecast(
        HISTORY, FORECAST, actual=2 * FORECAST, interval=(FORECAST - 1, FORECAST + 1)
    )
    history, actual, forecast = figure.axes[1].lines
    np.testing.assert_array_equal(history.get_xydata(), np.c_[50:100, HISTORY[50:, 1]])
    np.testing.assert_array_equal(forecast.get_xydata(), np.c_[100:110, FORECAST[:, 1]])
    assert actual.get_ydata().tolist() == [2] * 10
    assert len(figure.axes[1].collections) == 1


@pytest.mark.parametrize(
    ("index", "expected_start"),
    [
        (pd.date_range("2020-01-01", periods=100, freq="MS"), np.datetime64("2028-05-01")),
        (pd.period_range("2020-01", periods=100, freq="M"), np.datetime64("2028-05-01")),
        (pd.Index(range(1700, 1900, 2)), 1900),
        (pd.Index(np.arange(100) ** 2), 100),
    ],
)
def test_forecast_extends_evenly_spaced_index(index, expected_start):
    figure = xc.plot_forecast(pd.DataFrame(HISTORY, index, ["$_$", "b"]), FORECAST, title="$^$")
    assert figure.axes[0].lines[-1].get_xdata()[0] == expected_start
    assert figure.axes[0].get_ylabel() == "$_$"
    figure.savefig(io.BytesIO(), dpi=30)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"forecast": FORECAST[:, 0]}, "history has 2 channels"),
        ({"history": HISTORY.T}, "at most 12 channels"),
        ({"history": [HISTORY, HISTORY]}, "must be a single series"),
        ({"interval": (FORECAST[:3], FORECAST[:3])}, "interval has 3 steps"),
    ],
)
def test_plot_forecast_invalid_input_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        xc.plot_forecast(**{"history": HISTORY, "forecast": FORECAST} | arguments)


def test_plot_memory_curves_and_names():
    curve = xc.memory_capacity(xc.StreamReservoir(4), n_steps=500, random_state=0)
    figure = xc.plot_memory({"_a $_$": curve, 2: curve})
    np.testing.assert_array_equal(figure.axes[0].lines[1].get_ydata(), curve.recall)
    assert figure.legends[0].get_texts()[0].get_text().startswith("_a $_$: capacity")
    figure.savefig(io.BytesIO(), dpi=30)
    assert len(xc.plot_memory(curve).axes[0].lines) == 1
