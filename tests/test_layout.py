"""Rules of the source layout that import-linter cannot express."""

import ast
import re
from pathlib import Path

import xorcube as xc

ROOT = Path(xc.__file__).parent
MODULES = {path.relative_to(ROOT): ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}


def list_imported_modules(module):
    for node in module.body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def list_lazy_modules(module):
    for node in module.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__lazy_modules__":
            yield from ast.literal_eval(node.value)


def test_root_has_no_loose_modules():
    assert sorted(path.name for path in ROOT.glob("*.py")) == ["__init__.py", "__main__.py"]


def test_lazy_modules_are_imported():
    """Python ignores a stale entry, so the import that replaced it would silently be eager."""
    stale_entries = [
        (str(path), name)
        for path, module in MODULES.items()
        for name in set(list_lazy_modules(module)) - set(list_imported_modules(module))
    ]
    assert stale_entries == []


def test_only_cli_names_flags():
    matches = [
        (str(path), match)
        for path, module in MODULES.items()
        if path.parts[0] != "cli"
        for match in re.findall(r"(?<![\w-])--[a-z][a-z-]+", ast.unparse(module))
    ]
    assert matches == []
