"""Read and write NumPy's .npy and .npz files."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from types import SimpleNamespace

import numpy as np
from numpy.lib.npyio import NpzFile

from xorcube.storage.atomic import open_atomic
from xorcube.utils.typing import Array


def list_npz_names(path: Path) -> list[str]:
    with _open_npz(path) as archive:
        return list(archive.files)


def read_npz_array(path: Path, *spellings: str) -> Array:
    """Return the array whose name, in lower case, is one of `spellings`."""
    with _open_npz(path) as archive:
        return _read_member(path, archive, *spellings)


def read_npz_rows(path: Path, spellings: Sequence[str], excluded_name: str = "") -> Array:
    """Return the array named by one of `spellings`, or the only one besides `excluded_name`."""
    with _open_npz(path) as archive:
        others = [name.lower() for name in archive.files if name.lower() != excluded_name.lower()]
        if len(others) == 1:
            spellings = [*spellings, *others]
        return _read_member(path, archive, *spellings)


def read_npy(path: Path) -> Array:
    try:
        return np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError, TokenError) as error:
        if "Python objects" in str(error):
            cause = "holds Python objects. Save numbers as numbers, and text with .astype(str)"
        elif _starts_with(path, np.lib.format.MAGIC_PREFIX):
            byte_count = path.stat().st_size
            cause = f"is truncated or damaged: its {byte_count:,} bytes hold no complete array"
        else:
            cause = "is not an .npy file. Write one with np.save"
        raise ValueError(f"{path} {cause}.") from error


def write_npy(path: Path, array: Array) -> None:
    with open_atomic(path) as file:
        # Given a real file, NumPy writes in C and reports a failure without its cause.
        np.lib.format.write_array(SimpleNamespace(write=file.write), array)


def _starts_with(path: Path, prefix: bytes) -> bool:
    """An empty file, or one that ends inside `prefix`, counts too."""
    with path.open("rb") as file:
        return prefix.startswith(file.read(len(prefix)))


def _open_npz(path: Path) -> NpzFile:
    if not zipfile.is_zipfile(path):
        if _starts_with(path, b"PK"):
            raise ValueError(f"{path} is truncated or damaged: its ZIP directory is missing.")
        raise ValueError(f"{path} is not an .npz archive. Write one with np.savez(path, X=X, y=y).")
    try:
        return np.load(path, allow_pickle=False)  # since loading a pickle runs code
    except (ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is damaged: {error}.") from error


def _read_member(path: Path, archive: NpzFile, *spellings: str) -> Array:
    names = [name for name in archive.files if name.lower() in spellings]
    if len(names) != 1:
        raise ValueError(
            f"{path} must have one array named {re.sub('^x(?=_|$)', 'X', spellings[0])}, "
            f"but it has {', '.join(archive.files) or 'none'}."
        )
    try:
        return archive[names[0]]
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{names[0]} in {path} is damaged or holds Python objects ({error}). "
            "Save numbers as numbers, and text labels with y.astype(str)."
        ) from error
