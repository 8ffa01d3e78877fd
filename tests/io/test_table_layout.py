import numpy as np
import pandas as pd
import pytest

from xorcube.io.options import ReadOptions
from xorcube.io.tables.reader import open_table
from xorcube.io.training_data import read_training_data
from xorcube.preprocessing.parsing import numbers
from xorcube.utils.data_log import collect_messages

VALUES = np.random.default_rng(0).normal(size=(12, 3)).round(4)
LABELS = ["spam", "ham"] * 6
ROWS = "".join(f"{first} {second}\n" for first, second, _ in VALUES)


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, expected_names=()):
        (path := tmp_path / "rows.txt").write_text(text)
        return open_table(path, expected_names=expected_names).read_all()

    return read_text


@pytest.mark.parametrize("target", ["-1", "spam"])
@pytest.mark.parametrize("title", ["", "Mail\n", "Mail,\n", "# mail, sorted\n"])
@pytest.mark.parametrize("names", [["x"], ["x", "y", "z"], ["x", "y", "2020"]])
def test_heading_that_is_also_a_value(tmp_path, names, title, target):
    frame = pd.DataFrame(VALUES[:, : len(names)], columns=names).assign(spam=LABELS)
    (path := tmp_path / "mail.csv").write_text(title + frame.to_csv(index=False))
    data = read_training_data(path, ReadOptions(target=target))
    np.testing.assert_array_equal(data.X, frame[names])
    assert data.y.tolist() == LABELS


@pytest.mark.parametrize("index", [False, True])
def test_feature_heading_that_is_also_a_value(read_text, index):
    frame = pd.DataFrame({"spam": LABELS, "x": VALUES[:, 0]})
    with collect_messages() as messages:
        table = read_text(frame.to_csv(index=index))
    assert "Read line 1 as the header" in messages[0]
    assert table.source.headings[-2:] == ["spam", "x"]
    assert len(table) == len(frame)


@pytest.mark.parametrize(
    "start", ["x,y,kind\nbroken,invalid,spam\n", "1.5,invalid,spam\n", "NA,NA,spam\n"]
)
def test_invalid_first_row_is_not_a_header(read_text, start):
    frame = pd.DataFrame(VALUES[:, :2]).assign(kind=LABELS)
    assert len(read_text(start + frame.to_csv(index=False, header=False))) == len(frame) + 1


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("# c\n", ["", ""]),
        ("## c\n# 2024\n", ["", ""]),
        ("# a b\n", ["a", "b"]),
        ("#a b\n", ["a", "b"]),
        ("# c\n# a b\n", ["a", "b"]),
        ("# a b\n# c\n", ["a", "b"]),
        ("# a b\n# kg m\n", ["a", "b"]),
        ("# c\na b\n", ["a", "b"]),
        ("# b\na b\n", ["a", "b"]),
        ("# 2024\na b\n", ["a", "b"]),
        ("# b values\na b\n", ["a", "b"]),
        ("#first run\na b\n", ["a", "b"]),
        ("a b\n# comment\n", ["a", "b"]),
        ("a b\n# first run\n", ["a", "b"]),
        ("a b\n# c\nkg m\n", ["a", "b"]),
    ],
)
@pytest.mark.parametrize("expected_names", [[], ["b"]])
def test_comment_as_wide_as_space_separated_table(read_text, start, expected, expected_names):
    table = read_text(f"{start}{ROWS}# c\n{ROWS}# end\n", expected_names)
    assert table.source.headings == expected
    np.testing.assert_array_equal(table.parse_numbers([0])[0], np.tile(VALUES[:, 0], 2))


@pytest.mark.parametrize("start", ["# a,b\n", "# run, first\na,b\n", "a,b\n# run, first\n"])
def test_comment_as_wide_as_comma_separated_table(read_text, start):
    rows = ROWS.replace(" ", ",")
    table = read_text(f"{start}{rows}# run, second\n{rows}")
    assert table.source.headings == ["a", "b"]
    assert len(table) == 2 * len(VALUES)


def test_comment_in_table_without_numbers(read_text):
    table = read_text("# c\ncolor kind\n#fff spam\n# c\n#000 ham\nred ham\n")
    assert table.source.headings == ["color", "kind"]
    assert table.get_texts(0).to_pylist() == ["#fff", "#000", "red"]


@pytest.mark.parametrize("separator", [" ", ","])
def test_number_sign_as_heading_and_value(read_text, separator):
    text = "# x\n# 1\n#fff 2\nb 3\n#N/A 4\n".replace(" ", separator)
    table = read_text(text, ["x"])
    assert table.source.headings == ["#", "x"]
    assert table.get_texts(0).to_pylist() == ["#", "#fff", "b", "#N/A"]


def test_excel_numbers_are_not_parsed(tmp_path, monkeypatch):
    frame = pd.DataFrame({"x": [1.234, 0.1 + 0.2, 12345678901, 1e-7], "y": [1.234, "2", None, 4]})
    frame.to_excel(path := tmp_path / "rows.xlsx", index=False, startrow=3, startcol=2)
    table = open_table(path).read_all()
    parsed_texts = set()
    parse_plain_numbers = numbers._parse_plain_numbers

    def record_texts(cells):
        parsed_texts.update(cells.drop_null().to_pylist())
        return parse_plain_numbers(cells)

    monkeypatch.setattr(numbers, "_parse_plain_numbers", record_texts)
    actual = np.column_stack(list(table.parse_numbers([0, 1]).values()))
    np.testing.assert_allclose(actual, frame.astype(float), rtol=1e-15)
    assert parsed_texts == {"2"}
    assert table.get_texts(0).to_pylist() == ["1.234", "0.3", "12345678901", "1e-07"]


@pytest.mark.parametrize(
    ("decimal", "expected"), [(None, [1.234, 2.345, 3456]), (",", [1.234, 2345, 3.456])]
)
def test_excel_decimal_mark_applies_only_to_text_cells(tmp_path, decimal, expected):
    frame = pd.DataFrame({"x": [1.234, "2.345", "3,456"]})
    frame.to_excel(path := tmp_path / "rows.xlsx", index=False)
    table = open_table(path, ReadOptions(decimal=decimal)).read_all()
    assert table.parse_numbers([0])[0].tolist() == expected
