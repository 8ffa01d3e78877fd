"""Validation and splitting of the sensitivity study's data."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from xorcube.base.targets import encode_labels, encode_weighted_labels
from xorcube.base.validation import validate_features
from xorcube.preprocessing.duplicates import find_duplicate_groups
from xorcube.preprocessing.splitting import split_stratified
from xorcube.utils.typing import Array, LabeledSamples

TEST_FRACTION = 0.25


class Study(BaseEstimator):
    """Records the training set's shape and column names. Validation errors show its name."""


class StudyData:
    """Validated samples and labels, with an optional fixed test set."""

    def __init__(
        self, X: ArrayLike, y: ArrayLike, test: tuple[ArrayLike, ArrayLike] | None
    ) -> None:
        schema = Study()
        self.X = validate_features(schema, X, reset=True, max_ndim=4)
        classes, self._codes, _ = encode_weighted_labels(y, len(self.X), None, None)
        self.y = classes[self._codes]
        self._test_set: LabeledSamples | None = None
        if test is None:
            self._duplicate_groups = find_duplicate_groups(self.X, self._codes)
        else:
            self._test_set = _validate_test_set(test, schema, classes)

    def list_arrays(self) -> list[Array]:
        """Return `X` and `y`, followed by those of the fixed test set if there is one."""
        return [self.X, self.y, *(self._test_set or ())]

    def split_train_test(self, rng: np.random.Generator) -> tuple[LabeledSamples, LabeledSamples]:
        """Return the training and test sets, drawing a stratified split if none is fixed."""
        if self._test_set is not None:
            return (self.X, self.y), self._test_set
        train, test = split_stratified(self._codes, TEST_FRACTION, rng, self._duplicate_groups)
        if not len(test):
            raise ValueError(
                f"y has too few samples per class ({len(self.y):,} in total) for a stratified "
                "split. Pass a test set."
            )
        return (self.X[train], self.y[train]), (self.X[test], self.y[test])


def _validate_test_set(test: object, schema: Study, train_classes: Array) -> LabeledSamples:
    if not isinstance(test, tuple | list):
        raise ValueError(f"test must be a pair (X_test, y_test) or None, not {type(test)}.")
    if len(test) != 2:
        raise ValueError(f"test must be a pair (X_test, y_test), but has length {len(test)}.")
    try:
        X_test = validate_features(schema, test[0])
        test_classes, codes = encode_labels(test[1], len(X_test))
    except ValueError as error:
        raise ValueError(f"In the test set: {error}") from error
    if set(train_classes.tolist()).isdisjoint(test_classes.tolist()):
        raise ValueError(
            f"No test label, such as {test_classes.tolist()[0]!r}, is among the training "
            f"labels, such as {train_classes.tolist()[0]!r}."
        )
    return X_test, test_classes[codes]
