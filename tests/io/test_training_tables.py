import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xorcube as xc
from xorcube.io.options import ReadOptions
from xorcube.io.tables import delimited
from xorcube.io.training_data import read_training_data
from xorcube.preprocessing.parsing.numbers import parse_number
from xorcube.utils.data_log import collect_messages

ROW_COUNT = 40
RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "day": pd.date_range("2024-01-20", periods=ROW_COUNT),
        "net weight": (2000 * RNG.normal(size=ROW_COUNT)).round(2),
        "température": np.where(
            np.arange(ROW_COUNT) % 7 == 3, np.nan, RNG.normal(size=ROW_COUNT).round(3)
        ),
        "town": RNG.choice(["Köln", "NA", "Rye; East, Sussex"], ROW_COUNT),
        "kind": np.tile(["NA", "007", "=1+1", 'a "b"'], ROW_COUNT // 4),
    }
)


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "rows.csv"

    def read_text(text, **options):
        path.write_bytes(text.encode())
        return read_training_data(path, ReadOptions(target="kind", **options))

    return read_text


@given(
    marks=st.sampled_from([",.", ",,", ";,", ";.", "\t.", "\t,", "|."]),
    dates=st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%y", "%B %d, %Y", "%Y%m%d"]),
    rename=st.sampled_from([str, str.upper, " {} ".format, lambda name: name.replace(" ", "_")]),
    missing_text=st.sampled_from(["", "NA", "n/a", "#N/A"]),
    quotes_all=st.booleans(),
    title=st.sampled_from(["", "Weights, by kind\n\n", "# exported\n", "kind\n\n"]),
    footer=st.sampled_from(["", "\n\n", "\nSource: our scales\n"]),
    empty_row=st.integers(1, ROW_COUNT),
    start=st.sampled_from(["", "\ufeff"]),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_features_invariant_to_format(
    read_text, marks, dates, rename, missing_text, quotes_all, title, footer, empty_row, start, end
):
    lines = (
        CLEAN.rename(columns=rename)
        .to_csv(
            index=False,
            sep=marks[0],
            decimal=marks[1],
            date_format=dates,
            na_rep=missing_text,
            quoting=int(quotes_all),
        )
        .splitlines()
    )
    lines.insert(empty_row, marks[0] * 4 * (empty_row % 2))
    text = start + title + "\n".join(lines) + "\n" + footer
    expected = read_text(CLEAN.to_csv(index=False), keep=["day"])
    data = read_text(text.replace("\n", end), keep=["day"])
    np.testing.assert_array_equal(data.X, expected.X)
    np.testing.assert_array_equal(data.X[:, 7], CLEAN["net weight"])
    assert data.y.tolist() == CLEAN.kind.tolist()
    assert data.imputed_count == CLEAN["température"].isna().sum()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,5", 1.5),
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("12,34,567", 1234567),
        ("1\u00a0234,5", 1234.5),
        ("-$5", -5),
        ("(5)", -5),
        ("5-", -5),
        ("\u22125", -5),
        ("\uff11\uff12", 12),
        ("12 %", 0.12),
        ("1,5e3", 1500),
        ("1_000", None),
        ("1.2.3", None),
        ("3-4", None),
    ],
)
def test_parse_number(text, value):
    number = parse_number(text)
    assert (number and number.value) == value


