"""Read data other than table files: .npy, .npz, IDX, and directories of IDX files or images."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xorcube.io.idx import is_idx, read_idx, read_idx_split
from xorcube.io.images import IMAGE_SUFFIXES, ImageFileDataset
from xorcube.io.npz import list_npz_names, read_npy, read_npz_array, read_npz_rows
from xorcube.io.options import ReadOptions
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Array

_TARGET_ARRAY_NAMES = "y", "y_train", "labels", "target"
_TEST_DIRECTORY_NAMES = "test", "testing", "val", "valid", "validation"


class ArrayData(NamedTuple):
    X: Array | ImageFileDataset
    y: Array | None = None

    @property
    def matrix(self) -> Array | None:
        """`X`, if it has two axes and can be treated as a table."""
        return self.X if isinstance(self.X, np.ndarray) and self.X.ndim == 2 else None

    def load_samples(self, options: ReadOptions) -> Array:
        """Return `X` as an array. Image files are resized to one shape."""
        if isinstance(self.X, np.ndarray):
            return self.X
        return self.X.read_images(self.X.infer_shape(options.image_size), options.n_jobs)


class ArraySplits(NamedTuple):
    train: ArrayData  # or all of the data
    test: ArrayData | None = None


def read_array_splits(path: Path, target: str | None = None) -> ArraySplits | None:
    """Return None for a table file. `target` may name an array in an .npz file."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    suffix = path.suffix.lower()
    target_name = None
    if target and not (Path(target).is_file() or is_column_number_list(target)):
        target_name = target
        if suffix == ".npy" or path.is_dir() or is_idx(path):
            raise ValueError(f"The target {target} is not a file, and {path} has no named columns.")
    if path.is_dir():
        return _read_directory(path)
    if suffix in IMAGE_SUFFIXES:
        return ArraySplits(ArrayData(ImageFileDataset.from_path(path)))
    if suffix == ".npy":
        return ArraySplits(ArrayData(_check_samples(read_npy(path), path)))
    if suffix == ".npz":
        return _read_npz(path, target_name)
    if not is_idx(path):
        return None
    labels_name = re.sub(r"images(.)idx\d", r"labels\1idx1", path.name, flags=re.IGNORECASE)
    labels_path = path.with_name(labels_name)
    y = read_idx(labels_path) if labels_path != path and labels_path.is_file() else None
    return ArraySplits(ArrayData(_check_samples(read_idx(path), path), y))


def is_column_number_list(target: str | None) -> bool:
    return bool(re.fullmatch(r"-?\d+(, *-?\d+)*", target or ""))


def is_part_of(file: Path, source: Path) -> bool:
    """Whether reading `source` may read `file`."""
    if not source.exists():
        return False
    if file.samefile(source):
        return True
    directory = source if source.is_dir() else source.parent
    if not file.resolve().is_relative_to(directory.resolve()):
        return False
    if any(map(is_idx, source.iterdir() if source.is_dir() else [source])):
        return is_idx(file)
    return source.is_dir() and file.suffix.lower() in IMAGE_SUFFIXES


def _check_samples(X: Array, path: Path) -> Array:
    if not X.ndim or not X.size or X.dtype.kind not in "biuf":
        raise ValueError(f"{path} must hold rows of numbers, but has {X.dtype} of shape {X.shape}.")
    return np.asarray(X if X.ndim > 1 else X[:, None])


def _read_npz(path: Path, target: str | None) -> ArraySplits:
    names = {name.lower() for name in list_npz_names(path)}
    default_name = next((name for name in _TARGET_ARRAY_NAMES if name in names), "")
    target_name = target.lower() if target else default_name
    y = read_npz_array(path, target_name) if target_name else None
    X = read_npz_rows(path, ("x", "x_train"), excluded_name=target_name)
    train = ArrayData(_check_samples(X, path), y)
    if target_name not in ("", *_TARGET_ARRAY_NAMES) or not {"x_test", "y_test"} & names:
        return ArraySplits(train)
    X_test = _check_samples(read_npz_array(path, "x_test"), path)
    return ArraySplits(train, ArrayData(X_test, read_npz_array(path, "y_test")))


def _read_directory(directory: Path) -> ArraySplits:
    idx_splits = [read_idx_split(directory, name) for name in ("train", "test")]
    if any(idx_splits):
        return ArraySplits(*(ArrayData(*split) for split in idx_splits if split))
    subdirectories = {path.name.lower(): path for path in directory.iterdir() if path.is_dir()}
    train = subdirectories.get("train") or subdirectories.get("training")
    if train is None or not any(path.is_dir() for path in train.iterdir()):  # it may be a class
        return ArraySplits(ArrayData(ImageFileDataset.from_path(directory)))
    test = next(filter(None, map(subdirectories.get, _TEST_DIRECTORY_NAMES)), None)
    if test:
        logger.info("Using %s for training, and %s for testing.", train.name, test.name)
    else:
        logger.info("Using %s for training.", train.name)
    return ArraySplits(
        *(ArrayData(ImageFileDataset.from_path(path)) for path in (train, test) if path)
    )
