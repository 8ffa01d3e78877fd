"""Memory limits, and out-of-core results when the features exceed the array byte limit."""

import tempfile
import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier

import xorcube as xc
from xorcube.utils import memory
from xorcube.utils.lazy_array import LazyArray
from xorcube.utils.out_of_core import allocate_array, is_memory_mapped

N_SAMPLES = 3000
RNG = np.random.default_rng(0)
IMAGES = RNG.integers(256, size=(N_SAMPLES, 8, 8), dtype=np.uint8)
TABLE = RNG.normal(size=(N_SAMPLES, 64))
LABELS = np.array(["a", "b", "c"])[TABLE[:, :3].argmax(axis=1)]
NETWORK_PARAMS = {"epochs": 2, "random_state": 0}


def make_cube_model(readout, model_class=xc.CubeClassifier, **params):
    reservoir = xc.ReservoirEncoder(7)
    return model_class(reservoir=reservoir, readout=readout, random_state=0, **params)


CASES = {
    "ridge": (make_cube_model(xc.RidgeReadout()), TABLE, LABELS),
    "cnn": (make_cube_model(xc.CNNClassifier([xc.Conv(4)], **NETWORK_PARAMS)), IMAGES, LABELS),
    "regression": (
        make_cube_model(xc.CNNRegressor([xc.Conv(4)], **NETWORK_PARAMS), xc.CubeRegressor),
        TABLE,
        TABLE,
    ),
    "scikit-learn readout": (make_cube_model(RidgeClassifier()), TABLE, LABELS),
    "augmented cnn": (
        make_cube_model(
            xc.CNNClassifier([xc.Conv(4)], **NETWORK_PARAMS), augment=xc.Augment(shift=1)
        ),
        IMAGES,
        LABELS,
    ),
    "augmented ridge": (
        make_cube_model(xc.RidgeReadout(), augment=xc.Augment(shift=1)),
        IMAGES,
        LABELS,
    ),
    "lcn": (xc.LCNRegressor(depth=2, **NETWORK_PARAMS), TABLE, TABLE[:, ::-1]),
    "refitted head": (
        xc.CNNRegressor([xc.Conv(2)], refit_head=True, **NETWORK_PARAMS),
        TABLE,
        TABLE[:, 0],
    ),
    "sequences": (
        xc.ESNClassifier(reservoir=xc.StreamReservoir(5), random_state=0),
        TABLE.reshape(N_SAMPLES, 16, 4),
        LABELS,
    ),
    "packer": (xc.ImagePacker(8), IMAGES, None),
    "augment": (xc.Augment(shift=1, field_noise=0.1, random_state=0), IMAGES, None),
    "encoder": (xc.ReservoirEncoder(8, random_state=0), TABLE, None),
    "codec": (xc.FaceCodec(3, decoder="linear", random_state=0), TABLE, None),
}


def make_memory_map(array, directory):
    np.save(directory / "rows.npy", array)
    return np.load(directory / "rows.npy", mmap_mode="r")


def set_array_byte_limit(monkeypatch, n_bytes):
    monkeypatch.setattr(memory, "_RESERVED_BYTES", 0)
    monkeypatch.setattr(memory, "_ARRAYS_PER_LIMIT", memory.get_memory_limit() // n_bytes)


@pytest.mark.parametrize("name", CASES)
def test_out_of_core_matches_in_memory(name, tmp_path, monkeypatch):
    model, X, y = CASES[name]

    def compute_outputs(X):
        model.fit(X, y)
        return next(
            getattr(model, method)(X)
            for method in ("decision_function", "predict", "transform")
            if hasattr(model, method)
        )

    expected = compute_outputs(X)
    set_array_byte_limit(monkeypatch, 50_000)
    np.testing.assert_array_equal(compute_outputs(make_memory_map(X, tmp_path)), expected)


@pytest.mark.parametrize("readout", [xc.RidgeReadout(), xc.CNNClassifier([], epochs=1)], ids=repr)
def test_out_of_core_peak_memory(readout, tmp_path, monkeypatch):
    X = make_memory_map(RNG.normal(size=(300_000, 4)).astype(np.float32), tmp_path)
    model = xc.CubeClassifier(reservoir=xc.ReservoirEncoder(8, n_steps=1), readout=readout)
    model.fit(X[:100], X[:100, 0] > 0)
    set_array_byte_limit(monkeypatch, 8 << 20)
    tracemalloc.start()
    try:
        score = model.fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert score > 0.95
    assert peak_bytes < 0.4 * len(X) * 4 * 256


def test_memory_mapped_result_writable_and_unlinked(tmp_path, monkeypatch):
    set_array_byte_limit(monkeypatch, 50_000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fields = xc.TablePacker(8).fit_transform(TABLE)
    fields[-1] = 7
    assert is_memory_mapped(fields)
    assert fields[-1, -1] == 7
    assert not list(tmp_path.iterdir())


def test_allocate_array_exceeding_disk_raises():
    with pytest.raises(xc.TooLargeError, match=r"needs 4,096\.0 TiB.*TMPDIR"):
        allocate_array((1 << 30, 1 << 20), np.float32)


def test_memory_mapped_input_nan_raises(tmp_path):
    X = TABLE.copy()
    X[2500, 9] = np.nan
    with pytest.raises(ValueError, match="NaN at row 2500, column 9"):
        xc.CubeClassifier().fit(make_memory_map(X, tmp_path), LABELS)


def test_lazy_array_access_order_preserves_values(tmp_path, monkeypatch):
    set_array_byte_limit(monkeypatch, 50_000)
    lazy = LazyArray(np.negative, make_memory_map(TABLE, tmp_path))
    order = RNG.permutation(N_SAMPLES)
    lazy.set_access_order(order[:2000])
    np.testing.assert_array_equal(lazy[order], -TABLE[order])


@pytest.fixture
def clear_memory_limit_cache():
    memory.get_memory_limit.cache_clear()
    yield
    memory.get_memory_limit.cache_clear()


def test_memory_limit_environment_variable(clear_memory_limit_cache, monkeypatch):
    monkeypatch.setenv("XORCUBE_MEMORY_GIB", "invalid")
    with pytest.raises(ValueError, match="XORCUBE_MEMORY_GIB must be a number"):
        memory.get_memory_limit()
    monkeypatch.setenv("XORCUBE_MEMORY_GIB", "1.5")
    assert memory.get_memory_limit() == 1536 << 20
    assert memory.get_array_byte_limit() == 224 << 20


def test_read_cgroup_limits(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/job\n0::/outer/inner\n",
        "sys/fs/cgroup/memory/job/memory.limit_in_bytes": "300\n",
        "sys/fs/cgroup/outer/inner/memory.max": "max\n",
        "sys/fs/cgroup/outer/memory.max": "200\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(memory._read_cgroup_limits(tmp_path)) == [300, 200]
