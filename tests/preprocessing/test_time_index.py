import numpy as np
import pandas as pd
import pytest

import xorcube as xc
from xorcube.preprocessing.time_index import check_time_index, infer_step_hours


def make_series(frequency, **parameters):
    index = pd.date_range("2024-01-01", periods=100, freq=frequency, **parameters)
    return pd.Series(np.sin(np.arange(100) / 3), index)


@pytest.mark.parametrize("tz", [None, "Europe/Paris"])
@pytest.mark.parametrize(
    ("frequency", "expected"),
    [("15min", 0.25), ("D", 24), ("B", 24), ("W", 168), ("ME", 730.5), ("QS", 3 * 730.5)],
)
def test_infer_step_hours_despite_missing_steps(frequency, expected, tz):
    series = make_series(frequency, tz=tz)
    assert infer_step_hours(series.drop(series.index[[5, 6, 40]])) == pytest.approx(expected)


def test_infer_step_hours_input_types():
    series = make_series("MS")
    assert infer_step_hours([series[:1], series.to_period().to_frame()]) == 730.5
    for undated in series.to_numpy(), series.reset_index(drop=True), [1.0, 2.0], [[1.0]], None:
        assert infer_step_hours(undated) is None


def test_check_time_index_order():
    with pytest.raises(ValueError, match="dates of X are not oldest first"):
        check_time_index([make_series("D"), make_series("D")[::-1]], "X")


def test_forecast_rejects_history_with_other_step():
    model = xc.ESNForecaster(reservoir=xc.StreamReservoir(3)).fit(make_series("D"))
    assert model.forecast(2, make_series("B")).shape == (2,)
    with pytest.raises(ValueError, match=r"history has steps 1 hours apart.* 24 hours"):
        model.forecast(2, make_series("h"))
