"""Compilation for other CPUs, bounds checking and the kernel cache, tested in subprocesses."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import xorcube as xc
from xorcube.backends.numba.kernels.jit import CPU_FEATURES

KERNEL_TEST_DIRECTORY = Path(__file__).parent
TEST_DIRECTORY = KERNEL_TEST_DIRECTORY.parents[1]
TARGETS = {
    "avx2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"},
    "generic": {"NUMBA_CPU_NAME": "generic"},
    "bounds checks": {"NUMBA_BOUNDSCHECK": "1"},
}
COUNT_COMPILATIONS_SCRIPT = """
from numba.core import event
import numpy as np, xorcube as xc
with event.install_recorder("numba:compile") as recorder:
    {}
print(len(recorder.buffer))
"""
PACK_STATEMENT = "xc.TablePacker(4, random_state=0).fit_transform(np.eye(9))"
ENCODE_STATEMENT = "xc.ReservoirEncoder().fit_transform(np.eye(9))"


def run_python(*arguments, stdin=None, **environment):
    result = subprocess.run(
        [sys.executable, *arguments], input=stdin, capture_output=True, env=os.environ | environment
    )
    output = (result.stdout + result.stderr).decode(errors="replace")
    assert result.returncode == 0, f"{environment}\n{output}"
    return result.stdout


def count_compilations(statement, **environment):
    return int(run_python("-c", COUNT_COMPILATIONS_SCRIPT.format(statement), **environment))


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_kernels_match_reference_on_other_targets(target):
    if target == "avx2" and "+avx2" not in CPU_FEATURES:
        pytest.skip("This CPU has no AVX2.")
    names = ("episodes", "cnn", "lcn", "streams", "counts", "products")
    files = [KERNEL_TEST_DIRECTORY / f"test_{name}.py" for name in names]
    files.append(TEST_DIRECTORY / "preprocessing/images/test_augment.py")
    options = ["-qx", "-p", "no:cacheprovider", "-k", "not large"]
    assert b" passed" in run_python("-m", "pytest", *options, *files, **TARGETS[target])


@pytest.mark.slow
def test_pickle_portable_across_cpus(wine):
    X, y = wine
    readout = xc.CNNClassifier([xc.Conv(5), xc.Pool(), xc.Conv(11)], epochs=3)
    model = xc.CubeClassifier(reservoir=xc.ReservoirEncoder(6), readout=readout).fit(X, y)
    script = (
        "import pickle, sys; model, X = pickle.load(sys.stdin.buffer);"
        "pickle.dump(model.predict_proba(X), sys.stdout.buffer)"
    )
    output = run_python("-c", script, stdin=pickle.dumps((model, X)), **TARGETS["generic"])
    np.testing.assert_allclose(pickle.loads(output), model.predict_proba(X), atol=1e-4)


def test_cache_reused_by_new_process(digits):
    params = {
        "reservoir": xc.ReservoirEncoder(),
        "readout": xc.CNNClassifier(epochs=1),
        "augment": xc.Augment(shift=1),
    }
    xc.CubeClassifier(**params).fit(*digits)
    fit_with_other_shapes = (
        "xc.CubeClassifier(reservoir=xc.ReservoirEncoder(5), augment=xc.Augment(elastic=1))"
        ".fit(np.ones((4, 3, 2)).cumsum(0), [0, 1, 0, 1]).predict(np.ones((1, 3, 2)))"
    )
    assert count_compilations(fit_with_other_shapes) == 0


@pytest.fixture
def package_copy(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(xc.__file__).parent, tmp_path / "xorcube", ignore=ignored)


@pytest.mark.slow
def test_cache_invalidated_by_callee_edit(package_copy):
    statement = "xc.ReservoirEncoder().fit(np.eye(9))"
    path = str(package_copy.parent)
    assert count_compilations(statement, PYTHONPATH=path) > 0
    assert count_compilations(statement, PYTHONPATH=path) == 0
    with (package_copy / "backends/numba/kernels/tiles.py").open("a") as file:
        file.write("# edited\n")
    assert count_compilations(statement, PYTHONPATH=path) > 0


@pytest.mark.slow
def test_kernels_run_without_writable_cache_directory(package_copy):
    # A regular file at the cache directory's path blocks writes even for root.
    cache_path = package_copy / "backends/numba/kernels/__pycache__"
    cache_path.touch()
    environment = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(cache_path))
    assert (
        count_compilations(ENCODE_STATEMENT, PYTHONPATH=str(package_copy.parent), **environment) > 0
    )


@pytest.mark.slow
@pytest.mark.parametrize(("pattern", "byte_count"), [("*.nbi", 0), ("*.nbi", 30), ("*.nbc", 100)])
def test_corrupt_cache_file_is_rebuilt(pattern, byte_count, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    count_compilations(PACK_STATEMENT, **cache)
    for path in tmp_path.rglob(pattern):
        os.truncate(path, byte_count)
    assert count_compilations(PACK_STATEMENT, **cache) > 0
    assert count_compilations(PACK_STATEMENT, **cache) == 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs rlimits")
def test_kernels_run_when_cache_writes_fail(tmp_path):
    statement = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); {PACK_STATEMENT}"
    )
    assert count_compilations(statement, NUMBA_CACHE_DIR=str(tmp_path)) > 0
    assert not list(tmp_path.rglob("*.nb*"))


@pytest.mark.slow
def test_concurrent_compilation_leaves_valid_cache(tmp_path):
    script = f"import numpy as np, xorcube as xc; print({PACK_STATEMENT}.tobytes())"
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    with ThreadPoolExecutor(4) as pool:
        outputs = set(pool.map(lambda _: run_python("-c", script, **cache), range(4)))
    assert outputs == {run_python("-c", script)}
    assert count_compilations(PACK_STATEMENT, **cache) == 0
