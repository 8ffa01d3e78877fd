"""Live streams: a fitted model, and the state of one sequence that runs through it."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from xorcube.backends.selection import get_backend
from xorcube.base.sequence_validation import validate_sequences
from xorcube.core.scaling import MAX_VALUE
from xorcube.core.sequences import Sequences
from xorcube.core.streams import (
    INITIAL_STATE_INDEX,
    StateBuffer,
    StreamParameters,
    make_segment_table,
)
from xorcube.utils.typing import Doubles, Floats


class LiveStream:
    """The base class of live streams. The state is in slot 1, and a failed call preserves it."""

    def __init__(
        self, model: BaseEstimator, parameters: StreamParameters, buffer: StateBuffer | None = None
    ) -> None:
        # Refitting replaces the model's attributes, which a shallow copy does not see.
        self._model = copy.copy(model)
        self._parameters = parameters
        self._buffer = parameters.create_buffer(1) if buffer is None else buffer

    @property
    def n_steps(self) -> int:
        """The number of steps since the initial state."""
        return int(self._buffer.feedback_buffers[1, 0])

    @property
    def state(self) -> Floats:
        """A copy of the reservoir's features after the last step."""
        return self._buffer.states[1, : self._parameters.n_features].copy()

    def reset(self) -> Self:
        """Return to the initial state, keeping what the stream has learned.

        Returns
        -------
        self : stream
            This stream.
        """
        for array in self._buffer:
            array[1] = array[INITIAL_STATE_INDEX]
        return self

    def copy(self) -> Self:
        """Copy the stream.

        Returns
        -------
        stream
            An independent stream in the same state.
        """
        return copy.deepcopy(self, {id(value): value for value in self._list_constants()})

    __copy__ = copy

    def __getstate__(self) -> dict[str, object]:
        # Cached properties point into this stream's arrays.
        return {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__ = state
        self._buffer = self._buffer.make_writable()

    def _list_constants(self) -> list[object]:
        """Return the objects that copies of this stream can share."""
        return [self._model, self._parameters]

    @contextmanager
    def _open_transaction(self) -> Iterator[Self]:
        """Yield a copy, whose state replaces this stream's unless the block raises."""
        stream = self.copy()
        yield stream
        self.__dict__ = vars(stream)

    def _compute_states(self, inputs: Doubles) -> Floats:
        executor = get_backend().get_stream_executor(self._parameters)
        segments = make_segment_table(0, len(inputs), 1, 1)
        return executor.compute_states(self._buffer, segments, inputs, None, 1)


class Stream(LiveStream):
    """A live stream of states, from `StreamReservoir.stream`.

    Any split of a sequence into calls of `step` and `run` gives exactly the result of `transform`
    on the CPU, where a live stream always runs.
    """

    def step(self, sample: ArrayLike) -> Floats:
        """Advance by one step.

        Parameters
        ----------
        sample : float or array-like of shape (n_channels,)
            The step's input.

        Returns
        -------
        ndarray of shape (n_features,)
            The features after the step.
        """
        inputs = convert_plain_step(sample, self._parameters.n_inputs)
        if inputs is None:
            return self.run(convert_to_one_step(sample, self._parameters.n_inputs))[0]
        return self._take_step(inputs)

    def run(self, X: ArrayLike) -> Floats:
        """Advance by several steps.

        Parameters
        ----------
        X : array-like of shape (n_steps,) or (n_steps, n_channels)
            The steps' inputs.

        Returns
        -------
        ndarray of shape (n_steps, n_features)
            The features after each step.
        """
        inputs = get_single_sequence(validate_sequences(self._model, X), "X")
        with self._open_transaction() as stream:
            return stream._compute_states(inputs)

    @cached_property
    def _take_step(self) -> Callable[[Doubles], Floats]:
        return get_backend().get_stream_executor(self._parameters).bind_state_step(self._buffer)


def convert_plain_step(sample: object, n_channels: int) -> Doubles | None:
    """Return one step's values, or None if they need the slower, full validation."""
    is_plain = isinstance(sample, float | int | np.generic | list | tuple)
    if not (is_plain or type(sample) is np.ndarray):
        return None
    array = np.asarray(sample)
    if array.dtype.kind not in "biuf" or array.size != n_channels or array.ndim > 1:
        return None
    values = array.astype(np.float64).ravel()
    return values if all(abs(value) <= MAX_VALUE for value in values.tolist()) else None


def convert_to_one_step(sample: Any, n_channels: int) -> Any:
    """Return a sequence of length 1, keeping the column names of a DataFrame's row."""
    if sample is None:
        return None
    if isinstance(sample, Mapping):
        raise ValueError("A step is a number, a list or a row of a DataFrame, not a dict.")
    if hasattr(sample, "to_frame"):
        return sample.to_frame().T.infer_objects()
    if np.ndim(sample) > 1 and len(sample) > 1:
        raise ValueError(
            f"A step has shape ({n_channels},), not {np.shape(sample)}. For many steps, call run."
        )
    return sample if hasattr(sample, "columns") else np.reshape(sample, (1, -1))


def get_single_sequence(sequences: Sequences, name: str) -> Doubles:
    if len(sequences.arrays) > 1:
        raise ValueError(f"A live stream takes one sequence, but {name} holds several.")
    return sequences.concatenate_steps()
