"""Generators for the published tasks."""

__lazy_modules__ = ["scipy.signal"]

import math

import numpy as np
from scipy.signal import lfilter

from xorcube.base.estimator import make_rng
from xorcube.core.hypercube import check_dim
from xorcube.datasets.loaders import Dataset
from xorcube.utils.memory import check_memory
from xorcube.utils.parameters import check_flag, check_integer, check_real
from xorcube.utils.typing import Doubles, Seed

# Steps that are discarded, so that a series starts on its attractor.
_TRANSIENT_STEP_COUNT = 1000
# Above this threshold NARMA-10 diverges, and the last inputs are drawn again.
_NARMA_DIVERGENCE_THRESHOLD = 2.0
_NARMA_ROLLBACK_STEP_COUNT = 200
_MACKEY_GLASS_SUBSTEP_COUNT = 10
_SINE_WARMUP_STEP_COUNT = 200
_SINE_FREQUENCY = 0.1


def make_narma(
    n_steps: int = 8000,
    order: int = 10,
    *,
    current_input: bool | None = None,
    random_state: Seed = None,
) -> tuple[Doubles, Doubles]:
    """Generate random inputs and the outputs of the NARMA system.

    For the order n, the system is::

        y[t] = 0.3 y[t-1] + 0.05 y[t-1] sum(y[t-n : t]) + 1.5 u[t-n] u[t-1] + 0.1

    Above order 10 the right side is passed through tanh, without which it diverges. At order 10 it
    diverges occasionally, and the inputs that caused this are drawn again.

    Parameters
    ----------
    n_steps : int, default=8000
        The length of the series.
    order : int, default=10
        The order n, from 1 to 500.
    current_input : bool, default=None
        Whether `u[t]` replaces `u[t-1]`. None does so above order 10, as the published tasks do.
    random_state : int, RandomState or Generator, default=None
        Seeds the inputs.

    Returns
    -------
    u : ndarray of shape (n_steps,)
        The inputs, uniform from 0 to 0.5.
    y : ndarray of shape (n_steps,)
        The outputs.

    Examples
    --------
    >>> u, y = make_narma(500, order=30)
    >>> u.shape, y.shape
    ((500,), (500,))
    """
    order = check_integer("order", order, 1, _TRANSIENT_STEP_COUNT // 2)
    total_steps = _check_step_count(n_steps) + _TRANSIENT_STEP_COUNT
    rng = make_rng(random_state)
    uses_tanh = order > 10
    if current_input is None:
        current_input = uses_tanh
    lag = 0 if check_flag("current_input", current_input) else 1
    u = rng.uniform(0, 0.5, total_steps).tolist()
    y = [0.0] * total_steps
    t = order
    while t < total_steps:
        value = y[t - 1] * (0.3 + 0.05 * sum(y[t - order : t])) + 1.5 * u[t - order] * u[t - lag]
        y[t] = math.tanh(value + 0.1) if uses_tanh else value + 0.1
        if y[t] > _NARMA_DIVERGENCE_THRESHOLD:
            restart = max(t - _NARMA_ROLLBACK_STEP_COUNT, order)
            u[restart:t] = rng.uniform(0, 0.5, t - restart).tolist()
            t = restart
        else:
            t += 1
    return np.array(u[_TRANSIENT_STEP_COUNT:]), np.array(y[_TRANSIENT_STEP_COUNT:])


def make_mackey_glass(
    n_steps: int = 4000, delay: int = 17, *, random_state: Seed = None
) -> Doubles:
    """Generate the Mackey-Glass series, sampled at integer times.

    This equation is integrated by the trapezoidal rule, in steps of 0.1::

        x' = 0.2 x(t - delay) / (1 + x(t - delay)**10) - 0.1 x

    Parameters
    ----------
    n_steps : int, default=4000
        The length of the series.
    delay : int, default=17
        The delay, from 1 to 500.
    random_state : int, RandomState or Generator, default=None
        Seeds the initial history.

    Returns
    -------
    ndarray of shape (n_steps,)
        The series.

    Examples
    --------
    >>> make_mackey_glass(500).shape
    (500,)
    """
    delay = check_integer("delay", delay, 1, _TRANSIENT_STEP_COUNT // 2)
    total_steps = _check_step_count(n_steps) + _TRANSIENT_STEP_COUNT
    substep_count = _MACKEY_GLASS_SUBSTEP_COUNT
    history = make_rng(random_state).uniform(0.5, 1.3, delay * substep_count + 1)
    half_step = 0.5 / substep_count
    decay = (1 - 0.1 * half_step) / (1 + 0.1 * half_step)
    segments = []
    # For the duration of one delay the delayed term is known, so the equation is a linear filter.
    for _ in range(math.ceil(total_steps / delay)):
        forcing = 0.2 * history / (1 + history**10)
        increments = (forcing[:-1] + forcing[1:]) * half_step / (1 + 0.1 * half_step)
        history = lfilter([1], [1, -decay], np.concatenate([history[-1:], increments]))
        segments.append(history[substep_count::substep_count].copy())
    return np.concatenate(segments)[_TRANSIENT_STEP_COUNT:total_steps]


def make_lorenz(n_steps: int = 20_000, dt: float = 0.02, *, random_state: Seed = None) -> Doubles:
    """Generate an orbit of the Lorenz-63 system with the parameters (10, 28, 8/3), by RK4.

    One Lyapunov time is 1.104 time units, or 55.2 steps of 0.02.

    Parameters
    ----------
    n_steps : int, default=20000
        The length of the orbit.
    dt : float, default=0.02
        The time step, from 0.0001 to 0.1.
    random_state : int, RandomState or Generator, default=None
        Seeds the initial state.

    Returns
    -------
    ndarray of shape (n_steps, 3)
        The coordinates x, y and z.

    Examples
    --------
    >>> make_lorenz(500).shape
    (500, 3)
    """
    dt = check_real("dt", dt, 1e-4, 0.1)
    transient_steps = math.ceil(0.02 * _TRANSIENT_STEP_COUNT / dt)
    orbit = np.empty((_check_step_count(n_steps) + transient_steps, 3))
    x, y, z = make_rng(random_state).normal([0, 0, 25], 5).tolist()

    def compute_derivative(x: float, y: float, z: float) -> tuple[float, float, float]:
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    for t in range(len(orbit)):
        k1 = compute_derivative(x, y, z)
        k2 = compute_derivative(x + dt / 2 * k1[0], y + dt / 2 * k1[1], z + dt / 2 * k1[2])
        k3 = compute_derivative(x + dt / 2 * k2[0], y + dt / 2 * k2[1], z + dt / 2 * k2[2])
        k4 = compute_derivative(x + dt * k3[0], y + dt * k3[1], z + dt * k3[2])
        x += dt / 6 * (k1[0] + 2 * k2[0] + 2 * k3[0] + k4[0])
        y += dt / 6 * (k1[1] + 2 * k2[1] + 2 * k3[1] + k4[1])
        z += dt / 6 * (k1[2] + 2 * k2[2] + 2 * k3[2] + k4[2])
        orbit[t] = x, y, z
    return orbit[transient_steps:]


def make_sine(
    n_units: int = 4096, n_train: int = 4096, n_test: int = 1024, *, random_state: Seed = None
) -> Dataset:
    """Generate the states of leaky units that a sine drives, with its next value as the target.

    Each unit has its own a ~ U(0.05, 0.45), w ~ U(-1, 1) and b ~ U(-0.5, 0.5)::

        x <- (1 - a) x + a tanh(w sin(0.1 t) + b),    y = sin(0.1 (t + 1))

    The first 200 steps are discarded.

    Parameters
    ----------
    n_units : int, default=4096
        The number of units.
    n_train : int, default=4096
        The number of training steps.
    n_test : int, default=1024
        The number of test steps, which follow the training steps.
    random_state : int, RandomState or Generator, default=None
        Seeds the units' parameters.

    Returns
    -------
    Dataset
        States of shape (n_train, n_units), targets of shape (n_train,), and the test set.

    Examples
    --------
    >>> X, y, (X_test, y_test) = make_sine(64, 100, 20)
    >>> X.shape, y_test.shape
    ((100, 64), (20,))
    """
    n_units = check_integer("n_units", n_units, 1)
    n_train = check_integer("n_train", n_train, 1)
    step_count = _SINE_WARMUP_STEP_COUNT + n_train + check_integer("n_test", n_test, 1)
    rng = make_rng(random_state)
    leak_rate = rng.uniform(0.05, 0.45, n_units)
    gain = rng.uniform(-1, 1, n_units)
    bias = rng.uniform(-0.5, 0.5, n_units)
    wave = np.sin(_SINE_FREQUENCY * np.arange(step_count + 1))
    states = np.empty((step_count, n_units), np.float32)
    state = np.zeros(n_units)
    for t in range(step_count):
        state = (1 - leak_rate) * state + leak_rate * np.tanh(gain * wave[t] + bias)
        states[t] = state
    X = states[_SINE_WARMUP_STEP_COUNT:]
    y = wave[_SINE_WARMUP_STEP_COUNT + 1 :]
    return Dataset(X[:n_train], y[:n_train], (X[n_train:], y[n_train:]))


def make_two_sines(
    n_signals: int = 2048, n_windows: int | None = None, *, dim: int = 8, random_state: Seed = None
) -> Doubles:
    """Generate fields that are the sum of two sines along the vertex index.

    Each sine has 0.7 to 7.3 cycles per field, a random phase, and an amplitude of 0.3 to 1.

    Parameters
    ----------
    n_signals : int, default=2048
        The number of signals.
    n_windows : int, default=None
        If given, each signal continues for this many consecutive fields.
    dim : int, default=8
        The dimension of the hypercube.
    random_state : int, RandomState or Generator, default=None
        Seeds the sines' parameters.

    Returns
    -------
    ndarray of shape (n_signals, 2**dim) or (n_signals, n_windows, 2**dim)
        The fields.

    Examples
    --------
    >>> make_two_sines(10).shape, make_two_sines(10, 8, dim=6).shape
    ((10, 256), (10, 8, 64))
    """
    n_signals = check_integer("n_signals", n_signals, 1)
    vertex_count = 1 << check_dim(dim)
    length = vertex_count * (1 if n_windows is None else check_integer("n_windows", n_windows, 1))
    check_memory(24 * n_signals * length, f"Making {n_signals:,} signals", "Reduce n_signals.")
    rng = make_rng(random_state)
    parameters = rng.uniform((0.7, 0, 0.3), (7.3, 2 * np.pi, 1), (n_signals, 2, 3))
    angles = 2 * np.pi * np.arange(length) / vertex_count
    signals = np.zeros((n_signals, length))
    for cycles, phase, amplitude in parameters.transpose(1, 2, 0)[..., None]:
        signals += amplitude * np.sin(cycles * angles + phase)
    return signals if n_windows is None else signals.reshape(n_signals, -1, vertex_count)


def _check_step_count(n_steps: int) -> int:
    n_steps = check_integer("n_steps", n_steps, 1)
    check_memory(80 * n_steps, f"A series of {n_steps:,} steps", "Reduce n_steps.")
    return n_steps
