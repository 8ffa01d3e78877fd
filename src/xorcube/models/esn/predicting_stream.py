"""A live stream of predictions, which can learn online."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
from sklearn.base import BaseEstimator

from xorcube.backends.selection import get_backend
from xorcube.core.streams import RLSState, StateBuffer, make_segment_table
from xorcube.models.esn.online import create_rls_state
from xorcube.models.esn.predictor import SequencePredictor, expand_range
from xorcube.models.esn.readouts import OnlineNetworkReadout
from xorcube.reservoir.live_stream import LiveStream
from xorcube.utils.parameters import check_flag, check_real
from xorcube.utils.typing import Doubles, Floats

type _StepFunction = Callable[[Doubles, Doubles | None], Doubles]


class PredictingStream(LiveStream):
    """Works on validated float64 values. A stream that learns has its own copy of the readout."""

    def __init__(
        self,
        model: BaseEstimator,
        learn: bool,
        forgetting: float,
        buffer: StateBuffer | None = None,
    ) -> None:
        predictor: SequencePredictor = model.predictor_
        super().__init__(model, predictor.parameters, buffer)
        self._is_learning = check_flag("learn", learn)
        forgetting = check_real("forgetting", forgetting, 0, 0.5)
        if forgetting and not (learn and predictor.is_linear):
            raise ValueError("forgetting needs learn=True, and a RidgeReadout.")
        if learn and not predictor.is_fusable:
            raise ValueError("A stream can learn only with a RidgeReadout or a CNNRegressor.")
        self._rls_state: RLSState | None = None
        if learn and predictor.is_linear:
            self._rls_state = create_rls_state(model.readout_, forgetting)
        if learn:
            readout = copy.deepcopy(predictor.readout)
            predictor = replace(
                predictor, readout=readout, target_range=predictor.target_range.copy()
            )
        self._predictor = predictor
        self._batch: list[tuple[Floats, Doubles]] = []

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        if self._rls_state:
            self._rls_state = self._rls_state.make_writable()

    @cached_property
    def _n_outputs(self) -> int:
        return self._predictor.n_outputs

    @cached_property
    def _is_training_network(self) -> bool:
        return self._is_learning and not self._predictor.is_linear

    def _list_constants(self) -> list[object]:
        constants = super()._list_constants()
        return constants if self._is_learning else [*constants, self._predictor]

    def _run_steps(self, inputs: Doubles, outputs: Doubles | None) -> Doubles:
        predictor = self._predictor
        if not predictor.is_fusable:
            step_indices = self.n_steps + np.arange(len(inputs))
            return predictor.predict_states(self._compute_states(inputs), step_indices)
        if outputs is not None and self._is_training_network:
            return np.array([self._take_step(*step) for step in zip(inputs, outputs, strict=True)])
        segments = make_segment_table(0, len(inputs), 1, 1)
        rls_state = None if outputs is None else self._rls_state
        return predictor.run_segments(self._buffer, segments, inputs, outputs, 1, rls_state)

    def _take_step(self, inputs: Doubles, outputs: Doubles | None) -> Doubles:
        if outputs is None and self._predict_step:
            return self._predict_step(inputs, None)
        if outputs is None:
            with self._open_transaction() as stream:
                return stream._run_steps(inputs[None], None)[0]
        if not (self._is_training_network and self.n_steps >= self._predictor.warmup):
            return self._teacher_forced_step(inputs, outputs)
        target = outputs - self._compute_autoregressive_term()
        predictions = self._teacher_forced_step(inputs, outputs)
        self._update_network(outputs, target)
        return predictions

    @cached_property
    def _predict_step(self) -> _StepFunction | None:
        return self._bind_step(None) if self._predictor.is_fusable else None

    @cached_property
    def _teacher_forced_step(self) -> _StepFunction:
        return self._bind_step(self._rls_state)

    def _bind_step(self, rls_state: RLSState | None) -> _StepFunction:
        readout = self._predictor.make_fused_readout(is_learning=rls_state is not None)
        executor = get_backend().get_stream_executor(self._parameters)
        return executor.bind_prediction_step(readout, self._buffer, rls_state)

    def _compute_autoregressive_term(self) -> Doubles | float:
        coefficients = self._predictor.autoregressive_coefficients
        if not coefficients.size:
            return 0.0
        return (coefficients * self._parameters.get_feedback_values(self._buffer, 1)).sum(axis=0)

    def _update_network(self, outputs: Doubles, target: Doubles) -> None:
        """Add the last step to the batch, and take a gradient step when the batch is full."""
        target_range = self._predictor.target_range
        target_range[:] = expand_range(target_range, outputs)
        network = cast(OnlineNetworkReadout, self._predictor.readout)
        self._batch.append((self.state, target))
        if len(self._batch) == network.batch_size:
            states, targets = map(np.array, zip(*self._batch, strict=True))
            self._batch = []
            self.__dict__ = self.__getstate__()  # the cached step functions hold the old weights
            network._learn_online(states, targets)
