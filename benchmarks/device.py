"""Checks each operation on a device against the CPU, and compares their throughput.

Run: python benchmarks/device.py [DEVICE]. The default is cuda. With TRITON_INTERPRET=1, the device
triton:cpu runs one tiny case of each group, which tests this script and measures nothing useful.

It stops within 8 minutes, and exits with status 1 after any failure or timeout. Each group of
checks and each table row has its own process, because a CUDA error can leave a process unusable.

GPU machines often run the source from PYTHONPATH on an older Python, so this script uses neither
package metadata nor `common`, which needs the benchmark dependencies.
"""

import multiprocessing
import platform
import sys
import time
import timeit
import traceback
from functools import partial
from unittest.mock import patch

import joblib
import numba
import numpy as np
import torch
import triton
from sklearn.base import clone, is_classifier

import xorcube as xc
from xorcube.backends.selection import get_backend
from xorcube.backends.torch import trainer
from xorcube.backends.triton import graphs

CORE_COUNT = joblib.cpu_count()
INTERPRETER_DEVICE = "triton:cpu"
CHECK_TIMEOUT_SECONDS = 200
TOTAL_TIMEOUT_SECONDS = 460
MEASUREMENT_SECONDS = 3
PREDICTION_TOLERANCE = 1e-4
TRAINING_TOLERANCE = 1e-2  # training amplifies rounding errors
TRAINING = {"epochs": 3, "batch_size": 16, "learning_rate": 1e-3, "validation_fraction": 0}


def draw_values(*shape):
    return np.random.default_rng(0).random(shape, np.float32) * 2 - 1


