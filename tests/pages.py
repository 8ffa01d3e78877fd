"""Lists the Markdown pages, and runs their Python code blocks."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
PAGES_REQUIRING_EXTRAS = [ROOT / "docs/pytorch.md", ROOT / "docs/scaling.md"]


def extract_code(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def run_code(page):
    exec(extract_code(page), {"__name__": "__main__"})
