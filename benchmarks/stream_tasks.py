"""Evaluates the published stream tasks.

Run: python benchmarks/stream_tasks.py

The tuned settings were chosen on series from the seeds 100 to 102, which are not used here.
"""

from functools import partial

import numpy as np
from common import format_mean_and_range
from numpy.lib.stride_tricks import sliding_window_view
from recording import record_table
from sklearn.linear_model import LinearRegression

import xorcube as xc

SEEDS = range(5)
STEPS_PER_LYAPUNOV_TIME = 55.2
# (order, current_input, published NRMSE)
NARMA_TASKS = [
    (10, False, ""),
    (10, True, 0.109),
    (30, True, 0.044),
    (50, True, 0.075),
    (70, True, 0.125),
]


def compute_nrmse(predicted, actual):
    return np.sqrt(np.mean(np.square(predicted - actual))) / actual.std()


def evaluate_over_seeds(compute_metric, spec):
    return format_mean_and_range([compute_metric(seed) for seed in SEEDS], spec)


def evaluate_narma(order, current_input, published):
    name = f"NARMA-{order}"
    if order == 10:
        n_train = 6400
        n_test = 3200
        tuned = xc.StreamReservoir(10, history_depth=2, input_scaling=0.01, bias_scaling=0.6)
        if current_input:
            name += ", with u[t]"
    else:
        n_train = 25_600
        n_test = 6400
        tuned = xc.StreamReservoir(10, history_depth=order + 2, input_scaling=0.15, n_slices=2)
    make_data = partial(
        xc.datasets.make_narma, n_train + n_test, order, current_input=current_input
    )

    def compute_error(seed, **settings):
        inputs, y = make_data(random_state=seed)
        model = xc.ESNRegressor(random_state=seed, **settings).fit(inputs[:n_train], y[:n_train])
        # No teacher forcing: with feedback, the model receives its own outputs at every step.
        return compute_nrmse(model.predict(inputs)[n_train:], y[n_train:])

    def compute_linear_error(seed):
        inputs, y = make_data(random_state=seed)
        windows = sliding_window_view(inputs, 3 * order)
        y = y[3 * order - 1 :]
        model = LinearRegression().fit(windows[:-n_test], y[:-n_test])
        return compute_nrmse(model.predict(windows[-n_test:]), y[-n_test:])

    return (
        name,
        evaluate_over_seeds(partial(compute_error, reservoir=tuned, feedback=order == 10), ".3f"),
        evaluate_over_seeds(compute_error, ".3f"),
        f"{np.mean([compute_linear_error(seed) for seed in SEEDS]):.2f}",
        published,
    )


def compute_lorenz_valid_time(seed, **settings):
    """Return the median over 50 new orbits, each forecast from its first 300 steps."""
    train = xc.datasets.make_lorenz(20_000, random_state=seed)
    model = xc.ESNForecaster(random_state=seed, **settings).fit(train)
    rng = np.random.default_rng([seed, 1])
    orbits = np.array([xc.datasets.make_lorenz(1600, random_state=rng) for _ in range(50)])
    errors = (model.forecast(1300, orbits[:, :300]) - orbits[:, 300:]) / 27
    has_diverged = np.sqrt(np.square(errors).mean(axis=2)) > 0.25
    valid_steps = np.where(has_diverged.any(axis=1), has_diverged.argmax(axis=1), 1300)
    return np.median(valid_steps) / STEPS_PER_LYAPUNOV_TIME


def compute_mackey_glass_error(seed):
    """Return the NRMSE at step 84 of 100 forecasts that start after the training data."""
    series = xc.datasets.make_mackey_glass(11_400, random_state=seed)
    origins = np.arange(3000, 11_400, 84)
    model = xc.ESNForecaster(random_state=seed).fit(series[:3000])
    forecasts = np.array(model.forecast(84, [series[origin - 1000 : origin] for origin in origins]))
    return np.sqrt(np.mean(np.square(forecasts[:, -1] - series[origins + 83]))) / series.std()


def compute_memory_capacity(dim, depth, radius, seed):
    reservoir = xc.StreamReservoir(
        dim, history_depth=depth, spectral_radius=radius, input_scaling=0.003, bias_scaling=0
    )
    return xc.memory_capacity(reservoir, random_state=seed).capacity


def main():
    header = ["Task", "Tuned", "Defaults", "Linear", "Published"]
    rows = [evaluate_narma(*task) for task in NARMA_TASKS]
    record_table("narma", header, rows, thread_count=None)
    tuned = xc.StreamReservoir(11, spectral_radius=0.1, input_scaling=1, bias_scaling=4)
    tasks = [
        ("Lorenz-63, defaults", compute_lorenz_valid_time, ".1f", ""),
        ("Lorenz-63, tuned", partial(compute_lorenz_valid_time, reservoir=tuned), ".1f", 14.1),
        ("Mackey-Glass, defaults", compute_mackey_glass_error, ".1e", 2.8e-4),
        ("Memory capacity, dim 8", partial(compute_memory_capacity, 8, 16, 0.99), ".0f", 250),
        ("Memory capacity, dim 10", partial(compute_memory_capacity, 10, 64, 0.995), ".0f", 820),
    ]
    rows = [
        (name, evaluate_over_seeds(compute_metric, spec), published)
        for name, compute_metric, spec, published in tasks
    ]
    record_table("stream-tasks", ["Task", "xorcube", "Published"], rows, thread_count=None)


if __name__ == "__main__":
    main()
