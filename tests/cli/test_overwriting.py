"""Without --force, a command replaces only a file that it could have written itself."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import run_cli, run_cli_expect_error
from matplotlib.figure import Figure

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["a", "b", "y"])
FIT = "fit train.csv -t y --holdout 0 -o"
PREDICT = "predict model.xcube train.csv -o"
FORECAST = "forecast train.csv --horizon 2"


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("template")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        TABLE.assign(id=range(40)).to_csv("train.csv", index=False)
        TABLE[:2].to_csv("test.csv", index=False)
        TABLE.rename(columns={"y": "prediction"}).to_csv("scored.csv", index=False)
        TABLE.to_parquet("test.parquet")
        TABLE.to_excel("test.xlsx")
        TABLE.to_json("test.json", orient="records")
        np.save("test.npy", TABLE)
        Path("reviewed.csv").write_text("prediction,verdict\n1.5,wrong\n")
        Path("markets.csv").write_text("prediction_market,probability_win\nx,0.5\n")
        Path("binary.csv").write_bytes(bytes(range(256)))
        Figure().savefig("figure.png")
        for name in "results.json", "compression.json":
            Path(name).write_text('{"accuracy": 0.9}')
        run_cli(*FIT.split(), "model.xcube")
        run_cli("compress", "train.csv", "-o", "data.xcube")
    return directory


@pytest.fixture(autouse=True)
def copy_template(template_directory, tmp_path):
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize(
    "command",
    [
        f"{FIT} test.csv",
        f"{FIT} data.xcube",
        f"{PREDICT} test.csv",
        f"{PREDICT} scored.csv",
        f"{PREDICT} reviewed.csv",
        f"{PREDICT} markets.csv",
        f"{PREDICT} binary.csv",
        f"{PREDICT} test.parquet",
        f"{PREDICT} test.xlsx",
        f"{PREDICT} test.json",
        f"{FORECAST} -o test.csv",
        f"{FORECAST} --plot figure.png",
        f"{FORECAST} --save model.xcube",
        "compress train.csv -o model.xcube",
        "decompress data.xcube -o train.csv",
        "decompress data.xcube -o test.npy",
        "plot test.npy -o figure.png",
    ],
)
def test_unrelated_file_is_replaced_only_with_force(command):
    path = Path(command.split()[-1])
    content = path.read_bytes()
    message = run_cli_expect_error(*command.split())
    assert message.startswith(f"Error: {path} exists")
    assert "--force" in message
    assert path.read_bytes() == content
    run_cli(*command.split(), "--force")
    assert path.read_bytes() != content


@pytest.mark.parametrize(
    ("command", "name"), [("study", "results.json"), ("compression", "compression.json")]
)
def test_unrelated_report_is_not_replaced(command, name):
    assert f"{name} exists" in run_cli_expect_error(command, "--out", ".")
    assert Path(name).read_text() == '{"accuracy": 0.9}'


@pytest.mark.parametrize(
    ("command", "changed_options"),
    [
        (f"{FIT} out", "--seed 1"),
        *((f"{PREDICT} out.{suffix}", "--copy a") for suffix in ("tsv", "json", "parquet", "xlsx")),
        ("predict model.xcube train.csv --copy id -o out.csv", "--copy b"),
        (f"{FORECAST} --save out", "--seed 1"),
        ("compress train.csv -o out", "--exact a"),
        *((f"plot test.npy -o out.{suffix}", "--title new") for suffix in ("png", "svg", "pdf")),
    ],
)
def test_previous_output_is_replaced(command, changed_options):
    path = Path(command.split()[-1])
    path.touch()
    run_cli(*command.split())
    content = path.read_bytes()
    run_cli(*command.split(), *changed_options.split())
    assert path.read_bytes() != content


@pytest.mark.parametrize("command", ["study --epochs 1 --noise 0 -t -1", "compression --k 1"])
def test_previous_report_is_replaced(command):
    np.save("rows.npy", np.column_stack([TABLE, TABLE.a > 0]))
    arguments = *command.split(), "--data", "rows.npy", "--out", "report"
    assert run_cli(*arguments).stdout != run_cli(*arguments, "--seed", 1).stdout


def test_forecast_replaces_its_table_unless_edited():
    try:
        os.setxattr("test.csv", "user.probe", b"")
    except (AttributeError, OSError):
        pytest.skip("This file system has no extended attributes.")
    run_cli(*FORECAST.split(), "-o", "out.csv")
    run_cli("forecast", "train.csv", "--horizon", 3, "-o", "out.csv")
    assert len(pd.read_csv("out.csv")) == 3
    with Path("out.csv").open("a") as file:
        file.write("1,2,3\n")
    assert "out.csv exists" in run_cli_expect_error(*FORECAST.split(), "-o", "out.csv")


def test_force_replaces_no_input_or_checkpoint():
    assert "is an input" in run_cli_expect_error(*FIT.split(), "train.csv", "--force")
    message = run_cli_expect_error(*FIT.split(), "out", "--checkpoint", "test.csv", "--force")
    assert "test.csv is not an xorcube file" in message
