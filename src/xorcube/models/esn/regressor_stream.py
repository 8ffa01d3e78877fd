"""The live stream of an `ESNRegressor`."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from xorcube.base.sequence_validation import check_aligned, convert_to_sequences, validate_sequences
from xorcube.core.streams import StateBuffer, StreamParameters, make_segment_table
from xorcube.models.esn.predicting_stream import PredictingStream
from xorcube.reservoir.live_stream import (
    convert_plain_step,
    convert_to_one_step,
    get_single_sequence,
)
from xorcube.utils.memory import check_memory
from xorcube.utils.parameters import check_integer, check_target_count
from xorcube.utils.typing import Doubles


class RegressorStream(PredictingStream):
    """A live stream of predictions, from `ESNRegressor.stream`.

    A step is predicted before its target is used. The target is then learned, if the stream
    learns, and fed back in place of the prediction, if the model has feedback.
    """

    def __init__(self, model: BaseEstimator, learn: bool, forgetting: float) -> None:
        super().__init__(model, learn, forgetting)
        self._last_prediction: Doubles | None = None

    def step(self, x: ArrayLike, y: ArrayLike | None = None) -> Doubles | float:
        """Advance by one step.

        Parameters
        ----------
        x : float or array-like of shape (n_channels,)
            The step's input.
        y : float or array-like of shape (n_targets,), default=None
            The step's target, to learn or to feed back.

        Returns
        -------
        float or ndarray of shape (n_targets,)
            The prediction, with the shape of a training target.
        """
        n_inputs = self._parameters.n_inputs
        inputs = convert_plain_step(x, n_inputs)
        outputs = None if y is None else convert_plain_step(y, self._n_outputs)
        if inputs is None or (y is not None and (outputs is None or not self._uses_targets)):
            return self.run(
                convert_to_one_step(x, n_inputs), convert_to_one_step(y, self._n_outputs)
            )[0]
        prediction = self._last_prediction = self._take_step(inputs, outputs)
        return prediction.copy() if self._model.target_shape_ else prediction[0]

    def run(self, X: ArrayLike, y: ArrayLike | None = None) -> Doubles:
        """Advance by several steps.

        Parameters
        ----------
        X : array-like of shape (n_steps,) or (n_steps, n_channels)
            The steps' inputs.
        y : array-like of shape (n_steps,) or (n_steps, n_targets), default=None
            The steps' targets, to learn or to feed back.

        Returns
        -------
        ndarray of shape (n_steps,) or (n_steps, n_targets)
            The predictions.
        """
        inputs = validate_sequences(self._model, X)
        outputs = None
        if y is not None:
            if not self._uses_targets:
                raise ValueError("This stream does not use y. To learn it, use stream(learn=True).")
            targets = convert_to_sequences(y, "y", is_many=inputs.is_many)
            check_aligned(inputs, "X", targets, "y")
            check_target_count(targets.n_channels, self._n_outputs)
            outputs = get_single_sequence(targets, "y")
        with self._open_transaction() as stream:
            predictions = stream._run_steps(get_single_sequence(inputs, "X"), outputs)
            return stream._record_predictions(predictions)

    def generate(self, n_steps: int) -> Doubles:
        """Advance with each prediction as the next input.

        This is for a model that was fitted to predict its own next input.

        Parameters
        ----------
        n_steps : int
            The number of steps.

        Returns
        -------
        ndarray of shape (n_steps,) or (n_steps, n_targets)
            The predictions.
        """
        n_steps = check_integer("n_steps", n_steps, 1)
        check_memory(
            8 * n_steps * self._n_outputs, f"Generating {n_steps:,} steps", "Lower n_steps."
        )
        is_autonomous = self._parameters.n_channels == self._n_outputs and not self._parameters.lags
        if not (is_autonomous and self._predictor.is_fusable):
            raise ValueError(
                "generate needs as many targets as input channels, feedback=False, and a "
                "RidgeReadout or a CNNRegressor."
            )
        if self._last_prediction is None:
            raise ValueError("generate needs a previous prediction. Call step or run first.")
        predictor = replace(self._predictor, parameters=self._closed_loop_parameters)
        feedback_buffers = np.hstack([self._buffer.feedback_buffers, [self._last_prediction] * 2])
        segments = make_segment_table(0, n_steps, 1, 1)
        with self._open_transaction() as stream:
            buffer = StateBuffer(stream._buffer.states, feedback_buffers)
            predictions = predictor.run_segments(buffer, segments, np.empty((n_steps, 0)), None)
            stream._buffer.feedback_buffers[1] += n_steps
            stream._closed_loop_parameters = predictor.parameters
            return stream._record_predictions(predictions)

    def reset(self) -> Self:
        """Return to the initial state, keeping what the stream has learned.

        Returns
        -------
        self : RegressorStream
            This stream.
        """
        self._last_prediction = None
        return super().reset()

    @cached_property
    def _uses_targets(self) -> bool:
        return self._is_learning or bool(self._parameters.lags)

    @cached_property
    def _closed_loop_parameters(self) -> StreamParameters:
        return self._parameters.with_feedback([1], self._n_outputs)

    def _record_predictions(self, predictions: Doubles) -> Doubles:
        self._last_prediction = predictions[-1].copy()
        return predictions.reshape(-1, *self._model.target_shape_)
