"""Records a benchmark's tables in `benchmarks/results`, with the conditions of the measurement.

`update_docs.py` copies them into the docs. The environment variable `RESULTS_DIRECTORY` redirects
a run's files. This module imports only the standard library, so it runs in any environment.
"""

import json
import os
import platform
import re
import shlex
import sys
from importlib.metadata import version
from pathlib import Path

RESULTS_DIRECTORY = Path(__file__).resolve().parent / "results"
_SIMD_NAMES_BY_FLAG = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}


def record_table(name, header, rows, *, thread_count=2, packages=(), gpu=None):
    """Print a table, and write it to `<name>.json`. `packages` are peers whose version matters.

    `thread_count` is None if the table has no timings.
    """
    table = {
        "command": shlex.join(["python", f"benchmarks/{Path(sys.argv[0]).name}", *sys.argv[1:]]),
        "cpu": describe_cpu(),
        "gpu": gpu,
        "thread_count": thread_count,
        "versions": {
            "Python": platform.python_version(),
            **{package: version(package) for package in ("numba", *packages)},
        },
        "header": list(header),
        "rows": [list(map(str, row)) for row in rows],
    }
    print(format_table(table["header"], table["rows"]), format_caption(table), "", sep="\n\n")
    directory = Path(os.environ.get("RESULTS_DIRECTORY", RESULTS_DIRECTORY))
    (directory / f"{name}.json").write_text(_format_json(table), "utf-8")


def describe_cpu():
    path = Path("/proc/cpuinfo")
    if not path.exists():
        return platform.processor()
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", path.read_text(), re.MULTILINE))
    flags = fields.get("flags", fields.get("Features", "")).split()
    details = [name for flag, name in _SIMD_NAMES_BY_FLAG.items() if flag in flags][:1]
    if "cpu family" in fields:  # a virtual machine's model name omits the generation
        details.insert(0, f"family {fields['cpu family']}, model {fields['model']}")
    return f"{fields.get('model name', platform.machine())} ({', '.join(details)})"


def format_table(header, rows):
    """Return a Markdown table with aligned columns."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    separator = ["-" * width for width in widths]
    lines = [" | ".join(map(str.ljust, row, widths)) for row in (header, separator, *rows)]
    return "\n".join(f"| {line} |" for line in lines)


def format_caption(table):
    """Return a sentence with the table's command, hardware and versions."""
    hardware = [table["cpu"]]
    if thread_count := table["thread_count"]:
        hardware.append("1 thread" if thread_count == 1 else f"{thread_count} threads")
    if table["gpu"]:
        hardware.append(table["gpu"])
    versions = ", ".join(f"{name} {number}" for name, number in table["versions"].items())
    return f"`{table['command']}` on {', '.join(hardware)}; {versions}."


def _format_json(table):
    """Put each row on one line, so that a diff between two runs is readable."""
    text = json.dumps(table, indent=2, ensure_ascii=False)
    innermost_list = r'\[\n\s+(".*"(?:,\n\s+".*")*)\n\s+\]'
    return re.sub(innermost_list, lambda match: re.sub(r"\n\s+", " ", f"[{match[1]}]"), text) + "\n"
