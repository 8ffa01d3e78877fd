"""The noise gain of an encoder."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from xorcube.base.estimator import make_rng
from xorcube.base.validation import check_finite_array
from xorcube.core.scaling import compute_rms
from xorcube.utils.parameters import check_integer, check_real
from xorcube.utils.typing import Doubles, Ints, Seed

# Relative to each column's standard deviation. On the two-sine task it gives the published 0.2.
_DEFAULT_RELATIVE_NOISE = 0.3


def noise_meter(
    encoder: BaseEstimator,
    X: ArrayLike,
    noise: float | None = None,
    *,
    k: int | None = None,
    random_state: Seed = None,
) -> float:
    """Measure how much an encoder amplifies noise, relative to differences between samples.

    With `A` each sample and `B` another one, the result is `RMSE(A, A + noise) / RMSE(A, B)` for
    the codes, divided by the same ratio for the inputs.

    Parameters
    ----------
    encoder : transformer
        A fitted transformer, such as `FaceCodec`, `ReservoirEncoder` or scikit-learn's `PCA`.
    X : array-like of shape (n_samples, n_features)
        Input samples, of which at least two must differ.
    noise : float, default=None
        Standard deviation of the Gaussian noise, in the units of `X`. None means 0.3 times each
        column's standard deviation. Below about 0.001 times that standard deviation, a codec's
        rounding error dominates the result.
    k : int, default=None
        Use only the first `2**k` values of each code. None uses all of them.
    random_state : int, RandomState or Generator, default=None
        Seed of the noise and of the pairing of samples.

    Returns
    -------
    float
        The relative noise gain. Below 1, the encoder attenuates noise more than signal.

    Examples
    --------
    >>> import xorcube as xc
    >>> fields = xc.datasets.make_two_sines(200, random_state=0)
    >>> encoder = xc.recipe("published-world").encoder.fit(fields)
    >>> 0.3 < xc.noise_meter(encoder, fields, 0.2, k=6) < 0.5
    True
    """
    if not hasattr(encoder, "transform"):
        raise ValueError(
            f"encoder must be a fitted transformer, not {encoder!r}. For a WorldModel, pass its "
            "codec_."
        )
    samples = check_finite_array(X, "X").astype(np.float64)
    rng = make_rng(random_state)
    order = rng.permutation(len(samples))
    input_distance = _compute_pair_rmse(samples, order)
    if not input_distance:
        raise ValueError(
            f"X must have at least two rows that differ, but has shape {samples.shape} and only "
            "one distinct row."
        )

    noise_std: Doubles | float
    if noise is None:
        noise_std = _DEFAULT_RELATIVE_NOISE * samples.std(axis=0)
    else:
        noise_std = check_real("noise", noise, 0, brackets="(]")
    perturbation = noise_std * rng.standard_normal(samples.shape)
    # A data frame stays one, since the encoder may require its column names.
    X_noisy = (cast(Doubles, X) if hasattr(X, "columns") else samples) + perturbation
    codes = np.asarray(encoder.transform(X), np.float64)
    noisy_codes = np.asarray(encoder.transform(X_noisy), np.float64)
    if k is not None:
        code_size = 1 << check_integer("k", k, 1, codes.shape[1].bit_length() - 1)
        codes = codes[:, :code_size]
        noisy_codes = noisy_codes[:, :code_size]
    code_distance = _compute_pair_rmse(codes, order)
    if not code_distance:
        raise ValueError(f"encoder maps all {len(samples):,} rows of X to the same code.")
    code_noise_ratio = compute_rms(noisy_codes - codes) / code_distance
    input_noise_ratio = compute_rms(perturbation) / input_distance
    return code_noise_ratio / input_noise_ratio


def _compute_pair_rmse(values: Doubles, order: Ints) -> float:
    """Return the RMS difference between rows that are adjacent in the cyclic `order`."""
    return compute_rms(values[order] - values[np.roll(order, 1)])
