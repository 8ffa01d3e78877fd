import itertools
import logging
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from sklearn.datasets import load_digits, load_wine

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Otherwise a command's output would depend on the kernel cache.
logging.getLogger("xorcube.kernels").disabled = True


def pytest_xdist_setupnodes():
    # There is a worker for each core, and idle BLAS threads would spin on the other workers' cores.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")


@pytest.fixture(autouse=True)
def seed_unseeded_generators(monkeypatch):
    """Give each unseeded generator a different seed that is the same in every test run."""
    default_rng = np.random.default_rng
    seeds = itertools.count(1 << 40)
    monkeypatch.setattr(
        np.random,
        "default_rng",
        lambda seed=None: default_rng(next(seeds) if seed is None else seed),
    )


@pytest.fixture
def wine():
    """Unscaled features from 0.1 to 1,700, with the samples sorted by label."""
    return load_wine(return_X_y=True)


@pytest.fixture
def digits():
    """600 images of 8x8 pixels from 0 to 16."""
    data = load_digits()
    return data.images[:600], data.target[:600]


@pytest.fixture
def flat_digits(digits):
    images, y = digits
    return images.reshape(len(images), -1), y
