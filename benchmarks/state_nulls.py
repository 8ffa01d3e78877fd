"""Measures the false-positive rates of the state-space statistics.

Run: python benchmarks/state_nulls.py
"""

import numpy as np
from recording import record_table
from scipy.signal import lfilter
from states import make_spins

import xorcube as xc


def run_null_trial(kind, n_samples, n_bits, relaxation_time, seed):
    """Return which tests reject for independent bits and unrelated, equally slow labels."""
    autocorrelation = np.exp(-1 / relaxation_time)
    rng = np.random.default_rng(seed + 10_000)
    if kind == "real":
        noise = rng.normal(size=(3 * n_samples, n_bits))
        values = lfilter([1], [1, -autocorrelation], noise, axis=0)[-n_samples:]
    else:
        values = make_spins(n_samples, n_bits, (1 - autocorrelation) / 2, seed)
    is_label_redrawn = rng.random(n_samples) < 1 - autocorrelation
    labels = rng.integers(3, size=n_samples + 1)[is_label_redrawn.cumsum()]
    result = xc.state_space(values, labels=labels, random_state=seed)
    return result.excess_sigma >= 4, result.coupling_sigma >= 4, result.p_value <= 0.01


def main(n_samples=4000, n_seeds=100):
    rows = []
    for kind, n_bits in ("spins", 16), ("spins", 128), ("real", 32):
        for relaxation_time in 0.1, 10, 100, 1000:
            rejections = [
                run_null_trial(kind, n_samples, n_bits, relaxation_time, seed)
                for seed in range(0, 2 * n_seeds, 2)
            ]
            rates = (f"{rate:.0%}" for rate in np.mean(rejections, axis=0))
            rows.append([kind, n_bits, relaxation_time, *rates])
    header = "Input", "Bits", "Relaxation time", "excess ≥ 4σ", "coupling ≥ 4σ", "p ≤ 0.01"
    record_table("false-positives", header, rows, thread_count=None)


if __name__ == "__main__":
    main()
