"""Score a fitted model on a file whose targets are known."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from xorcube.analysis.scoring import (
    Scores,
    compute_classification_scores,
    compute_regression_scores,
)
from xorcube.analysis.workflows.predict import make_predict_function, prefetch_batches
from xorcube.io.batches import BatchReader
from xorcube.io.model_signature import ModelSignature
from xorcube.io.options import ReadOptions
from xorcube.preprocessing.parsing.names import format_name_list
from xorcube.utils.data_log import logger
from xorcube.utils.typing import Array


class ClassCounts(NamedTuple):
    actual: int
    predicted: int
    correct: int


class Evaluation(NamedTuple):
    row_count: int
    scores: Scores
    class_counts: dict[str, ClassCounts] | None = None


def evaluate_file(
    model: BaseEstimator, path: Path, options: ReadOptions, *, verbose: bool = False
) -> Evaluation:
    """Score the rows that have a target, after the warm-up of a sequence model."""
    signature = ModelSignature.from_model(model)
    reader = BatchReader(signature, path, options, with_target=True)
    predict = make_predict_function(signature)
    results = []
    for batch in prefetch_batches(reader, options.n_jobs, verbose):
        assert batch.target is not None
        results.append((batch.target.y, batch.target.is_present, predict(batch.X)))
    y_true, is_scored, y_pred = map(np.concatenate, zip(*results, strict=True))

    messages = []
    if missing_count := np.count_nonzero(~is_scored):
        messages.append(f"Left out {missing_count:,} row(s) with no target.")
    if signature.is_sequential and model.warmup_:
        is_scored[: model.warmup_] = False
        messages.append(f"Left out the warm-up of {model.warmup_} steps.")
    if not is_scored.any():
        raise ValueError(f"{path} has no row to score. {messages[-1]}")
    for message in messages:
        logger.info(message)
    y_true = y_true[is_scored]
    y_pred = y_pred[is_scored]
    if signature.classes is None:
        return Evaluation(len(y_true), compute_regression_scores(y_true, y_pred))
    return _evaluate_labels(signature.classes, y_true, y_pred)


def _evaluate_labels(classes: Array, true_texts: Array, y_pred: Array) -> Evaluation:
    names = list(map(str, classes.tolist()))
    codes, labels = pd.factorize(np.concatenate([np.array(names, object), true_texts]))
    true_codes = codes[len(names) :]
    predicted_codes = classes.searchsorted(y_pred)
    if true_codes.min() >= len(names):
        raise ValueError(
            f"The model's classes are {format_name_list(names)}, and the data has only others, "
            f"such as {labels[true_codes[0]]!r}."
        )
    if new_labels := labels[len(names) :].tolist():
        logger.info(
            "The model has never seen %s, so those rows count as wrong.",
            format_name_list(new_labels),
        )
    correct_codes = true_codes[true_codes == predicted_codes]
    counts = [
        np.bincount(values, minlength=len(labels)).tolist()
        for values in (true_codes, predicted_codes, correct_codes)
    ]
    return Evaluation(
        len(true_codes),
        compute_classification_scores(true_codes, predicted_codes),
        dict(zip(labels, map(ClassCounts, *counts), strict=True)),
    )
