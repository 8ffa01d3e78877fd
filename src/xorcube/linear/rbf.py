"""A radial basis function network, solved in closed form as kernel ridge regression."""

from typing import NamedTuple, Self

import numpy as np

from xorcube.utils.batching import iter_row_slices
from xorcube.utils.out_of_core import apply_in_batches
from xorcube.utils.threads import run_interruptible
from xorcube.utils.typing import Array

MAX_CENTER_COUNT = 1024
_BATCH_VALUE_COUNT = 1 << 18


class RBFNetwork(NamedTuple):
    """`sum_i coef[i] / (1 + |x - center_i|**2)`, which decays to 0 far from the centers."""

    centers: Array
    coef: Array

    @classmethod
    def fit(cls, X: Array, Y: Array, alpha: float, rng: np.random.Generator) -> Self:
        """Draw the centers from a normal distribution fitted to `X`, so that none is a sample."""
        center_count = min(2 * len(X), MAX_CENTER_COUNT)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(X, rowvar=False)))
        noise = rng.standard_normal((center_count, X.shape[1]))
        centers = X.mean(axis=0) + (noise * np.sqrt(variances.clip(0))) @ axes.T
        gram = alpha * _compute_kernel(centers, centers)
        right_hand_side = np.zeros((center_count, Y.shape[1]))
        for batch in iter_row_slices(len(X), center_count, 8 * _BATCH_VALUE_COUNT):
            kernel = _compute_kernel(X[batch], centers)
            gram += kernel.T @ kernel
            right_hand_side += kernel.T @ Y[batch]
        gram[np.diag_indices(center_count)] += 1e-13 * gram.trace()
        return cls(centers, run_interruptible(lambda: np.linalg.solve(gram, right_hand_side)))

    @classmethod
    def fit_on_samples(cls, X: Array, Y: Array, alpha: float) -> Self:
        """Use the samples as centers. This is faster, but the result must never be stored."""
        kernel = _compute_kernel(X, X) + alpha * np.eye(len(X))
        return cls(X, run_interruptible(lambda: np.linalg.solve(kernel, Y)))

    def __call__(self, X: Array) -> Array:
        def predict_batch(batch: Array) -> Array:
            return _compute_kernel(batch, self.centers) @ self.coef

        return apply_in_batches(predict_batch, X, len(self.centers), _BATCH_VALUE_COUNT)


def _compute_kernel(X: Array, centers: Array) -> Array:
    """Return the inverse quadratic kernel, of shape (n_samples, n_centers)."""
    denominators = (-2 * X) @ centers.T
    denominators += 1 + np.einsum("rf,rf->r", centers, centers)
    denominators += np.einsum("rf,rf->r", X, X)[:, None]
    return np.reciprocal(denominators, out=denominators)
