"""A reservoir's recurrent weights: their parameters, initialization and spectral radius."""

__lazy_modules__ = ["scipy.optimize"]

import functools
import math
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import brentq

from xorcube.backends.numba.delay_line import PowerIteration
from xorcube.utils.memory import check_memory
from xorcube.utils.parameters import check_integer, check_real
from xorcube.utils.typing import Floats

# With a smaller factor, products of the weights would underflow float32.
_MIN_GAIN = 1e-20
_LOG_RADIUS_TOLERANCE = 0.002


class _Reservoir(Protocol):
    history_depth: int
    spectral_radius: float
    leak_rate: float
    n_slices: int


class DelayLineConfig(NamedTuple):
    depth: int
    spectral_radius: float
    leak_rate: float
    n_slices: int


def validate_delay_line(reservoir: _Reservoir, dim: int) -> DelayLineConfig:
    """Validate the parameters that episodes and streams share."""
    depth = check_integer("history_depth", reservoir.history_depth, 1)
    n_slices = check_integer("n_slices", reservoir.n_slices, 1)
    if n_slices > depth or n_slices.bit_count() > 1:
        raise ValueError(
            f"n_slices must be a power of two up to history_depth={depth}, not {n_slices}."
        )
    check_memory(
        4 * (depth + 2) * (2 * dim + 20) << dim,  # the weights twice, and two threads' states
        f"A reservoir of dim={dim} and history_depth={depth}",
        "Lower one of them.",
    )
    radius = check_real("spectral_radius", reservoir.spectral_radius, 0, 1e3)
    leak_rate = check_real("leak_rate", reservoir.leak_rate, 0, 1, "(]")
    return DelayLineConfig(depth, radius, leak_rate, n_slices)


def draw_uniform(rng: np.random.Generator, limit: float, *shape: int) -> Floats:
    values = rng.random(shape, np.float32)
    values -= 0.5
    values *= 2 * limit
    return values


def scale_to_radius(weights: Floats, radius: float, rng: np.random.Generator) -> None:
    """Scale U(-1, 1) weights of shape (age, axis, vertex) to the spectral `radius`, in place."""
    weights *= _find_gain(weights, radius, rng) if radius else 0.0


def _find_gain(weights: Floats, radius: float, rng: np.random.Generator) -> float:
    depth, dim, vertex_count = weights.shape
    # For large random weights the radius r solves gain**2 * dim / 3 * sum(r ** (-2 * age)) = 1.
    # That gives an initial guess, and the slope of log(gain) against log(r).
    ages = np.arange(1, depth + 1)
    log_terms = -2 * ages * math.log(radius)
    log_sum = np.logaddexp.reduce(log_terms)
    log_gain = float(-(log_sum + math.log(dim / 3)) / 2)
    slope = float(ages @ np.exp(log_terms - log_sum))
    if log_gain < math.log(_MIN_GAIN):
        raise ValueError(
            f"spectral_radius={radius} with history_depth={depth} needs weights too small for "
            "float32. Raise the radius, shorten the history, or use a radius of 0."
        )
    iteration = PowerIteration(weights, rng.standard_normal((depth, vertex_count), np.float32))

    @functools.cache
    def compute_residual(log_gain: float) -> float:
        residual = iteration.estimate_log_radius(math.exp(log_gain), radius) - math.log(radius)
        return 0.0 if abs(residual) < _LOG_RADIUS_TOLERANCE else residual

    # Follow that slope with growing steps, until the root is found or bracketed.
    step_factor = 1.0
    while residual := compute_residual(log_gain):
        next_log_gain = log_gain - step_factor * slope * residual
        if depth == 1:  # the radius is then proportional to the gain
            return math.exp(next_log_gain)
        if residual * compute_residual(next_log_gain) < 0:
            return math.exp(brentq(compute_residual, log_gain, next_log_gain, xtol=1e-4))
        log_gain = next_log_gain
        step_factor *= 1.5
    return math.exp(log_gain)
