"""Times episodes, training and prediction against hypercube-wtf, through the public estimators.

Run: python benchmarks/speed.py [SEED]. The seed draws the last shape of each table.
"""

import sys
import warnings
from functools import partial

import hypercube_wtf
import numpy as np
from common import THREADS, measure_median_seconds
from recording import record_table
from sklearn.exceptions import ConvergenceWarning

import xorcube as xc

CLASS_COUNT = 10
EPOCHS = 3


def make_peer(dim, depth=4, n_steps=20, **settings):
    task = {"readout_task": "classification", "readout_num_outputs": CLASS_COUNT}
    return hypercube_wtf.WTF(
        dim,
        T=n_steps,
        history_depth=depth,
        spectral_radius=0.4,
        leak_rate=0.5,
        input_scaling=0.005,
        bias_scaling=0,
        collect_threads=THREADS,
        readout_activation="none",
        readout_epochs=EPOCHS,
        readout_batch_size=64,
        readout_num_threads=THREADS,
        readout_restore_best_epoch=False,
        **task | settings,
    )


def make_reservoir(depth=4, n_steps=20):
    published = xc.recipe("published-study").reservoir
    return published.set_params(history_depth=depth, n_steps=n_steps, n_jobs=THREADS)


def make_readout():
    published = xc.recipe("published-study").readout
    return published.set_params(epochs=EPOCHS, validation_fraction=0, n_jobs=THREADS)


def make_data(n_rows, dim):
    X = np.random.default_rng(0).uniform(-1, 1, (n_rows, 1 << dim)).astype(np.float32)
    return X, np.arange(n_rows) % CLASS_COUNT


def compare_throughput(n_samples, peer_call, call):
    peer_seconds, seconds = measure_median_seconds(peer_call, call, min_round_seconds=0.25)
    rates = f"{n_samples / peer_seconds:,.0f}", f"{n_samples / seconds:,.0f}"
    return *rates, f"{peer_seconds / seconds:.1f}x"


def time_episodes(dim, depth, n_steps, n_rows=None):
    n_rows = n_rows or max(64, (1 << 27) // (n_steps * (depth + 1) << dim))
    X, y = make_data(n_rows, dim)
    peer = make_peer(dim, depth, n_steps)

    def collect_episodes():
        peer.clear_collected()
        peer.collect_episodes(X, y)

    reservoir = make_reservoir(depth, n_steps).fit(X)
    cells = compare_throughput(n_rows, collect_episodes, lambda: reservoir.transform(X))
    return dim, depth, n_steps, f"{n_rows:,}", *cells


def time_training(dim, n_rows=None):
    n_rows = n_rows or max(512, (1 << 22) >> dim)
    X, y = make_data(n_rows, dim)
    peer = make_peer(dim, 1, bypass_reservoir=True)
    peer.collect_episodes(X, y)
    cells = compare_throughput(EPOCHS * n_rows, peer.train, lambda: make_readout().fit(X, y))
    return dim, f"{n_rows:,}", *cells


def time_single_prediction(dim, depth, n_steps):
    X, y = make_data(64, dim)
    peer = make_peer(dim, depth, n_steps).fit(X, y)
    model = xc.CubeClassifier(
        packer="passthrough", reservoir=make_reservoir(depth, n_steps), readout=make_readout()
    ).fit(X, y)
    peer_seconds, seconds = measure_median_seconds(
        lambda: peer.predict_class(X[0]), lambda: model.predict(X[:1])
    )
    cells = f"{peer_seconds * 1e6:,.0f}", f"{seconds * 1e6:,.0f}", f"{peer_seconds / seconds:.1f}x"
    return dim, depth, n_steps, *cells


def main(seed=0):
    warnings.simplefilter("ignore", ConvergenceWarning)  # the labels are random
    rng = np.random.default_rng(int(seed))
    random_shape = rng.integers((6, 1, 5), (13, 17, 60)).tolist()
    columns = ["hypercube-wtf", "xorcube", "Ratio"]
    record = partial(record_table, packages=["hypercube-wtf"])

    shapes = [(10, 4, 20), (10, 4, 20, 100), (10, 16, 20), (6, 1, 20), (13, 4, 20), (14, 1, 20)]
    rows = [time_episodes(*shape) for shape in [*shapes, random_shape]]
    record("episodes", ["dim", "History", "Steps", "Rows", *columns], rows)

    shapes = [(10,), (10, 500), (6,), (13,), (random_shape[0], 1001)]
    record("study-training", ["dim", "Rows", *columns], [time_training(*shape) for shape in shapes])

    shapes = [(10, 4, 20), (6, 1, 20), (14, 1, 20), random_shape]
    rows = [time_single_prediction(*shape) for shape in shapes]
    record("study-prediction", ["dim", "History", "Steps", *columns], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
