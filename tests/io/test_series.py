import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xorcube.io.series import read_series
from xorcube.utils.data_log import collect_messages

ROW_COUNT = 30
VALUES = np.random.default_rng(0).normal(size=ROW_COUNT).round(2)
DAYS = pd.date_range("2024-01-20", periods=ROW_COUNT)


@pytest.fixture(scope="module")
def read_as_series(tmp_path_factory):
    def read_as_series(times, rows=slice(None), name="date"):
        path = tmp_path_factory.getbasetemp() / "series.csv"
        columns = times if isinstance(times, dict) else {name: times}
        pd.DataFrame(columns | {"load": VALUES}).iloc[rows].to_csv(path, index=False)
        return read_series(path)

    return read_as_series


@given(
    start=st.dates(pd.Timestamp("1990").date(), pd.Timestamp("2030").date()),
    step=st.sampled_from(["D", "B", "7D", "MS", "ME", "QS"]),
    date_format=st.sampled_from(
        ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%a, %B %d, %Y"]
    ),
    order=st.sampled_from([1, -1]),
)
def test_dates_continue_for_any_format_and_order(read_as_series, start, step, date_format, order):
    dates = pd.date_range(start, periods=ROW_COUNT + 5, freq=step)
    series = read_as_series(dates[:ROW_COUNT].strftime(date_format), slice(None, None, order))
    np.testing.assert_array_equal(series.values[:, 0], VALUES)
    assert (
        series.grid.format_future_times(5).tolist()
        == dates[ROW_COUNT:].strftime("%Y-%m-%d").tolist()
    )


HOURS = pd.date_range("2024-03-30 12:00", periods=ROW_COUNT, freq="h")
MONTHS = pd.period_range("2020-01", periods=ROW_COUNT, freq="M")


@pytest.mark.parametrize(
    ("times", "expected_time"),
    [
        (HOURS.strftime("%m/%d/%Y %I:%M %p"), "2024-03-31 18:00:00"),
        (HOURS.tz_localize("UTC").tz_convert("Europe/Paris"), "2024-03-31 20:00:00+02:00"),
        ({"date": HOURS.date, "time": HOURS.time}, "2024-03-31 18:00:00"),
        (MONTHS.strftime("%b %Y"), "2022-07"),
        ({"Year": MONTHS.year, "Month": MONTHS.month}, "2022-07"),
        ({"Jahr": MONTHS.year, "Monat": MONTHS.strftime("%B")}, "2022-07"),
        (
            {"year": 2000 + np.arange(ROW_COUNT) // 4, "quarter": 1 + np.arange(ROW_COUNT) % 4},
            "2007Q3",
        ),
        (
            {
                "year": 2000 + np.arange(ROW_COUNT) // 4,
                "Qtr": np.resize(["Q1", "Q2", "Q3", "Q4"], ROW_COUNT),
            },
            "2007Q3",
        ),
        (
            {"year": [2023] * 12 + [2024] * 18, "week": [*range(41, 53), *range(1, 19)]},
            "2024-05-06",
        ),
        ({"date": HOURS.date, "hour": HOURS.hour}, "2024-03-31 18:00:00"),
        ({"date": HOURS, "hour": HOURS.hour}, "2024-03-31 18:00:00"),
        ({"rok": 1990 + np.arange(ROW_COUNT)}, 2020),
        (pd.period_range("2020-01", periods=ROW_COUNT, freq="Q"), "2027Q3"),
        (45292 + np.arange(ROW_COUNT), "2024-01-31"),
        ({"year": 1990 + np.arange(ROW_COUNT)}, 2020),
        ({"t": np.arange(ROW_COUNT) / 10}, 3),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_other_time_columns_continue(read_as_series, times, expected_time, order):
    series = read_as_series(times, slice(None, None, order))
    np.testing.assert_array_equal(series.values[:, 0], VALUES)
    assert (series.names, series.grid.format_future_times(1).tolist()) == (
        ["load"],
        [expected_time],
    )


def test_skipped_date_is_interpolated(read_as_series):
    with collect_messages() as messages:
        series = read_as_series(DAYS, np.delete(np.arange(ROW_COUNT), 4))
    assert series.values[4, 0] == pytest.approx(VALUES[[3, 5]].mean())
    assert messages == ["Interpolated 1 missing value(s): 1 in load."]


@pytest.mark.parametrize(
    ("times", "rows", "message"),
    [
        (DAYS, [0, 1, 2, 2, 3], "as another row has"),
        ({"date": DAYS, "kW": [*VALUES[:-2], None, None]}, slice(None), "kW .* ends 2 step"),
        (DAYS, [0, 1, 2, 3, 25], "too many to interpolate"),
        ([*DAYS[:-1].strftime("%F"), "2024-02-31"], slice(None), "Line 31 .* not a date"),
    ],
)
def test_invalid_time_index_raises(read_as_series, times, rows, message):
    with pytest.raises(ValueError, match=message):
        read_as_series(times, rows)
