"""Checkpoint files, from which a rerun of the same code resumes interrupted training."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from xorcube.storage.atomic import check_writable
from xorcube.storage.container import FileContents, read_file, wrap_decode_errors, write_file
from xorcube.storage.tree import decode_tree, encode_tree
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.lazy_array import LazyArray
from xorcube.utils.typing import AnyPath

CONTENT_TYPE = "checkpoint"
# The minimum interval between writes, as a multiple of the duration of the last write.
_WRITE_INTERVAL_FACTOR = 20

_active_checkpoint: ContextVar["Checkpoint | None"] = ContextVar("checkpoint", default=None)
# A forked child would draw the same seeds as its parent, and write to the same file.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _active_checkpoint.set(None))


class Checkpoint:
    """The state of a checkpoint file.

    `network_records` holds training states, and `trial_records` holds study results.
    Each record's key is the fingerprint of the job that produced it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.network_records: dict[str, Any] = {}
        self.trial_records: dict[str, Any] = {}
        self._next_write_time = 0.0
        self._seed = int(np.random.default_rng().integers(2**63))
        check_writable(path)
        if path.exists() and path.stat().st_size:
            contents = read_file(path, CONTENT_TYPE)
            with wrap_decode_errors(path):
                state = decode_tree(contents.tree, contents.tensors)
                self._seed = state["seed"]
                self.network_records = state["nets"]
                self.trial_records = state["arms"]
        self._seed_sequence = np.random.SeedSequence(self._seed)
        self._unclaimed_keys = set(self.network_records)

    def spawn_seed(self) -> np.random.SeedSequence:
        """Return a seed for an estimator with `random_state=None`, reproducible on resumption."""
        return self._seed_sequence.spawn(1)[0]

    def claim_network(self, key: str) -> Any:
        """Return the network record for `key`, or None if that network has not started training.

        An unknown `key` is an error while stored records are unclaimed: it implies another run.
        """
        if key not in self.network_records and self._unclaimed_keys:
            raise ValueError(
                f"{self.path} is the checkpoint of a run with other data, settings or seeds. "
                "To restart training, delete it or pass a different path."
            )
        self._unclaimed_keys.discard(key)
        return self.network_records.get(key)

    def is_due(self) -> bool:
        """Return whether the minimum interval since the last write has elapsed."""
        return time.monotonic() >= self._next_write_time

    def write(self) -> None:
        start_time = time.monotonic()
        state = {"seed": self._seed, "nets": self.network_records, "arms": self.trial_records}
        write_file(self.path, FileContents(CONTENT_TYPE, *encode_tree(state)))
        end_time = time.monotonic()
        self._next_write_time = end_time + _WRITE_INTERVAL_FACTOR * (end_time - start_time)


@contextmanager
def checkpoint(path: AnyPath | None) -> Iterator[None]:
    """Save training progress to a file, and resume from that file if it exists.

    After a crash or Ctrl-C, run the same code again: the result is bitwise identical to that of
    an uninterrupted run. The file records the epochs of every CNN and LCN, including those inside
    other models, and the finished arms of a `sensitivity_study`. Work started by other threads or
    processes is not recorded.

    Parameters
    ----------
    path : str, path-like or None
        The checkpoint file. None disables checkpointing inside the block.

    Returns
    -------
    context manager
        Applies to the training that runs inside its `with` block.

    Raises
    ------
    ModelFileError
        If `path` exists and is neither empty nor a valid checkpoint.
    ValueError
        If a network's data, parameters or seed differ from those in the checkpoint.

    Examples
    --------
    >>> import tempfile, xorcube as xc
    >>> from sklearn.datasets import load_wine
    >>> with tempfile.TemporaryDirectory() as directory, xc.checkpoint(f"{directory}/run.ckpt"):
    ...     model = xc.CNNClassifier(epochs=5).fit(*load_wine(return_X_y=True))
    """
    token = _active_checkpoint.set(None if path is None else Checkpoint(Path(path).expanduser()))
    try:
        yield
    finally:
        _active_checkpoint.reset(token)


def get_active_checkpoint() -> Checkpoint | None:
    return _active_checkpoint.get()


def compute_fingerprint(*values: object) -> str:
    """Return the SHA-256 digest of `values`, which are arrays or JSON-serializable objects."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray | LazyArray) and value.dtype.kind in "biuf":
            digest.update(f"{value.dtype}{value.shape}".encode())
            for rows in iter_row_slices(len(value), max(value[:1].size, 1), 1 << 20):
                digest.update(np.ascontiguousarray(value[rows]).data)
        else:
            digest.update(json.dumps(value, default=lambda array: array.tolist()).encode())
    return digest.hexdigest()
