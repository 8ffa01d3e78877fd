"""Evaluate a ridge's penalties on folds of consecutive steps."""

from functools import partial
from typing import NamedTuple

import numpy as np

from xorcube.core.scaling import compute_inverse_std
from xorcube.linear.alpha_search import select_largest_equivalent_alpha
from xorcube.linear.solver import RidgePath
from xorcube.models.esn.folds import Folds
from xorcube.utils.threads import run_interruptible
from xorcube.utils.typing import Array

_DECADE_COUNT = 15
_MAX_EVALUATED_TARGET_COUNT = 48


class AlphaPathResult(NamedTuple):
    paths: list[RidgePath]  # for each fold, fitted on the other rows
    alphas: Array
    errors: Array  # for each alpha, the one-step squared error relative to the targets' variance

    @property
    def best_alpha(self) -> float:
        return select_largest_equivalent_alpha(self.alphas, self.errors)


def evaluate_alpha_path(folds: Folds, standardize: bool) -> AlphaPathResult:
    paths = [
        run_interruptible(partial(RidgePath, folds.compute_sums(fold), standardize))
        for fold in range(len(folds))
    ]
    alphas = paths[-1].make_alpha_grid(_DECADE_COUNT)
    columns = slice(None, None, -(-folds.data.outputs.n_channels // _MAX_EVALUATED_TARGET_COUNT))
    squared_errors = sum(
        np.square(path.predict_for_alphas(X, alphas, columns) - Y[:, None, columns]).sum(axis=0)
        for path, (X, Y, _) in zip(paths, folds.validation_samples, strict=True)
    )
    targets = np.concatenate([sample.Y[:, columns] for sample in folds.validation_samples])
    inverse_std = compute_inverse_std(targets.std(axis=0), targets.mean(axis=0))
    errors = (squared_errors * inverse_std**2).mean(axis=1) / len(targets)
    return AlphaPathResult(paths, alphas, errors)
