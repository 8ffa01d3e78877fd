"""A failed write, or a truncated input, is reported in one line with the path and the cause."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from command_line import run_cli, run_cli_expect_error

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and rlimits")

TABLE_SUFFIXES = "csv", "json", "parquet", "xlsx", "npy"


@pytest.fixture(autouse=True)
def write_data(change_to_tmp_path):
    np.save("data.npy", np.random.default_rng(0).normal(size=(500, 8)))
    run_cli("compress", "data.npy", "-o", "data.xcube")


@contextmanager
def limit_file_size(byte_count):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "command",
    [
        *(f"decompress data.xcube -o out.{suffix}" for suffix in TABLE_SUFFIXES),
        *(f"plot data.npy -o out.{suffix}" for suffix in ("png", "pdf")),
        "compress data.npy -o out",
    ],
)
def test_full_disk(command):
    name = command.split()[-1]
    Path(name).symlink_to("/dev/full")
    assert run_cli_expect_error(*command.split()) == f"Error: {name}: No space left on device."


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_partial_write_preserves_previous_file(suffix):
    (path := Path(f"out.{suffix}")).write_text("previous")
    with limit_file_size(10_000):
        message = run_cli_expect_error("decompress", "data.xcube", "-o", path, "--force")
    assert message == f"Error: {path}: File too large."
    assert path.read_text() == "previous"
    assert not list(Path().glob(".*"))


def test_full_disk_under_standard_output():
    with Path("/dev/full").open("wb") as file:
        command = [sys.executable, "-E", "-m", "xorcube", "decompress", "data.xcube"]
        result = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True)
    assert result.stderr == "Error: standard output: No space left on device.\n"
    assert result.returncode == 1


@pytest.mark.parametrize("byte_count", [0, 4, 50, 1000])
@pytest.mark.parametrize("name", ["cut.npy", "cut.npz"])
def test_truncated_array_file(name, byte_count):
    np.savez("data.npz", np.load("data.npy"))
    Path(name).write_bytes(Path(name).with_stem("data").read_bytes()[:byte_count])
    assert run_cli_expect_error("compress", name, "-o", "out").startswith(
        f"Error: {name} is truncated"
    )
