"""Small IDX files for the tests."""

import gzip
import struct

import numpy as np

IMAGES = np.random.default_rng(0).integers(256, size=(24, 5, 4), dtype=np.uint8)
LABELS = np.arange(24, dtype=np.uint8) % 3


def idx_bytes(array, code=0x08):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


GZIPPED = {
    "train-images-idx3-ubyte.gz": gzip.compress(idx_bytes(IMAGES[:18])),
    "train-labels-idx1-ubyte.gz": gzip.compress(idx_bytes(LABELS[:18])),
    "t10k-images-idx3-ubyte.gz": gzip.compress(idx_bytes(IMAGES[18:])),
    "t10k-labels-idx1-ubyte.gz": gzip.compress(idx_bytes(LABELS[18:])),
}


def write_idx_directory(directory, rename=str, unpack=False):
    for name, data in GZIPPED.items():
        path = directory / rename(name)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.decompress(data) if unpack else data)
    return directory


def assert_is_idx_dataset(dataset):
    np.testing.assert_equal(tuple(dataset), (IMAGES[:18], LABELS[:18], (IMAGES[18:], LABELS[18:])))
