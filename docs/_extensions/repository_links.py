"""Makes the relative links of plain Markdown work in the manual.

A link that leaves docs/ has no target in the built site. The repository's top-level pages are
therefore copied into the manual, and each linked source file or directory gets a page.
"""

import re
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).resolve().parents[1]
ROOT_DIRECTORY = DOCS_DIRECTORY.parent
README = ROOT_DIRECTORY / "README.md"

# Code is matched first, so that `function[0](argument)` is not taken for a link.
_CODE_OR_LINK = re.compile(r"```.*?```|`[^`\n]*`|\]\((?P<path>[\w.][^):#]*)(?=[#)])", re.DOTALL)


def rewrite_links(text: str, page: Path) -> str:
    """Replace each relative link in `text`, the source of `page`, with its path in the manual."""

    def replace_link(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        return f"](/{_get_manual_path((page.parent / match['path']).resolve())}"

    return _CODE_OR_LINK.sub(replace_link, text)


def render_pages() -> dict[str, str]:
    """Return the text of each page, by its path under the generated directory."""
    pages = {}
    top_level_pages = sorted(ROOT_DIRECTORY.glob("*.md"))
    for page in [*top_level_pages, *DOCS_DIRECTORY.glob("*.md")]:
        text = page.read_text("utf-8")
        if page in top_level_pages:
            pages[page.name.lower()] = rewrite_links(text, page)
        for link in filter(None, _CODE_OR_LINK.findall(text)):
            target = (page.parent / link).resolve()
            manual_path = _get_manual_path(target)
            # Sphinx reports a link to a missing target, since it then has no page.
            if manual_path.startswith("generated/source/") and target.exists():
                pages[manual_path.removeprefix("generated/")] = _render_source_page(target)
    return pages


def _get_manual_path(target: Path) -> str:
    if target.is_relative_to(DOCS_DIRECTORY):
        return target.relative_to(DOCS_DIRECTORY).as_posix()
    if target == README:
        return "index.md"
    if target.parent == ROOT_DIRECTORY and target.suffix == ".md":
        return f"generated/{target.name.lower()}"
    return f"generated/source/{target.relative_to(ROOT_DIRECTORY).as_posix()}.md"


def _render_source_page(target: Path) -> str:
    blocks = ["---\norphan: true\nnosearch: true\n---", f"# `{target.relative_to(ROOT_DIRECTORY)}`"]
    if target.is_file():
        blocks.append(_render_file(target))
    else:
        entries = sorted(path for path in target.iterdir() if path.name != "__pycache__")
        blocks.append("\n".join(f"- `{path.name}`" for path in entries))
        for path in entries:
            if path.suffix == ".py":
                blocks += [f"## `{path.name}`", _render_file(path)]
    return "\n\n".join(blocks) + "\n"


def _render_file(path: Path) -> str:
    language = "python" if path.suffix == ".py" else "text"
    return f"``````{language}\n{path.read_text('utf-8').rstrip()}\n``````"
