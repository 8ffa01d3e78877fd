"""The memory limit of this process, and checks against it."""

import functools
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from xorcube.utils.exceptions import TooLargeError

_LIMIT_VARIABLE = "XORCUBE_MEMORY_GIB"
# A fit holds its input, its features and their scaled copy at the same time.
_ARRAYS_PER_LIMIT = 4
# Memory reserved for libraries, their buffers, and batches of rows.
_RESERVED_BYTES = 640 << 20
# The file that holds the limit, by controller name. In cgroup v2 that name is empty.
_CGROUP_LIMIT_FILES = {"memory": "memory.limit_in_bytes", "": "memory.max"}
_BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


@functools.cache
def get_memory_limit() -> int:
    """Return the minimum of physical memory, cgroup limits, rlimits and XORCUBE_MEMORY_GIB."""
    limits = [psutil.virtual_memory().total, *_read_cgroup_limits()]
    if text := os.environ.get(_LIMIT_VARIABLE):
        limits.append(_parse_memory_limit(text))
    if psutil.LINUX:
        for resource in psutil.RLIMIT_DATA, psutil.RLIMIT_AS:
            soft_limit, _ = psutil.Process().rlimit(resource)
            limits.append(soft_limit)
    return min(limit for limit in limits if limit > 0)


def get_array_byte_limit() -> int:
    """Return the maximum size of an in-memory array. Larger ones are lazy or memory-mapped."""
    limit = get_memory_limit()
    return max(limit - _RESERVED_BYTES, limit // 4) // _ARRAYS_PER_LIMIT


def check_memory(n_bytes: int, operation: str, hint: str) -> None:
    """Raise TooLargeError, naming `operation` and ending in `hint`, if `n_bytes` is too large."""
    if n_bytes > get_memory_limit():
        raise TooLargeError(
            f"{operation} needs {format_byte_size(n_bytes)} of memory, and the limit is "
            f"{format_byte_size(get_memory_limit())}. {hint}"
        )


def format_byte_size(n_bytes: int) -> str:
    exponent = min(max(int(n_bytes).bit_length() - 1, 0) // 10, len(_BYTE_UNITS) - 1)
    return f"{n_bytes / 1024**exponent:,.1f} {_BYTE_UNITS[exponent]}"


def _parse_memory_limit(text: str) -> int:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return math.ceil(float(text) * 2**30)
    raise ValueError(f"{_LIMIT_VARIABLE} must be a number above 0, such as 1.5, not {text!r}.")


def _read_cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the memory limits of this process's cgroup (v1 or v2) and of its ancestors."""
    membership_file = root / "proc/self/cgroup"
    if not membership_file.exists():
        return
    for line in membership_file.read_text().splitlines():
        _, controller, group = line.split(":", 2)
        if file_name := _CGROUP_LIMIT_FILES.get(controller):
            for directory in Path(group), *Path(group).parents:
                limit_file = root / f"sys/fs/cgroup/{controller}{directory}" / file_name
                # The file may be hidden from a container, or contain "max".
                with suppress(OSError, ValueError):
                    yield int(limit_file.read_text())
