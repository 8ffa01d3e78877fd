"""Convert logits to what each method of a scikit-learn classifier returns."""

__lazy_modules__ = ["xorcube.backends.numba.products"]

import numpy as np

from xorcube.backends.numba.products import convert_to_probabilities
from xorcube.base.components import ReadoutMethod
from xorcube.base.validation import check_finite_outputs
from xorcube.utils.typing import Array, Doubles


def log_softmax(logits: Array) -> Doubles:
    # SciPy's version takes longer to dispatch than a small network takes to predict.
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def softmax(logits: Array) -> Doubles:
    probabilities = logits.astype(np.float64, order="C")
    zeros = np.zeros(logits.shape[1])
    if not convert_to_probabilities(probabilities, zeros, 1.0, zeros):
        check_finite_outputs(logits)
    return probabilities


def convert_logits(logits: Array, classes: Array, method: ReadoutMethod) -> Array:
    if method == "predict":
        return classes[logits.argmax(axis=1)]
    if method == "predict_proba":
        return softmax(logits)
    logits = logits.astype(np.float64)
    return logits[:, 1] - logits[:, 0] if len(classes) == 2 else logits
