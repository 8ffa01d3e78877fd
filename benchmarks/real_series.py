"""Evaluates the default models on real sequences.

Run: python benchmarks/real_series.py
"""

import numpy as np
from aeon.datasets import load_japanese_vowels
from common import format_mean_and_range
from recording import record_table
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.datasets import co2, sunspots
from statsmodels.tsa.ar_model import ar_select_order

import xorcube as xc

SEEDS = range(5)


def summarize_sequences(sequences):
    return [
        np.r_[sequence.mean(0), sequence.std(0), sequence[0], sequence[-1]]
        for sequence in sequences
    ]


def load_vowels(split):
    sequences, labels = load_japanese_vowels(split)
    return [sequence.T for sequence in sequences], labels


def evaluate_vowels():
    X, y = load_vowels("train")
    X_test, y_test = load_vowels("test")
    scores = [
        100 * xc.ESNClassifier(random_state=seed).fit(X, y).score(X_test, y_test) for seed in SEEDS
    ]
    baseline = make_pipeline(StandardScaler(), LogisticRegression()).fit(summarize_sequences(X), y)
    baseline_score = 100 * baseline.score(summarize_sequences(X_test), y_test)
    return format_mean_and_range(scores, ".1f"), f"{baseline_score:.1f}"


def forecast_autoregression(history, horizon, season_length, is_differenced):
    """Select the order by AIC, up to `2 * season_length + 1`."""
    values = np.diff(history) if is_differenced else history
    forecast = (
        ar_select_order(values, 2 * season_length + 1, ic="aic").model.fit().forecast(horizon)
    )
    return history[-1] + forecast.cumsum() if is_differenced else forecast


def evaluate_rolling_origin(name, series, season_length, horizon, n_origins, is_trending):
    """Refit every model at each of `n_origins` origins in the last 30% of the series."""
    origins = np.linspace(0.7 * len(series), len(series) - horizon, n_origins).astype(int)
    histories = [series[:origin] for origin in origins]
    actual = np.array([series[origin : origin + horizon] for origin in origins])

    def compute_rmse(forecasts):
        return np.sqrt(np.mean(np.square(np.array(forecasts) - actual)))

    errors = []
    coverages = []
    for seed in SEEDS:
        models = [xc.ESNForecaster(random_state=seed).fit(history) for history in histories]
        errors.append(compute_rmse([model.forecast(horizon) for model in models]))
        intervals = np.array([model.forecast_interval(horizon) for model in models])
        lower, upper = intervals.swapaxes(0, 1)
        coverages.append(np.mean((lower <= actual) & (actual <= upper)))
    baselines = (
        [np.full(horizon, history[-1]) for history in histories],
        [np.resize(history[-season_length:], horizon) for history in histories],
        [
            forecast_autoregression(history, horizon, season_length, is_trending)
            for history in histories
        ],
    )
    return [
        name,
        horizon,
        format_mean_and_range(errors, ".3g"),
        *(f"{compute_rmse(forecasts):.3g}" for forecasts in baselines),
        f"{np.mean(coverages):.0%}",
    ]


def main():
    header = ["Japanese Vowels, %", "Logistic regression on summaries, %"]
    record_table("japanese-vowels", header, [evaluate_vowels()], thread_count=None)
    yearly = sunspots.load_pandas().data["SUNACTIVITY"].to_numpy()
    weekly = co2.load_pandas().data["co2"].interpolate()
    monthly = weekly.resample("MS").mean()
    rows = [
        evaluate_rolling_origin("Sunspots, yearly", yearly, 11, 11, 20, is_trending=False),
        evaluate_rolling_origin("CO2, monthly", monthly.to_numpy(), 12, 24, 12, is_trending=True),
        evaluate_rolling_origin("CO2, weekly", weekly.to_numpy(), 52, 52, 12, is_trending=True),
    ]
    header = ["Series", "Horizon", "xorcube", "Naive", "Seasonal naive", "Autoregression"]
    record_table("real-forecasts", [*header, "In the 90% interval"], rows, thread_count=None)


if __name__ == "__main__":
    main()
