"""Fits up to ten times MNIST from a memory-mapped file, in a process with a memory limit.

Run: python benchmarks/large.py mnist [LIMIT_GIB]. It needs Linux, and 2 GB of disk.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import THREADS
from recording import record_table

import xorcube as xc

MODELS = {
    "Default CNN, 2 epochs": "xc.CubeClassifier(packer=xc.ImagePacker(6, 'patches'), readout="
    "xc.CNNClassifier([xc.Conv(32, normalize=True)] * 2, epochs=2, standardize=False))",
    "Reservoir and ridge": "xc.CubeClassifier(reservoir=xc.ReservoirEncoder(10), "
    "readout=xc.RidgeReadout())",
}
# RLIMIT_DATA counts all private memory, resident or not, and excludes mapped files.
SCRIPT_TEMPLATE = """
import resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, ({limit_bytes}, {limit_bytes}))
import numpy as np, xorcube as xc
X, y, X_test, y_test = (np.load(name + ".npy", mmap_mode="r") for name in {array_names})
X = X[:{n_rows}]
y = y[:{n_rows}]
model = {model}.set_params(random_state=0, n_jobs={n_jobs})
timestamps = [time.perf_counter()]
model.fit(X, y)
timestamps.append(time.perf_counter())
model.predict(X)
timestamps.append(time.perf_counter())
print(model.readout_.n_features_in_, model.score(X_test, y_test), *np.diff(timestamps))
"""
ARRAY_NAMES = ("X", "y", "X_test", "y_test")


def write_arrays(directory, source):
    """Write the training set and nine augmented copies, and return the original row count."""
    data = xc.datasets.load(source)
    copies = [
        xc.Augment(rotation=10, shift=2, random_state=seed).fit_transform(data.X).round()
        for seed in range(9)
    ]
    X = np.concatenate([data.X, *copies], dtype=np.uint8, casting="unsafe")
    for name, array in zip(ARRAY_NAMES, (X, np.tile(data.y, 10), *data.test), strict=True):
        np.save(directory / name, array)
    return len(data.X)


def measure_model(directory, name, n_rows, limit_bytes):
    script = SCRIPT_TEMPLATE.format(
        limit_bytes=limit_bytes,
        array_names=ARRAY_NAMES,
        n_rows=n_rows,
        model=MODELS[name],
        n_jobs=THREADS,
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=directory)
    n_features, accuracy, *timings = map(float, output.split())
    feature_gib = 4 * n_rows * n_features / 2**30
    cells = [f"{seconds:.1f} ({1e6 * seconds / n_rows:.0f})" for seconds in timings]
    return name, f"{n_rows:,}", f"{feature_gib:.2f}", *cells, f"{accuracy:.2%}"


def main(source, limit_gib=1):
    limit_bytes = int(float(limit_gib) * 2**30)
    with tempfile.TemporaryDirectory() as directory:
        n_rows = write_arrays(Path(directory), source)
        rows = [
            measure_model(directory, name, n_copies * n_rows, limit_bytes)
            for name in MODELS
            for n_copies in (1, 3, 10)
        ]
    time_columns = "Fit, s (µs per row)", "Predict, s (µs per row)"
    header = ["Model", "Rows", "Features, GiB", *time_columns, "Test accuracy"]
    record_table("larger-than-memory", header, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
