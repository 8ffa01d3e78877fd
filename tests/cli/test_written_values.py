"""Written text remains text, and written values keep every digit."""

import json
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command_line import run_cli, run_cli_csv, run_cli_json

import xorcube as xc
from xorcube.io.tables.reader import open_table

ROW_COUNT = 40
X = np.linspace(-1, 1, ROW_COUNT)
LONG_IDS = [1234567890123456789 + index for index in range(ROW_COUNT)]


@pytest.fixture(autouse=True)
def save_model(change_to_tmp_path):
    xc.save(xc.RidgeReadout().fit(pd.DataFrame({"x": X}), X), "model")


def read_column(path, index=0):
    return open_table(Path(path)).read_all().get_texts(index).to_pylist()


def copy_column(values, *options):
    pq.write_table(pa.table({"x": X[: len(values)], "copied": values}), "data.parquet")
    return run_cli("predict", "model", "data.parquet", "--copy", "copied", *options).stdout


def test_formulas_in_labels_headers_and_copies_are_escaped():
    labels = np.where(X > 0, "=1+1", "@SUM(1)")
    pd.DataFrame({"x": X, "-note": "+cmd|x", "y": labels}).to_csv("data.csv", index=False)
    run_cli("fit", "data.csv", "-t", "y", "--holdout", 0, "-o", "model", "--force")
    run_cli("predict", "model", "data.csv", "--copy=-note", "-o", "out.csv")
    lines = Path("out.csv").read_text().splitlines()
    assert lines[:2] == ["'-note,prediction", "\"'+cmd|x\",'@SUM(1)"]
    assert read_column("out.csv", 1) == labels.tolist()


@pytest.mark.parametrize("control", ["\x1b[2J", "\x9b2J", "\x07", "\x7f", "\r"])
def test_control_characters_are_escaped_on_standard_output(control):
    text = f"a{control}b°"
    assert f"a{repr(control)[1:-1]}b°" in copy_column([text])
    output = copy_column([text], "--json")
    assert control not in output
    assert json.loads(output)[0]["copied"] == text
    copy_column([text], "-o", "out.csv")
    assert text.encode() in Path("out.csv").read_bytes()


def test_excel_cells_hold_no_formula_or_link():
    texts = ["=1+1", "{=1+1}", "<r><t>a</t></r></is><f>1+1</f><is><r></r>", "https://example.com"]
    copy_column(texts, "-o", "out.xlsx")
    sheet = zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in sheet
    assert b"hyperlink" not in sheet
    assert read_column("out.xlsx") == texts


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "json"])
@pytest.mark.parametrize(
    "values",
    [LONG_IDS, list(map(Decimal, LONG_IDS)), [Decimal("12345678901234567.89"), Decimal("1.25")]],
    ids=["integers", "whole decimals", "decimals"],
)
def test_long_numbers_are_copied_exactly(values, suffix):
    copy_column(values, "-o", path := f"out.{suffix}")
    if suffix == "json":
        actual = [str(record["copied"]) for record in json.loads(Path(path).read_text())]
    else:
        actual = read_column(path)
    assert actual == list(map(str, values))


@pytest.mark.parametrize(
    ("ids", "options"),
    [
        (list(map(Decimal, LONG_IDS)), ["--exact", "account"]),
        (LONG_IDS, []),
        (LONG_IDS[:2] * 20, []),
    ],
)
def test_long_identifiers_are_compressed_exactly(ids, options):
    pq.write_table(pa.table({"account": ids, "a": X, "b": X**2, "c": X**3}), "data.parquet")
    run_cli("compress", "data.parquet", *options, "-o", "data.xcube")
    assert run_cli_csv("decompress", "data.xcube", dtype=str).account.tolist() == list(
        map(str, ids)
    )


@pytest.mark.parametrize(
    "template", ["12345678901234567{}", "123456789012345678{}", "12345678901234567{}.0"]
)
def test_long_labels_remain_distinct(template):
    labels = [template.format(int(value > 0)) for value in X]
    pd.DataFrame({"x": X, "y": labels}).to_csv("data.csv", index=False)
    run_cli("fit", "data.csv", "-t", "y", "--holdout", 0, "-o", "model", "--force")
    run_cli("predict", "model", "data.csv", "-o", "out.xlsx")
    assert read_column("out.xlsx") == labels
    pd.DataFrame({"x": [-1, 1], "y": [labels[0], template.format(2)]}).to_csv("test.csv")
    assert run_cli_json("evaluate", "model", "test.csv")["classes"][template.format(2)]["rows"] == 1


def test_non_finite_values_are_null_in_json_and_empty_in_excel():
    values = [np.nan, np.inf, 1.5]
    assert [row["copied"] for row in json.loads(copy_column(values, "--json"))] == [None, None, 1.5]
    copy_column(values, "-o", "out.xlsx")
    assert read_column("out.xlsx") == ["", "", "1.5"]


@pytest.mark.parametrize("options", [[], ["--decimal", "comma"]])
def test_excel_number_with_three_decimals_is_unchanged(options):
    pd.DataFrame({"x": [1.234, 2.0], "note": ["3,5", "1.2340"]}).to_excel("in.xlsx", index=False)
    actual = run_cli_csv("predict", "model", "in.xlsx", "--copy", "x,note", *options, dtype=str)
    assert actual.x.tolist() == ["1.234", "2"]
    assert actual.note.tolist() == ["3,5", "1.2340"]
    np.testing.assert_allclose(actual.prediction.astype(float), [1.234, 2], rtol=1e-3)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.period_range("2023-05", periods=2, freq="M"), ["2023-05", "2023-06"]),
        (pd.interval_range(0, 2), ["(0, 1]", "(1, 2]"]),
        (pd.to_timedelta([1, 26], unit="h"), ["0 days 01:00:00", "1 days 02:00:00"]),
    ],
    ids=["period", "interval", "duration"],
)
def test_pandas_types_are_copied(values, expected):
    copy_column(pa.array(values.array), "-o", "out.csv")
    assert read_column("out.csv") == expected
    copy_column(pa.array(values.array), "-o", "out.parquet")
    assert pd.read_parquet("out.parquet").copied.tolist() == values.tolist()


def test_forecast_columns_have_distinct_names():
    wave = np.sin(np.arange(60) / 2)
    pd.DataFrame({"p": wave, "p_lower": wave + 100}).to_csv("data.csv", index=False)
    [record] = run_cli_json("forecast", "data.csv", "--horizon", 1, "--interval", 0.9)
    assert list(record) == [
        "p",
        "p_lower (2)",
        "p_upper",
        "p_lower",
        "p_lower_lower",
        "p_lower_upper",
    ]
    assert record["p_lower (2)"] <= record["p"] < 2 < 98 < record["p_lower"]
