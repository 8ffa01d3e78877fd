"""The reservoir state and the last observation of each series, from which a forecast starts."""

import warnings
from typing import NamedTuple, Self

import numpy as np

from xorcube.core.sequences import Sequences
from xorcube.core.streams import (
    INITIAL_STATE_INDEX,
    StateBuffer,
    StreamParameters,
    make_segment_table,
)
from xorcube.models.esn.predictor import SequencePredictor
from xorcube.models.forecasting.transform import SeriesTransform
from xorcube.reservoir.state_iterator import StateBatchIterator
from xorcube.utils.typing import Doubles

# A history is too short if the initial state moves its forecast by this fraction of the range.
_INITIAL_STATE_TOLERANCE = 0.05
_MIN_LEVEL_WINDOW = 50


class ForecastState(NamedTuple):
    """Each array has a row for each series."""

    buffer: StateBuffer
    levels: Doubles
    inputs: Doubles
    offsets: Doubles  # subtracted from the series, to move it into the training range
    is_many: bool

    @classmethod
    def from_iterator(
        cls,
        iterator: StateBatchIterator,
        transform: SeriesTransform,
        series: Sequences,
        exogenous: Sequences,
    ) -> Self:
        ends = series.offsets[1:]
        levels = transform.apply_log(series.get_steps(ends - 1))
        inputs = exogenous.get_steps(ends - 1)
        return cls(
            iterator.get_snapshots(ends), levels, inputs, np.zeros_like(levels), series.is_many
        )


def run_to_end(
    parameters: StreamParameters,
    inputs: Sequences,
    outputs: Sequences,
    n_jobs: int | None,
    device: str | None,
) -> StateBatchIterator:
    """Return an iterator with a snapshot of each series' final state."""
    iterator = StateBatchIterator(parameters, inputs, outputs, outputs.offsets[1:], n_jobs, device)
    for _ in iterator.iter_batches(outputs.n_steps):
        pass
    return iterator


def compute_state_from_history(
    predictor: SequencePredictor,
    transform: SeriesTransform,
    fitted_state: ForecastState,
    history: Sequences,
    exogenous: Sequences,
    n_jobs: int | None,
    device: str | None,
) -> ForecastState:
    transform.check_domain(history, "history")
    outputs, inputs = transform.transform_sequences(history, exogenous)
    min_length = max(predictor.warmup, max(predictor.parameters.lags) + 1)
    offsets = _compute_level_offsets(predictor, outputs, max(min_length, _MIN_LEVEL_WINDOW))
    offsets[:, transform.difference] = 0
    if offsets.any():
        shifted = outputs.concatenate_steps() - offsets.repeat(outputs.lengths, axis=0)
        outputs = Sequences(np.split(shifted, outputs.offsets[1:-1]))
    length = history.lengths.min()
    if length < min_length and _depends_on_initial_state(predictor, fitted_state, inputs, outputs):
        warnings.warn(
            f"A history of {length} steps is too short for this model, so the forecast is "
            f"unreliable. Pass at least {min_length} steps.",
            stacklevel=4,
        )
    iterator = run_to_end(predictor.parameters, inputs, outputs, n_jobs, device)
    state = ForecastState.from_iterator(iterator, transform, history, exogenous)
    return state._replace(offsets=offsets)


def _depends_on_initial_state(
    predictor: SequencePredictor, fitted_state: ForecastState, inputs: Sequences, outputs: Sequences
) -> bool:
    """Compare the shortest series' last predictions from two different initial states."""
    shortest = np.array([outputs.lengths.argmin()])
    input_steps = inputs.select_sequences(shortest).concatenate_steps()
    output_steps = outputs.select_sequences(shortest).concatenate_steps()

    def predict_last_step(slot: int) -> Doubles:
        segments = make_segment_table(0, len(output_steps), slot)
        return predictor.run_segments(fitted_state.buffer, segments, input_steps, output_steps)[-1]

    change = abs(predict_last_step(INITIAL_STATE_INDEX) - predict_last_step(1))
    return bool((change > _INITIAL_STATE_TOLERANCE * np.ptp(predictor.target_range, axis=0)).any())


def _compute_level_offsets(
    predictor: SequencePredictor, outputs: Sequences, window: int
) -> Doubles:
    """Return each series' recent mean minus the training mean, where it is outside the range.

    Without this offset, the model would pull such a series back to the training level.
    """
    parameters = predictor.parameters
    low, high = predictor.target_range
    recent = outputs.drop_first_steps(np.maximum(outputs.lengths - window, 0))
    sums = np.add.reduceat(recent.concatenate_steps(), recent.offsets[:-1])
    means = sums / recent.lengths[:, None]
    training_means = parameters.channel_means[parameters.n_inputs :][: parameters.n_outputs]
    return np.where((means < low) | (means > high), means - training_means.clip(low, high), 0)
