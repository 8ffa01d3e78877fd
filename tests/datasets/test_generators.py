import numpy as np
import pytest
from scipy.integrate import solve_ivp

from xorcube.datasets import make_lorenz, make_mackey_glass, make_narma


@pytest.mark.parametrize(
    ("order", "current_input", "lag", "wrap"),
    [(10, None, 1, float), (10, True, 0, float), (30, None, 0, np.tanh), (70, False, 1, np.tanh)],
)
def test_narma_equation(order, current_input, lag, wrap):
    u, y = make_narma(200, order, current_input=current_input, random_state=0)
    for t in range(order, 200):
        inner = 0.3 * y[t - 1] + 0.05 * y[t - 1] * y[t - order : t].sum()
        assert y[t] == pytest.approx(wrap(inner + 1.5 * u[t - order] * u[t - lag] + 0.1), abs=1e-14)


def test_narma_10_long_series_is_bounded():
    u, y = make_narma(300_000, random_state=0)
    sums = np.convolve(y, np.ones(10), "valid")[:-1]
    np.testing.assert_allclose(
        y[10:], y[9:-1] * (0.3 + 0.05 * sums) + 1.5 * u[:-10] * u[9:-1] + 0.1
    )
    assert y.max() <= 2


def test_mackey_glass_equation():
    x = make_mackey_glass(600, random_state=0)
    slope = (x[:-4] - 8 * x[1:-3] + 8 * x[3:-1] - x[4:])[15:] / 12
    np.testing.assert_allclose(
        slope, 0.2 * x[:-19] / (1 + x[:-19] ** 10) - 0.1 * x[17:-2], atol=2e-4
    )
    assert x.std() == pytest.approx(0.225, abs=0.01)


def test_lorenz_equations():
    def compute_derivative(t, p):
        return 10 * (p[1] - p[0]), p[0] * (28 - p[2]) - p[1], p[0] * p[1] - 8 / 3 * p[2]

    orbit = make_lorenz(26, random_state=0)
    exact = solve_ivp(
        compute_derivative, (0, 0.5), orbit[0], t_eval=0.02 * np.arange(26), rtol=1e-10, atol=1e-10
    )
    np.testing.assert_allclose(orbit, exact.y.T, atol=0.01)


@pytest.mark.parametrize("make", [make_narma, make_mackey_glass, make_lorenz])
def test_generator_seed_and_size(make):
    np.testing.assert_array_equal(make(5, random_state=1), make(np.int64(5), random_state=1))
    assert not np.array_equal(make(5, random_state=1), make(5, random_state=2))
    with pytest.raises(ValueError, match="n_steps"):
        make(0)
    with pytest.raises(MemoryError, match="limit"):
        make(10**13)
