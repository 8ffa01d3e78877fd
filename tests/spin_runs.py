"""Generators of spin trajectories with known statistics."""

import numpy as np


def make_independent_spins(n_samples, n_pbits, flip_probability=0.5, seed=0):
    """Return ±1 spins that start at random and flip independently at each step."""
    rng = np.random.default_rng(seed)
    flips = rng.random((n_samples, n_pbits)) < flip_probability
    flips[0] = rng.integers(2, size=n_pbits)
    return flips.cumsum(axis=0) % 2 * 2 - 1


def make_latent_factor_spins(n_samples, n_pbits, noise=0.2, flip_probability=0.5, seed=0):
    """Return noisy signed copies of one latent spin, the latent spin, and the copies' signs."""
    rng = np.random.default_rng(seed)
    factor = make_independent_spins(n_samples, 1, flip_probability, seed + 1)
    signs = rng.choice([-1, 1], n_pbits)
    errors = np.where(rng.random((n_samples, n_pbits)) < noise, -1, 1)
    return factor * signs * errors, factor[:, 0], signs
