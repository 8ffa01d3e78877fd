"""The container format: safetensors, with a JSON description and a checksum of the entire file."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import safetensors.numpy
from safetensors import SafetensorError

from xorcube.storage.atomic import open_atomic
from xorcube.utils.exceptions import ModelFileError, TooLargeError
from xorcube.utils.memory import check_memory
from xorcube.utils.typing import Array
from xorcube.utils.version import __version__

FORMAT_VERSION = 2

# The description is a single metadata entry, because safetensors orders several arbitrarily.
_METADATA_KEY = "xorcube"
# Replaces the checksum's hexadecimal digits while the checksum is computed.
_CHECKSUM_PLACEHOLDER = "0" * 64
_MAX_HEADER_BYTES = 100_000_000  # the limit in safetensors
_HEADER_LENGTH_BYTES = 8
# For each content type, its name in error messages and a hint on how to use such a file.
_CONTENT_TYPES = {
    "model": ("a model", "Inspect it with xorcube info"),
    "checkpoint": ("a checkpoint", "Run the same training again to resume from it"),
    "compressed data": ("compressed data", "Restore it with xorcube decompress"),
}


class FileContents(NamedTuple):
    """A container's payload: a JSON `tree`, and the `tensors` that it refers to by name."""

    content_type: str  # "model", "checkpoint" or "compressed data"
    tree: Any
    tensors: dict[str, Array]
    written_by: str = ""  # the xorcube version
    version: int = FORMAT_VERSION


def write_file(path: Path, contents: FileContents) -> None:
    """Write `contents` to `path` atomically, in the current format version."""
    description = {
        "sha256": _CHECKSUM_PLACEHOLDER,
        "format": FORMAT_VERSION,
        "written_by": __version__,
        "holds": contents.content_type,
        "tree": contents.tree,
    }
    text = json.dumps(description, allow_nan=False, separators=(",", ":"))
    try:
        data = safetensors.numpy.save(contents.tensors, {_METADATA_KEY: text})
    except SafetensorError as error:
        raise ValueError(f"{path} cannot be written: {error}.") from error
    prefix, suffix = _split_at_checksum(data, _CHECKSUM_PLACEHOLDER)
    with open_atomic(path) as file:
        file.writelines([prefix, hashlib.sha256(data).hexdigest().encode(), suffix])


def read_file(path: Path, expected_type: str | None = None) -> FileContents:
    """Read `path`, and verify its version, its checksum and, if given, its content type.

    Sizes in the header are checked against the file size before any memory is allocated for them.
    """
    with path.open("rb") as file, wrap_decode_errors(path):
        file_size = os.fstat(file.fileno()).st_size
        description = _parse_header(path, file, file_size)
        version = description["format"]
        written_by = str(description["written_by"])
        if version > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} has format {version}, from xorcube {written_by}, but this version reads "
                f"only up to format {FORMAT_VERSION}. Upgrade xorcube."
            )
        check_memory(2 * file_size, f"Reading {path}", "Open it on a machine with more memory.")
        file.seek(0)
        data = file.read()
        _verify_checksum(data, description["sha256"])
        actual_type = description["holds"]
        if expected_type and actual_type != expected_type:
            actual_name, hint = _CONTENT_TYPES[actual_type]
            expected_name, _ = _CONTENT_TYPES[expected_type]
            raise ModelFileError(f"{path} contains {actual_name}, and not {expected_name}. {hint}.")
        tensors = safetensors.numpy.load(data)
        return FileContents(actual_type, description["tree"], tensors, written_by, version)


def read_description(path: Path) -> dict[str, Any]:
    """Return the JSON description, without reading the tensors or verifying the checksum."""
    with path.open("rb") as file, wrap_decode_errors(path):
        return _parse_header(path, file, os.fstat(file.fileno()).st_size)


@contextmanager
def wrap_decode_errors(path: Path) -> Iterator[None]:
    """Convert any exception raised while decoding the content of `path` to ModelFileError."""
    try:
        yield
    except (ModelFileError, TooLargeError, OSError):
        raise
    except Exception as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelFileError(f"{path} is damaged: {reason[:300]}.") from error


def _parse_header(path: Path, file: BinaryIO, file_size: int) -> dict[str, Any]:
    prefix = file.read(_HEADER_LENGTH_BYTES + 64)
    if b'{"__metadata__":{"%s":' % _METADATA_KEY.encode() not in prefix:
        message = f"{path} is not an xorcube file, or its start is damaged."
        # A pickle starts with the PROTO opcode and its protocol number.
        if prefix[:1] == b"\x80" and prefix[1:2] in b"\2\3\4\5":
            message += " It looks like a pickle: load it with pickle or joblib."
        raise ModelFileError(message)
    header_size = int.from_bytes(prefix[:_HEADER_LENGTH_BYTES], "little")
    if header_size > min(file_size - _HEADER_LENGTH_BYTES, _MAX_HEADER_BYTES):
        raise ValueError(
            f"it ends inside its header (header size {header_size:,}, file size {file_size:,})"
        )
    file.seek(_HEADER_LENGTH_BYTES)
    try:
        return json.loads(json.loads(file.read(header_size))["__metadata__"][_METADATA_KEY])
    except ValueError as error:
        raise ValueError("its header is not valid JSON") from error


def _verify_checksum(data: bytes, checksum: str) -> None:
    prefix, suffix = _split_at_checksum(data, checksum)
    digest = hashlib.sha256(prefix)
    digest.update(_CHECKSUM_PLACEHOLDER.encode())
    digest.update(suffix)
    if digest.hexdigest() != checksum:
        raise ValueError("its checksum does not match its content")


def _split_at_checksum(data: bytes, checksum: str) -> tuple[memoryview, memoryview]:
    """Return views of `data` before and after the first occurrence of `checksum`."""
    start = data.index(checksum.encode())
    view = memoryview(data)
    return view[:start], view[start + len(_CHECKSUM_PLACEHOLDER) :]
