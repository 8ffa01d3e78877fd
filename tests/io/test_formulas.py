import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xorcube.io.tables.formulas import escape_formulas, unescape_formulas
from xorcube.io.tables.reader import open_table
from xorcube.io.tables.writers import write_table

CELLS = st.text("'=+-@1.,;e( a\"\n", max_size=6)


@pytest.mark.parametrize(
    "text", ["=1+1", "@SUM(1)", "+A1", "-1+1", "--", "=", "\t=1", " =1", "\uff1d1", "'=1", "-inf"]
)
def test_formula_is_escaped(text):
    assert escape_formulas(pa.array([text])).to_pylist() == [f"'{text}"]


@pytest.mark.parametrize(
    "text", ["-", "+", "-1", "+1.5e-3", "-1.234,5", "-1 234", "-5%", "-$5", "a=1", "'a", "'-1", ""]
)
def test_number_sign_or_plain_text_is_unchanged(text):
    cells = pa.array([text])
    assert escape_formulas(cells) == unescape_formulas(cells) == cells


@given(st.lists(CELLS, min_size=1))
def test_unescape_inverts_escape(texts):
    assert unescape_formulas(escape_formulas(pa.array(texts))).to_pylist() == texts


@given(st.lists(CELLS.map(str.strip), min_size=1), st.sampled_from([".csv", ".tsv"]))
def test_written_table_reads_back_exactly(tmp_path_factory, texts, suffix):
    path = tmp_path_factory.getbasetemp() / f"table{suffix}"
    names = ["index", "=name"]
    with path.open("wb") as file:
        write_table(file, suffix, names, [[pa.array(range(len(texts))), pa.array(texts)]])
    table = open_table(path, expected_names=names).read_all()
    assert table.source.column_names == names
    assert table.get_texts(1).to_pylist() == texts
