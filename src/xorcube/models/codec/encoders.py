"""The published encoder, and the random search for an encoder whose faces decode linearly."""

import math
from itertools import cycle, islice, product
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from xorcube.models.codec.linear import compute_principal_axes
from xorcube.models.codec.regressors import ExecutionParams
from xorcube.reservoir.encoder import ReservoirEncoder
from xorcube.utils.batching import sample_row_indices
from xorcube.utils.progress import open_progress_bar
from xorcube.utils.typing import Array, Ints

PUBLISHED_WORLD_STEP_COUNT = 16

# Small enough for a linear episode, but far above the rounding error of the initial state's term.
_INPUT_SCALING = 1e-3
_MIN_SAMPLE_COUNT = 96
_MAX_SAMPLE_COUNT = 768
_MAX_VALUE_COUNT = 1 << 20
_FOLD_COUNT = 3
_MAX_CODE_SIZE = 64
# For the episodes of all trials together.
_MAX_MULTIPLY_ADDS = 6e10
_MAX_TRIAL_COUNT = 160
# Errors below this fraction of the variance count as equal.
_ERROR_FLOOR = 1e-4


class EncoderConfig(NamedTuple):
    """The parameters of `ReservoirEncoder` that the search varies."""

    n_steps: int
    leak_rate: float
    spectral_radius: float


# A short episode subsamples the features. A long one with a low leak rate averages ranges of them.
_CONFIGS = [
    EncoderConfig(n_steps, leak_rate, spectral_radius)
    for (n_steps, leak_rate), spectral_radius in product(
        [(64, 0.1), (12, 0.4), (32, 0.1), (64, 0.4), (128, 0.05)], [1, 0.5]
    )
]


class _Trial(NamedTuple):
    loss: float
    config: EncoderConfig
    encoder: ReservoirEncoder


def check_encoder(encoder: object) -> None:
    if not isinstance(encoder, ReservoirEncoder | None):
        raise ValueError(f"encoder must be a ReservoirEncoder or None, not {encoder!r}.")


def make_published_encoder(n_steps: int = 40) -> ReservoirEncoder:
    return ReservoirEncoder(
        n_steps=n_steps,
        history_depth=8,
        spectral_radius=0.999,
        leak_rate=0.25,
        input_scaling=0.8,
        bias_scaling=0,
    )


def search_encoder(
    X: Array, dim: int, rng: np.random.Generator, execution: ExecutionParams, verbose: bool
) -> ReservoirEncoder:
    """Try seeds for every configuration, then more for the best two. Return the best, unfitted.

    The loss covers all faces, so the result does not depend on `k`.
    """
    max_sample_count = min(max(_MAX_VALUE_COUNT >> dim, _MIN_SAMPLE_COUNT), _MAX_SAMPLE_COUNT)
    X = X[sample_row_indices(len(X), max_sample_count)]
    trial_count = _compute_trial_count(len(X), dim)
    if trial_count == 1:
        return _draw_encoder(_CONFIGS[0], dim, rng, execution)

    evaluator = _EncoderEvaluator(X, dim)
    first_count = min(max(trial_count // 3, len(_CONFIGS)), 3 * len(_CONFIGS), trial_count)
    trials: list[_Trial] = []
    best_configs = _CONFIGS
    with open_progress_bar(trial_count, verbose) as update:
        for round_size in first_count, trial_count - first_count:
            configs = list(islice(cycle(best_configs), round_size))
            encoders = [_draw_encoder(config, dim, rng, execution) for config in configs]
            # All episodes run before any loss, since BLAS threads busy-wait after each call.
            trial_codes = []
            for encoder in encoders:
                trial_codes.append(evaluator.compute_codes(encoder))
                update(len(trials) + len(trial_codes), "encoders evaluated")
            trials += map(_Trial, map(evaluator.compute_loss, trial_codes), configs, encoders)
            trials.sort(key=lambda trial: trial.loss)
            best_configs = list(dict.fromkeys(trial.config for trial in trials))[:2]
    return trials[0].encoder


def _compute_trial_count(sample_count: int, dim: int) -> int:
    multiply_adds = (3 * 64 * dim * (sample_count + 64)) << dim
    affordable_count = int(_MAX_MULTIPLY_ADDS / multiply_adds)
    return max(min(affordable_count, sample_count // 4, _MAX_TRIAL_COUNT), 1)


def _draw_encoder(
    config: EncoderConfig, dim: int, rng: np.random.Generator, execution: ExecutionParams
) -> ReservoirEncoder:
    return ReservoirEncoder(
        dim,
        history_depth=1,
        input_scaling=_INPUT_SCALING,
        bias_scaling=0,
        random_state=int(rng.integers(2**31 - 1)),
        **execution,
        **config._asdict(),
    )


class _EncoderEvaluator:
    """Cross-validates a linear decoder for each face.

    The folds are contiguous, so that overlapping windows of a series share a fold.
    """

    def __init__(self, X: Array, dim: int) -> None:
        self.X = X
        centered = X - X.mean(axis=0, dtype=np.float64)
        self.targets = centered @ compute_principal_axes(centered, 2 * _MAX_CODE_SIZE, 1e-4).T
        self.total_squares = float(np.square(centered).sum()) or 1.0
        self.truncation_error = max(self.total_squares - float(np.square(self.targets).sum()), 0)
        max_code_size = max(min(1 << (dim - 1), _MAX_CODE_SIZE, len(X) // 3), 2)
        self.code_sizes = 1 << np.arange(1, max_code_size.bit_length())

    def compute_codes(self, encoder: ReservoirEncoder) -> Array:
        states = clone(encoder).fit(self.X[:1])._transform_validated(self.X)
        return states[:, : self.code_sizes[-1]].copy()

    def compute_loss(self, codes: Array) -> float:
        """Return the mean of the faces' log errors, weighted by `k`."""
        codes = codes.astype(np.float64)
        folds = np.array_split(np.arange(len(codes)), _FOLD_COUNT)
        errors = self.truncation_error + sum(self.compute_errors(codes, fold) for fold in folds)
        log_errors = np.log(np.abs(errors) / self.total_squares + _ERROR_FLOOR)
        loss = float(np.average(log_errors, weights=np.log2(self.code_sizes)))
        return loss if math.isfinite(loss) else math.inf

    def compute_errors(self, codes: Array, validation_indices: Ints) -> Array:
        """Return the squared validation error of least squares, for each of `code_sizes`."""
        train_codes = np.delete(codes, validation_indices, axis=0)
        train_targets = np.delete(self.targets, validation_indices, axis=0)
        code_mean = train_codes.mean(axis=0)
        train_codes -= code_mean
        gram = train_codes.T @ train_codes
        gram += (1e-11 * gram.trace() + 1e-60) * np.eye(len(gram))
        # The Cholesky factor is triangular, so it whitens every prefix of a code at once.
        whitening = np.linalg.inv(np.linalg.cholesky(gram))
        coef = whitening @ (train_codes.T @ train_targets)

        features = (codes[validation_indices] - code_mean) @ whitening.T
        targets = self.targets[validation_indices] - train_targets.mean(axis=0)
        pair_terms = (features.T @ features) * (coef @ coef.T)
        quadratic_terms = pair_terms.cumsum(axis=0).cumsum(axis=1).diagonal()
        cross_terms = ((features.T @ targets) * coef).sum(axis=1).cumsum()
        return (np.square(targets).sum() - 2 * cross_terms + quadratic_terms)[self.code_sizes - 1]