@pytest.mark.parametrize(
    ("text", "options", "first"),
    [
        ("a\tkind\n1,234\tx\n2,5\ty", {}, 1.234),
        ("a\tkind\n1,234\tx\n2.5\ty", {}, 1234),
        ("a\tb\tkind\n1.234\t0,5\tx\n987\t1\ty", {}, 1234),
        ("a;kind\n1,234\u0020;x\n987;y", {}, 1.234),
        ("a\tkind\n1,234\tx\n987\ty", {"decimal": "."}, 1234),
    ],
)
def test_ambiguous_mark_follows_file(read_text, text, options, first):
    assert read_text(text, **options).X[0, 0] == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tkind\n1,234\tx\n987\ty", "Line 2 .* decimals or thousands.*`decimal='.'`"),
        ("a,kind\n1.5,x\n2.5,y\n3.O,x\n4.5,y\n", r"Line 4 .* '3\.O' for a, not a number"),
        ("a,kind\n1,x\ninf,y\n2,x", "Line 3 .* 'inf' for a"),
        ('a,kind\n1,x\n2,"y\n3,x\n', "Line 3 .* quote that is never closed"),
        ("a,a,kind\n1,2,x\n3,4,y", "has 2 columns named a. Rename all but one"),
        ("id,kind\n1,x\n2,y", "no column to learn from.*`keep`"),
        ("a,kind\n", "no rows"),
    ],
)
def test_read_table_invalid_input_raises(read_text, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(text)


def test_unlabeled_totals_row_is_skipped(read_text):
    table = CLEAN[["town"]].assign(size=np.arange(ROW_COUNT) % 7, kind=CLEAN["net weight"].abs())
    text = table.to_csv(index=False)
    for last in f",,{table.kind.sum():.0f}", f",{table['size'].mean()},{table.kind.sum()}":
        with collect_messages() as messages:
            assert len(read_text(text + last).X) == ROW_COUNT
        assert messages == [f"Skipped line {ROW_COUNT + 2} (totals)."]
    assert len(read_text(f"{text},,{table.kind.max()}").X) == ROW_COUNT + 1


def test_near_duplicate_labels_are_logged(read_text):
    with collect_messages() as messages:
        read_text("a,kind\n1,Yes\n2,no\n1,yes")
    assert "'Yes' and 'yes' are two classes" in messages[0]


def test_ambiguous_day_order_raises(read_text):
    text = "day,kind\n01/02/2024,x\n03/04/2024,y\n"
    with pytest.raises(ValueError, match=r"2024-02-01 or 2024-01-02.*`day_first=True`"):
        read_text(text, keep=["day"])
    assert np.diff(read_text(text, day_first=False, keep=["day"]).X[:, 0]) == 62


@pytest.mark.parametrize(
    ("name", "values", "column_type"),
    [
        ("PassengerId", RNG.integers(10**6, size=ROW_COUNT), "identifier"),
        ("n", RNG.permutation(ROW_COUNT), "identifier"),
        ("phone", RNG.integers(2 * 10**9, 9 * 10**9, ROW_COUNT), "identifier"),
        ("who", [f"person {i}" for i in range(ROW_COUNT)], "identifier or free text"),
        ("seen", CLEAN.day.dt.strftime("%d/%m/%Y 10:30"), "date"),
        ("sold", CLEAN.day.dt.strftime("%Y%m%d")[::2].repeat(2).tolist(), "date"),
        ("created_at", 1.7e9 + 999 * RNG.integers(1000, size=ROW_COUNT), "date"),
        ("price", RNG.integers(10**6, size=ROW_COUNT), "number"),
        ("humid", RNG.normal(size=ROW_COUNT), "number"),
        ("zip", RNG.choice(["01234", "98101"], ROW_COUNT), "category"),
        ("doors", RNG.choice(["2", "3", "4", "5more"], ROW_COUNT), "category"),
    ],
)
def test_column_type_inference(read_text, name, values, column_type):
    data = read_text(CLEAN[["net weight", "kind"]].assign(**{name: values}).to_csv(index=False))
    assert (data.left_out | data.feature_types)[name] == column_type
    assert (name in data.left_out) == (column_type not in ("number", "category"))


@pytest.mark.parametrize(
    ("cells", "task", "y"),
    [
        ("3 1 NA 3", "classification", [3, 1, 3]),
        ("007 7 007 7", "classification", ["007", "7", "007", "7"]),
        ("True False None True", "classification", ["True", "False", "None", "True"]),
        ("1.5 2 NA 3", "regression", [1.5, 2, 3]),
    ],
)
def test_task_inference(read_text, cells, task, y):
    data = read_text(
        "a,kind\n" + "".join(f"{i}.5,{cell}\n" for i, cell in enumerate(cells.split()))
    )
    assert (data.task, data.y.tolist()) == (task, y)


@given(size=st.integers(200, 3000), row=st.integers(0, 299), separator=st.sampled_from(",;"))
def test_read_invariant_to_chunk_size(read_text, size, row, separator):
    table = pd.concat([CLEAN[["net weight", "town", "kind"]]] * 8, ignore_index=True)
    table.loc[row, "kind"] = "two\nlines"
    parts = (part.to_csv(index=False, sep=separator) for part in (table[:row], table[row:]))
    text = "\n".join(parts) + f"Total{separator}{separator}\n"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_FIRST_CHUNK_CHARACTERS", size)
        patch.setattr(delimited, "_CHUNK_CHARACTERS", size)
        patch.setattr(delimited, "_MIN_LAST_CHUNK_LINES", 3)
        data = read_text(text)
    np.testing.assert_array_equal(data.X[:, 0], table["net weight"])
    assert data.y.tolist() == table.kind.tolist()


@given(size=st.integers(20, 400), row=st.integers(60, 150))
def test_error_line_after_multiline_cells(read_text, size, row):
    lines = ["a,kind", *(f'{index}.5,"x\ny"' for index in range(160))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_FIRST_CHUNK_CHARACTERS", size)
        patch.setattr(delimited, "_CHUNK_CHARACTERS", size)
        patch.setattr(delimited, "_MIN_LAST_CHUNK_LINES", 3)
        with pytest.raises(ValueError, match=f"Line {2 * row} .* has 3 cells"):
            read_text("\n".join([*lines[:row], "1,x,y", *lines[row:]]))
        with pytest.raises(ValueError, match=f"Line {2 * row} .* never closed"):
            read_text("\n".join([*lines[:row], '1,"x', *["2,y"] * 50]))


def test_load_warns_about_excluded_columns(tmp_path):
    CLEAN.dropna().to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.warns(UserWarning, match=r"Left out: day \(date\)"):
        width = xc.datasets.load(path, "kind").X.shape[1]
    assert xc.datasets.load(path, "kind", keep=["day"]).X.shape[1] == width + 7
