from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from spin_runs import make_latent_factor_spins
from typer.testing import CliRunner

import xorcube as xc
from xorcube.cli import app

SPINS, FACTOR, PATTERN = make_latent_factor_spins(300, 16)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(SPINS).assign(side=FACTOR, energy=0.5).to_csv("spins.csv", sep=";")
    np.save("spins.npy", SPINS)
    np.save("few.npy", SPINS[:, :3])
    np.savetxt("basis.txt", PATTERN[None])
    Path("short.txt").write_text("a\nb\n")
    Path("table.svg").write_text("1,0\n" * 9)
    return lambda *options: CliRunner().invoke(app, ["plot", *options])


def test_plot_prints_state_space(run):
    result = run("spins.csv", "--labels", "side")
    assert result.stdout == f"{xc.state_space(SPINS, labels=FACTOR)}\n\nWrote states.png\n"
    assert "Left out: column 1, energy." in result.stderr


@pytest.mark.parametrize("source", ["spins.npy", "few.npy"])
@pytest.mark.parametrize(
    ("name", "start"), [("a.PNG", b"\x89PNG"), ("new/a.svg", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_figure_format_from_suffix(run, source, name, start):
    assert run(source, "-o", name, "--title", "$^$ <b>").exit_code == 0
    assert Path(name).read_bytes().startswith(start)
    assert b"/Type3" not in Path(name).read_bytes()


def test_basis_from_file(run):
    result = run("spins.csv", "--labels", "side", "--basis", "basis.txt")
    assert "along the basis" in result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["gone.csv"], "gone.csv does not exist"),
        (["."], "is a directory"),
        (["spins.npy", "-o", "spins.npy"], "must end in .png"),
        (["table.svg", "-o", "table.svg"], "is an input"),
        (["spins.npy", "--n-pbits", "12"], "n_pbits is 12"),
        (["spins.npy", "--labels", "short.txt"], "labels has length 2"),
        (["spins.npy", "--labels", "side"], "side"),
        (["spins.npy", "--drop", "side"], "no named columns"),
        (["spins.npy", "--kind", "cube"], "cannot show 16 bits"),
    ],
)
def test_error_is_one_line_and_preserves_figure(run, options, message):
    Path("states.png").write_text("old")
    result = run(*options, "--force")
    assert result.exit_code == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert Path("states.png").read_text() == "old"
