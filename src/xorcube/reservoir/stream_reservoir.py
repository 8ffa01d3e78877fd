"""The transformer that returns a reservoir state for each step of a sequence."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np

from xorcube.backends.selection import get_backend
from xorcube.base.estimator import (
    FieldTransformer,
    check_fitted,
    defer_on_dask,
    make_rng,
    reset_fitted_state,
)
from xorcube.base.sequence_validation import SequenceInput, validate_sequences
from xorcube.base.validation import record_sample_shape
from xorcube.core.hypercube import check_dim
from xorcube.core.scaling import ColumnScaler
from xorcube.core.streams import (
    StreamParameters,
    StreamWeights,
    compute_state_size,
    make_segment_table,
)
from xorcube.reservoir.initialization import (
    DelayLineConfig,
    draw_uniform,
    scale_to_radius,
    validate_delay_line,
)
from xorcube.reservoir.live_stream import Stream
from xorcube.utils.memory import check_memory
from xorcube.utils.parameters import check_flag, check_n_jobs, check_real
from xorcube.utils.typing import Array, Doubles, Floats, Seed

_DEFAULT_DIM = 9
_STANDARD_INPUT_SCALING = 0.5
# The fixed point is tested for convergence after each run of this many steps.
_SETTLING_STEP_COUNT = 32


@dataclass(eq=False, repr=False)
class StreamReservoir(FieldTransformer):
    """A frozen reservoir that takes one step for each sample of a sequence.

    With `u` the sample::

        s[v]   = sum_k U[k, v] u[k] + b[v] + sum_m sum_j W[m, j, v] h[m][v ^ 2**j]
        new[v] = (1 - leak_rate) h[0][v] + leak_rate tanh(s[v])

    `new` then becomes `h[0]`, and the other slices age by one step. `transform` starts each
    sequence from the initial state. To keep the state between calls, use `stream`.

    Parameters
    ----------
    dim : int, default=None
        The hypercube's dimension, from 2 to 20. None is 9.
    history_depth : int, default=1
        The number of slices in the delay line. Memory is best for lags up to this depth.
    spectral_radius : float, default=0.9
        The spectral radius of the delay line, without the leak. It is met to within 1%.
    leak_rate : float, default=1.0
        The fraction of the state that a step replaces, in (0, 1].
    input_scaling : float, default=None
        `U` is uniform within this distance of zero. None is `0.5 / sqrt(n_channels)`.
    bias_scaling : float, default=0.5
        `b` is uniform within this distance of zero.
    n_slices : int, default=1
        How many of the newest slices form the features: a power of two up to `history_depth`.
    standardize : bool, default=None
        Whether to standardize each channel. None is True inside an echo state network, and
        elsewhere True unless `input_scaling` is given.
    settle : bool, default=None
        If True, the initial state is the fixed point of the mean input; otherwise it is zero.
        None is True only inside an echo state network.
    random_state : int, RandomState or Generator, default=None
        Seeds the frozen weights.
    n_jobs : int, default=None
        The number of threads, each of which runs entire sequences. None uses all available cores.
    device : {"cpu", "cuda", "cuda:N", "torch:cuda", "torch:cpu"}, default=None
        Where `transform` runs many sequences. None is the parent estimator's device, or "cpu". The
        others need PyTorch. A few sequences, and live streams, always run on the CPU.

    Attributes
    ----------
    dim_ : int
        The hypercube's dimension.
    weights_ : StreamWeights
        A copy of the arrays `recurrent` (W), `input` (U) and `bias` (b).

    Examples
    --------
    >>> import numpy as np, xorcube as xc
    >>> wave = np.sin(np.arange(100) / 5)
    >>> reservoir = xc.StreamReservoir(dim=6).fit(wave)
    >>> stream = reservoir.stream()
    >>> stream.run(wave[:99]).shape
    (99, 64)
    >>> np.array_equal(stream.step(wave[99]), reservoir.transform(wave)[99])
    True
    """

    dim: int | None = None
    _: KW_ONLY
    history_depth: int = 1
    spectral_radius: float = 0.9
    leak_rate: float = 1.0
    input_scaling: float | None = None
    bias_scaling: float = 0.5
    n_slices: int = 1
    standardize: bool | None = None
    settle: bool | None = None
    random_state: Seed = None
    n_jobs: int | None = None
    device: str | None = None

    @reset_fitted_state
    def fit(self, X: SequenceInput, y: object = None) -> Self:
        """Draw the frozen weights, and estimate each channel's scale.

        Parameters
        ----------
        X : array-like or list of array-like
            One sequence of shape (n_steps,) or (n_steps, n_channels), a list of those, or an array
            of shape (n_sequences, n_steps, n_channels).
        y : None
            Ignored.

        Returns
        -------
        self : StreamReservoir
            The fitted transformer.
        """
        self._fit_steps(validate_sequences(self, X, reset=True).sample_steps())
        return self

    @defer_on_dask(3)
    def transform(self, X: SequenceInput) -> Array | list[Array]:
        """Compute the state after each step.

        Parameters
        ----------
        X : array-like or list of array-like
            Sequences, in a form that `fit` takes.

        Returns
        -------
        ndarray of shape (n_steps, n_slices * 2**dim)
            Float32 states, the newest slice first. A list gives a list of those, and a 3-D array
            gives a 3-D array.
        """
        check_fitted(self)
        sequences = validate_sequences(self, X)
        states = (
            get_backend(self.device)
            .get_stream_executor(self.parameters_)
            .compute_states(
                self.parameters_.create_buffer(),
                make_segment_table(sequences.offsets[:-1], sequences.offsets[1:]),
                sequences.concatenate_steps(),
                None,
                self.n_jobs,
            )
        )
        return sequences.split_like_input(states)

    def stream(self) -> Stream:
        """Start a live stream.

        Returns
        -------
        Stream
            A stream in the initial state.
        """
        check_fitted(self)
        return Stream(self, self.parameters_)

    @property
    def weights_(self) -> StreamWeights:
        check_fitted(self)
        return StreamWeights(*map(np.copy, self.parameters_.weights))

    def _fit_steps(self, steps: Doubles) -> None:
        """Fit on validated `steps`, a sample of shape (n_steps, n_channels)."""
        check_n_jobs(self.n_jobs)
        get_backend(self.device)
        record_sample_shape(self, steps)
        self.dim_ = check_dim(self.dim, min_default_dim=_DEFAULT_DIM)
        config = validate_delay_line(self, self.dim_)
        standardize = self.input_scaling is None if self.standardize is None else self.standardize
        weights = self._draw_weights(config, make_rng(self.random_state))
        scaler = ColumnScaler.fit(steps) if check_flag("standardize", standardize) else None
        zeros = np.zeros(compute_state_size(self.dim_, config.depth, config.n_slices), np.float32)
        parameters = StreamParameters(weights, config.leak_rate, config.n_slices, scaler, zeros)
        if self.settle is not None and check_flag("settle", self.settle):
            parameters = replace(parameters, initial_state=_find_fixed_point(parameters))
        self.parameters_ = parameters
        self.n_features_out_ = parameters.n_features

    def _draw_weights(self, config: DelayLineConfig, rng: np.random.Generator) -> StreamWeights:
        n_channels = self.n_features_in_
        vertex_count = 1 << self.dim_
        check_memory(
            12 * n_channels * vertex_count,
            f"A reservoir of dim={self.dim_} with {n_channels:,} input channels",
            "Check that X is (steps, channels).",
        )
        input_scaling = _STANDARD_INPUT_SCALING / math.sqrt(n_channels)
        if self.input_scaling is not None:
            input_scaling = check_real("input_scaling", self.input_scaling, 0, 1e6)
        bias_scaling = check_real("bias_scaling", self.bias_scaling, 0, 1e6)
        recurrent = draw_uniform(rng, 1, config.depth, self.dim_, vertex_count)
        scale_to_radius(recurrent, config.spectral_radius, rng)
        bias = draw_uniform(rng, bias_scaling, vertex_count)
        inputs = draw_uniform(rng, input_scaling, n_channels, vertex_count)
        return StreamWeights(recurrent, inputs, bias)


def _find_fixed_point(parameters: StreamParameters) -> Floats:
    """Return the state to which the mean input drives the reservoir."""
    executor = get_backend().get_stream_executor(parameters)
    buffer = parameters.create_buffer(1)
    segments = make_segment_table(0, _SETTLING_STEP_COUNT, 1, 1)
    inputs = np.tile(parameters.channel_means, (_SETTLING_STEP_COUNT, 1))
    for _ in range(min(round((5 + parameters.depth) / parameters.leak_rate), 100)):
        previous_state = buffer.states[1].copy()
        executor.compute_states(buffer, segments, inputs, None, 1)
        if np.abs(buffer.states[1] - previous_state).max() < 1e-6:
            break
    return buffer.states[1].copy()
