"""The code in the README, the docs and the examples runs."""

import re
import runpy

import pytest
from pages import PAGES, PAGES_REQUIRING_EXTRAS, ROOT, extract_code, run_code

import xorcube as xc


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if extract_code(page) and page not in PAGES_REQUIRING_EXTRAS],
    ids=lambda page: page.name,
)
def test_page_code_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_code(page)
    assert capsys.readouterr().out


def list_anchors(page):
    """The anchors that GitHub generates for the page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_exist(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in list_anchors(target), link


def test_robust_to_noise_example(capsys):
    runpy.run_path(str(ROOT / "examples/robust_to_noise.py"))
    baseline_accuracy, augmented_accuracy = map(
        float, re.findall(r"noisy ([\d.]+)", capsys.readouterr().out)
    )
    assert augmented_accuracy > baseline_accuracy


def test_ising_sampler_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(ROOT / "examples/ising_sampler.py"))["result"]
    assert result.structure == "low-dimensional"
    assert result.components[0].min() > 0.1
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_driven_reservoir_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/driven_reservoir.py"))
    principal_separability, readout_separability = map(
        float, re.findall(r"separability ([\d.]+)", capsys.readouterr().out)
    )
    assert readout_separability > 1 > 10 * principal_separability


@pytest.mark.parametrize("name", xc.__all__)
def test_public_name_has_written_docstring(name):
    docstring = getattr(xc, name).__doc__
    # Dataclasses and named tuples generate a docstring from their signature.
    assert not docstring.startswith(f"{name}(")
    assert re.fullmatch(r"[A-Z`].{15,}[.:]", " ".join(docstring.split("\n\n")[0].split()))
