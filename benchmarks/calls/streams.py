"""Cases for sequences and trajectories."""

from functools import partial

import hypercube_esn
import numpy as np
import states
from common import THREADS
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifierCV
from stream_speed import (
    ALPHA,
    make_normalized_lorenz,
    make_sparse_forecaster,
    make_sparse_reservoir,
    run_closed_loop,
)

import xorcube as xc
from calls import Case, draw_integers, draw_row_counts, draw_uniform

ESN = "hypercube-esn"
RESERVOIRPY = "ReservoirPy"
EPOCHS = 3


def generate_reservoir_cases(rng):
    dim, depth, channel_bits = draw_integers(rng, (6, 13), (1, 16), (0, 3))
    n_channels = 1 << channel_bits
    shape = f"dim {dim}, history {depth}, {n_channels} channels"
    step_cost = depth * dim << dim
    reservoir = xc.StreamReservoir(dim, history_depth=depth)
    make_peer = partial(hypercube_esn.ESN, dim, history_depth=depth, num_inputs=n_channels)
    peer = make_peer()

    fit = partial(reservoir.fit, draw_uniform(rng, 100, n_channels))
    yield Case("StreamReservoir.fit", "small", 100, shape, fit, ESN, make_peer)

    for size, n_steps in draw_row_counts(rng, step_cost + (20 << dim), 5e8).items():
        X = draw_uniform(rng, n_steps, n_channels)
        if n_steps == 1:
            step = partial(fit().stream().step, X[0])
            peer_step = partial(peer.reservoir_step, X[0])
            yield Case("Stream.step", size, n_steps, shape, step, ESN, peer_step, step_cost)
        else:
            run = partial(reservoir.transform, X)
            peer_run = partial(peer.reservoir_run, X, clear_recorded=True)
            cost = n_steps * step_cost
            yield Case("StreamReservoir.transform", size, n_steps, shape, run, ESN, peer_run, cost)


def generate_regressor_cases(rng):
    """Use a CNN readout, as the peer does."""
    dim, depth = draw_integers(rng, (6, 12), (1, 16))
    readout = xc.CNNRegressor(
        [xc.Conv(16, "tanh"), xc.Pool()], epochs=EPOCHS, batch_size=32, validation_fraction=0
    )
    reservoir = xc.StreamReservoir(dim, history_depth=depth)
    model = xc.ESNRegressor(reservoir=reservoir, readout=readout, warmup=0)

    def fit_peer(signal):
        peer = hypercube_esn.ESN(
            dim,
            history_depth=depth,
            readout_epochs=EPOCHS,
            readout_num_threads=THREADS,
            readout_restore_best_epoch=False,
        )
        peer.reservoir_run(signal)
        peer.train(signal)
        return peer

    def predict_peer(signal):
        peer.reservoir_run(signal, clear_recorded=True)
        return peer.predictions()

    def step_peer(sample):
        peer.reservoir_step(sample)
        return peer.predict()

    training_signal = draw_uniform(rng, 64)
    fitted = clone(model).fit(training_signal, training_signal)
    peer = fit_peer(training_signal)
    shape = f"dim {dim}, history {depth}"
    for size, n_steps in draw_row_counts(rng, 1500 << dim).items():
        signal = draw_uniform(rng, n_steps)
        if n_steps == 1:
            step = partial(fitted.stream().step, signal)
            yield Case(
                "RegressorStream.step", size, n_steps, shape, step, ESN, partial(step_peer, signal)
            )
        else:
            fit = partial(model.fit, signal, signal)
            yield Case(
                "ESNRegressor.fit", size, n_steps, shape, fit, ESN, partial(fit_peer, signal)
            )
            predict = partial(fitted.predict, signal)
            peer_predict = partial(predict_peer, signal)
            yield Case("ESNRegressor.predict", size, n_steps, shape, predict, ESN, peer_predict)


def generate_classifier_cases(rng):
    """The peer is scikit-learn's ridge classifier on ReservoirPy's mean states."""
    dim, n_channels = draw_integers(rng, (6, 9), (1, 12))
    model = xc.ESNClassifier(reservoir=xc.StreamReservoir(dim))
    peer_reservoir = make_sparse_reservoir(dim, 0)

    def compute_mean_states(X):
        return np.array([sequence.mean(axis=0) for sequence in peer_reservoir.run(X)])

    def fit_peer(X, y):
        return RidgeClassifierCV().fit(compute_mean_states(X), y)

    def predict_peer(X):
        return peer_readout.predict(compute_mean_states(X))

    sequence_counts = draw_row_counts(rng, 1, 600)
    lengths = rng.integers(10, 60, sequence_counts["large"])
    X = [rng.normal(size=(length, n_channels)) for length in lengths]
    y = np.arange(len(X)) % 4
    fitted = clone(model).fit(X, y)
    peer_readout = fit_peer(X, y)
    shape = f"dim {dim}, {n_channels} channels, 10 to 59 steps"
    for size, n_sequences in sequence_counts.items():
        if n_sequences > 1:
            fit = partial(model.fit, X[:n_sequences], y[:n_sequences])
            peer_fit = partial(fit_peer, X[:n_sequences], y[:n_sequences])
            yield Case("ESNClassifier.fit", size, n_sequences, shape, fit, RESERVOIRPY, peer_fit)
        predict = partial(fitted.predict, X[:n_sequences])
        peer_predict = partial(predict_peer, X[:n_sequences])
        yield Case(
            "ESNClassifier.predict", size, n_sequences, shape, predict, RESERVOIRPY, peer_predict
        )


def generate_forecaster_cases(rng):
    dim, short_length, long_length = draw_integers(rng, (7, 10), (300, 1500), (8000, 20_000))
    model = xc.ESNForecaster(
        reservoir=xc.StreamReservoir(dim), readout=xc.RidgeReadout(ALPHA), validation_fraction=0
    )
    orbit = make_normalized_lorenz(long_length, rng)

    def fit_peer(series):
        return make_sparse_forecaster(dim, 0).fit(series[:-1], series[1:], warmup=50)

    shape = f"dim {dim}, 3 channels"
    for size, n_steps in ("small", short_length), ("large", long_length):
        fit = partial(model.fit, orbit[:n_steps])
        peer_fit = partial(fit_peer, orbit[:n_steps])
        yield Case("ESNForecaster.fit", size, n_steps, shape, fit, RESERVOIRPY, peer_fit)
    fitted = clone(model).fit(orbit)
    peer = fit_peer(orbit)
    for size, horizon in draw_row_counts(rng, 1, 2000).items():
        forecast = partial(fitted.forecast, horizon)
        peer_forecast = partial(run_closed_loop, peer, orbit[-1], horizon)
        yield Case(
            "ESNForecaster.forecast", size, horizon, shape, forecast, RESERVOIRPY, peer_forecast
        )


def generate_state_space_cases(rng):
    n_bits, short_length, long_length = draw_integers(rng, (8, 64), (500, 3000), (20_000, 40_000))
    shape = f"{n_bits} bits"
    for size, n_samples in ("small", short_length), ("large", long_length):
        spins = states.make_spins(n_samples, n_bits)
        analyze = partial(xc.state_space, spins)
        peer_call = partial(states.compute_numpy_statistics, spins)
        yield Case("state_space", size, n_samples, shape, analyze, "NumPy", peer_call)
