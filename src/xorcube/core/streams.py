"""The parameters and the state of a reservoir that takes one step for each sample of a sequence."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from xorcube.core.network import ScaledNetwork
from xorcube.core.scaling import ColumnScaler
from xorcube.utils.memory import check_memory
from xorcube.utils.typing import Array, Doubles, Floats, Ints

INITIAL_STATE_INDEX = 0
# The mean of each half of a sequence, the maximum, the minimum and the last value.
SUMMARY_COUNT = 5


class StreamWeights(NamedTuple):
    """The frozen arrays, as the equation of `StreamReservoir` indexes them."""

    recurrent: Floats  # (age, axis, vertex)
    input: Floats  # (channel, vertex)
    bias: Floats  # (vertex,)


class StateBuffer(NamedTuple):
    """The states of several streams, one in each row (slot). Slot 0 is the initial state.

    A row of `states` holds the features, the newest slice, and then for each of the next
    `depth - 1` steps the recurrent sum that older slices contribute to it. A row of
    `feedback_buffers` holds the step count, and then a ring buffer of the latest outputs.
    """

    states: Floats
    feedback_buffers: Doubles

    def select_slots(self, slots: Sequence[int] | Ints) -> "StateBuffer":
        """Return a copy in which `slots` become 1, 2 and so on."""
        rows = np.append(INITIAL_STATE_INDEX, slots)
        return StateBuffer(self.states[rows], self.feedback_buffers[rows])

    def make_writable(self) -> "StateBuffer":
        return StateBuffer(require_writable(self.states), require_writable(self.feedback_buffers))


def require_writable(array: Array) -> Array:
    """Copy a read-only array, such as the memory map that joblib passes to a worker."""
    return array if array.flags.writeable else array.copy("A")


def make_segment_table(
    starts: ArrayLike,
    stops: ArrayLike,
    source_slots: ArrayLike = INITIAL_STATE_INDEX,
    target_slots: ArrayLike = INITIAL_STATE_INDEX,
) -> Ints:
    """Return a row for each range of steps, with the slots of its first and final state.

    A final state whose slot is `INITIAL_STATE_INDEX` is discarded.
    """
    table = np.empty((np.size(stops), 4), np.int64)
    table[:, 0] = starts
    table[:, 1] = stops
    table[:, 2] = source_slots
    table[:, 3] = target_slots
    return table


@dataclass(frozen=True, eq=False)
class StreamParameters:
    """A frozen reservoir whose last input channels are `n_outputs` outputs at each of `lags`."""

    weights: StreamWeights
    leak_rate: float
    n_slices: int
    scaler: ColumnScaler | None
    initial_state: Floats
    lags: tuple[int, ...] = ()
    n_outputs: int = 0

    def __getstate__(self) -> dict[str, object]:
        """Omit the cached properties, so that using a model does not change its pickle."""
        return {field.name: vars(self)[field.name] for field in fields(self)}

    @cached_property
    def depth(self) -> int:
        return self.weights.recurrent.shape[0]

    @cached_property
    def dim(self) -> int:
        return self.weights.recurrent.shape[1]

    @cached_property
    def n_features(self) -> int:
        return self.n_slices << self.dim

    @cached_property
    def n_channels(self) -> int:
        return len(self.weights.input)

    @cached_property
    def n_inputs(self) -> int:
        return self.n_channels - len(self.lags) * self.n_outputs

    @cached_property
    def channel_means(self) -> Doubles:
        return self.scaler.mean.ravel() if self.scaler else np.zeros(self.n_channels)

    @cached_property
    def initial_feedback_buffer(self) -> Doubles:
        """Outputs before the first step are taken to be their mean."""
        means = self.channel_means[self.n_inputs :][: self.n_outputs]
        return np.append(0.0, np.tile(means, max(self.lags, default=0)))

    def with_feedback(self, lags: Sequence[int], n_outputs: int) -> Self:
        return replace(self, lags=tuple(lags), n_outputs=n_outputs) if lags else self

    def create_buffer(self, stream_count: int = 0) -> StateBuffer:
        """Return slot 0 and `stream_count` further slots, all in the initial state."""
        check_memory(
            stream_count * self.initial_state.nbytes,
            f"The state of {stream_count:,} streams",
            "Pass fewer sequences.",
        )
        repeats = (1 + stream_count, 1)
        return StateBuffer(
            np.tile(self.initial_state, repeats), np.tile(self.initial_feedback_buffer, repeats)
        )

    def get_feedback_values(self, buffer: StateBuffer, slot: int) -> Doubles:
        """Return the outputs that the next step from `slot` receives, as (lag, output)."""
        step_count = int(buffer.feedback_buffers[slot, 0])
        ring = buffer.feedback_buffers[slot, 1:].reshape(-1, self.n_outputs)
        return ring.take(step_count - np.array(self.lags), 0, mode="wrap")


def compute_state_size(dim: int, depth: int, n_slices: int) -> int:
    return (n_slices + depth) << dim


class LinearWeights(NamedTuple):
    coefficients: Doubles  # (output, feature)
    intercepts: Doubles


class FusedReadout(NamedTuple):
    """A readout that runs inside the stream's loop, so that its output can be fed back.

    The prediction is the readout's output plus `autoregressive_coefficients` times the outputs at
    the lags. It is clipped to `target_range` during `warmup` steps, and afterwards to that range
    extended by `clip_factor` times its width.
    """

    weights: LinearWeights | ScaledNetwork
    autoregressive_coefficients: Doubles  # (lag, output), or empty
    target_range: Doubles  # (2, output)
    warmup: int
    clip_factor: float


class RLSState(NamedTuple):
    """Recursive least squares for `LinearWeights`, updated in place.

    `factor` is the flat matrix `[R | Z]`, with `R` upper triangular and `R @ coefficients = Z`.
    Its first column is the intercept's.
    """

    factor: Doubles
    feature_origin: Doubles
    penalty_roots: Doubles
    sample_count: Doubles  # of shape (1,)
    retention: float  # 1 - forgetting

    def make_writable(self) -> "RLSState":
        return self._replace(
            factor=require_writable(self.factor), sample_count=require_writable(self.sample_count)
        )
