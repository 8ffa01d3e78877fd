import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import run_cli, run_cli_csv, run_cli_expect_error, run_cli_json
from fitted_models import DRIVE, FRAME, TABLE, WAVE, get_fitted_model
from idx_files import write_idx_directory
from PIL import Image
from sklearn.base import clone

import xorcube as xc
from xorcube.io.tables.reader import open_table

ROW_COUNT = 90
RNG = np.random.default_rng(0)
AS_TEXT = {"dtype": str, "keep_default_na": False}
CUSTOMERS = pd.DataFrame(
    {
        "CustomerId": 5000 + RNG.permutation(ROW_COUNT),
        "joined": pd.date_range("2024-01-10", periods=ROW_COUNT).strftime("%Y-%m-%d"),
        "spend": (10 * (np.arange(ROW_COUNT) % 3) + RNG.normal(size=ROW_COUNT)).round(2),
        "âge": np.where(np.arange(ROW_COUNT) % 10, RNG.integers(20, 60, ROW_COUNT), np.nan),
        "region": RNG.choice(["EU", "NA", "Côte"], ROW_COUNT),
        "plan": np.tile(["NA", "007", "=1+1"], ROW_COUNT // 3),
    }
)
ESCAPED_PLANS = CUSTOMERS.plan.replace("=1+1", "'=1+1").tolist()


@pytest.fixture
def model():
    CUSTOMERS.to_csv("customers.csv", index=False)
    run_cli("fit", "customers.csv", "--target", "plan", "--holdout", 0, "-o", "plan.xcube")
    return "plan.xcube"


def test_fit_report():
    CUSTOMERS.to_csv("customers.csv", index=False)
    command = "fit", "customers.csv", "--target", "PLAN", "-o", "new/plan.xcube"
    result = run_cli_json(*command)
    assert (result["task"], result["classes"]) == ("classification", ["007", "=1+1", "NA"])
    assert result["features"] == {"spend": "number", "âge": "number", "region": "category"}
    assert result["left_out"] == {"CustomerId": "identifier", "joined": "date"}
    assert (result["imputed"], result["scored_rows"]) == (9, 18)
    assert min(result["score"]["accuracy"], result["baseline"]["accuracy"]) > 0.9
    first = Path("new/plan.xcube").read_bytes()
    result = run_cli(*command)
    assert all(text in result.stdout for text in ["linear baseline", "Imputed 9", "joined (date)"])
    assert (result.stderr, Path("new/plan.xcube").read_bytes()) == ("", first)
    run_cli(*command, "--seed", 1)
    assert Path("new/plan.xcube").read_bytes() != first


def test_holdout_score_has_no_leakage():
    noise = pd.DataFrame(RNG.normal(size=(200, 30))).add_prefix("x").assign(y=np.arange(200) % 2)
    noise.to_csv("noise.csv", index=False)
    assert run_cli_json("fit", "noise.csv", "-t", "y", "-o", "m")["score"]["accuracy"] < 0.75


def test_task_inference_and_override():
    FRAME.assign(count=(3 * FRAME.a).round().astype(int)).to_csv("t.csv", index=False)
    fit = "fit", "t.csv", "-o", "m", "--target"
    assert run_cli_json(*fit, "count")["task"] == "classification"
    assert run_cli_json(*fit, "count", "--task", "regression")["score"]["r2"] > 0.9
    assert run_cli_json(*fit, "a,b")["task"] == "regression"
    assert list(run_cli_csv("predict", "m", "t.csv")) == ["prediction_a", "prediction_b"]
    assert run_cli_json("evaluate", "m", "t.csv")["rows"] == len(FRAME)
    assert "no probabilities" in run_cli_expect_error("predict", "m", "t.csv", "--proba")


def test_predict_preserves_label_text(model):
    result = run_cli_csv(
        "predict", model, "customers.csv", "--proba", "--copy", "CustomerId", **AS_TEXT
    )
    probability_names = [f"probability_{label}" for label in ("007", "=1+1", "NA")]
    assert list(result) == ["CustomerId", "prediction", *probability_names]
    assert result.prediction.tolist() == ESCAPED_PLANS
    np.testing.assert_allclose(
        result[probability_names].astype(float), xc.load(model).predict_proba(CUSTOMERS), atol=1e-5
    )
    for name in "p.xlsx", "p.parquet", "p.json", "p.tsv":
        run_cli("predict", model, "customers.csv", "-o", name)
    for written in (
        open_table(Path("p.xlsx")).read_all().get_column(0).to_pylist(),
        pd.read_parquet("p.parquet").prediction.tolist(),
        [row["prediction"] for row in json.loads(Path("p.json").read_text())],
        [row["prediction"] for row in run_cli_json("predict", model, "customers.csv")],
        open_table(Path("p.tsv")).read_all().get_column(0).to_pylist(),
    ):
        assert written == CUSTOMERS.plan.tolist()


def test_predict_matches_columns_by_name(model):
    expected = run_cli("predict", model, "customers.csv", "--proba").stdout
    other = CUSTOMERS[["region", "âge", "spend"]].assign(more=1)
    other.loc[::2, "region"] = other.region.str.lower()
    other.rename(columns={"âge": " AGE", "spend": "Spend"}).to_csv(
        "other.csv", sep=";", decimal=","
    )
    assert run_cli("predict", model, "other.csv", "--proba").stdout == expected
    other.drop(columns="spend").to_csv("short.csv")
    assert "spend" in run_cli_expect_error("predict", model, "short.csv")


@pytest.mark.parametrize("learned", [(False, True), (0, 1), ("no", "yes")])
def test_equivalent_spellings_are_matched(learned):
    def write_table(flags, codes, name):
        a = np.arange(ROW_COUNT) % 2
        b = np.arange(ROW_COUNT) // 2 % 2
        columns = {name: np.take(flags, a), "zip": np.take(codes, b), "y": np.take(flags, a ^ b)}
        pd.DataFrame(columns).to_csv("t.csv", index=False)

    write_table(learned, ("01234", "98101"), "400")
    run_cli("fit", "t.csv", "-t", "y", "--holdout", 0, "-o", "m")
    for flags in (False, True), (0.0, 1.0), ("NO", "YES"):
        write_table(flags, (1234, 98101), "400.0")
        assert run_cli_json("evaluate", "m", "t.csv")["score"]["accuracy"] == 1


def test_predict_reports_empty_lines(model):
    Path("new.csv").write_text('spend,âge,region,note\n1,30,EU,"a\nb"\n2,30,EU,\n,,,\n3,30,EU,\n')
    assert "1 line(s) with no row, the first at 5" in run_cli("predict", model, "new.csv").stderr


def test_predict_reports_unknown_and_missing(model):
    Path("new.csv").write_text("spend,âge,region\n20,,Mars\n")
    result = run_cli("predict", model, "new.csv")
    assert result.stdout.split() == ["prediction", "'=1+1"]
    assert "Imputed 1 missing cell" in result.stderr
    assert "1 in region" in result.stderr
    with pytest.warns(UserWarning, match="region are rare or new"):
        xc.load(model).predict(pd.read_csv("new.csv"))


@pytest.mark.parametrize("name", ["t.tsv", "t.csv.gz", "t.parquet", "t.xlsx"])
def test_fit_invariant_to_file_format(model, name):
    if name.endswith("xlsx"):
        options = {"options": {"strings_to_formulas": False}}
        CUSTOMERS.to_excel(name, index=False, startrow=2, startcol=1, engine_kwargs=options)
    elif name.endswith("parquet"):
        CUSTOMERS.assign(joined=pd.to_datetime(CUSTOMERS.joined)).to_parquet(name)
    else:
        CUSTOMERS.to_csv(name, index=False, sep="\t" if "tsv" in name else ",")
    run_cli("fit", name, "--target", "plan", "--holdout", 0, "-o", "other.xcube")
    expected = run_cli("predict", model, "customers.csv", "--proba").stdout
    assert run_cli("predict", "other.xcube", name, "--proba").stdout == expected


def test_array_target_sources(wine):
    X, y = wine
    np.save("X.npy", X)
    np.save("y.npy", y)
    np.save("both.npy", np.column_stack([X, y]))
    np.savez("named.npz", data=X, kind=y)
    for data, target in ("X.npy", "y.npy"), ("both.npy", -1), ("named.npz", "kind"):
        assert run_cli_json("fit", data, "--target", target, "-o", "m")["score"]["accuracy"] > 0.9
        assert (run_cli_csv("predict", "m", "X.npy").prediction == y).mean() > 0.97
        assert run_cli_json("evaluate", "m", data, "--target", target)["score"]["accuracy"] > 0.97
    assert "no targets" in run_cli_expect_error("fit", "X.npy", "-o", "m")


def test_idx_directory_uses_test_set(tmp_path):
    write_idx_directory(tmp_path)
    assert run_cli_json("fit", ".", "-o", "m.xcube")["scored_rows"] == 6
    assert len(run_cli_csv("predict", "m.xcube", "t10k-images-idx3-ubyte.gz")) == 6


def test_image_directory_classes():
    for i in range(24):
        pixels = RNG.integers(60, size=(8, 8), dtype=np.uint8)
        (pixels if i % 2 else pixels.T)[2:4] = 255
        Path(directory := f"photos/{['007', 'é t'][i % 2]}").mkdir(parents=True, exist_ok=True)
        side = 8 if i % 5 else 16
        Image.fromarray(pixels).resize((side, side)).save(
            f"{directory}/{i}.{'PNG' if i % 3 else 'jpg'}"
        )
    Path("photos/.DS_Store").write_text("metadata")
    assert run_cli_json("fit", "photos", "-o", "m")["row_shape"] == [8, 8]
    result = run_cli_csv("predict", "m", "photos", **AS_TEXT)
    assert result.prediction.tolist() == [name.split("/")[0] for name in result.file]
    assert run_cli_json("evaluate", "m", "photos")["score"]["accuracy"] == 1
    Path("photos/007/cut.png").write_bytes(b"\x89PNG")
    assert "cut.png cannot be read" in run_cli_expect_error("fit", "photos", "-o", "m")


def test_evaluate_new_and_missing_labels(model):
    CUSTOMERS.assign(plan=["gold", "", *CUSTOMERS.plan[2:]]).to_csv("test.csv")
    result = run_cli_json("evaluate", model, "test.csv")
    assert result["score"]["accuracy"] == pytest.approx(88 / 89)
    assert result["classes"]["gold"] == {"rows": 1, "predicted": 0, "right": 0}
    assert "never seen gold" in run_cli("evaluate", model, "test.csv").stdout


def test_info_describes_model(model):
    assert all(
        text in run_cli("info", model).stdout for text in ["CubeClassifier", "region", "=1+1"]
    )
    assert run_cli_json("info", model)["classes"] == ["007", "=1+1", "NA"]


def test_predict_with_python_model():
    xc.save(get_fitted_model("CubeRegressor"), "rows.xcube")
    FRAME.iloc[:, ::-1].to_csv("rows.csv")
    expected = get_fitted_model("CubeRegressor").predict(FRAME)
    np.testing.assert_allclose(
        run_cli_csv("predict", "rows.xcube", "rows.csv").prediction, expected, 0, 1e-5
    )
    xc.save(get_fitted_model("ESNRegressor"), "steps.xcube")
    np.savetxt("steps.csv", DRIVE)
    expected = get_fitted_model("ESNRegressor").predict(DRIVE)
    np.testing.assert_allclose(
        run_cli_csv("predict", "steps.xcube", "steps.csv").prediction, expected, 1e-3
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit customers.csv -t plan -o ./customers.csv", "is an input"),
        ("fit customers.csv -t plan -o link.csv", "is an input"),
        ("fit customers.csv -t plan -o m --checkpoint m", "same name"),
        ("fit customers.csv -t price -o plan.xcube", "no column named price"),
        ("fit customers.csv -o plan.xcube", "--target"),
        ("fit missing.csv -t plan -o plan.xcube", "missing.csv"),
        ("fit customers.csv -t plan --task regression -o plan.xcube", "=1+1"),
        ("predict plan.xcube customers.csv -o plan.xcube", "is an input"),
        (
            "predict plan.xcube bad.csv -o customers.csv --force",
            "Line 3 of bad.csv has 'ten' for spend",
        ),
        ("predict customers.csv plan.xcube", "not an xorcube file"),
        ("predict cut.xcube customers.csv", "damaged"),
        ("forecast customers.csv --horizon 2 --model plan.xcube", "with xorcube predict"),
        ("info cut.xcube", "damaged"),
    ],
)
def test_error_is_one_line_and_preserves_files(model, command, message):
    Path("link.csv").symlink_to("customers.csv")
    Path("bad.csv").write_text("spend,âge,region\n1,30,EU\nten,30,EU\n2,30,EU\n")
    Path("cut.xcube").write_bytes(Path(model).read_bytes()[:-9])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run_cli_expect_error(*command.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_predict_streams_long_file(monkeypatch):
    monkeypatch.setattr("xorcube.io.tables.delimited._CHUNK_CHARACTERS", 1 << 16)
    xc.save(ridge := xc.RidgeReadout().fit(FRAME, WAVE[: len(FRAME)]), "m")
    header, body = FRAME.to_csv(index=False).split("\n", 1)
    Path("long.csv").write_text(f"{header}\n{body * 800}")
    run_cli("predict", "m", "long.csv", "-o", "p.csv")
    expected = np.tile(ridge.predict(FRAME), 800)
    np.testing.assert_allclose(pd.read_csv("p.csv").prediction, expected, 1e-5)
    tracemalloc.start()
    run_cli("predict", "m", "long.csv", "-o", "p.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 800 * TABLE.nbytes


def test_cli_subprocess(model):
    def run_process(*arguments):
        command = [sys.executable, "-m", "xorcube", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    assert run_process("predict", model, "customers.csv").stdout.split()[1:] == ESCAPED_PLANS
    failure = run_process("predict", model, "customers.csv", "--probe")
    assert (failure.returncode, len(failure.stderr.splitlines())) == (2, 1)


@pytest.mark.parametrize(
    "command", ["fit", "predict", "evaluate", "info", "forecast", "compress", "decompress"]
)
def test_help_has_examples(command):
    assert f"xorcube {command} " in run_cli(command, "--help").stdout.partition("Examples:")[2]


@pytest.mark.parametrize("target", ["age", "age.npy"])
def test_test_set_is_unused_for_other_target(target):
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = (X[:, 0] > 0).astype(int)
    age = 40 + 5 * X[:, 1]
    np.savez("d.npz", X=X, y=y, age=age, X_test=X[:9], y_test=y[:9])
    np.save("age.npy", age)
    assert run_cli_json("fit", "d.npz", "--target", target, "-o", "m")["score"]["r2"] > 0.9


def test_float_labels_preserve_format():
    table = pd.DataFrame(
        {"x": np.arange(60) % 3 + np.sin(np.arange(60)) / 9, "y": np.arange(60.0) % 3}
    )
    table.to_csv("d.csv", index=False)
    run_cli("fit", "d.csv", "--target", "y", "-o", "m")
    assert xc.load("m").score(table, table.y) == 1
    assert run_cli_csv("predict", "m", "d.csv", dtype=str).prediction.tolist()[:2] == ["0.0", "1.0"]
    assert run_cli_json("evaluate", "m", "d.csv")


def test_numeric_header_above_missing_values():
    falling = np.sort(np.random.default_rng(0).uniform(1, 8, (60, 12)))[:, ::-1]
    table = pd.DataFrame(falling, columns=range(2000, 2012))
    table.mask(np.eye(60, 12, dtype=bool)).to_csv("d.csv", index=False)
    assert run_cli_json("fit", "d.csv", "--target", 2011, "-o", "m")["target"] == ["2011"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\ty\n1,234\tx\n987\tz", "--decimal point or --decimal comma"),
        (b"a,y\n01/02/2024,x\n03/04/2024,z", "--day-first or --month-first"),
        (b"a,y\n1.5,x\n2.5,z\nten,x", "in --categorical or --drop"),
        (b"a,y\n1,\xe9", "--encoding cp1252"),
    ],
)
def test_error_names_flags(content, message):
    Path("data.csv").write_bytes(content)
    assert message in run_cli_expect_error(
        "fit", "data.csv", "-t", "y", "--keep", "a", "-o", "model"
    )


def test_clone_of_stored_model_fits_frame(model):
    loaded = xc.load(model)
    with pytest.warns(UserWarning, match="CustomerId"):
        refitted = clone(loaded).fit(CUSTOMERS, CUSTOMERS.plan)
    np.testing.assert_array_equal(
        refitted.predict_proba(CUSTOMERS), loaded.predict_proba(CUSTOMERS)
    )
