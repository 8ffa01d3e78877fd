"""Datasets: scikit-learn's digits, MNIST, data files, and the published tasks."""

from xorcube.datasets.generators import (
    make_lorenz,
    make_mackey_glass,
    make_narma,
    make_sine,
    make_two_sines,
)
from xorcube.datasets.loaders import Dataset, load, load_digits, load_mnist, load_rows

__all__ = [
    "Dataset",
    "load",
    "load_digits",
    "load_mnist",
    "load_rows",
    "make_lorenz",
    "make_mackey_glass",
    "make_narma",
    "make_sine",
    "make_two_sines",
]
