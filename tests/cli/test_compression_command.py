import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import xorcube as xc
from xorcube.cli import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fields = xc.datasets.make_two_sines(96, dim=5, random_state=0)
    pd.DataFrame(fields).assign(kind="x").to_csv("rows.csv", sep=";", decimal=",", index=False)
    np.save("few.npy", fields[:5])
    np.save("flat.npy", np.ones((20, 8)))
    return lambda *options: CliRunner().invoke(app, ["compression", *options])


def read_results(tmp_path):
    return json.loads((tmp_path / "compression/compression.json").read_text())


def test_compression_of_table(run, tmp_path):
    result = run("--data", "rows.csv")
    assert result.exit_code == 0
    assert "kind" in result.stderr
    rows = read_results(tmp_path)["rows"]
    assert [row["k"] for row in rows] == [4, 3, 2, 1]
    assert all(f"{row[name]:.2e}" in result.stdout for row in rows for name in ("test", "pca"))
    assert (tmp_path / "compression/compression.png").read_bytes().startswith(b"\x89PNG")
    assert run("--data", "rows.csv").stdout == result.stdout


def test_published_recipe_settings(run, tmp_path):
    assert run("--data", "rows.csv", "--recipe", "Published", "--k", "3").exit_code == 0
    settings = read_results(tmp_path)["settings"]
    assert (settings["decoder"], settings["encoder"]["n_steps"]) == ("lcn", 40)


@pytest.mark.slow
def test_two_sine_error_below_published(run, tmp_path):
    assert run("--recipe", "linear", "--k", "5,6,7").exit_code == 0
    assert read_results(tmp_path)["settings"]["rows"] == [1024, 512, 512]
    errors = [row["test"] for row in read_results(tmp_path)["rows"]]
    np.testing.assert_array_less(errors, np.array([0.00434, 0.00993, 0.02395]) / 100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data", "gone.csv"], "gone.csv does not exist"),
        (["--data", "few.npy"], "There are 5 rows"),
        (["--data", "flat.npy"], "the same"),
        (["--k", "8"], "from 1 to 7"),
        (["--k", "three"], "--k takes integers"),
        (["--out", "rows.csv"], "rows.csv"),
    ],
)
def test_error_is_one_line(run, options, message):
    result = run(*options)
    assert result.exit_code == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
