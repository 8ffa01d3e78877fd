"""Ridge regression as a readout, for regression or classification."""

__lazy_modules__ = ["sklearn.metrics", "xorcube.backends.numba.products"]

import copy
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from xorcube.backends.interface import DeviceArray
from xorcube.backends.numba.products import convert_to_probabilities
from xorcube.backends.selection import get_array_operations
from xorcube.base.components import ReadoutMethod, TrainingSet, Traits
from xorcube.base.estimator import (
    check_fitted,
    is_fitted,
    map_dask_blocks,
    reset_fitted_state,
    rollback_on_error,
)
from xorcube.base.probabilities import convert_logits
from xorcube.base.targets import (
    check_same_classes,
    encode_known_labels,
    encode_weighted_labels,
    validate_classes,
    validate_sample_weight,
    validate_targets,
)
from xorcube.base.validation import check_finite_outputs, record_sample_shape, validate_features
from xorcube.core.moments import Moments
from xorcube.core.streams import LinearWeights
from xorcube.linear.fitting import RidgeConfig, RidgeSolution, fit_ridge, solve_sums
from xorcube.linear.redaction import redact_sums
from xorcube.linear.statistics import RunningSums
from xorcube.preprocessing.duplicates import resolve_duplicate_groups
from xorcube.utils.out_of_core import apply_in_batches
from xorcube.utils.parameters import check_choice, check_flag, check_real, check_target_count
from xorcube.utils.typing import Array, Doubles, Ints

# A stream model keeps moments in place of samples up to this many features.
_MAX_MOMENT_FEATURE_COUNT = 2048


def _require_classifier(readout: "RidgeReadout") -> bool:
    if readout.task == "classification" or hasattr(readout, "classes_"):
        return True
    raise AttributeError("Numbers in y are regression targets unless task='classification'.")


