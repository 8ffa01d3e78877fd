"""Times the state-space statistics against direct NumPy, and their figure.

Run: python benchmarks/states.py
"""

import io
from functools import partial

import numpy as np
from common import THREADS, measure_median_seconds, time_once
from recording import record_table

import xorcube as xc

# (input, n_bits, n_samples)
SHAPES = [
    ("spins", 16, 1_000),
    ("spins", 12, 1_000_000),
    ("spins", 128, 20_000),
    ("reservoir", 64, 3_000),
    ("reservoir", 512, 4_000),
]


def make_spins(n_samples, n_bits, flip_probability=0.05, seed=0):
    flips = np.random.default_rng(seed).random((n_samples, n_bits), np.float32) < flip_probability
    flips[0] = np.random.default_rng(seed + 1).integers(2, size=n_bits)
    return flips.cumsum(axis=0, dtype=np.uint8) % 2 * 2.0 - 1


def make_reservoir_states(n_samples, n_units):
    reservoir = xc.StreamReservoir(n_units.bit_length() - 1, random_state=0)
    return reservoir.fit_transform(np.random.default_rng(0).normal(size=n_samples))[:, :n_units]


def compute_numpy_statistics(values):
    """Compute the overlap and the shuffled null, without the rotated null or the projection."""
    rng = np.random.default_rng(0)
    signs = np.ascontiguousarray(np.sign(values))
    sums = [np.vdot(signs[lag:], signs[: len(signs) - lag]) for lag in range(301)]
    overlap = np.array(sums) / (signs.size - signs.shape[1] * np.arange(301))
    centered = values - values.mean(axis=0)
    permutations = (rng.permuted(centered, axis=0) for _ in range(20))
    null = [np.linalg.svd(permuted, compute_uv=False) for permuted in permutations]
    return overlap, np.linalg.svd(centered, compute_uv=False), null


def render_figure(values):
    xc.hypercube_plot(values).savefig(io.BytesIO())


def time_statistics(kind, n_bits, n_samples):
    make_values = make_spins if kind == "spins" else make_reservoir_states
    values = make_values(n_samples, n_bits)
    labels = np.random.default_rng(0).integers(5, size=n_samples)
    analyze = partial(xc.state_space, values, n_jobs=THREADS)
    calls = [analyze, partial(analyze, labels=labels), partial(render_figure, values)]
    peer_call = partial(compute_numpy_statistics, values)
    if values.size < 1e6:
        timings = measure_median_seconds(*calls, peer_call)
    else:
        timings = [*measure_median_seconds(*calls), time_once(peer_call)]
    cells = [f"{seconds:.3g}" for seconds in timings]
    return kind, n_bits, f"{n_samples:,}", *cells, f"{timings[-1] / timings[0]:.1f}x"


def main():
    header = "Input", "Bits", "Samples", "Statistics", "With labels", "Figure", "NumPy", "Ratio"
    rows = [time_statistics(*shape) for shape in SHAPES]
    record_table("state-space", header, rows, packages=["numpy"])


if __name__ == "__main__":
    main()
