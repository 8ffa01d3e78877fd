"""Load a named dataset or a data file."""

import warnings
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sklearn.datasets
from scipy import ndimage

from xorcube.datasets.download import fetch_mnist
from xorcube.io.arrays import read_array_splits
from xorcube.io.options import ReadOptions
from xorcube.io.tables.measurements import read_measurements
from xorcube.io.targets import CLASSIFICATION
from xorcube.io.training_data import TrainingData, read_training_data
from xorcube.preprocessing.column_types import format_excluded_columns
from xorcube.utils.data_log import collect_messages
from xorcube.utils.typing import AnyPath, Array, LabeledSamples


class Dataset(NamedTuple):
    """Samples, their targets, and a test set if the source has one.

    Attributes
    ----------
    X : ndarray of shape (n_samples, ...)
        The samples.
    y : ndarray of shape (n_samples,) or (n_samples, n_targets)
        The labels or values.
    test : tuple of (X_test, y_test), or None
        The test set.
    """

    X: Array
    y: Array
    test: LabeledSamples | None = None


class Measurements(NamedTuple):
    """Unlabeled samples, and a description of the part of the file that they are."""

    values: Array
    note: str = ""


def load(
    source: AnyPath,
    target: str | None = None,
    *,
    task: str | None = None,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    categorical: Collection[str] = (),
    encoding: str = "utf-8",
    sheet: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    image_size: int | None = None,
) -> Dataset:
    """Load "digits", "mnist", or any file or directory that `xorcube fit` reads.

    A table is encoded by a `TableEncoder`. Skipped rows and columns, and imputed values, are
    reported as warnings.

    Parameters
    ----------
    source : str or path-like
        A dataset's name, or a path. Write "./mnist" for a directory with a dataset's name.
    target : str, default=None
        A table's target columns, by name or number and separated by commas; or an array in an .npz
        file; or a file of targets. A table requires it.
    task : {"classification", "regression"}, default=None
        Whether the targets are labels or values. None infers it.
    drop, keep, categorical : collection of str, default=()
        Column overrides, as for `TableEncoder`.
    encoding : str, default="utf-8"
        The encoding of a text file.
    sheet : str, default=None
        The sheet of a workbook. None selects the largest.
    decimal : {".", ","}, default=None
        The decimal mark in text such as "1,234". None infers it.
    day_first : bool, default=None
        Whether "01/02/2024" is the first of February. None infers it.
    image_size : int, default=None
        The longer side of images, in pixels. None keeps their size, up to 64.

    Returns
    -------
    Dataset
        The numeric samples, their targets, and any test set.
    """
    options = ReadOptions(
        target=target,
        task=task,
        drop=_list_names(drop),
        keep=_list_names(keep),
        categorical=_list_names(categorical),
        encoding=encoding,
        sheet=sheet,
        decimal=decimal,
        day_first=day_first,
        image_size=image_size,
    )
    with collect_messages() as messages:
        data = load_training_data(source, options)
    if data.left_out:
        messages.insert(0, format_excluded_columns(data.left_out))
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return Dataset(data.X, data.y, data.test)


def load_training_data(source: AnyPath, options: ReadOptions) -> TrainingData:
    loaders = {"digits": load_digits, "mnist": load_mnist}
    if isinstance(source, str) and source.lower() in loaders:
        if options.target or options.has_overrides or options.image_size:
            raise ValueError(f"{source} has its own labels and size, and no columns to choose.")
        X, y, test = loaders[source.lower()]()
        return TrainingData(X, y, CLASSIFICATION, test)
    return read_training_data(Path(source).expanduser(), options)


def load_rows(
    source: AnyPath,
    drop: Collection[str] = (),
    *,
    encoding: str = "utf-8",
    sheet: str | None = None,
    decimal: str | None = None,
) -> Measurements:
    """Load samples without labels. Of a table, these are the columns of measurements.

    Parameters
    ----------
    source : str or path-like
        As for `load`, but "digits" have 8x8 pixels.
    drop : collection of str, default=()
        Columns of a table to leave out, in addition to text, labels and identifiers.
    encoding : str, default="utf-8"
        The encoding of a text file.
    sheet : str, default=None
        The sheet of a workbook. None selects the largest.
    decimal : {".", ","}, default=None
        The decimal mark in text such as "1,234". None infers it.

    Returns
    -------
    values : ndarray of shape (n_samples, ...)
        The samples.
    note : str
        Which lines and columns of a table they are.
    """
    options = ReadOptions(drop=_list_names(drop), encoding=encoding, sheet=sheet, decimal=decimal)
    return read_unlabeled_rows(source, options)


def read_unlabeled_rows(source: AnyPath, options: ReadOptions) -> Measurements:
    name = source.lower() if isinstance(source, str) else None
    path = Path(source).expanduser()
    with collect_messages() as messages:
        if name == "digits":
            X = sklearn.datasets.load_digits().images
        elif name == "mnist":
            X = load_mnist().X
        elif splits := read_array_splits(path):
            X = splits.train.load_samples(options)
        else:
            data = read_measurements(path, options)
            is_selected = data.is_measurement & ~data.make_column_mask(options.drop)
            return Measurements(
                data.select_values(is_selected), data.describe_selection(is_selected)
            )
    if options.drop:
        raise ValueError(f"{source} has no named columns to drop.")
    return Measurements(X, " ".join(messages))


def load_digits() -> Dataset:
    """Load scikit-learn's digits, enlarged from 8x8 to 20x20 pixels in a 28x28 frame as in MNIST.

    Returns
    -------
    Dataset
        Images of shape (1797, 28, 28) with values from 0 to 1, and their labels.

    Examples
    --------
    >>> load_digits().X.shape
    (1797, 28, 28)
    """
    digits = sklearn.datasets.load_digits()
    enlarged = ndimage.zoom(digits.images / 16, (1, 2.5, 2.5), order=1, output=np.float32)
    return Dataset(np.pad(enlarged, [(0, 0), (4, 4), (4, 4)]), digits.target)


def load_mnist() -> Dataset:
    """Load MNIST, which is downloaded on the first call.

    The files are stored in the user's cache directory, or under `XORCUBE_DATA` if that is set.

    Returns
    -------
    Dataset
        Images of shape (60000, 28, 28), their labels, and a test set of 10,000.
    """
    return load(fetch_mnist())


def _list_names(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