def draw_images(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def make_targets(model, X):
    if is_classifier(model):
        return np.arange(len(X)) % (10 if len(X) >= 100 else 2)
    return X if isinstance(model, xc.LCNRegressor) else X.reshape(len(X), -1)[:, :3]


def configure_model(model, device):
    settings = {"random_state": 0, "n_jobs": CORE_COUNT}
    settings = {name: value for name, value in settings.items() if name in model.get_params()}
    return clone(model).set_params(device=device, **settings)


def compute_outputs(model, X):
    name = next(name for name in ("predict_proba", "predict", "transform") if hasattr(model, name))
    return np.asarray(getattr(model, name)(X))


def check_model(model, X, device, is_weighted=False):
    """Return pairs of outputs that must agree, each with its tolerance."""
    options = {"sample_weight": 1 + np.arange(len(X)) % 3} if is_weighted else {}

    def fit_model(device):
        return configure_model(model, device).fit(X, make_targets(model, X), **options)

    cpu_model = fit_model("cpu")
    expected = compute_outputs(cpu_model, X)
    predicted = compute_outputs(cpu_model.set_params(device=device), X)
    trained = compute_outputs(fit_model(device), X)
    comparisons = {
        "prediction": (predicted, expected, PREDICTION_TOLERANCE),
        "fit": (trained, expected, TRAINING_TOLERANCE),
    }
    if device != INTERPRETER_DEVICE:
        with patch.object(graphs, "supports_graphs", return_value=False):
            comparisons["eager refit"] = trained, compute_outputs(fit_model(device), X), 0
    return comparisons


def check_streamed_fit(model, X, device):
    with patch.object(trainer, "get_tensor_byte_limit", return_value=0):
        return check_model(model, X, device)


def check_concurrent_fits(model, X, device):
    def fit_model():
        return compute_outputs(configure_model(model, device).fit(X, make_targets(model, X)), X)

    outputs = joblib.Parallel(4, prefer="threads")(joblib.delayed(fit_model)() for _ in range(8))
    return {"threads": (np.array(outputs), fit_model(), 0)}


def iter_episode_checks(sample_count):
    for dim, depth, n_slices in (2, 1, 1), (6, 2, 2), (10, 4, 1), (13, 3, 2), (16, 2, 1):
        model = xc.ReservoirEncoder(dim, history_depth=depth, n_slices=n_slices)
        yield (
            f"episodes, dim {dim}",
            partial(check_model, model, draw_values(sample_count, 1 << dim)),
        )


def iter_layer_checks(sample_count):
    for name, layers, dim in [
        ("max pool", [xc.Conv(16), xc.Pool()], 3),
        ("mean pool", [xc.Conv(5), xc.Pool("mean")], 6),
        ("normalization", [xc.Conv(64, normalize=True)] * 2, 6),
        ("no self tap", [xc.Conv(16, self_tap=False)] * 2, 11),
        ("head only", [], 6),
    ]:
        X = draw_values(sample_count, 3, (1 << dim) - 1)
        yield name, partial(check_model, xc.CNNClassifier(layers, **TRAINING), X)


def iter_activation_checks(sample_count):
    for activation in "none", "relu", "leaky_relu", "tanh":
        model = xc.CNNRegressor([xc.Conv(8, activation)] * 2, **TRAINING)
        yield f"activation {activation}", partial(check_model, model, draw_values(sample_count, 8))


def iter_training_checks(sample_count):
    X = draw_values(sample_count, 8)
    classifier = xc.CNNClassifier([xc.Conv(8, "tanh")], label_smoothing=0.1, **TRAINING)
    regressor = xc.CNNRegressor([xc.Conv(8, "tanh")], **TRAINING)
    for loss, model in ("cross-entropy", classifier), ("squared error", regressor):
        for optimizer in "adam", "sgd":
            variant = clone(model).set_params(optimizer=optimizer, weight_decay=1)
            yield f"{loss}, {optimizer}", partial(check_model, variant, X, is_weighted=True)
    yield "many windows", partial(check_model, classifier, draw_values(25 * sample_count, 8))
    yield "streamed data", partial(check_streamed_fit, classifier, X)
    yield "concurrent fits", partial(check_concurrent_fits, classifier, X)


def iter_lcn_checks(sample_count):
    for dim, depth, span, bias in (2, 2, 2, True), (8, 4, 3, False), (11, 3, 5, True):
        model = xc.LCNRegressor(depth=depth, span=span, bias=bias, tanh_last=not bias, **TRAINING)
        yield f"LCN, dim {dim}", partial(check_model, model, draw_values(sample_count, 1 << dim))


def iter_ridge_checks(sample_count):
    for feature_count in 5, 1000:
        X = draw_values(10 * sample_count, feature_count)
        check = partial(check_model, xc.RidgeReadout(1.0), X, is_weighted=True)
        yield f"ridge, {feature_count} features", check


def iter_image_checks(sample_count):
    readout = xc.CNNClassifier([xc.Conv(8, "tanh")], standardize=False, **TRAINING)

    def make_check(layout, augment, *shape):
        packer = xc.ImagePacker(layout=layout)
        model = xc.CubeClassifier(packer=packer, readout=readout, augment=augment)
        return partial(check_model, model, draw_images(sample_count, *shape))

    warp = xc.Augment(rotation=8, scale=0.07, shift=1.4, shear=0.1, elastic=1.2)
    yield "augmentation, warps", make_check("gray", warp, 4, 4)
    yield "augmentation, color", make_check("patches", warp, 28, 28, 3)
    noise = xc.Augment(pixel_noise=0.1, field_noise=0.1)
    yield "augmentation, noise", make_check("patches", noise, 28, 28)
    for layout in "gray", "patches", "rows", "rows_center", "resize", "resize_gradient":
        yield f"packing, {layout}", make_check(layout, None, 28, 28)


def iter_stream_checks(sample_count):
    X = draw_values(sample_count, min(sample_count, 50), 2)
    for dim, depth in (3, 1), (7, 4), (11, 2):
        reservoir = xc.StreamReservoir(dim, history_depth=depth, n_slices=depth)
        yield f"streams, dim {dim}", partial(check_model, reservoir, X)
    model = xc.ESNClassifier(reservoir=xc.StreamReservoir(6), readout=xc.RidgeReadout(1.0))
    yield "ESNClassifier", partial(check_model, model, X)


CHECK_GROUPS = (
    iter_episode_checks,
    iter_layer_checks,
    iter_activation_checks,
    iter_training_checks,
    iter_lcn_checks,
    iter_ridge_checks,
    iter_image_checks,
    iter_stream_checks,
)


def run_check(name, check, device):
    """Print the largest differences, relative for outputs above 1, and return True on success."""
    try:
        differences = {
            label: (np.abs(actual - expected).max() / max(np.abs(expected).max(), 1), tolerance)
            for label, (actual, expected, tolerance) in check(device).items()
        }
    except Exception:
        print(f"FAILED {name}:\n{traceback.format_exc(limit=-6)}", flush=True)
        return False
    has_passed = all(difference <= tolerance for difference, tolerance in differences.values())
    details = ", ".join(f"{label} {value:.1e}" for label, (value, _) in differences.items())
    print(f"{'passed' if has_passed else 'FAILED'} {name}: {details}", flush=True)
    return has_passed


def run_check_group(iter_checks, device):
    if device == INTERPRETER_DEVICE:
        return run_check(*next(iter_checks(6)), device)
    # Three epochs of 13 batches and a short one are enough steps for a graph capture.
    results = [run_check(name, check, device) for name, check in iter_checks(213)]
    return all(results)


def measure_call(call):
    call()  # compiles and warms up
    return np.median(timeit.repeat(call, number=1, repeat=3))


def measure_episodes(shape, device, is_resident=False):
    X = draw_values(*shape)
    model = configure_model(xc.recipe("published-study").reservoir, device).fit(X[:64])
    if not is_resident:
        return len(X) / measure_call(partial(model.transform, X))
    backend = get_backend(device)
    run_episodes = backend.get_episode_executor(model.parameters_).run_episodes
    fields = backend.to_device(X)
    # Downloading one row waits for the device.
    return len(X) / measure_call(lambda: backend.to_numpy(run_episodes(fields, CORE_COUNT)[-1]))


def measure_training(model, shape, device):
    """Return the rate of a whole fit, with the epochs that fit in MEASUREMENT_SECONDS, up to 20."""
    is_cube_model = isinstance(model, xc.CubeClassifier)
    X = draw_images(*shape) if is_cube_model else draw_values(*shape)
    y = make_targets(model, X)

    def measure_fit(epochs, sample_count):
        estimator = configure_model(model, device)
        network = estimator.readout if is_cube_model else estimator
        network.set_params(epochs=epochs, learning_rate=1e-4, validation_fraction=0)
        return timeit.timeit(partial(estimator.fit, X[:sample_count], y[:sample_count]), number=1)

    measure_fit(1, 1024)  # compiles and warms up
    seconds = measure_fit(1, len(X))
    epochs = min(int(MEASUREMENT_SECONDS / seconds), 20)
    if epochs < 2 or device == INTERPRETER_DEVICE:
        return len(X) / seconds
    return epochs * len(X) / measure_fit(epochs, len(X))


def list_workloads(device):
    """Return each table row's name, and a function from a device to samples per second."""
    if device == INTERPRETER_DEVICE:
        return [
            ("Episodes, dimension 2", partial(measure_episodes, (2, 4), is_resident=True)),
            ("LCN, dimension 2", partial(measure_training, xc.LCNRegressor(depth=1), (4, 4))),
        ]
    episodes = partial(measure_episodes, (1 << 16, 1 << 10))
    study_network = xc.recipe("published-study").readout
    deep_network = xc.recipe("published-deep").readout
    networks = {
        "The study's network, batch 64": (study_network, (1 << 15, 1 << 10)),
        "16-16-16 at dimension 11, batch 256": (deep_network, (1 << 15, 1 << 11)),
        'recipe("best"), with its augmentation': (xc.recipe("best"), (1 << 15, 28, 28)),
        "LCN of depth 24 at dimension 8, batch 64": (xc.LCNRegressor(depth=24), (1 << 14, 1 << 8)),
    }
    return [
        ("Episodes, dimension 10", episodes),
        ("Episodes, dimension 10, resident tensors", partial(episodes, is_resident=True)),
        *((name, partial(measure_training, *arguments)) for name, arguments in networks.items()),
    ]


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def run_workload(name, measure_rate, device_names):
    cells = []
    for device in device_names:
        try:
            cells.append(f"{measure_rate(device):,.0f}")
        except Exception:
            traceback.print_exc(limit=-6)
            cells.append("FAILED")
    print_row([name, *cells])
    return "FAILED" not in cells


def exit_with_result(task):
    sys.exit(0 if task() else 1)


def run_in_processes(tasks, deadline):
    """Run the values of `tasks` concurrently, and return the keys of those that failed."""
    context = multiprocessing.get_context("spawn")
    processes = [
        context.Process(target=exit_with_result, args=[task], name=name)
        for name, task in tasks.items()
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(max(deadline - time.monotonic(), 0))
        if process.is_alive():
            process.kill()
            process.join()
            print(f"FAILED {process.name}: timeout", flush=True)
    return [process.name for process in processes if process.exitcode]


def run_tasks(tasks, deadline, device):
    if device == INTERPRETER_DEVICE:
        return [name for name, task in tasks.items() if not task()]
    return run_in_processes(tasks, deadline)


def main(device="cuda"):
    start_time = time.monotonic()
    get_backend(device)  # raises if the device is unavailable
    is_gpu = device.startswith("cuda")
    description = torch.cuda.get_device_name(device) if is_gpu else device
    modules = xc, numba, torch, triton
    versions = ", ".join(f"{module.__name__} {module.__version__}" for module in modules)
    print(f"{description}; {CORE_COUNT} {platform.machine()} cores")
    print(f"Python {platform.python_version()}, {versions}\n", flush=True)

    checks = {group.__name__: partial(run_check_group, group, device) for group in CHECK_GROUPS}
    failures = run_tasks(checks, start_time + CHECK_TIMEOUT_SECONDS, device)

    device_names = ["cpu", f"torch:{device}" if is_gpu else "torch:cpu", device]
    print()
    print_row(["Samples per second", *device_names])
    print_row(["---"] * 4)
    for name, measure_rate in list_workloads(device):
        task = partial(run_workload, name, measure_rate, device_names)
        failures += run_tasks({name: task}, start_time + TOTAL_TIMEOUT_SECONDS, device)
    print(f"\n{time.monotonic() - start_time:.0f} s. Failures: {'; '.join(failures) or 'none'}.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
