"""Each binary reader raises its documented exception for a corrupt file."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest
from hcnw_files import LAYERS, write_hcnw
from hypothesis import assume, given
from hypothesis import strategies as st
from idx_files import IMAGES, idx_bytes

import xorcube as xc
from xorcube.io.idx import read_idx
from xorcube.storage.container import read_file
from xorcube.utils.exceptions import TooLargeError

STORED_FILES = sorted(
    path for path in Path(__file__).parents[1].glob("stored/*/*") if "np" not in path.suffix
)


@st.composite
def corrupt_bytes(draw, content, limit=None):
    """Truncate or extend `content`, or flip, overwrite or insert bytes expected offset `limit`."""
    limit = limit or len(content)
    offset = draw(st.integers(0, limit - 1) | st.integers(0, 15))
    extra_bytes = draw(
        st.binary(min_size=1, max_size=9) | st.sampled_from([bytes(64), b"\xff" * 4, b" "])
    )
    flipped = bytes([content[offset] ^ 1 << draw(st.integers(0, 7))])
    prefix = content[:offset]
    suffix = content[offset:]
    variants = [
        content[: draw(st.integers(0, len(content) - 1))],
        content + extra_bytes,
        prefix + flipped + suffix[1:],
        prefix + extra_bytes[: limit - offset] + suffix[len(extra_bytes) :],
        prefix + extra_bytes + suffix,
    ]
    result = draw(st.sampled_from(variants))
    assume(result != content)
    return result


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("corrupt")


@given(st.sampled_from(STORED_FILES), st.data())
def test_corrupt_model_file_raises(directory, source, data):
    path = directory / "model"
    path.write_bytes(data.draw(corrupt_bytes(source.read_bytes())))
    patterns = (
        "is not an xorcube file, or its start is damaged",
        r"is damaged: (its checksum does not match|it ends inside|its header is not|it lacks ')",
        r"has format \d+, from xorcube",
    )
    with pytest.raises(xc.ModelFileError, match=f"^{re.escape(str(path))} ({'|'.join(patterns)})"):
        read_file(path)


def test_load_detects_bit_flips(directory):
    content = next(path for path in STORED_FILES if path.stem == "Augment").read_bytes()
    for offset in range(len(content)):
        corrupted = bytearray(content)
        corrupted[offset] ^= 1
        (directory / "model").write_bytes(corrupted)
        with pytest.raises(xc.ModelFileError):
            xc.load(directory / "model")


@given(st.data())
def test_corrupt_hcnw_header_raises(directory, data):
    path, _ = write_hcnw(directory, LAYERS)
    content = path.read_bytes()
    path.write_bytes(data.draw(corrupt_bytes(content, limit=44)))
    with pytest.raises((xc.ModelFileError, TooLargeError)):
        xc.load(path)


@given(st.data())
def test_corrupt_hcnw_sidecar_raises_or_loads_same_weights(directory, data):
    path, _ = write_hcnw(directory, LAYERS)
    sidecar = path.with_suffix(".arch.json")
    expected = xc.load(path).weights_
    sidecar.write_bytes(data.draw(corrupt_bytes(sidecar.read_bytes())))
    try:
        actual = xc.load(path).weights_
    except (xc.ModelFileError, TooLargeError):
        return
    np.testing.assert_equal(actual, expected)  # only whitespace or an unused key changed


@given(st.booleans(), st.data())
def test_corrupt_idx_file_raises_or_reads_same_data(directory, is_zipped, data):
    content = gzip.compress(idx_bytes(IMAGES), mtime=0) if is_zipped else idx_bytes(IMAGES)
    path = directory / "images"
    path.write_bytes(data.draw(corrupt_bytes(content, None if is_zipped else 16)))
    try:
        actual = read_idx(path)
    except ValueError as error:
        assert str(path) in str(error)  # noqa: PT017
    else:  # only gzip's timestamp or the dtype's signedness changed
        np.testing.assert_array_equal(actual.view(np.uint8), IMAGES)
