"""The cases of `width.py`. Each group takes a random generator and yields cases of random shape."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    name: str
    size: str  # "one", "small" or "large"
    row_count: int  # of samples, steps, sequences or plans
    shape: str  # the same for each size of a call
    call: Callable
    peer_name: str
    peer_call: Callable
    multiply_adds: float = 0  # from the model's equations, if a kernel dominates the time


def draw_integers(rng, *ranges):
    """Draw one integer from each inclusive (low, high) range."""
    return [int(rng.integers(low, high + 1)) for low, high in ranges]


def draw_row_counts(rng, row_cost, total_cost=2e9):
    """Return a row count for each size. The large one takes about `total_cost` multiply-adds."""
    large = int(np.clip(total_cost / row_cost, 64, 200_000))
    small = min(int(rng.integers(20, 100)), large // 4)
    return {"one": 1, "small": small, "large": large}


def draw_uniform(rng, *shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)
