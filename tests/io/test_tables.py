import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xorcube as xc

VALUES = np.random.default_rng(0).normal(size=(12, 10)).round(4)


def load_text(directory, text, name="rows.csv"):
    (directory / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return xc.datasets.load_rows(directory / name)


@given(
    separator=st.sampled_from([",", ";", "\t", "|", "  ", ", "]),
    has_commas=st.booleans(),
    header=st.sampled_from(
        [None, list("abcdéfghij"), range(10), range(400, 450, 5), range(9, -1, -1)]
    ),
    title=st.sampled_from(["", "Spectra of 2024", "padded", "two cells"]),
    start=st.sampled_from(["", "\ufeff"]),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
)
def test_load_rows_invariant_to_format(
    tmp_path_factory, separator, has_commas, header, title, start, end
):
    mark = "," if has_commas and separator in ";\t|" else "."
    lines = [separator.join(str(value).replace(".", mark) for value in row) for row in VALUES]
    lines.insert(5, separator * 9)
    if header:
        lines.insert(0, separator.join(map(str, header)))
    titles = {"padded": "Title" + separator * 9, "two cells": f"Gain{separator}5" + separator * 8}
    lines.insert(0, titles.get(title, title))
    table = load_text(tmp_path_factory.getbasetemp(), start + end.join(lines) + end)
    np.testing.assert_array_equal(table.values, VALUES)
    assert "Left out" not in table.note


def test_load_rows_reports_excluded_columns(tmp_path):
    table = load_text(tmp_path, pd.DataFrame(VALUES).assign(kind="a, b", day="2024-01-05").to_csv())
    np.testing.assert_array_equal(table.values, VALUES)
    assert table.note.endswith("Left out: column 1, kind, day.")
    assert table.note.startswith("Read lines 2 to 13 of")


FRAME = pd.DataFrame(VALUES).add_prefix("x")
NUMBERED = FRAME.assign(sample_id=range(900, 0, -80), Label=3, n=range(1, 13))


@pytest.mark.parametrize(
    "text",
    [
        FRAME.set_axis(np.random.default_rng(0).permutation(12) * 3).to_csv(),
        NUMBERED.to_csv(index=False),
        NUMBERED.to_csv(index=False).replace("\n", "\n" + "mV," * 12 + "-\n", 1),
        pd.DataFrame(VALUES).assign(label=1).to_csv(index=False),
        FRAME.to_csv(decimal=",", index=False),
        FRAME.to_csv(sep=" ", index_label=False),
        FRAME.to_csv() + "Total" + ",99" * 10,
    ],
    ids=["shuffled", "ids", "units", "label", "quoted commas", "from R", "totals"],
)
def test_load_rows_selects_measurements(tmp_path, text):
    np.testing.assert_array_equal(load_text(tmp_path, text).values, VALUES)


def test_load_rows_drop(tmp_path):
    FRAME.assign(Batch=2).to_csv(path := tmp_path / "rows.csv", index=False)
    np.testing.assert_array_equal(xc.datasets.load_rows(path, ["batch"]).values, VALUES)
    with pytest.raises(ValueError, match="no column named run"):
        xc.datasets.load_rows(path, ["run"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n3,\n5,6\n7,8", "Line 4 .* has nothing for b"),
        ("a,b\n1,n/a\n3,4\n5,6\n7,8", "Line 2 .* has 'n/a' for b"),
        ("1,NA\n3,4\n5,6\n7,8", "Line 1 .* has 'NA' for column 2"),
        ("a,b,c\n1,NA,NA\n3,4,1\n5,6,1\n7,8,1", "Line 2 .* has 'NA' for b"),
        ("a,b\n1,2\n3,inf\n5,6", "'inf' for b"),
        ("1,2\n3,4,5\n6,7", "Line 2 .* has 3 cells, and most have 2"),
        ("1,2\n3,4,5\n6,7,8", "Line 1 .* has 2 cells, and most have 3"),
        ("a\tb\n1,234\t5\n7\t2,500", "decimals or thousands"),
        ("a,b\nx,y", "no column of numbers"),
        ("\n\n", "is empty"),
        ("é,b\n1,2".encode("latin-1"), "not UTF-8"),
    ],
)
def test_load_rows_invalid_input_raises(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        load_text(tmp_path, text)


def test_load_rows_numpy_files(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    np.savez(tmp_path / "b.npz", spectra=VALUES)
    np.savez(tmp_path / "c.npz", x=VALUES, y=VALUES[:, 0])
    for name in "a.npy", "b.npz", "c.npz":
        np.testing.assert_array_equal(xc.datasets.load_rows(tmp_path / name).values, VALUES)
    with pytest.raises(ValueError, match=r"cut\.npy is truncated"):
        load_text(tmp_path, (tmp_path / "a.npy").read_bytes()[:-8], "cut.npy")


def test_load_rows_read_options(tmp_path):
    (path := tmp_path / "rows.csv").write_bytes("é\tb\n1,234\t5\n7\t2,500".encode("cp1252"))
    values, _ = xc.datasets.load_rows(path, encoding="cp1252", decimal=".")
    assert values.tolist() == [[1234, 5], [7, 2500]]
    with pytest.raises(ValueError, match="decimal must be"):
        xc.datasets.load_rows(path, encoding="cp1252", decimal="comma")


@pytest.mark.parametrize(
    "text",
    ['a, b, "c, d"\n1, 2, "x, y"\n3, 4, "z"\n', '  a   b  "c d"\n  1   2  "x  y"\n  3   4  z\n'],
    ids=["space after comma", "aligned"],
)
def test_quotes_after_spaces(tmp_path, text):
    values, description = load_text(tmp_path, text)
    assert values.tolist() == [[1, 2], [3, 4]]
    assert description.endswith(" d.")
