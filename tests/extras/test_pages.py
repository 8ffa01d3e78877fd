"""The code in the guides that require PyTorch or Dask runs."""

import pytest
from pages import PAGES_REQUIRING_EXTRAS, run_code


@pytest.mark.parametrize("page", PAGES_REQUIRING_EXTRAS, ids=lambda page: page.name)
def test_page_code_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_code(page)
    assert capsys.readouterr().out
