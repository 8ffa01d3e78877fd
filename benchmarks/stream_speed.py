"""Times streams against hypercube-esn and ReservoirPy.

Run: python benchmarks/stream_speed.py [SEED]. The seed draws the last shape of two tables.
"""

import sys
from functools import partial

import hypercube_esn
import numpy as np
from common import THREADS, measure_median_seconds, measure_peak_mib
from recording import record_table
from reservoirpy.nodes import Reservoir, Ridge

import xorcube as xc

ALPHA = 1e-6


def make_sparse_reservoir(dim, seed):
    """Return a ReservoirPy reservoir with the cube's unit and edge counts, and dense input."""
    n_units = 1 << dim
    return Reservoir(
        n_units, sr=0.9, rc_connectivity=dim / n_units, input_connectivity=1.0, seed=seed
    )


def make_sparse_forecaster(dim, seed):
    return make_sparse_reservoir(dim, seed) >> Ridge(ALPHA)


def run_closed_loop(peer, value, n_steps):
    for _ in range(n_steps):
        value = peer(value)


def make_normalized_lorenz(n_steps, random_state):
    return (xc.datasets.make_lorenz(n_steps, random_state=random_state) - [0, 0, 25]) / 27


def time_transform(dim, depth, n_channels):
    """Each library records every state of one stream, on one thread."""
    n_steps = min(max((1 << 22) // (depth << dim), 200), 5000)
    X = np.random.default_rng(0).uniform(-1, 1, (n_steps, n_channels))
    reservoir = xc.StreamReservoir(dim, history_depth=depth, random_state=0).fit(X)
    peer = hypercube_esn.ESN(dim=dim, history_depth=depth, num_inputs=n_channels)
    calls = [
        partial(reservoir.transform, X),
        partial(peer.reservoir_run, X.astype(np.float32), clear_recorded=True),
    ]
    if depth == 1:  # ReservoirPy has no history
        calls.append(partial(make_sparse_reservoir(dim, 0).run, X))
    seconds, *peer_timings = measure_median_seconds(*calls)
    speedups = ["", ""]
    for index, peer_seconds in enumerate(peer_timings):
        speedups[index] = f"{peer_seconds / seconds:.1f}x"
    return dim, depth, n_channels, f"{n_steps:,}", f"{1e6 * seconds / n_steps:.2f}", *speedups


def time_live_step(dim, depth):
    """Time one step with its prediction. The CNN readout matches the peer's."""
    signal = np.random.default_rng(0).uniform(-1, 1, 64).astype(np.float32)
    sample = signal[:1]

    def fit_model(readout):
        reservoir = xc.StreamReservoir(dim, history_depth=depth)
        model = xc.ESNRegressor(reservoir=reservoir, readout=readout, random_state=0)
        return model.fit(signal, signal)

    ridge = fit_model(xc.RidgeReadout(ALPHA))
    cnn = fit_model(xc.CNNRegressor([xc.Conv(16, "tanh"), xc.Pool()], epochs=1))
    online_stream = ridge.stream(learn=True)
    online_stream.run(signal, signal)
    peer = hypercube_esn.ESN(dim=dim, history_depth=depth)
    *timings, peer_seconds, online_seconds = measure_median_seconds(
        partial(ridge.stream().step, sample),
        partial(cnn.stream().step, sample),
        lambda: (peer.reservoir_step(sample), peer.predict()),
        partial(online_stream.step, sample, sample),
    )
    cells = [f"{1e6 * seconds:.1f} ({peer_seconds / seconds:.1f}x)" for seconds in timings]
    return dim, depth, *cells, f"{1e6 * peer_seconds:.1f}", f"{1e6 * online_seconds:,.0f}"


def time_fit_and_forecast(dim, n_steps):
    """Time weight initialization, a fit to Lorenz-63 and a forecast of 1,000 steps."""
    orbit = make_normalized_lorenz(n_steps, 0)

    def run_peer():
        peer = make_sparse_forecaster(dim, 0)
        peer.fit(orbit[:-1], orbit[1:], warmup=200)
        run_closed_loop(peer, orbit[-1], 1000)

    def run_model(alpha, validation_fraction):
        model = xc.ESNForecaster(
            reservoir=xc.StreamReservoir(dim),
            readout=xc.RidgeReadout(alpha),
            validation_fraction=validation_fraction,
            random_state=0,
            n_jobs=THREADS,
        )
        return model.fit(orbit).forecast(1000)

    peer_seconds, *timings = measure_median_seconds(
        run_peer,
        partial(run_model, alpha=ALPHA, validation_fraction=0),
        partial(run_model, alpha=ALPHA, validation_fraction=0.2),
        partial(run_model, alpha=None, validation_fraction=0.2),
    )
    cells = [f"{seconds:.3f} ({peer_seconds / seconds:.1f}x)" for seconds in timings]
    return 1 << dim, f"{n_steps:,}", f"{peer_seconds:.3f}", *cells


def measure_fit_memory(dim, n_steps):
    inputs, targets = xc.datasets.make_narma(n_steps, random_state=0)
    reservoir = xc.StreamReservoir(dim)
    fits = [
        partial(xc.ESNRegressor(reservoir=reservoir).fit, inputs, targets),
        partial(xc.ESNForecaster(reservoir=reservoir).fit, targets),
    ]
    return dim, f"{n_steps:,}", *(f"{measure_peak_mib(fit):.1f}" for fit in fits)


def main(seed=0):
    rng = np.random.default_rng(int(seed))
    dim, depth, channel_bits = rng.integers((5, 1, 0), (14, 25, 5)).tolist()
    shapes = [(dim, depth, 1) for dim in (7, 10, 12) for depth in (1, 16)]
    rows = [time_transform(*shape) for shape in [*shapes, (dim, depth, 1 << channel_bits)]]
    header = ["dim", "History", "Channels", "Steps", "Step, µs", "hypercube-esn", "ReservoirPy"]
    record_table("stream", header, rows, thread_count=1, packages=["hypercube-esn", "reservoirpy"])

    rows = [time_live_step(*shape) for shape in [(5, 1), (7, 16), (10, 1), (11, 4)]]
    header = ["dim", "History", "Ridge, µs", "CNN, µs", "hypercube-esn, µs", "Online ridge, µs"]
    record_table("live-step", header, rows, packages=["hypercube-esn"])

    shapes = [(10, 20_000), (7, 2000), rng.integers((8, 3000), (11, 12_000)).tolist()]
    rows = [time_fit_and_forecast(*shape) for shape in shapes]
    header = ["Units", "Steps", "ReservoirPy, s", "Fixed penalty", "With a backtest"]
    record_table("forecast", [*header, "With penalty search"], rows, packages=["reservoirpy"])

    rows = [measure_fit_memory(10, n_steps) for n_steps in (10_000, 200_000)]
    record_table("stream-memory", ["dim", "Steps", "ESNRegressor, MiB", "ESNForecaster, MiB"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
