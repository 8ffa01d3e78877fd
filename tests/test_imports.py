"""Which modules an import loads. `make test-py312` also runs this file on Python 3.12."""

import subprocess
import sys

import pytest

IMPORT_ALL_SCRIPT = """
import importlib, pathlib, sys
# GPU machines lack these libraries.
sys.modules.update(dict.fromkeys(["pooch", "python_calamine", "xlsxwriter", "compression.zstd"]))
import xorcube as xc
root = pathlib.Path(xc.__file__).parent
for path in sorted(root.rglob("[!_]*.py")):
    parts = path.relative_to(root).with_suffix("").parts
    if {"torch", "triton"}.isdisjoint(parts):
        importlib.import_module(".".join(["xorcube", *parts]))
for name in xc.__all__:
    getattr(xc, name)
xc.CubeClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[1]])
print(sorted({"dask", "distributed", "torch"} & set(sys.modules)))
"""

requires_lazy_imports = pytest.mark.skipif(
    not hasattr(sys, "lazy_modules"), reason="This version ignores __lazy_modules__."
)


def list_imported_modules(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.split()[-1] for line in result.stderr.splitlines()}


def test_all_modules_import_without_optional_libraries():
    assert subprocess.check_output([sys.executable, "-c", IMPORT_ALL_SCRIPT], text=True) == "[]\n"


@requires_lazy_imports
def test_package_import_loads_no_submodule():
    modules = list_imported_modules("-c", "import xorcube")
    assert {name for name in modules if "xorcube" in name} == {
        "xorcube",
        "xorcube.utils",
        "xorcube.utils.version",
    }


@requires_lazy_imports
@pytest.mark.parametrize("arguments", [["--help"], ["study", "--help"], ["--version"]])
def test_help_loads_no_numerical_library(arguments):
    modules = list_imported_modules("-m", "xorcube", *arguments)
    assert "typer" in modules
    assert not modules & {"numba", "sklearn", "numpy", "matplotlib", "pyarrow"}
