"""Scores of predictions, and the linear baseline that a model is compared with."""

__lazy_modules__ = ["sklearn.linear_model"]

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from xorcube.base.targets import encode_labels
from xorcube.core.scaling import TargetScaler
from xorcube.linear.ridge import RidgeReadout
from xorcube.utils.typing import Array

type Scores = dict[str, float]


def compute_classification_scores(y_true: Array, y_pred: Array) -> Scores:
    """Balanced accuracy is the mean recall over the classes in `y_true`."""
    is_correct = y_true == y_pred
    _, codes = encode_labels(y_true, len(y_true))
    recalls = np.bincount(codes, is_correct) / np.bincount(codes)
    return {"accuracy": float(is_correct.mean()), "balanced_accuracy": float(recalls.mean())}


def compute_regression_scores(y_true: Array, y_pred: Array) -> Scores:
    """Each score is the mean over the targets. A single row has no R²."""
    y_true = y_true.reshape(len(y_true), -1)
    y_pred = y_pred.reshape(len(y_true), -1)
    if y_true.shape != y_pred.shape:
        raise ValueError(f"The model predicts {y_pred.shape[1]} targets, not {y_true.shape[1]}.")
    scores = {"r2": float(r2_score(y_true, y_pred))} if len(y_true) > 1 else {}
    scores["rmse"] = float(root_mean_squared_error(y_true, y_pred))
    scores["mae"] = float(mean_absolute_error(y_true, y_pred))
    return scores


def predict_with_baseline(X: Array, y: Array, X_test: Array, has_classes: bool) -> Array:
    """Fit logistic or ridge regression on standardized columns, and predict for `X_test`."""
    X = X.reshape(len(X), -1)
    X_test = X_test.reshape(len(X_test), -1)
    scaler = TargetScaler.fit(X, np.ones(len(X)))
    baseline = LogisticRegression() if has_classes else RidgeReadout(task="regression")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return baseline.fit(scaler(X), y).predict(scaler(X_test))
