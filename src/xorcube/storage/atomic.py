"""Atomic file writes: a reader sees either the old content or the complete new content."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_TEMPORARY_SUFFIX = ".part"


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Yield a hidden temporary file that replaces `path` unless the block raises an exception.

    A pipe or a device is written directly, because it must not be replaced.
    """
    try:
        with path.open("wb") if _is_special_file(path) else _open_temporary(path) as file:
            yield file
    except OSError as error:
        # Report `path`: a failed write has no filename, and a failed open has the temporary one.
        if error.errno and (not error.filename or str(error.filename).endswith(_TEMPORARY_SUFFIX)):
            raise _make_os_error(error.errno, path) from error
        raise


def check_writable(path: Path) -> None:
    """Raise the OSError that writing `path` would raise, so that callers can fail early."""
    directory = path.resolve().parent
    if path.is_dir():
        raise _make_os_error(errno.EISDIR, path)
    if _is_special_file(path):
        return
    if not directory.is_dir():
        raise _make_os_error(errno.ENOENT, path)
    if not all(os.access(entry, os.W_OK) for entry in (directory, path) if entry.exists()):
        raise _make_os_error(errno.EACCES, path)


@contextmanager
def _open_temporary(path: Path) -> Iterator[BinaryIO]:
    check_writable(path)
    target = path.resolve()
    temporary = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}{_TEMPORARY_SUFFIX}")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _is_special_file(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _make_os_error(error_code: int, path: Path) -> OSError:
    return OSError(error_code, os.strerror(error_code), str(path))
