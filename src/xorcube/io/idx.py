"""Read IDX files, the format of MNIST and its relatives."""

import gzip
import math
import re
import zlib
from pathlib import Path

import numpy as np

from xorcube.utils.memory import check_memory
from xorcube.utils.typing import Array, LabeledSamples

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MAX_DEFLATE_RATIO = 1032
_MAX_NDIM = 8
_SPLIT_PATTERNS = {"train": "train", "test": "(t10k|test)"}


def is_idx(path: Path) -> bool:
    """Detect an IDX file by its name, such as train-images-idx3-ubyte.gz, or its first bytes."""
    if re.search(r"[-_.](idx\d?|ubyte)(\.gz)?$", path.name, re.IGNORECASE):
        return True
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return bool(re.match(rb"\0\0[\x08-\x0e]", file.read(3)))


def read_idx(path: Path) -> Array:
    """Return the array in an IDX file. Gzip is detected by the first bytes, not by the name."""
    with path.open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            magic = stream.read(4)
            if len(magic) < 4 or any(magic[:2]) or magic[2] not in _DTYPES or not magic[3]:
                raise ValueError(f"{path} is not an IDX file.")
            dtype = np.dtype(_DTYPES[magic[2]])
            sizes = stream.read(4 * magic[3])
            if len(sizes) < 4 * magic[3]:
                raise EOFError("it ends inside its header")
            shape = np.frombuffer(sizes, ">u4").tolist()
            byte_count = math.prod(shape) * dtype.itemsize
            max_byte_count = path.stat().st_size * (1 if stream is raw else _MAX_DEFLATE_RATIO)
            check_memory(byte_count, f"Reading {path}", "Its header may be damaged.")
            data = stream.read(min(byte_count, max_byte_count) + 1)
            if len(data) != byte_count or len(shape) > _MAX_NDIM or 0 in shape:
                raise EOFError(f"its length does not fit the shape {tuple(shape)} in its header")
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is damaged: {error}.") from error
    return np.frombuffer(data, dtype).reshape(shape).astype(dtype.newbyteorder("="))


def read_idx_split(directory: Path, split: str) -> LabeledSamples | None:
    """Return the images and labels of the "train" or "test" split, or None if both are absent."""
    images, labels = (_find_idx_file(directory, split, part) for part in ("images", "labels"))
    if images is None and labels is None:
        return None
    if images is None or labels is None:
        missing = "images" if labels else "labels"
        raise ValueError(
            f"{directory} has {(images or labels or directory).name}, but no {split} {missing}."
        )
    X = read_idx(images)
    y = read_idx(labels)
    if len(X) != len(y):
        raise ValueError(f"{images} has {len(X)} images, but {labels} has {len(y)} labels.")
    return X, y


def _find_idx_file(directory: Path, split: str, part: str) -> Path | None:
    """Match names like train-images-idx3-ubyte.gz, with any case, separators and prefix."""
    pattern = re.compile(
        rf"(?!\.)(.*[-_. ])?{_SPLIT_PATTERNS[split]}[-_. ]{part}[-_. ]idx\d[-_. ]\w+(\.gz)?"
    )
    # A download may have been unpacked beside itself, or into a directory of its own name.
    matches = {
        re.sub(r"\.gz$|[-_. ]", "", path.name.lower()): path
        for path in [*sorted(directory.glob("*idx*/*")), *sorted(directory.iterdir(), reverse=True)]
        if path.is_file() and pattern.fullmatch(path.name.lower())
    }
    if len(matches) > 1:
        names = ", ".join(sorted(path.name for path in matches.values()))
        raise ValueError(
            f"{directory} has several sets of {split} {part}: {names}. Keep one there."
        )
    return next(iter(matches.values()), None)
