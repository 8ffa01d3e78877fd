"""The transformer that runs one reservoir episode for each sample."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from xorcube.backends.interface import ArrayOperations, Backend, DeviceArray
from xorcube.backends.selection import get_array_operations, get_backend
from xorcube.base.components import Traits
from xorcube.base.estimator import (
    FieldTransformer,
    check_fitted,
    make_rng,
    map_dask_blocks,
    reset_fitted_state,
)
from xorcube.base.validation import record_sample_shape, validate_features
from xorcube.core.episodes import EpisodeParameters, EpisodeWeights
from xorcube.core.hypercube import assign_columns_to_vertices, check_dim, concatenate_channels
from xorcube.core.scaling import ColumnScaler
from xorcube.reservoir.initialization import (
    DelayLineConfig,
    draw_uniform,
    scale_to_radius,
    validate_delay_line,
)
from xorcube.utils.memory import get_array_byte_limit
from xorcube.utils.parameters import check_integer, check_n_jobs, check_real
from xorcube.utils.typing import Array, Doubles, Floats, Seed

STANDARD_INPUT_SCALING = 1.2


@dataclass(eq=False, repr=False)
class ReservoirEncoder(FieldTransformer):
    """Map each sample to the final state of a short episode in a frozen reservoir.

    From a frozen initial state, step `c` is driven by the sample `x` as `d[v] = x[v ^ c]`::

        s[v]   = sum_j Win[j, v] d[v ^ 2**j] + sum_m sum_j W[m, j, v] h[m][v ^ 2**j]
        new[v] = (1 - leak_rate) h[0][v] + leak_rate (tanh(s[v]) + bias[v])

    `new` then becomes `h[0]`, and the other slices age by one step. In input of shape
    (n_samples, n_channels, n_vertices), the channel index supplies further address bits.

    Parameters
    ----------
    dim : int, default=None
        The hypercube's dimension, from 2 to 20. None selects the smallest that holds a sample.
    n_steps : int, default=8
        The number of steps in an episode.
    history_depth : int, default=2
        The number of slices in the delay line.
    spectral_radius : float, default=0.9
        The spectral radius of the delay line, without the leak. It is met to within 1%.
    leak_rate : float, default=0.5
        The fraction of the state that a step replaces, in (0, 1].
    input_scaling : float, default=None
        `Win` is uniform within `input_scaling / sqrt(dim)` of zero, and samples are used unscaled,
        padded with zeros. None is for raw data: it standardizes the columns, repeats them until
        they fill the hypercube, and uses 1.2.
    bias_scaling : float, default=1.5
        The bias is uniform within this distance of zero.
    n_slices : int, default=1
        How many of the newest slices form the features: a power of two up to `history_depth`.
    random_state : int, RandomState or Generator, default=None
        Seeds the frozen weights.
    n_jobs : int, default=None
        The number of threads, which does not affect the result. None uses all available cores.
    device : {"cpu", "cuda", "cuda:N", "torch:cuda", "torch:cpu"}, default=None
        Where episodes run. None is the parent estimator's device, or "cpu". The others need
        PyTorch.

    Attributes
    ----------
    dim_ : int
        The hypercube's dimension.
    weights_ : EpisodeWeights
        A copy of the arrays `recurrent` (W), `input` (Win), `bias` and `start`.

    Examples
    --------
    >>> import numpy as np, xorcube as xc
    >>> fields = np.random.default_rng(0).normal(size=(5, 50))
    >>> xc.ReservoirEncoder(n_slices=2).fit_transform(fields).shape
    (5, 128)
    """

    dim: int | None = None
    _: KW_ONLY
    n_steps: int = 8
    history_depth: int = 2
    spectral_radius: float = 0.9
    leak_rate: float = 0.5
    input_scaling: float | None = None
    bias_scaling: float = 1.5
    n_slices: int = 1
    random_state: Seed = None
    n_jobs: int | None = None
    device: str | None = None

    _TRAITS: ClassVar = Traits(has_dim=True, takes_device_arrays=True)

    @reset_fitted_state
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Draw the frozen weights, and with `input_scaling=None` fit the scaler.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_channels, n_vertices)
            Training data.
        y : None
            Ignored.

        Returns
        -------
        self : ReservoirEncoder
            The fitted transformer.
        """
        self._fit_validated(validate_features(self, X, reset=True, max_ndim=3), None, None)
        return self

    @map_dask_blocks
    def transform(self, X: ArrayLike) -> Floats:
        """Run an episode for each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_channels, n_vertices)
            Input data.

        Returns
        -------
        ndarray of shape (n_samples, n_slices * 2**dim)
            Float32 features, the newest slice first.
        """
        check_fitted(self)
        return self._transform_validated(validate_features(self, X))

    @property
    def weights_(self) -> EpisodeWeights:
        check_fitted(self)
        return EpisodeWeights(*map(np.copy, self.parameters_.weights))

    def _fit_validated(self, X: Array, y: Array | None, sample_weight: Doubles | None) -> None:
        n_steps = check_integer("n_steps", self.n_steps, 1)
        check_n_jobs(self.n_jobs)
        get_backend(self.device)
        record_sample_shape(self, X, max_ndim=3)
        width = concatenate_channels(np.empty((1, *X.shape[1:]), bool)).size
        self.dim_ = check_dim(self.dim, width)
        config = validate_delay_line(self, self.dim_)
        rng = make_rng(self.random_state)
        weights = self._draw_weights(config, rng)
        self.parameters_ = EpisodeParameters(weights, config.leak_rate, n_steps, config.n_slices)
        self.n_features_out_ = config.n_slices << self.dim_
        self.scaler_ = None
        if self.input_scaling is None:
            self.scaler_ = ColumnScaler.fit(X)
            self.columns_ = assign_columns_to_vertices(width, 1 << self.dim_, rng)

    def _transform_validated(self, X: DeviceArray) -> DeviceArray:
        backend = get_backend(self.device)
        arrays = get_array_operations(X)
        run_episodes = partial(self._run_episodes, backend, arrays)
        if len(X) == 1:
            return run_episodes(X[:])
        row_size = self.n_features_out_ + (2 << self.dim_)
        byte_limit = min(get_array_byte_limit(), backend.get_array_byte_limit())
        return arrays.apply_in_batches(run_episodes, X, row_size, byte_limit // 4)

    def _run_episodes(
        self, backend: Backend, arrays: ArrayOperations, X: DeviceArray
    ) -> DeviceArray:
        """`arrays` are the operations for the type of `X`, which the result has too."""
        fields = backend.arrays.upload_samples(X)
        if self.scaler_:
            fields = backend.arrays.scale_columns(fields, self.scaler_)
        fields = backend.arrays.concatenate_channels(fields)
        if self.scaler_ and fields.shape[1] < len(self.columns_):
            fields = backend.arrays.take_columns(fields, self.columns_)
        executor = backend.get_episode_executor(self.parameters_)
        features = executor.run_episodes(backend.to_device(fields), self.n_jobs)
        return arrays.convert_result(features, backend)

    def _draw_weights(self, config: DelayLineConfig, rng: np.random.Generator) -> EpisodeWeights:
        input_scaling = STANDARD_INPUT_SCALING if self.input_scaling is None else self.input_scaling
        input_scaling = check_real("input_scaling", input_scaling, 0, 1e6)
        bias_scaling = check_real("bias_scaling", self.bias_scaling, 0, 1e6)
        vertex_count = 1 << self.dim_
        weights = EpisodeWeights(
            recurrent=draw_uniform(rng, 1, config.depth, self.dim_, vertex_count),
            input=draw_uniform(rng, input_scaling / math.sqrt(self.dim_), self.dim_, vertex_count),
            bias=draw_uniform(rng, bias_scaling, vertex_count),
            start=draw_uniform(rng, 0.5, config.depth, vertex_count),
        )
        scale_to_radius(weights.recurrent, config.spectral_radius, rng)
        return weights
