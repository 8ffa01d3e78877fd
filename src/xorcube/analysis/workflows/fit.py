"""Fit a model to a file, and score it beside a linear baseline."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sklearn.base import BaseEstimator, clone, is_classifier

from xorcube.analysis.holdout import SplitMethod, select_holdout
from xorcube.analysis.scoring import (
    Scores,
    compute_classification_scores,
    compute_regression_scores,
    predict_with_baseline,
)
from xorcube.base.targets import encode_labels
from xorcube.io.options import ReadOptions
from xorcube.io.targets import CLASSIFICATION
from xorcube.io.training_data import TrainingData, read_training_data
from xorcube.models.cube.classifier import CubeClassifier
from xorcube.models.cube.regressor import CubeRegressor
from xorcube.models.recipes import recipe as make_recipe
from xorcube.preprocessing.splitting import Split
from xorcube.storage.checkpoints import checkpoint
from xorcube.utils.out_of_core import take_rows
from xorcube.utils.typing import Array, LabeledSamples


class Comparison(NamedTuple):
    row_count: int
    model: Scores
    baseline: Scores


@dataclass(frozen=True)
class FitResult:
    model: BaseEstimator  # fitted on all rows
    data: TrainingData
    comparison: Comparison | None  # on the data's test set, or else on held-out rows
    ordered_by: str | None  # what determined the held-out rows, if they are the latest


def fit_file(
    path: Path,
    options: ReadOptions,
    *,
    recipe: str | None = None,
    holdout_fraction: float = 0.2,
    split_method: SplitMethod = "auto",
    checkpoint_path: Path | None = None,
    seed: int = 0,
    device: str | None = None,
    verbose: bool = False,
) -> FitResult:
    """Fit a model on all rows. Without a test set, a second one is scored on held-out rows."""
    data = read_training_data(path, options)
    model = _make_model(data, recipe)
    model.set_params(random_state=seed, n_jobs=options.n_jobs, device=device, verbose=verbose)
    holdout = None if data.test else select_holdout(data, holdout_fraction, split_method, seed)
    comparison = None
    with checkpoint(checkpoint_path):
        model.fit(data.table or data.X, data.y)
        if data.test:
            comparison = _compare_with_baseline(model, (data.X, data.y), data.test)
        elif holdout:
            comparison = _score_holdout(clone(model), data, holdout.split)
    model.set_params(verbose=False)
    return FitResult(model, data, comparison, holdout.ordered_by if holdout else None)


def _make_model(data: TrainingData, recipe: str | None) -> BaseEstimator:
    has_classes = data.task == CLASSIFICATION
    if recipe and (not has_classes or data.X.ndim == 2):
        raise ValueError(f"The recipe {recipe} is for classifying images.")
    table = clone(data.encoder) if data.encoder else None
    if not has_classes:
        return CubeRegressor(table=table)
    _check_class_count(data.y)
    return make_recipe(recipe) if recipe else CubeClassifier(table=table)


def _check_class_count(y: Array) -> None:
    class_count = len(encode_labels(y, len(y))[0])
    if class_count - 1 > max(len(y) / 2, 20):
        raise ValueError(
            f"The target has {class_count:,} different labels in {len(y):,} rows, so it "
            "looks like an identifier or like values, and not like classes."
        )


def _score_holdout(model: BaseEstimator, data: TrainingData, split: Split) -> Comparison:
    """Fit `model`, including its table encoder, on the training side only."""
    y_train, y_test = (data.y[rows] for rows in split)
    if data.table:
        train, test = map(data.table.take_rows, split)
        model.fit(train, y_train)
        X_train, X_test = map(model.table_.encode_frame, (train, test))
    else:
        X_train, X_test = (take_rows(data.X, rows) for rows in split)
        model.fit(X_train, y_train)
    return _compare_with_baseline(model, (X_train, y_train), (X_test, y_test))


def _compare_with_baseline(
    model: BaseEstimator, train: LabeledSamples, test: LabeledSamples
) -> Comparison:
    has_classes = is_classifier(model)
    compute_scores = compute_classification_scores if has_classes else compute_regression_scores
    X_test, y_test = test
    return Comparison(
        len(y_test),
        compute_scores(y_test, model.predict(X_test)),
        compute_scores(y_test, predict_with_baseline(*train, X_test, has_classes)),
    )
