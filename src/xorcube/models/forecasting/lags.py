"""Select the lags of a linear autoregression, such as the season length, and fit it."""

import math

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import chdtri

from xorcube.core.scaling import compute_inverse_std
from xorcube.models.esn.training_sequences import TrainingSequences
from xorcube.models.forecasting.diagnostics import MAX_ANALYZED_STEP_COUNT
from xorcube.utils.typing import Array, Doubles

_MAX_LAG = 800
_MAX_LAG_COUNT = 24
_MAX_TESTED_CHANNEL_COUNT = 32
_MAX_FEEDBACK_CHANNEL_COUNT = 128  # channels times lags
_FALSE_POSITIVE_RATE = 0.05
# Nearly collinear lags would otherwise get large coefficients of opposite sign.
_SINGULAR_VALUE_CUTOFF = 1e-2
_MIN_ROWS_PER_LAG = 4


def compute_autocorrelations(data: TrainingSequences) -> Doubles:
    """Return (n_lags, n_channels) values, from lag 0 to a third of the longest sequence."""
    series = data.select_last_rows(MAX_ANALYZED_STEP_COUNT).outputs_after_warmup
    values = series.concatenate_steps()
    mean = values.mean(axis=0)
    values = (values - mean) * compute_inverse_std(values.std(axis=0), mean)
    max_lag = min(max(int(series.lengths.max()) // 3, 1), _MAX_LAG)
    sums = np.zeros((1 + max_lag, series.n_channels))
    for sequence in np.split(values, series.offsets[1:-1]):
        # `fftconvolve` would import scipy.signal, which takes longer than a short fit.
        size = next_fast_len(len(sequence) + max_lag, real=True)
        power = np.abs(rfft(sequence, size, axis=0)) ** 2
        products = irfft(power, size, axis=0)[: min(len(sequence), len(sums))]
        sums[: len(products)] += products
    return sums / len(values)


def select_lags(autocorrelations: Doubles, row_count: int) -> tuple[int, ...]:
    """Select lags greedily from lag 1 on, while a likelihood-ratio test finds one significant."""
    channel_count = autocorrelations.shape[1]
    max_lag_count = np.clip(_MAX_FEEDBACK_CHANNEL_COUNT // channel_count, 2, _MAX_LAG_COUNT)
    tested = autocorrelations[:, :: math.ceil(channel_count / _MAX_TESTED_CHANNEL_COUNT)]
    all_lags = np.arange(len(tested))
    row_count = min(row_count, MAX_ANALYZED_STEP_COUNT)
    threshold = chdtri(tested.shape[1], _FALSE_POSITIVE_RATE / len(all_lags))  # Bonferroni
    # Gram-Schmidt: each lag's variance and covariance with lag 0, given the selected lags.
    variances = np.ones_like(tested)
    covariances = tested.copy()
    directions: list[Array] = []
    selected = []
    lag = 1
    while True:
        selected.append(lag)
        projection = sum(previous * previous[lag] for previous in directions)
        direction = tested[abs(all_lags - lag)] - projection
        direction /= np.sqrt(variances[lag].clip(1e-9))
        directions.append(direction)
        variances -= direction**2
        covariances -= direction * direction[0]
        explained = covariances**2 / (variances.clip(1e-9) * variances[0].clip(1e-9))
        statistics = -row_count * np.log1p(-explained.clip(0, 1 - 1e-9)).sum(axis=1)
        statistics[[0, *selected]] = 0
        lag = int(statistics.argmax())
        if statistics[lag] < threshold or len(selected) == max_lag_count:
            return tuple(sorted(selected))


def fit_autoregression(data: TrainingSequences) -> Doubles:
    """Return each channel's coefficients on `data.lags`, with shape (n_lags, n_channels).

    The readout predicts the residual, so a strong penalty shrinks the forecast toward this
    autoregression instead of toward the mean.
    """
    lags = data.lags
    recent = data.select_last_rows(MAX_ANALYZED_STEP_COUNT)
    series = recent.outputs
    positions = recent.find_positions(np.arange(recent.n_rows))
    positions = positions[series.find_step_indices(positions) >= max(lags)]
    coefficients = np.zeros((len(lags), series.n_channels))
    if len(positions) < _MIN_ROWS_PER_LAG * len(lags):
        return coefficients
    values = np.array([series.get_steps(positions - lag) for lag in (0, *lags)])
    for channel, columns in enumerate((values - values.mean(axis=1, keepdims=True)).T):
        solution = np.linalg.lstsq(columns[:, 1:], columns[:, 0], rcond=_SINGULAR_VALUE_CUTOFF)
        coefficients[:, channel] = solution[0]
    return coefficients
