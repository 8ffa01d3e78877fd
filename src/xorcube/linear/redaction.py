"""Remove individual training samples from a ridge's sums, before it is stored or pickled.

With few samples for each feature, the Gram matrix spans exactly the samples. It then identifies
them, and the cross products give their targets.
"""

from dataclasses import replace

import numpy as np

from xorcube.core.moments import Moments
from xorcube.linear.statistics import RunningSums
from xorcube.linear.system import compute_feature_penalties
from xorcube.utils.typing import Array

# With this many samples for each feature, the exact moments are kept.
_MIN_SAMPLES_PER_FEATURE = 2
# Otherwise one principal axis is kept for this many samples.
_SAMPLES_PER_AXIS = 4
# Above this many features, sums that have no moments yet would be too large to store.
_MAX_SUMMED_FEATURE_COUNT = 2048


def redact_sums(
    sums: RunningSums, coef: Array, alpha: float, standardize: bool, is_exact: bool
) -> RunningSums | None:
    """Return sums without samples whose solution for `alpha` is still `coef`, or None.

    Unless `is_exact`, the Gram matrix of few samples is replaced by a low-rank approximation.
    """
    feature_count = coef.shape[-1]
    if not sums.moments and feature_count > _MAX_SUMMED_FEATURE_COUNT:
        return None
    moments = sums.compute_moments()
    if is_exact or sums.is_redacted or sums.n_samples >= _MIN_SAMPLES_PER_FEATURE * feature_count:
        return replace(sums, moments=moments, subsample=None)
    moments = replace(moments, gram=_approximate_gram(moments, sums.n_samples // _SAMPLES_PER_AXIS))
    coef = np.atleast_2d(coef).T
    penalties = compute_feature_penalties(moments, alpha, standardize)
    cross = moments.gram @ coef + penalties[:, None] * coef
    return RunningSums(sums.n_samples, replace(moments, cross=cross), is_redacted=True)


def _approximate_gram(moments: Moments, axis_count: int) -> Array:
    """Keep the leading axes of the correlation matrix, and its diagonal."""
    norms = np.sqrt(moments.gram.diagonal().clip(0))
    inverse_norms = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    eigenvalues, axes = np.linalg.eigh(moments.gram * np.outer(inverse_norms, inverse_norms))
    leading = slice(len(eigenvalues) - axis_count, None)
    factor = norms[:, None] * axes[:, leading] * np.sqrt(eigenvalues[leading].clip(0))
    gram = factor @ factor.T
    np.fill_diagonal(gram, np.maximum(gram.diagonal(), moments.gram.diagonal()))
    return gram
