"""Regenerates the marked tables of the Markdown pages from `benchmarks/results`.

Run: python benchmarks/update_docs.py

A page marks a table with a line `<!-- table: NAME -->`, and a later line `<!-- end table -->`.
"""

import json
import re
from pathlib import Path

from recording import RESULTS_DIRECTORY, format_caption, format_table

DOCS_DIRECTORY = Path(__file__).resolve().parent.parent / "docs"
_MARKED_TABLE = re.compile(
    r"^(<!-- table: (?P<name>\S+) -->)\n.*?^(<!-- end table -->)", re.MULTILINE | re.DOTALL
)


def list_table_names(text):
    return [match["name"] for match in _MARKED_TABLE.finditer(text)]


def load_table(name):
    return json.loads((RESULTS_DIRECTORY / f"{name}.json").read_text("utf-8"))


def render_tables(text):
    """Return `text` with the recorded table between each pair of markers."""

    def render_table(match):
        start_marker, name, end_marker = match.groups()
        table = load_table(name)
        markdown = format_table(table["header"], table["rows"])
        return "\n\n".join([start_marker, markdown, format_caption(table), end_marker])

    return _MARKED_TABLE.sub(render_table, text)


def main():
    for page in DOCS_DIRECTORY.glob("*.md"):
        page.write_text(render_tables(page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
