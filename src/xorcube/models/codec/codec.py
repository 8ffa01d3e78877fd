"""The k-face codec as a scikit-learn transformer."""

import copy
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from xorcube.base.estimator import (
    FieldTransformer,
    check_fitted,
    is_fitted,
    make_rng,
    map_dask_blocks,
    reset_fitted_state,
)
from xorcube.base.meta_estimator import BaseMetaEstimator, clone_sub_estimator
from xorcube.base.validation import check_finite_array, validate_features
from xorcube.core.hypercube import check_dim
from xorcube.core.scaling import TargetScaler
from xorcube.models.codec.decoders import DecoderTrainer
from xorcube.models.codec.encoders import check_encoder, make_published_encoder, search_encoder
from xorcube.models.codec.regressors import (
    ExecutionParams,
    FittedMap,
    ModelSpec,
    check_model_spec,
    has_linear_stage,
)
from xorcube.models.codec.scaling import fit_scaler, resolve_scaling, select_inlier_rows
from xorcube.reservoir.encoder import ReservoirEncoder
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.memory import check_memory
from xorcube.utils.out_of_core import allocate_array, take_rows
from xorcube.utils.parameters import check_integer, check_n_jobs
from xorcube.utils.progress import open_progress_bar
from xorcube.utils.typing import Array, Doubles, Floats, Seed

MAX_DEFAULT_K = 7
_BATCH_VALUE_COUNT = 1 << 20


