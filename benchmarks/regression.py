"""Compares `CubeRegressor()` with scaled ridge regression, and runs the published sine task.

Run: python benchmarks/regression.py
"""

from functools import partial

import numpy as np
from common import THREADS, format_mean_and_range
from recording import record_table
from sklearn import datasets
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xorcube as xc

TABLE_SEEDS = range(5)
SINE_SEEDS = range(3)


def evaluate_table(name, X, y):
    def compute_r2(model):
        return cross_val_score(model, X, y, error_score="raise").mean()

    scores = [
        compute_r2(xc.CubeRegressor(random_state=seed, n_jobs=THREADS)) for seed in TABLE_SEEDS
    ]
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 4, 15)))
    return name, format_mean_and_range(scores, ".3f"), f"{compute_r2(ridge):.3f}"


def evaluate_sine(name, make_model):
    errors = []
    for seed in SINE_SEEDS:
        X, y, test = xc.datasets.make_sine(random_state=seed)
        errors.append(1 - make_model(seed).fit(X, y).score(*test))
    return name, format_mean_and_range(errors, ".1e")


def make_sine_network(seed, **settings):
    return xc.recipe("published-sine", random_state=seed, n_jobs=THREADS, **settings)


def main():
    rng = np.random.default_rng(0)
    skewed = rng.lognormal(size=(1000, 6))
    rows = [
        evaluate_table("diabetes, raw", *datasets.load_diabetes(return_X_y=True, scaled=False)),
        evaluate_table(
            "friedman1, 1,000 rows", *datasets.make_friedman1(1000, noise=1, random_state=0)
        ),
        evaluate_table(
            "friedman1, 20,000 rows", *datasets.make_friedman1(20000, noise=1, random_state=0)
        ),
        evaluate_table("a sum of 6 log-normal columns", skewed, skewed.sum(axis=1)),
    ]
    record_table("regression", ["Data", "CubeRegressor()", "Ridge"], rows, thread_count=None)
    rows = [
        evaluate_sine("The CNN, by the published recipe", make_sine_network),
        evaluate_sine("The CNN, with refit_head=True", partial(make_sine_network, refit_head=True)),
        evaluate_sine("RidgeReadout() on the raw states", lambda seed: xc.RidgeReadout()),
    ]
    record_table("sine", ["Model", "1 - R²"], rows, thread_count=None)


if __name__ == "__main__":
    main()
