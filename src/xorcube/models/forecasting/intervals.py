"""Prediction intervals from a back-test's errors."""

import numpy as np
from scipy.special import stdtrit

from xorcube.utils.typing import Doubles

_MAX_EXPONENT = 200


def compute_half_widths(
    errors: Doubles, validation_step_count: int, horizon: int, level: float, max_widths: Doubles
) -> Doubles:
    """Return (horizon, n_channels) half-widths, for `errors` of (n_origins, n_leads, n_channels).

    Beyond the last lead they are extrapolated, up to each channel's `max_widths`.
    """
    error_counts = np.isfinite(errors[:, :, :1]).sum(axis=0)
    leads = np.arange(1, len(error_counts) + 1)[:, None]
    # Overlapping forecasts have correlated errors, so a long lead has few degrees of freedom.
    degrees_of_freedom = np.minimum(error_counts, 2 * validation_step_count / leads).clip(2)
    rmse = np.sqrt(np.nanmean(np.square(errors), axis=0))
    widths = stdtrit(degrees_of_freedom, (1 + level) / 2) * rmse  # Student's t quantile
    widths = np.maximum(widths, np.nanquantile(np.abs(errors), level, axis=0))
    widths = np.maximum.accumulate(widths, axis=0)
    return np.vstack([widths[:horizon], _extrapolate_widths(widths, horizon, max_widths)])


def _extrapolate_widths(widths: Doubles, horizon: int, max_widths: Doubles) -> Doubles:
    """Continue at the exponential rate of the second half of `widths`, and at least linearly."""
    lead_count = len(widths)
    middle = lead_count // 2
    last = widths[-1]
    rate = np.log((last + 1e-100) / (widths[middle] + 1e-100)) / (lead_count - middle)
    # A differenced channel has no maximum, and its errors do not grow exponentially.
    rate = np.where(np.isfinite(max_widths), rate, 0)
    extra_leads = np.arange(1, horizon - lead_count + 1)[:, None]
    exponential = np.exp(np.minimum(rate * extra_leads, _MAX_EXPONENT))
    factors = np.maximum(1 + extra_leads / lead_count, exponential)
    return np.minimum(last * factors, np.maximum(max_widths, last))
