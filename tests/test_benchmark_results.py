"""The docs' tables match the recorded results of the benchmarks."""

import importlib
import json
import runpy
import sys

import pytest
from pages import PAGES, ROOT

BENCHMARKS = ROOT / "benchmarks"


@pytest.fixture
def update_docs(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("update_docs")


def test_docs_match_results(update_docs):
    texts = {page.name: page.read_text("utf-8") for page in PAGES}
    outdated = [name for name, text in texts.items() if update_docs.render_tables(text) != text]
    assert outdated == [], "Run python benchmarks/update_docs.py."


def test_each_result_is_shown_once(update_docs):
    text = "".join(page.read_text("utf-8") for page in PAGES)
    recorded_names = [path.stem for path in (BENCHMARKS / "results").glob("*.json")]
    assert sorted(update_docs.list_table_names(text)) == sorted(recorded_names)


def test_speed_page_has_one_cpu(update_docs):
    names = update_docs.list_table_names((ROOT / "docs/benchmarks.md").read_text("utf-8"))
    assert len({update_docs.load_table(name)["cpu"] for name in names}) == 1


def test_recorded_table_round_trip(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RESULTS_DIRECTORY", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["example.py", "7"])
    record_table = runpy.run_path(str(BENCHMARKS / "recording.py"))["record_table"]
    record_table("example", ["dim", "σ"], [(10, 'a "b",\\'), (6, "")], packages=["numpy"])
    table = json.loads((tmp_path / "example.json").read_text("utf-8"))
    assert table["command"] == "python benchmarks/example.py 7"
    assert table["rows"] == [["10", 'a "b",\\'], ["6", ""]]
    assert list(table["versions"]) == ["Python", "numba", "numpy"]
    assert "| dim | σ " in capsys.readouterr().out
