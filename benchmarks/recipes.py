"""Named recipes on MNIST: test accuracy over seeds, and the time of a fit.

Run: python benchmarks/recipes.py MNIST. MNIST is "mnist" or a directory of IDX files.
"""

import sys
from functools import partial

import numpy as np
from common import THREADS, format_mean_and_range, time_once
from recording import record_table

import xorcube as xc

PUBLISHED_ACCURACIES = {"published-two-layer": "98.07, at its best epoch", "quick": "", "best": ""}
SEED_COUNT = 3


def measure_recipe(name, X, y, test):
    scores = []
    seconds = []
    for seed in range(SEED_COUNT):
        model = xc.recipe(name, random_state=seed, n_jobs=THREADS)
        seconds.append(time_once(partial(model.fit, X, y)))
        scores.append(100 * model.score(*test))
        print(f"{name}, seed {seed}: {scores[-1]:.2f}% in {seconds[-1]:.0f} s", file=sys.stderr)
    network = model.readout_
    accuracy = format_mean_and_range(scores, ".2f")
    cells = accuracy, PUBLISHED_ACCURACIES[name], f"{np.max(seconds):.0f}"
    return f"`{name}`", f"{network.n_weights_:,}", network.epochs, *cells


def main(mnist):
    data = xc.datasets.load(mnist)
    rows = [measure_recipe(name, *data) for name in PUBLISHED_ACCURACIES]
    header = ["Recipe", "Parameters", "Epochs", "Test accuracy", "Published", "Maximum seconds"]
    record_table("recipes", header, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
