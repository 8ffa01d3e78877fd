import gzip

import numpy as np
import pytest
from idx_files import IMAGES, LABELS, assert_is_idx_dataset, idx_bytes, write_idx_directory

from xorcube.datasets import load
from xorcube.io.idx import read_idx


@pytest.mark.parametrize(
    ("rename", "unpack"),
    [
        (str, False),
        (str, True),
        (lambda name: name.removesuffix(".gz"), True),
        (lambda name: name.replace("-idx", ".idx").removesuffix(".gz"), True),
        (lambda name: "emnist-digits-" + name.replace("t10k", "test"), False),
        (lambda name: f"{name[:-3]}/{name[:-3]}", True),
        (str.upper, False),
    ],
)
def test_idx_directory_layouts(tmp_path, rename, unpack):
    assert_is_idx_dataset(load(write_idx_directory(tmp_path, rename, unpack)))


def test_idx_directory_ignores_extra_files(tmp_path):
    write_idx_directory(write_idx_directory(tmp_path), lambda name: name[:-3], unpack=True)
    (tmp_path / "._train-images-idx3-ubyte").write_bytes(b"invalid")
    assert_is_idx_dataset(load(tmp_path))


def test_idx_missing_or_ambiguous_files_raise(tmp_path):
    with pytest.raises(ValueError, match="no IDX files"):
        load(tmp_path)
    (write_idx_directory(tmp_path) / "t10k-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(ValueError, match="but no test labels"):
        load(tmp_path)
    (tmp_path / "t10k-images-idx3-ubyte.gz").unlink()
    assert load(tmp_path).test is None
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(idx_bytes(LABELS[:5]))
    with pytest.raises(ValueError, match=r"18 images, but .* 5 labels"):
        load(tmp_path)
    with pytest.raises(ValueError, match="several sets of train images"):
        load(write_idx_directory(tmp_path, "fashion-{}".format))


def test_read_idx_big_endian_floats(tmp_path):
    values = np.array([[1.5, -2e10]], ">f4")
    (tmp_path / "file").write_bytes(idx_bytes(values, 0x0D))
    np.testing.assert_array_equal(read_idx(tmp_path / "file"), values)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not an IDX file"),
        (b"<html>Not found</html>", "not an IDX file"),
        (idx_bytes(IMAGES)[:9], "damaged"),
        (idx_bytes(IMAGES)[:-1], "damaged"),
        (idx_bytes(IMAGES) + b"invalid", "damaged"),
        (gzip.compress(idx_bytes(IMAGES))[:-30], "damaged"),
        (gzip.compress(idx_bytes(IMAGES))[:-8] + bytes(8), "damaged"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "header may be damaged"),
    ],
    ids=range(8),
)
def test_read_idx_corrupt_file_raises(tmp_path, data, message):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        read_idx(tmp_path / "file")


def test_npz_array_names_and_test_set(tmp_path):
    np.savez(tmp_path / "a.npz", x=IMAGES, Y=LABELS)
    np.testing.assert_equal(tuple(load(tmp_path / "a.npz")), (IMAGES, LABELS, None))
    splits = {
        "x_train": IMAGES[:18],
        "y_train": LABELS[:18],
        "X_test": IMAGES[18:],
        "y_test": LABELS[18:],
    }
    np.savez_compressed(tmp_path / "b.npz", **splits)
    assert_is_idx_dataset(load(tmp_path / "b.npz"))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": IMAGES, "b": IMAGES, "y": LABELS}, "named X, but it has a, b, y"),
        ({"X": IMAGES, "y": LABELS, "X_test": IMAGES}, "named y_test"),
        ({"X": IMAGES, "y": LABELS.astype(object)}, "holds Python objects"),
    ],
)
def test_npz_invalid_arrays_raise(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "data.npz")