@dataclass(eq=False, repr=False)
class FaceCodec(FieldTransformer, BaseMetaEstimator):
    """Compress each sample to the k-face of a fixed reservoir's state, and learn to decode it.

    `transform` scales a sample, runs one episode of the encoder on it, and keeps the first `2**k`
    vertices. Codes are nested: `codes[:, :2**j]` is the code for any smaller `j`, and
    `inverse_transform` accepts it too.

    Parameters
    ----------
    k : int, default=None
        A code has `2**k` values, with `1 <= k < dim_`. None uses `dim_ - 2`, from 1 to 7.
    dim : int, default=None
        Dimension of the hypercube. None uses that of `encoder`, or the smallest that fits a sample.
    encoder : ReservoirEncoder, default=None
        None cross-validates random, nearly linear encoders and selects the best over all faces,
        independently of `k`. If `decoder` is "lcn" or a regressor, None is the published encoder.
    decoder : {"linear", "lcn"} or regressor, default=None
        "linear" is ridge regression. None adds an RBF network and an LCN on its residuals, if they
        reduce the validation error. "lcn" is the published network. For "lcn" or a regressor, the
        codes are divided by their maximum absolute value in training.
    scaling : {"auto", "common", "columns"} or None, default="auto"
        "common" centers the features and divides them by one factor, so the error is minimized in
        the unit of `X`. "columns" standardizes each feature. "auto" selects "columns" if the ranges
        of adjacent features typically differ more than 2.5-fold. None disables scaling.
    random_state : int, RandomState or Generator, default=None
        Seed of the encoder search and the decoders.
    n_jobs : int, default=None
        Threads for each sub-estimator that sets none. None uses all available cores.
    device : {"cpu", "cuda", "cuda:N", "torch:cuda", "torch:cpu"}, default=None
        Device for each sub-estimator that sets none. None is "cpu". The others require PyTorch.
    verbose : bool, default=False
        Whether to show progress bars on standard error.

    Attributes
    ----------
    k_ : int
        Dimension of the face.
    dim_ : int
        Dimension of the hypercube.
    scaling_ : {"common", "columns"} or None
        The resolved `scaling`.
    scaler_ : callable
        Maps samples to scaled samples of shape (n_samples, n_features).
    encoder_ : ReservoirEncoder
        The fitted encoder. The codes are `encoder_.transform(scaler_(X))[:, :2**k_]`.
    decoders_ : dict of int to callable
        For each `j` up to `k_`, a function from codes to scaled samples. For `j < k_` it is fitted
        in closed form on a subsample, until `fit_decoder` replaces it.

    Examples
    --------
    >>> import xorcube as xc
    >>> fields = xc.datasets.make_two_sines(300, dim=7, random_state=0)
    >>> codec = xc.FaceCodec(k=5, decoder="linear").fit(fields[:200])
    >>> codes = codec.transform(fields[200:])
    >>> codes.shape, codec.inverse_transform(codes[:, :16]).shape
    ((100, 32), (100, 128))
    >>> codec.score(fields[200:]) > 0.999
    True
    """

    k: int | None = None
    _: KW_ONLY
    dim: int | None = None
    encoder: ReservoirEncoder | None = None
    decoder: ModelSpec = None
    scaling: str | None = "auto"
    random_state: Seed = None
    n_jobs: int | None = None
    device: str | None = None
    verbose: bool = False

    @reset_fitted_state
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Select the encoder, and fit a decoder for each face.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Training samples: feature vectors, or images with up to three axes.
        y : None
            Ignored.

        Returns
        -------
        self : FaceCodec
            The fitted codec.
        """
        return self._fit_samples(validate_features(self, X, reset=True, max_ndim=4))

    def fit_decoder(self, X: ArrayLike, k: int) -> Self:
        """Replace the decoder of one face with the one that a codec of that `k` would fit.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Training samples, with the sample shape seen in `fit`.
        k : int
            Dimension of the face, from 1 to `k_`.

        Returns
        -------
        self : FaceCodec
            The updated codec.
        """
        check_fitted(self)
        k = check_integer("k", k, 1, self.k_)
        X = _flatten_samples(validate_features(self, X))
        X = take_rows(X, select_inlier_rows(X))
        trainer = self._make_decoder_trainer()
        self.decoders_[k] = trainer.fit_decoder(self._encode_validated(X), self.scaler_(X), k)
        return self

    @map_dask_blocks
    def transform(self, X: ArrayLike) -> Floats:
        """Encode samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Samples, with the sample shape seen in `fit`.

        Returns
        -------
        codes : ndarray of shape (n_samples, 2**k_)
            The codes. Decoding requires their full float32 precision.
        """
        check_fitted(self)
        return self._encode_validated(validate_features(self, X))

    @map_dask_blocks
    def inverse_transform(self, X: ArrayLike) -> Doubles:
        """Decode codes.

        Parameters
        ----------
        X : array-like of shape (n_samples, 2**j)
            Codes, or their first `2**j` columns for any `j` from 1 to `k_`.

        Returns
        -------
        samples : ndarray of shape (n_samples, ...)
            The reconstructions in float64, with the sample shape and the units seen in `fit`.
        """
        check_fitted(self)
        return self._decode_validated(check_finite_array(X, "X"))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the fraction of the variance of `X` that encoding and decoding preserves.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Samples, with the sample shape seen in `fit`.
        y : None
            Ignored.

        Returns
        -------
        score : float
            R² of the reconstruction, where 1 is lossless. If `scaling_` is "columns", each feature
            is divided by its standard deviation in training.
        """
        check_fitted(self)
        X = validate_features(self, X)
        return self.compute_explained_variance(X, self._encode_validated(X))

    def compute_explained_variance(self, X: Array, codes: Array) -> float:
        """Return `score` for given codes, without validating the arguments.

        Parameters
        ----------
        X : ndarray of shape (n_samples, ...)
            The expected reconstructions.
        codes : ndarray of shape (n_samples, 2**j)
            The codes to decode.

        Returns
        -------
        score : float
            R² of the decoded `codes` against `X`.
        """
        X = _flatten_samples(X)
        errors = np.zeros(X.shape[1])
        baseline_errors = np.zeros(X.shape[1])  # of predicting the training mean
        for batch in iter_row_slices(len(X), X.shape[1], _BATCH_VALUE_COUNT):
            decoded = _flatten_samples(self._decode_validated(codes[batch]))
            errors += np.square(X[batch] - decoded).sum(axis=0) / len(X)
            baseline_errors += np.square(X[batch] - self.scaler_.mean).sum(axis=0) / len(X)
        variances = np.square(TargetScaler.fit(X, np.ones(len(X))).scale)
        if not variances.any():  # as for a single sample
            variances = baseline_errors
        if self.scaling_ == "columns":
            train_std = self.scaler_.scale
            divisors = np.where(train_std > 0, np.square(train_std), baseline_errors + 1e-300)
            errors = errors / divisors
            variances = variances / divisors
        return float(1 - errors.sum() / (variances.sum() or 1.0))

    def copy_with_single_decoder(self) -> Self:
        """Return a copy without the decoders of the smaller faces, which takes less storage.

        Returns
        -------
        codec : FaceCodec
            An independent fitted codec that decodes only codes of `2**k_` values.
        """
        check_fitted(self)
        codec = copy.copy(self)
        codec.decoders_ = {self.k_: self.decoders_[self.k_]}
        return copy.deepcopy(codec)

    def _fit_samples(self, X: Array) -> Self:
        check_encoder(self.encoder)
        check_model_spec("decoder", self.decoder)
        check_n_jobs(self.n_jobs)
        self.sample_shape_ = X.shape[1:]
        self.n_features_in_ = X[0].size
        X = _flatten_samples(X)
        X = take_rows(X, select_inlier_rows(X))
        if len(X) < 2:
            raise ValueError("X must have at least 2 samples, but has 1 sample.")
        rng = make_rng(self.random_state)
        self.seed_ = int(rng.integers(2**63))
        self.dim_ = self._resolve_dim()
        self.k_ = self._resolve_k()
        self.n_features_out_ = 1 << self.k_
        check_memory(
            64 * self.n_features_in_ * self.n_features_out_,
            f"Decoding {self.n_features_in_:,} features from a face of k={self.k_}",
            "Use a smaller k, or split the samples into shorter segments.",
        )
        self.scaling_ = resolve_scaling(self.scaling, X)
        self.scaler_ = fit_scaler(self.scaling_, X)
        scaled = self.scaler_(X)
        self.encoder_ = self._select_encoder(scaled, rng).fit(scaled)

        self.decoders_: dict[int, FittedMap] = {}
        codes = self._encode_validated(X)
        with open_progress_bar(self.k_, self.verbose) as update:
            for k, decoder in self._make_decoder_trainer().fit_all_faces(codes, scaled, self.k_):
                self.decoders_[k] = decoder
                update(len(self.decoders_), "decoders fitted")
        return self

    def _encode_validated(self, X: Array) -> Floats:
        codes = allocate_array((len(X), self.n_features_out_), np.float32)
        vertex_count = 1 << self.dim_
        batch_value_count = max(_BATCH_VALUE_COUNT, 16 * vertex_count)
        for batch in iter_row_slices(len(X), vertex_count, batch_value_count):
            codes[batch] = self.encoder_._transform_validated(self.scaler_(X[batch]))[
                :, : self.n_features_out_
            ]
        return codes

    def _decode_validated(self, codes: Array) -> Doubles:
        code_sizes = [1 << k for k in sorted(self.decoders_)]
        if codes.ndim != 2 or codes.shape[1] not in code_sizes:
            raise ValueError(
                f"Codes must have shape (n_samples, code_size) with code_size in {code_sizes}, "
                f"not {codes.shape}."
            )
        decoder = self.decoders_[codes.shape[1].bit_length() - 1]
        samples = allocate_array((len(codes), self.n_features_in_), float)
        for batch in iter_row_slices(len(codes), self.n_features_in_, _BATCH_VALUE_COUNT):
            self.scaler_.inverse_transform(decoder(codes[batch]), out=samples[batch])
        return samples.reshape(-1, *self.sample_shape_)

    def _iter_fitted_estimators(self) -> Iterator[BaseEstimator]:
        if is_fitted(self):
            yield self.encoder_
            for decoder in self.decoders_.values():
                yield from decoder.iter_estimators()

    def _resolve_dim(self) -> int:
        if self.encoder is None or self.encoder.dim is None:
            return check_dim(self.dim, self.n_features_in_)
        if self.dim not in (None, self.encoder.dim):
            raise ValueError(
                f"dim={self.dim} conflicts with encoder.dim={self.encoder.dim}. Set one to None."
            )
        return check_dim(self.encoder.dim, self.n_features_in_)

    def _resolve_k(self) -> int:
        if self.k is None:
            return min(max(self.dim_ - 2, 1), MAX_DEFAULT_K)
        k = check_integer("k", self.k, 1)
        if k >= self.dim_:
            raise ValueError(
                f"k={k} must be below the hypercube's dimension, which is {self.dim_} for "
                f"{self.n_features_in_} feature(s). Use k <= {self.dim_ - 1}, or a larger dim."
            )
        return k

    def _select_encoder(self, scaled: Array, rng: np.random.Generator) -> ReservoirEncoder:
        execution = ExecutionParams(n_jobs=self.n_jobs, device=self.device)
        if self.encoder is None and has_linear_stage(self.decoder):
            return search_encoder(scaled, self.dim_, rng, execution, self.verbose)
        encoder = self.encoder or make_published_encoder()
        return clone_sub_estimator(encoder, rng, dim=self.dim_, **execution)

    def _make_decoder_trainer(self) -> DecoderTrainer:
        execution = ExecutionParams(n_jobs=self.n_jobs, device=self.device)
        return DecoderTrainer(self.decoder, self.dim_, self.seed_, execution)


def _flatten_samples(X: Array) -> Array:
    return X.reshape(len(X), -1)
