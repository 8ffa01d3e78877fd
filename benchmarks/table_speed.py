"""Times the ridge's penalty search against RidgeCV, and one row's prediction against LightGBM.

Run: python benchmarks/table_speed.py
"""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from common import THREADS, measure_median_seconds, time_once
from recording import record_table
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import RidgeCV

import xorcube as xc

# (n_rows, dim). The dimensions are those of the default table model.
RIDGE_SHAPES = [(2000, 12), (4000, 11), (8000, 11)]
RIDGE_CV_ALPHAS = np.logspace(-4, 5, 19)
# (n_rows, n_columns, n_classes). The default readout of the last one is a CNN.
TABLE_SHAPES = [(500, 12, 2), (4000, 30, 5), (20_000, 20, 2)]


def make_reservoir_features(n_rows, dim):
    X, y = make_friedman1(n_rows, noise=1, random_state=0)
    fields = xc.TablePacker(dim, random_state=0).fit_transform(X)
    return xc.ReservoirEncoder(input_scaling=0.4, random_state=0).fit_transform(fields), y


def time_penalty_search(n_rows, dim):
    X, y = make_reservoir_features(n_rows, dim)
    search = xc.RidgeReadout()
    solve = xc.RidgeReadout(1.0)
    search_seconds, solve_seconds = measure_median_seconds(
        partial(search.fit, X, y), partial(solve.fit, X, y), max_repeated_seconds=5
    )
    peer = RidgeCV(RIDGE_CV_ALPHAS).fit(X[:100], y[:100])
    peer_seconds = time_once(partial(peer.fit, X, y))
    return [
        f"{n_rows:,}",
        f"{X.shape[1]:,}",
        *(f"{seconds:.2f}" for seconds in (search_seconds, solve_seconds, peer_seconds)),
        f"{search_seconds / solve_seconds:.1f}",
        f"{peer_seconds / search_seconds:.1f}x",
    ]


def time_single_row(n_rows, n_columns, n_classes, as_frame):
    X, y = make_classification(
        n_rows, n_columns, n_informative=8, n_classes=n_classes, random_state=0
    )
    if as_frame:
        X = pd.DataFrame(X).add_prefix("x")
    model = xc.CubeClassifier(random_state=0, n_jobs=THREADS).fit(X, y)
    booster = lightgbm.LGBMClassifier(n_jobs=THREADS, verbose=-1).fit(X, y).booster_
    seconds, peer_seconds = measure_median_seconds(
        partial(model.predict_proba, X[:1]), partial(booster.predict, X[:1]), rounds=5
    )
    return [
        f"{n_rows:,} by {n_columns}, {n_classes} classes",
        "data frame" if as_frame else "array",
        type(model.readout_).__name__,
        f"{1e6 * seconds:,.0f}",
        f"{1e6 * peer_seconds:,.0f}",
        f"{peer_seconds / seconds:.1f}x",
    ]


def main():
    rows = [time_penalty_search(*shape) for shape in RIDGE_SHAPES]
    header = ["Rows", "Features", "Search, s", "One solve, s", "RidgeCV, s", "Search / solve"]
    record_table("penalty-search", [*header, "Ratio"], rows, packages=["scikit-learn"])

    rows = [time_single_row(*shape, as_frame=False) for shape in TABLE_SHAPES]
    rows.append(time_single_row(*TABLE_SHAPES[0], as_frame=True))
    header = ["Training data", "Input", "Readout", "xorcube, µs", "LightGBM, µs", "Ratio"]
    record_table("single-row", header, rows, packages=["lightgbm"])


if __name__ == "__main__":
    main()
