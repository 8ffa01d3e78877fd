import json
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from idx_files import write_idx_directory
from typer.testing import CliRunner

from xorcube.analysis.sensitivity.cache import TrialCache
from xorcube.cli import app


def run_study(*arguments):
    return CliRunner().invoke(app, ["study", "--epochs", "1", *map(str, arguments)])


def test_default_study_outputs(tmp_path):
    out = tmp_path / "new" / "directory"
    result = run_study("--out", out, "--seeds", 2)
    assert (result.exit_code, result.stderr) == (0, "")
    assert all(text in result.stdout for text in ["gain_control", "drop", "σ=0.5", "±"])
    assert (out / "study.png").read_bytes().startswith(b"\x89PNG")
    rows = json.loads((out / "results.json").read_text())["rows"]
    assert list(rows[0]) == ["arm", "training", "noise", "seed", "accuracy", "train_accuracy"]
    expected = product(
        ["bypass", "reservoir", "gain_control"], ["clean", "corrupted"], [0, 0.5], [0, 1]
    )
    assert set(expected) <= {tuple(row.values())[:4] for row in rows}


def test_robust_recipe_adds_arm(tmp_path):
    result = run_study("--out", tmp_path, "--recipe", "Robust", "--noise", 0)
    assert result.exit_code == 0
    saved = json.loads((tmp_path / "results.json").read_text())
    assert list(saved["settings"]["arms"]) == ["bypass", "reservoir", "gain_control", "robust"]
    assert "robust" in result.stdout


def test_study_of_files(tmp_path, wine):
    np.savez(tmp_path / "wine.npz", X=wine[0], y=wine[1].astype(str))
    for data, test_count in (tmp_path / "wine.npz", 44), (write_idx_directory(tmp_path), 6):
        result = run_study(
            "--data", data, "--out", tmp_path, "--noise", "0, 2", "--label-noise", 0.2
        )
        assert result.exit_code == 0
        saved = json.loads((tmp_path / "results.json").read_text())
        assert {row["noise"] for row in saved["rows"]} == {0, 2}
        assert saved["settings"]["n_test"] == test_count
        assert saved["settings"]["corrupt"] == ["LabelNoise(fraction=0.2)"]


def test_interrupted_study_resumes(tmp_path, wine):
    np.savetxt("wine.csv", np.column_stack(wine), delimiter=";")
    options = "--data", "wine.csv", "--target", -1, "--json", "--out"
    uninterrupted = json.loads(run_study(*options, "complete").stdout)
    save_trial = TrialCache.store_rows

    def save_and_interrupt(cache, trial, rows):
        save_trial(cache, trial, rows)
        if trial[1:] == ("corrupted", "bypass"):
            raise KeyboardInterrupt

    with patch.object(TrialCache, "store_rows", save_and_interrupt):
        assert run_study(*options, "interrupted").exit_code == 130
    resumed = run_study(*options, "interrupted")
    assert "Resuming" in resumed.stderr
    assert json.loads(resumed.stdout)["rows"] == uninterrupted["rows"]
    assert not (tmp_path / "interrupted" / "unfinished.ckpt").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "missing"], "missing does not exist"),
        (["--data", "notes.txt"], "Name the column to predict with --target"),
        (["--data", "nan.npz"], "NaN at row 1"),
        (["--noise", "low"], "--noise takes numbers"),
        (["--out", "notes.txt"], "notes.txt"),
    ],
)
def test_error_is_one_line_and_preserves_results(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("text")
    (tmp_path / "results.json").write_text("previous")
    np.savez("nan.npz", X=[[[0]], [[np.nan]]], y=[0, 1])
    result = run_study("--out", ".", "--force", *arguments)
    [line] = result.stderr.splitlines()
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in line
    assert (tmp_path / "results.json").read_text() == "previous"
