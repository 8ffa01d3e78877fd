"""The linear memory capacity of a reservoir."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone

from xorcube.base.estimator import make_rng
from xorcube.base.meta_estimator import clone_sub_estimator
from xorcube.core.scaling import compute_inverse_std
from xorcube.models.esn.regressor import ESNRegressor
from xorcube.reservoir.stream_reservoir import StreamReservoir
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.memory import check_memory
from xorcube.utils.parameters import check_integer
from xorcube.utils.typing import Doubles, Ints, Seed


@dataclass(frozen=True, eq=False)
class MemoryCurve:
    """The memory function of a reservoir, as returned by `memory_capacity`.

    Attributes
    ----------
    lags : ndarray of shape (max_lag,)
        The lags from 1 to `max_lag`.
    recall : ndarray of shape (max_lag,)
        Squared correlation between the input at each lag and its linear reconstruction.
    n_features : int
        Number of reservoir features.
    """

    lags: Ints
    recall: Doubles
    n_features: int

    @property
    def capacity(self) -> float:
        """The sum of `recall`, whose theoretical maximum is `n_features`."""
        return float(self.recall.sum())

    def __repr__(self) -> str:
        return (
            f"Memory capacity {self.capacity:.1f} of at most {self.n_features}, "
            f"over lags 1 to {self.lags[-1]}"
        )


def memory_capacity(
    reservoir: StreamReservoir,
    max_lag: int | None = None,
    n_steps: int | None = None,
    *,
    random_state: Seed = None,
) -> MemoryCurve:
    """Measure how well a reservoir's past inputs can be reconstructed from its state.

    The reservoir is driven with U(-1, 1) noise, and a ridge regression reconstructs each lag.

    Parameters
    ----------
    reservoir : StreamReservoir
        The reservoir to measure. It is cloned, and need not be fitted.
    max_lag : int, default=None
        The largest lag. None means twice the number of features. Increase it if the recall at
        the last lag is not close to 0.
    n_steps : int, default=None
        Number of training steps. None means 20 per feature, and at least 4,000. The recall is
        measured on `n_steps // 2` further steps.
    random_state : int, RandomState or Generator, default=None
        Seed of the input, and of the reservoir if its `random_state` is None.

    Returns
    -------
    MemoryCurve
        The squared correlations `recall` at `lags`, both of shape (max_lag,), and their sum
        `capacity`.

    See Also
    --------
    plot_memory : Plot the result.

    Examples
    --------
    >>> import xorcube as xc
    >>> curve = xc.memory_capacity(xc.StreamReservoir(dim=5), random_state=0)
    >>> bool(curve.recall[0] > 0.99), 5 < curve.capacity < 32
    (True, True)
    """
    if not isinstance(reservoir, StreamReservoir):
        raise ValueError(f"reservoir must be a StreamReservoir, not {reservoir!r}.")
    rng = make_rng(random_state)
    reservoir = clone_sub_estimator(reservoir, rng)
    if reservoir.standardize is None:
        # Use the default of a standalone reservoir, not that of `ESNRegressor`.
        reservoir.standardize = reservoir.input_scaling is None
    n_features = clone(reservoir).set_params(spectral_radius=0).fit([0, 1]).n_features_out_
    if max_lag is None:
        max_lag = 2 * n_features
    if n_steps is None:
        n_steps = max(20 * n_features, 4000)
    max_lag = check_integer("max_lag", max_lag, 1)
    n_steps = check_integer("n_steps", n_steps, 20)
    check_memory(
        8 * max_lag * (6000 + 8 * n_features), f"Reconstructing {max_lag:,} lags", "Lower max_lag."
    )

    train_stop = max_lag + n_steps
    signal = rng.uniform(-1, 1, max_lag + train_stop + n_steps // 2)
    windows = sliding_window_view(signal, max_lag + 1)
    inputs = windows[:, -1]
    lagged_inputs = windows[:, -2::-1]
    model = ESNRegressor(reservoir=reservoir, warmup=max_lag, n_jobs=reservoir.n_jobs)
    model.fit(inputs[:train_stop], lagged_inputs[:train_stop])
    # The test's warm-up is the last `max_lag` training steps.
    recall = _compute_recall(model, inputs[n_steps:], lagged_inputs[n_steps:], n_features)
    return MemoryCurve(np.arange(1, max_lag + 1), recall, n_features)


def _compute_recall(
    model: ESNRegressor, inputs: Doubles, lagged_inputs: Doubles, n_features: int
) -> Doubles:
    """Return each lag's squared correlation with its prediction, after `max_lag` warm-up steps."""
    n_steps, max_lag = lagged_inputs.shape
    stream = model.reservoir_.stream()
    sums = np.zeros((5, max_lag))
    for block in iter_row_slices(n_steps, max(n_features, max_lag), 1 << 21):
        steps = np.arange(n_steps)[block]
        is_test_step = steps >= max_lag
        states = stream.run(inputs[steps])[is_test_step]
        targets = lagged_inputs[steps[is_test_step]]
        # With this many targets, a matrix product is faster than the stream's readout kernel.
        predictions = states @ model.readout_.coef_.T + model.readout_.intercept_
        terms = (predictions, targets, predictions**2, targets**2, predictions * targets)
        sums += [term.sum(axis=0) for term in terms]

    moments = sums / (n_steps - max_lag)
    prediction_mean, target_mean, prediction_power, target_power, product_mean = moments
    prediction_variance = (prediction_power - prediction_mean**2).clip(0)
    target_variance = target_power - target_mean**2
    covariance = product_mean - prediction_mean * target_mean
    std_product = np.sqrt(prediction_variance * target_variance)
    return np.square(covariance * compute_inverse_std(std_product, prediction_mean)).clip(0, 1)
