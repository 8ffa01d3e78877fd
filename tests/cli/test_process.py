"""The command as a process, whose imports are lazy and whose exit skips the teardown."""

import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import run_cli
from PIL import Image

import xorcube as xc
from xorcube.utils import data_log

ROW_COUNT = 60
COMMANDS = [
    "fit table.csv -t label -o output.xcube",
    "fit table.parquet -t x --drop label -o output.xcube",
    "predict model.xcube table.xlsx --proba",
    "predict model.xcube table.parquet --copy month,duration --json",
    "evaluate model.xcube table.csv",
    "forecast table.csv -t x --drop label,count --horizon 3",
    "compress table.csv -k 2 -o output.xcube",
    "fit images -o output.xcube",
    "compression --data fields.npy --k 2",
    "plot fields.npy -o output.png",
]


@pytest.fixture
def input_files():
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020-01-01", periods=ROW_COUNT)
    table = pd.DataFrame({"date": dates, "x": rng.normal(size=ROW_COUNT).round(3)})
    table["count"] = pd.array([None, *rng.integers(9, size=ROW_COUNT - 1)], "Int64")
    table["label"] = np.where(table.x > 0, "high", "low")
    table[["a", "b", "c", "d"]] = rng.normal(size=(ROW_COUNT, 4)).round(3)
    table.to_csv("table.csv", index=False)
    table.to_excel("table.xlsx", index=False, engine="xlsxwriter")
    table.assign(month=dates.to_period("M"), duration=dates - dates[0]).to_parquet("table.parquet")
    np.save("fields.npy", xc.datasets.make_two_sines(ROW_COUNT, dim=4, random_state=0))
    for index, pixels in enumerate(rng.integers(256, size=(20, 8, 8), dtype=np.uint8)):
        directory = Path("images", "ab"[index % 2])
        directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(directory / f"{index}.png")
    run_cli("fit", "table.csv", "-t", "label", "-o", "model.xcube")


def run_python(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.usefixtures("input_files")
@pytest.mark.parametrize("command", COMMANDS)
def test_output_matches_eager_imports(command):
    expected = run_cli(*command.split())
    assert run_python("-m", "xorcube", *command.split()).stdout == expected.stdout


@pytest.mark.skipif(not hasattr(sys, "lazy_modules"), reason="This version has no lazy imports.")
@pytest.mark.usefixtures("input_files")
def test_predict_skips_unused_libraries():
    arguments = "predict", "model.xcube", "table.csv"
    run_cli(*arguments)  # a compilation would import SciPy's BLAS
    report = run_python("-X", "importtime", "-m", "xorcube", *arguments).stderr
    modules = {line.split()[-1] for line in report.splitlines()}
    assert "numba" in modules
    assert not modules & {"matplotlib", "pandas.io.excel", "scipy.sparse", "scipy.special"}


def test_exit_runs_handlers_and_flushes_output():
    script = """
import atexit, xorcube.cli.application as application
application.app = lambda **options: atexit.register(print, "handler") and print("result")
application.run()
"""
    assert run_python("-E", "-c", f"import sys; sys.path[:] = {sys.path}{script}").stdout == (
        "result\nhandler\n"
    )


@pytest.mark.usefixtures("input_files")
def test_info_records_are_printed_once(monkeypatch):
    load = xc.load

    def log_and_load(path):
        logging.getLogger("xorcube.example").info("Loading %d arrays.", 2)
        logging.getLogger("xorcube.example").debug("Cache miss.")
        data_log.logger.info("Skipped a row.")
        return load(path)

    monkeypatch.setattr(xc, "load", log_and_load)
    for _ in range(2):
        result = run_cli("predict", "model.xcube", "table.csv")
        assert result.stderr.splitlines()[:2] == ["Loading 2 arrays.", "Skipped a row."]
        assert result.stderr.count("Skipped a row.") == 1
