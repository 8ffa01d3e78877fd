"""Atomic file writes."""

import errno
import os
import signal
import subprocess
import sys

import pytest
from fitted_models import get_fitted_model

import xorcube as xc
from xorcube.storage.atomic import open_atomic

KILL_DURING_WRITE_SCRIPT = """
import os, pathlib, signal
from xorcube.storage.atomic import open_atomic
with open_atomic(pathlib.Path("model")) as file:
    file.write(bytes(100_000))
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_save_disk_full_preserves_existing_file(tmp_path, monkeypatch):
    def raise_disk_full(file_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "model"
    path.write_text("original")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        xc.save(get_fitted_model("RidgeReadout"), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "original"


def test_open_atomic_sigkill_preserves_existing_file(tmp_path):
    path = tmp_path / "model"
    path.write_text("original")
    result = subprocess.run([sys.executable, "-c", KILL_DURING_WRITE_SCRIPT], cwd=tmp_path)
    assert result.returncode == -signal.SIGKILL
    assert path.read_text() == "original"


def test_open_atomic_preserves_symlink_and_permissions(tmp_path):
    target = tmp_path / "target"
    target.touch(0o600)
    link = tmp_path / "link"
    link.symlink_to(target)
    with open_atomic(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert target.read_text() == "new"
    assert target.stat().st_mode & 0o777 == 0o600


def test_save_error_names_requested_path(tmp_path):
    for path in tmp_path, tmp_path / "missing" / "model":
        with pytest.raises(OSError, match=f"'{path}'"):
            xc.save(get_fitted_model("RidgeReadout"), path)
