"""Times whole processes: start-up, compilation, and each command beside an equivalent script.

Run: python benchmarks/commands.py [SEED]. The seed draws the shapes of the commands' inputs.
It needs no peer beyond xorcube's own dependencies, so it runs on the Python that users have.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
from common import THREADS
from recording import record_table
from sklearn.datasets import load_digits, make_classification
from states import make_spins

import xorcube as xc

REFERENCE_IMPORT = "import sklearn.linear_model, pandas"
STARTUP_ROUND_COUNT = 5
LARGE_FILE_ROW_COUNT = 1_000_000
_MEASURE_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
seconds = time.perf_counter() - start_time
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
_READ_TABLE = """import pickle, pandas as pd
X = pd.read_csv("rows.csv")
y = X.pop("y")
"""
_LOAD_MODEL = 'pickle.load(open("trees", "rb"))'
FIT = "fit rows.csv -t y --holdout 0 -o model"
PREDICT = "predict model rows.csv -o out.csv"
PEER_SCRIPTS = {
    FIT: f"""{_READ_TABLE}from sklearn.ensemble import HistGradientBoostingClassifier
pickle.dump(HistGradientBoostingClassifier().fit(X, y), open("trees", "wb"))""",
    PREDICT: f'{_READ_TABLE}pd.Series({_LOAD_MODEL}.predict(X)).to_csv("trees.csv")',
    "evaluate model rows.csv": f"{_READ_TABLE}print({_LOAD_MODEL}.score(X, y))",
    "info model": f"import pickle; print({_LOAD_MODEL})",
    "forecast series.csv --horizon 20": """import numpy as np, pandas as pd
from sklearn.linear_model import RidgeCV
values = pd.read_csv("series.csv").x.tolist()
windows = np.lib.stride_tricks.sliding_window_view(values, 31)
model = RidgeCV().fit(windows[:, :-1], windows[:, -1])
for _ in range(20):
    values.extend(model.predict([values[-30:]]))""",
    "compress fields.npy -k 4 -o codes": """import numpy as np
from sklearn.decomposition import PCA
pca = PCA(16)
np.savez("pca", pca.fit_transform(np.load("fields.npy")), pca.components_, pca.mean_)""",
    "decompress codes -o restored.npy --force": """import numpy as np
codes, axes, mean = np.load("pca.npz").values()
np.save("pca.npy", codes @ axes + mean)""",
    "plot spins.npy -o spins.png": None,
    "study --data rows.csv -t y --epochs 3": None,
}


def measure_process(*arguments, **variables):
    """Return the seconds and the peak MiB of a Python process with `arguments`."""
    # Linux includes a parent's memory in its child's peak RSS, so a small launcher is the parent.
    command = [sys.executable, "-c", _MEASURE_SCRIPT, sys.executable, *arguments]
    environment = os.environ | {"NUMBA_NUM_THREADS": str(THREADS)} | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return tuple(map(float, result.stdout.split()))


def split_command(command):
    return "-m", "xorcube", *command.split()


def write_table(n_rows, n_columns):
    """Write rows.csv, and return a description of its shape."""
    X, y = make_classification(n_rows, n_columns, n_informative=5, random_state=0)
    pd.DataFrame(X.round(5)).add_prefix("x").assign(y=y).to_csv("rows.csv", index=False)
    return f"{n_rows:,} by {n_columns}"


def time_startup():
    """Yield table rows. Each time is relative to that of `REFERENCE_IMPORT`."""
    table_shape = write_table(400, 12)
    digits = load_digits()
    np.savez("images.npz", X=digits.images[:400], y=digits.target[:400])
    fits = [
        ("fit rows.csv -t y -o model", table_shape),
        ("fit images.npz -o image_model", "400 of 8 by 8"),
    ]
    commands = [("--help", ""), *fits, (PREDICT, table_shape)]
    processes = [("-c", REFERENCE_IMPORT), *(split_command(command) for command, _ in commands)]
    # The first round fills the caches.
    _, *rounds = (
        [measure_process(*arguments)[0] for arguments in processes]
        for _ in range(1 + STARTUP_ROUND_COUNT)
    )
    reference_seconds, *timings = map(statistics.median, zip(*rounds, strict=True))

    def format_cells(seconds):
        return f"{seconds:.2f}", f"{seconds / reference_seconds:.2f}"

    yield f'`python -c "{REFERENCE_IMPORT}"`', "", "", *format_cells(reference_seconds)
    for (command, shape), seconds in zip(commands, timings, strict=True):
        yield f"`xorcube {command}`", shape, "warm" if shape else "", *format_cells(seconds)
    for command, shape in fits:
        with tempfile.TemporaryDirectory() as cache_directory:
            seconds, _ = measure_process(*split_command(command), NUMBA_CACHE_DIR=cache_directory)
        yield f"`xorcube {command}`", shape, "empty", *format_cells(seconds)


def measure_fastest_run(*arguments):
    """Return a table cell for the faster of two processes. The first may compile kernels."""
    seconds, peak_mib = min(measure_process(*arguments) for _ in range(2))
    return f"{seconds:.1f} s, {peak_mib:,.0f} MiB"


def compare_command(command, shape):
    script = PEER_SCRIPTS[command]
    cell = measure_fastest_run(*split_command(command))
    peer_cell = measure_fastest_run("-c", script) if script else ""
    return f"`{command.split()[0]}`", shape, cell, peer_cell


def time_commands(rng):
    """Yield table rows. The large table's default readout is a CNN, and the small one's a ridge."""
    n_columns = int(rng.integers(8, 30))
    for n_rows in rng.integers((200, 10_000), (1000, 20_000)).tolist():
        table_shape = write_table(n_rows, n_columns)
        pd.DataFrame({"x": xc.datasets.make_mackey_glass(n_rows)}).to_csv("series.csv", index=False)
        np.save("fields.npy", xc.datasets.make_two_sines(n_rows, dim=6, random_state=rng))
        np.save("spins.npy", make_spins(n_rows, n_columns))
        field_shape = f"{n_rows:,} by 64"
        shapes = {
            "forecast": f"{n_rows:,} by 1",
            "compress": field_shape,
            "decompress": field_shape,
        }
        for command in PEER_SCRIPTS:
            yield compare_command(command, shapes.get(command.split()[0], table_shape))
    yield compare_command(PREDICT, write_table(LARGE_FILE_ROW_COUNT, n_columns))


def main(seed=0):
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        startup_rows = list(time_startup())
        command_rows = list(time_commands(np.random.default_rng(int(seed))))
    packages = ["scikit-learn", "pandas"]
    header = ["Process", "Input", "Kernel cache", "Seconds", "Times the import"]
    record_table("startup", header, startup_rows, packages=packages)
    header = ["Command", "Input", "xorcube", "Script"]
    record_table("commands", header, command_rows, packages=packages)


if __name__ == "__main__":
    main(*sys.argv[1:])