@dataclass(eq=False, repr=False)
class RidgeReadout(BaseEstimator):
    """Ridge regression in float64, from running sums.

    It minimizes::

        sum_i weight[i] * |y[i] - coef @ x[i] - intercept|**2 + alpha * |coef|**2

    Classes are fitted as one-hot targets. Their probabilities are a softmax of the outputs,
    calibrated on leave-one-out predictions. With fewer samples than features it solves the dual.

    Parameters
    ----------
    alpha : float, default=None
        The penalty. None minimizes the leave-one-out error on up to 4,096 samples, where a
        sample's copies and near-copies are left out with it.
    task : {"regression", "classification"}, default=None
        None treats text, boolean and categorical targets as classes, and numbers as regression
        targets. Set it for cross-validation, which stratifies only for a known classifier.
    standardize : bool, default=None
        Whether to penalize the coefficients as if each feature had unit variance. None is True
        unless `alpha` is given, so that a given penalty is the one in the equation.
    device : {"cpu", "cuda", "cuda:N", "torch:cuda", "torch:cpu"}, default=None
        Where the Gram matrix is accumulated. None is the parent estimator's device, or "cpu". The
        others need PyTorch.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercepts.
    alpha_ : float
        The penalty used.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels. Only for classification.
    sums_ : RunningSums
        The statistics from which `partial_fit` continues. They include training samples, which
        `save` and pickle omit. After `partial_fit`, a pickle keeps them.

    Examples
    --------
    >>> import xorcube as xc
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> xc.RidgeReadout(task="classification").fit(X, y).predict_proba(X[:2]).shape
    (2, 3)
    """

    alpha: float | None = None
    _: KW_ONLY
    task: str | None = None
    standardize: bool | None = None
    device: str | None = None

    _TRAITS: ClassVar = Traits(is_linear=True, is_fusable=True, takes_device_arrays=True)

    @reset_fitted_state
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        duplicate_groups: Ints | None = None,
    ) -> Self:
        """Solve the ridge problem.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Input data.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Regression targets, or class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.
        duplicate_groups : array-like of shape (n_samples,), default=None
            Equal values mark samples that are copies, which validation keeps together. None
            detects them.

        Returns
        -------
        self : RidgeReadout
            The fitted estimator.
        """
        X = validate_features(self, X, reset=True, allow_dask=True)
        if self._is_classification(y):
            classes, class_indices, weights = encode_weighted_labels(y, len(X), sample_weight, None)
            data = TrainingSet(X, class_indices, weights, classes)
        else:
            data = self._validate_training_set(X, y, sample_weight, None)
        if duplicate_groups is not None:
            find_groups = partial(resolve_duplicate_groups, duplicate_groups, X, data.targets)
            data = replace(data, find_duplicate_groups=find_groups)
        self._set_solution(fit_ridge(self._make_config(), data), data.classes)
        return self

    @rollback_on_error
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add samples. For a given `alpha`, the result is that of one fit on all samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Input data.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Regression targets, or class labels.
        classes : array-like of shape (n_classes,), default=None
            All classes. The first call needs them if its `y` may lack some.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.

        Returns
        -------
        self : RidgeReadout
            The fitted estimator.
        """
        if is_fitted(self):
            self._add_batch(X, y, classes, sample_weight)
        elif classes is None:
            self.fit(X, y, sample_weight)
        elif self.task == "regression":
            raise ValueError("classes were given, but task is 'regression'.")
        else:
            X = validate_features(self, X, reset=True, allow_dask=True)
            data = self._validate_training_set(X, y, sample_weight, validate_classes(classes))
            self._set_solution(fit_ridge(self._make_config(), data), data.classes)
        self.is_incremental_ = True
        return self

    @map_dask_blocks
    def predict(self, X: ArrayLike) -> Array:
        """Predict the targets or the most probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Input data.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            Predictions, with the shape that `y` had.
        """
        return self._validate_and_predict(X, "predict")

    @available_if(_require_classifier)
    @map_dask_blocks
    def predict_proba(self, X: ArrayLike) -> Doubles:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Input data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return self._validate_and_predict(X, "predict_proba")

    @available_if(_require_classifier)
    @map_dask_blocks
    def decision_function(self, X: ArrayLike) -> Doubles:
        """Compute the calibrated score of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Input data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            Logits, or for two classes the log odds of the second.
        """
        return self._validate_and_predict(X, "decision_function")

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score the predictions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Input data.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Regression targets, or class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.

        Returns
        -------
        float
            Accuracy for classification, and R² for regression.
        """
        metric = accuracy_score if hasattr(self, "classes_") else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self.task == "classification" or hasattr(self, "classes_"):
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
        else:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
            tags.target_tags.multi_output = True
        return tags

    def __getstate__(self) -> dict[str, object]:
        # Distributed training pickles a model between calls of partial_fit.
        is_incremental = vars(self).get("is_incremental_")
        return dict(vars(self)) if is_incremental else self._get_redacted_state()

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        """Copy the exact sums, which `__getstate__` would redact."""
        copied = memo[id(self)] = type(self).__new__(type(self))
        copied.__dict__.update(copy.deepcopy(vars(self), memo))
        return copied

    def _fit_validated(self, data: TrainingSet) -> None:
        record_sample_shape(self, data.features)
        solution = fit_ridge(self._make_config(), data)
        self._set_solution(solution._replace(sums=None), data.classes)

    def _validate_and_predict(self, X: ArrayLike, method: ReadoutMethod) -> Array:
        check_fitted(self)
        is_float_array = type(X) is np.ndarray and X.dtype.kind == "f" and X.size > 0
        if is_float_array and not hasattr(self, "feature_names_in_"):
            # `multiply_rows` detects an invalid value or shape, which saves a pass over X.
            # Validation then runs only to report the cause.
            with suppress(ValueError):
                return self._predict_validated(X, method)
        return self._predict_validated(validate_features(self, X), method)

    def _predict_validated(self, X: DeviceArray, method: ReadoutMethod = "predict") -> Array:
        outputs = get_array_operations(X).multiply_rows(X, self.coef_)
        if method == "predict_proba":
            if not convert_to_probabilities(outputs, self.intercept_, *self.calibration_):
                check_finite_outputs(outputs)
            return outputs
        outputs += self.intercept_
        check_finite_outputs(outputs)
        if not hasattr(self, "classes_"):
            return outputs

        def convert_outputs(batch: Array) -> Array:
            return convert_logits(self.calibration_.compute_logits(batch), self.classes_, method)

        return apply_in_batches(convert_outputs, outputs, len(self.classes_))

    def _make_config(self) -> RidgeConfig:
        check_choice("task", self.task, ("regression", "classification", None))
        alpha = None if self.alpha is None else check_real("alpha", self.alpha)
        standardize = alpha is None if self.standardize is None else self.standardize
        return RidgeConfig(alpha, check_flag("standardize", standardize), self.device)

    def _fit_sums(
        self, sums: RunningSums, alpha: float, is_univariate: bool, is_incremental: bool
    ) -> None:
        solution = solve_sums(sums, alpha, self._make_config().standardize, is_univariate)
        if solution.coef.shape[-1] <= _MAX_MOMENT_FEATURE_COUNT:
            solution = solution._replace(sums=RunningSums(sums.n_samples, sums.compute_moments()))
        self._set_solution(solution, None)
        self.is_incremental_ = is_incremental

    def _get_moments(self) -> Moments | None:
        return self.sums_.compute_moments() if hasattr(self, "sums_") else None

    def _get_fused_weights(self) -> LinearWeights:
        return LinearWeights(np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_))

    def _get_redacted_state(self) -> dict[str, object]:
        """Return the attributes, with no training sample in `sums_`."""
        state = dict(vars(self))
        if sums := state.pop("sums_", None):
            standardize = self._make_config().standardize
            redacted = redact_sums(sums, self.coef_, self.alpha_, standardize, self.is_incremental_)
            if redacted:
                state["sums_"] = redacted
        return state

    def _is_classification(self, y: ArrayLike) -> bool:
        if self.task is not None or y is None:
            return self.task == "classification"
        values = np.asarray(y)
        if values.dtype == object and any(isinstance(value, str | bool) for value in values.flat):
            return True
        return values.dtype.kind in "bSUT" or str(getattr(y, "dtype", "")) == "category"

    def _validate_training_set(
        self, X: Array, y: ArrayLike, sample_weight: ArrayLike | None, classes: Array | None
    ) -> TrainingSet:
        if classes is None:
            targets = validate_targets(y, len(X))
        else:
            targets = encode_known_labels(classes, y, len(X))
        return TrainingSet(X, targets, validate_sample_weight(sample_weight, len(X)), classes)

    def _add_batch(
        self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> None:
        if not hasattr(self, "sums_"):
            raise ValueError(
                "partial_fit cannot continue, because sums_ was deleted or not saved. Call fit."
            )
        fitted_classes = vars(self).get("classes_")
        check_same_classes([] if fitted_classes is None else fitted_classes, classes)
        X = validate_features(self, X, allow_dask=True)
        data = self._validate_training_set(X, y, sample_weight, fitted_classes)
        if fitted_classes is None:
            check_target_count(data.targets[0].size, np.size(self.intercept_))
        solution = fit_ridge(self._make_config(), data, self.sums_, self.alpha_)
        self._set_solution(solution, fitted_classes)

    def _set_solution(self, solution: RidgeSolution, classes: Array | None) -> None:
        self.coef_ = solution.coef
        self.intercept_ = solution.intercept
        self.alpha_ = solution.alpha
        self.n_features_in_ = solution.coef.shape[-1]
        self.sample_shape_ = (self.n_features_in_,)
        self.is_incremental_ = False
        if classes is not None:
            self.classes_ = classes
        if solution.calibration:
            self.calibration_ = solution.calibration
        if solution.sums:
            self.sums_ = solution.sums
