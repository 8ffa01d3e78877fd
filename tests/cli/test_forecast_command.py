from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import run_cli, run_cli_csv, run_cli_expect_error, run_cli_json

STEPS = np.arange(132)
WAVE = 100 + 10 * np.sin(2 * np.pi * STEPS / 12)
MONTHS = pd.date_range("2010-01-31", periods=len(STEPS), freq="ME")
SALES = pd.DataFrame({"month": MONTHS, "sales": WAVE})


def test_forecast_dates_interval_plot_and_model():
    SALES[:120].to_csv("sales.csv", index=False)
    options = "--horizon", 12, "--interval", 0.9
    actual = run_cli_csv("forecast", "sales.csv", *options, "--plot", "sales.png", "--save", "m")
    assert list(actual) == ["month", "sales", "sales_lower", "sales_upper"]
    assert actual.month.tolist() == MONTHS[120:].strftime("%Y-%m-%d").tolist()
    np.testing.assert_allclose(actual.sales, WAVE[120:], atol=0.5)
    assert (actual.sales_lower <= actual.sales).all()
    assert Path("sales.png").read_bytes().startswith(b"\x89PNG")

    pd.testing.assert_frame_equal(
        run_cli_csv("forecast", "sales.csv", *options, "--model", "m"), actual
    )
    SALES[:123].to_csv("later.csv", index=False)
    [record] = run_cli_json("forecast", "later.csv", "--horizon", 1, "--model", "m")
    assert record == {"month": "2020-04-30", "sales": pytest.approx(WAVE[123], abs=0.5)}
    SALES[::2].to_csv("sparse.csv", index=False)
    assert "hours apart" in run_cli_expect_error(
        "forecast", "sparse.csv", "--horizon", 1, "--model", "m"
    )


def test_forecast_array_has_no_dates():
    np.save("wave.npy", WAVE)
    run_cli("forecast", "wave.npy", "--horizon", 3, "-o", "future.csv")
    assert pd.read_csv("future.csv").shape == (3, 1)


def test_forecast_known_inputs():
    price = np.random.default_rng(0).normal(size=len(STEPS))
    sales = WAVE - 8 * price
    SALES.assign(price=price, sales=np.where(STEPS < 128, sales, np.nan)).to_csv(
        "s.csv", index=False
    )
    actual = run_cli_csv("forecast", "s.csv", "--horizon", 4, "--known", "price")
    np.testing.assert_allclose(actual.sales, sales[128:], atol=2)
    assert "there are 4" in run_cli_expect_error(
        "forecast", "s.csv", "--horizon", 5, "--known", "price"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "sales.csv"], "is an input"),
        (["--interval", 90], "between 0 and 1"),
        (["--plot", "sales.txt"], ".png"),
        (["--target", "price"], "no column named price"),
    ],
)
def test_forecast_error_is_one_line(options, message):
    SALES.to_csv("sales.csv", index=False)
    assert message in run_cli_expect_error("forecast", "sales.csv", "--horizon", 2, *options)


@pytest.mark.parametrize("file", ["wave.npy", "wave.csv"])
def test_stored_model_accepts_unnamed_series(file):
    np.save("wave.npy", WAVE)
    np.savetxt("wave.csv", WAVE)
    first = run_cli_json("forecast", file, "--horizon", 3, "--save", "m")
    assert run_cli_json("forecast", file, "--horizon", 3, "--model", "m") == first


def test_stored_model_target_order():
    pd.DataFrame({"a": WAVE, "b": -WAVE[::-1]}).to_csv("two.csv", index=False)
    options = "forecast", "two.csv", "--horizon", 3, "--target"
    first = run_cli_json(*options, "a,b", "--save", "m")
    assert run_cli_json(*options, "B,a", "--model", "m") == first


def test_empty_line_is_reported():
    pd.DataFrame({"x": np.where(STEPS == 40, np.nan, WAVE)}).to_csv("x.csv", index=False)
    assert "empty lines, from line 42" in run_cli("forecast", "x.csv", "--horizon", 1).stderr


def test_calendar_season_in_short_series():
    year = np.random.default_rng(0).normal(100, 10, 12)
    sales = np.tile(year, 11) + np.random.default_rng(1).normal(size=132)
    SALES.assign(sales=sales)[:24].to_csv("s.csv", index=False)
    assert "With lags 1, 12," in run_cli("forecast", "s.csv", "--horizon", 12, "-o", "f.csv").stderr
    assert np.abs(pd.read_csv("f.csv").sales - year).mean() < year.std() / 2
    assert "With lags 1, 3," in run_cli("forecast", "s.csv", "--horizon", 1, "--lags", "1,3").stderr


def test_stacked_series_raise():
    pd.DataFrame({"sales": WAVE, "year": 2000 + STEPS % 22}).to_csv("s.csv", index=False)
    assert "holds one series" in run_cli_expect_error(
        "forecast", "s.csv", "--horizon", 1, "-t", "sales"
    )
