"""Replace isolated outliers, since a single one can mask a series' trend and seasonality."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from xorcube.core.sequences import Sequences
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.typing import Array, Doubles, Ints

# A spike deviates from its window's median by this factor times this quantile of the absolute
# differences between steps.
_THRESHOLD_FACTOR = 8
_THRESHOLD_QUANTILE = 0.9
_WINDOW_OFFSETS = np.arange(-2, 3)
# Spikes that exceed both limits are not rare, and are kept.
_MAX_SPIKE_FRACTION = 0.005
_MAX_SPIKE_COUNT = 2
_MIN_SERIES_LENGTH = 20
_SAMPLE_SIZE = 1000


def replace_spikes(series: Sequences, exogenous: Sequences) -> tuple[Sequences, Ints]:
    """Replace each spike with the median of a centered 5-step window.

    Return the new series, and the (series, step, channel) indices of the spikes. Spikes are kept
    if they are periodic, or coincide with extreme exogenous inputs.
    """
    arrays = list(series.arrays)
    spike_indices = []
    for index, (values, inputs) in enumerate(zip(series.arrays, exogenous.arrays, strict=True)):
        for channel, steps, medians in _iter_spikes(values):
            if _is_periodic(steps) or _is_explained_by_exogenous(steps, inputs):
                continue
            if arrays[index] is values:  # copy on the first write
                arrays[index] = values.astype(np.float64)
            arrays[index][steps, channel] = medians
            spike_indices += [(index, step, channel) for step in steps.tolist()]
    return replace(series, arrays=arrays), np.array(spike_indices, np.int64).reshape(-1, 3)


def _iter_spikes(values: Array) -> Iterator[tuple[int, Ints, Doubles]]:
    """Yield each channel that has rare spikes, with their steps and their windows' medians."""
    if len(values) < _MIN_SERIES_LENGTH:
        return
    thresholds = _compute_thresholds(values)
    jump_steps, jump_channels = _find_jumps(values, thresholds).T
    max_count = max(_MAX_SPIKE_FRACTION * len(values), _MAX_SPIKE_COUNT)
    for channel in np.unique(jump_channels).tolist():
        starts = jump_steps[jump_channels == channel]
        steps = np.union1d(starts, starts + 1)
        # Windows reflect at the start. They repeat the last value, which may begin a new level
        # and so is never a spike.
        windows = np.minimum(np.abs(steps[:, None] + _WINDOW_OFFSETS), len(values) - 1)
        medians = np.median(values[windows, channel].astype(np.float64), axis=1)
        is_spike = np.abs(values[steps, channel] - medians) > thresholds[channel]
        if 0 < is_spike.sum() <= max_count:
            yield channel, steps[is_spike], medians[is_spike]


def _compute_thresholds(values: Array) -> Doubles:
    steps = _sample_step_indices(len(values) - 1)
    differences = np.sort(np.abs(values[steps + 1].astype(np.float64) - values[steps]), axis=0)
    thresholds = _THRESHOLD_FACTOR * differences[int(_THRESHOLD_QUANTILE * (len(steps) - 1))]
    thresholds[thresholds == 0] = np.inf  # as in intermittent demand
    return thresholds


def _find_jumps(values: Array, thresholds: Doubles) -> Ints:
    """Return each (step, channel) whose difference to the next step exceeds the threshold."""
    jumps = []
    for rows in iter_row_slices(len(values) - 1, 8 * values.shape[1]):
        differences = np.diff(values[rows.start : rows.stop + 1].astype(np.float64), axis=0)
        jumps.append(np.argwhere(np.abs(differences) > thresholds) + np.array([rows.start, 0]))
    return np.concatenate(jumps)


def _is_periodic(steps: Ints) -> bool:
    intervals = np.diff(steps)
    intervals = intervals[intervals > 1]
    if len(intervals) < 2:
        return False
    return bool(np.mean(np.abs(intervals - np.median(intervals)) <= 2) > 0.5)


def _is_explained_by_exogenous(steps: Ints, inputs: Array) -> bool:
    sample = inputs[_sample_step_indices(len(inputs))].astype(np.float64)
    low, high = np.quantile(sample, [0.05, 0.95], axis=0)
    is_extreme = (inputs[steps] < low) | (inputs[steps] > high)
    return bool((is_extreme.mean(axis=0) > 0.5).any())


def _sample_step_indices(step_count: int) -> Ints:
    if step_count <= _SAMPLE_SIZE:
        return np.arange(step_count)
    return np.random.default_rng(0).integers(step_count, size=_SAMPLE_SIZE)
