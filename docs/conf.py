"""Sphinx configuration. `make docs` builds the manual, without network access."""

import sys
from pathlib import Path

import xorcube

sys.path.insert(0, str(Path(__file__).parent / "_extensions"))

project = "xorcube"
release = xorcube.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "generated_pages"]
# index.md includes this file.
exclude_patterns = ["generated/readme.md"]

# Generate the anchors that GitHub generates, so that one link works in both forms.
myst_heading_anchors = 6
# Copy the files of `<img>` tags into the site, as for Markdown images.
myst_enable_extensions = ["html_image"]

default_role = "literal"
# Docstrings quote string values, which readers copy.
smartquotes = False
add_module_names = False
maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"
# The docstrings state types and shapes.
autodoc_typehints = "none"
# api_reference.py selects the members and writes the pages.
autosummary_generate = False
numpydoc_show_class_members = False

html_theme = "furo"
html_title = f"{project} {release}"
html_copy_source = False
html_show_copyright = False
