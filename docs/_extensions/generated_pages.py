"""The Sphinx extension that writes docs/generated/ before each build."""

import shutil

import api_reference
import cli_reference
import public_api
import repository_links
from sphinx.application import Sphinx
from sphinx.util import logging

logger = logging.getLogger(__name__)


def write_generated_pages(app: Sphinx) -> None:
    output_directory = app.srcdir / "generated"
    shutil.rmtree(output_directory, ignore_errors=True)
    pages = {
        "cli.md": cli_reference.render_page(),
        **api_reference.render_pages(),
        **repository_links.render_pages(),
    }
    for name, text in pages.items():
        path = output_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


def report_docstring_errors(app: Sphinx) -> None:
    for message in public_api.find_docstring_errors():
        logger.warning(message, type="docstring", subtype="incomplete")


def preprocess_guide(app: Sphinx, document_name: str, source: list[str]) -> None:
    if not document_name.startswith("generated/"):
        source[0] = repository_links.rewrite_links(source[0], app.env.doc2path(document_name))
    if document_name == "api":
        source[0] += api_reference.render_index()


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", write_generated_pages)
    app.connect("builder-inited", report_docstring_errors)
    app.connect("source-read", preprocess_guide)
    # Sphinx uses the first result, so this handler must precede numpydoc's.
    app.connect("autodoc-process-signature", api_reference.hide_private_constructor, priority=400)
    return {"parallel_read_safe": True}
