"""A stream reservoir and its readout, which together predict a target for each step."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from xorcube.backends.selection import get_backend
from xorcube.base.components import adapt_readout, get_traits
from xorcube.core.sequences import Sequences
from xorcube.core.streams import (
    FusedReadout,
    LinearWeights,
    RLSState,
    StateBuffer,
    StreamParameters,
    make_segment_table,
    require_writable,
)
from xorcube.models.esn.readouts import as_linear_readout
from xorcube.models.esn.training_sequences import TrainingSequences
from xorcube.reservoir.state_iterator import StateBatchIterator
from xorcube.utils.typing import Array, Doubles, Ints

# A prediction may leave the target range by this factor times its width. One that is fed back or
# learned from must not diverge. The other factor is finite because the width can be 0.
_CLOSED_LOOP_CLIP_FACTOR = 1.0
_OPEN_LOOP_CLIP_FACTOR = 1e250


@dataclass(frozen=True, eq=False)
class SequencePredictor:
    """Predicts the readout's output plus `autoregressive_coefficients` times the lagged outputs.

    A readout is unreliable until the reservoir has forgotten its initial state, so for `warmup`
    steps predictions are clipped to `target_range`.
    """

    parameters: StreamParameters
    readout: LinearWeights | BaseEstimator
    autoregressive_coefficients: Doubles
    target_range: Doubles
    warmup: int

    @classmethod
    def from_readout(
        cls,
        parameters: StreamParameters,
        readout: LinearWeights | BaseEstimator,
        data: TrainingSequences,
    ) -> Self:
        if linear := as_linear_readout(readout):
            readout = linear._get_fused_weights()
        coefficients = data.autoregressive_coefficients
        if coefficients is None:
            coefficients = np.empty(0)
        return cls(parameters, readout, coefficients, data.target_range, int(data.warmups.max()))

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle_predictor, (
            self.parameters,
            self.readout,
            self.autoregressive_coefficients,
            self.target_range,
            self.warmup,
        )

    @property
    def n_outputs(self) -> int:
        return self.target_range.shape[1]

    @property
    def is_linear(self) -> bool:
        return isinstance(self.readout, LinearWeights)

    @property
    def is_fusable(self) -> bool:
        return self.is_linear or get_traits(self.readout).is_fusable

    def predict_sequences(
        self,
        inputs: Sequences,
        outputs: Sequences | None,
        n_jobs: int | None,
        device: str | None = None,
    ) -> Doubles:
        """Predict each sequence from the initial state, with `outputs` fed back if given."""
        if self.parameters.lags or self.is_linear:
            return self.run_segments(
                self.parameters.create_buffer(),
                make_segment_table(inputs.offsets[:-1], inputs.offsets[1:]),
                inputs.concatenate_steps(),
                outputs.concatenate_steps() if outputs else None,
                n_jobs,
                device=device,
            )
        # Without feedback, a network is faster on many steps at once.
        iterator = StateBatchIterator(self.parameters, inputs, n_jobs=n_jobs, device=device)
        return np.concatenate(
            [
                self.predict_states(states, inputs.find_step_indices(positions))
                for positions, states in iterator.iter_batches(inputs.n_steps)
            ]
        )

    def predict_states(self, states: Array, step_indices: Ints) -> Doubles:
        """Predict with an estimator as the readout, without feedback."""
        values = adapt_readout(self.readout)._predict_validated(states)
        values = values.astype(np.float64, copy=False).reshape(len(states), -1)
        is_warmup = step_indices[:, None] < self.warmup
        return np.where(is_warmup, values.clip(*self.target_range), values)

    def run_segments(
        self,
        buffer: StateBuffer,
        segments: Ints,
        inputs: Doubles,
        outputs: Doubles | None,
        n_jobs: int | None = 1,
        rls_state: RLSState | None = None,
        device: str | None = None,
    ) -> Doubles:
        """Call `StreamExecutor.compute_predictions` with this readout."""
        executor = get_backend(device).get_stream_executor(self.parameters)
        readout = self.make_fused_readout(is_learning=rls_state is not None)
        return executor.compute_predictions(
            readout, buffer, segments, inputs, outputs, n_jobs, rls_state
        )

    def make_fused_readout(self, is_learning: bool) -> FusedReadout:
        readout = self.readout
        is_closed_loop = is_learning or self.parameters.lags
        return FusedReadout(
            readout if isinstance(readout, LinearWeights) else readout._get_fused_weights(),
            self.autoregressive_coefficients,
            self.target_range,
            self.warmup,
            _CLOSED_LOOP_CLIP_FACTOR if is_closed_loop else _OPEN_LOOP_CLIP_FACTOR,
        )


def expand_range(value_range: Doubles, values: Doubles) -> Doubles:
    return np.sort(np.vstack([value_range, values]), axis=0)[[0, -1]]


def _unpickle_predictor(
    parameters: StreamParameters,
    readout: LinearWeights | BaseEstimator,
    coefficients: Doubles,
    target_range: Doubles,
    warmup: int,
) -> SequencePredictor:
    if isinstance(readout, LinearWeights):
        readout = LinearWeights(*map(require_writable, readout))
    return SequencePredictor(
        parameters, readout, coefficients, require_writable(target_range), warmup
    )
