"""Load the data for a sensitivity study."""

from dataclasses import replace

from sklearn.base import clone

from xorcube.analysis.holdout import select_latest_rows
from xorcube.analysis.sensitivity.data import TEST_FRACTION
from xorcube.datasets.loaders import Dataset, load_training_data
from xorcube.io.options import ReadOptions
from xorcube.io.targets import CLASSIFICATION
from xorcube.preprocessing.column_types import format_excluded_columns
from xorcube.utils.data_log import logger
from xorcube.utils.out_of_core import take_rows


def load_study_data(source: str, options: ReadOptions) -> Dataset:
    """Load labeled data. For a time series without a test set, the latest rows become one."""
    data = load_training_data(source, options)
    if data.task != CLASSIFICATION and (data.y % 1).any():
        raise ValueError(f"The study needs classes, but the target of {source} has fractions.")
    if data.left_out:
        logger.info(format_excluded_columns(data.left_out))
    holdout = None
    if not data.test and data.X.ndim == 2:
        holdout = select_latest_rows(replace(data, task=CLASSIFICATION), TEST_FRACTION)
    if holdout is None:
        return Dataset(data.X, data.y, data.test)

    logger.info("The test set is the latest rows by %s.", holdout.ordered_by)
    if data.table:
        train, test = map(data.table.take_rows, holdout.split)
        X_train, X_test = map(clone(data.encoder).fit(train).encode_frame, (train, test))
    else:
        X_train, X_test = (take_rows(data.X, rows) for rows in holdout.split)
    return Dataset(X_train, data.y[holdout.split.train], (X_test, data.y[holdout.split.test]))
