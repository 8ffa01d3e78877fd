"""The world model, which predicts the next observation's code from a code and an action."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from xorcube.backends.numba.limits import is_within_limit
from xorcube.base.estimator import check_fitted, is_fitted, make_rng, reset_fitted_state
from xorcube.base.meta_estimator import BaseMetaEstimator
from xorcube.base.validation import check_finite_array, validate_features
from xorcube.core.hypercube import compute_min_dimension
from xorcube.models.codec.codec import MAX_DEFAULT_K, FaceCodec
from xorcube.models.codec.encoders import (
    PUBLISHED_WORLD_STEP_COUNT,
    check_encoder,
    make_published_encoder,
)
from xorcube.models.codec.regressors import (
    ExecutionParams,
    ModelSpec,
    check_model_spec,
    has_linear_stage,
)
from xorcube.models.codec.scaling import select_inlier_rows
from xorcube.models.world.actions import (
    ActionEncoder,
    check_actions_match_fit,
    get_column_names,
    validate_actions,
)
from xorcube.models.world.dynamics import EncodedTransitions, fit_dynamics, run_rollout
from xorcube.models.world.transitions import make_empty_actions, validate_transitions
from xorcube.reservoir.encoder import ReservoirEncoder
from xorcube.utils.parameters import check_integer
from xorcube.utils.typing import Array, Doubles, Floats, Seed

# Input is not inferred to be codes if it deviates by over this multiple of `code_range_`.
_MAX_CODE_RANGE_FACTOR = 30


@dataclass(eq=False, repr=False)
class WorldModel(BaseMetaEstimator):
    """Predict the code of the next observation from an observation and an optional action.

    A `FaceCodec` encodes the observations. `predict` and `rollout` accept observations or codes,
    which they distinguish by the size of the last axis, and return codes for `decode`.

    Parameters
    ----------
    k : int, default=None
        A code has `2**k` values. For up to 128 features, None selects a code that is longer than
        an observation, and so lossless. For more features it selects 7.
    encoder : ReservoirEncoder, default=None
        The codec's encoder, as for `FaceCodec`. If it sets no `dim`, the hypercube grows to fit
        `k`. If `predictor` is "lcn" or a regressor, None is the published encoder with 16 steps.
    predictor : {"linear", "lcn"} or regressor, default=None
        "linear" is ridge regression on the action and the observation's principal components.
        None adds networks on its residuals if they reduce the validation error, or is "lcn" if
        the codes are far from linear in the observations. "lcn" is the published model: an
        `LCNRegressor` of depth `3 * k` on a (k+1)-cube, whose halves are the observation's code
        and the action's. A regressor replaces that network.
    decoder : {"linear", "lcn"} or regressor, default=None
        The codec's decoder, as for `FaceCodec`.
    scaling : {"auto", "common", "columns"} or None, default="auto"
        Scaling of the observations, as for `FaceCodec`.
    random_state : int, RandomState or Generator, default=None
        Seed of the codec and the predictor.
    n_jobs : int, default=None
        Threads for each sub-estimator that sets none. None uses all available cores.
    device : {"cpu", "cuda", "cuda:N", "torch:cuda", "torch:cpu"}, default=None
        Device for each sub-estimator that sets none. None is "cpu". The others require PyTorch.
    verbose : bool, default=False
        Whether to show progress bars on standard error.

    Attributes
    ----------
    k_ : int
        A code has `2**k_` values.
    codec_ : FaceCodec
        The fitted codec.

    Examples
    --------
    >>> import numpy as np, xorcube as xc
    >>> velocities = np.random.default_rng(0).normal(size=(200, 2))
    >>> positions = np.vstack([[0, 0], velocities.cumsum(axis=0)])
    >>> model = xc.WorldModel(predictor="linear").fit(positions, actions=velocities)
    >>> model.decode(model.rollout([1, 1], [[1, 0], [0, 2]])).round(2)
    array([[2., 1.],
           [2., 3.]])
    """

    k: int | None = None
    _: KW_ONLY
    encoder: ReservoirEncoder | None = None
    predictor: ModelSpec = None
    decoder: ModelSpec = None
    scaling: str | None = "auto"
    random_state: Seed = None
    n_jobs: int | None = None
    device: str | None = None
    verbose: bool = False

    @reset_fitted_state
    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, *, actions: ArrayLike | None = None
    ) -> Self:
        """Fit the codec and the predictor on trajectories, or on pairs of observations.

        Parameters
        ----------
        X : array-like or list of array-like
            One trajectory of shape (n_steps, n_features), a list of those, or an array of shape
            (n_trajectories, n_steps, n_features). With `y`, the shape is (n_samples, n_features).
        y : array-like of shape (n_samples, n_features), default=None
            The next observation for each row of `X`.
        actions : array-like or list of array-like, default=None
            Numbers or strings. Each trajectory has the shape (n_steps - 1,) or
            (n_steps - 1, n_channels). With `y`, there is one action for each sample.

        Returns
        -------
        self : WorldModel
            The fitted model.
        """
        check_encoder(self.encoder)
        check_model_spec("predictor", self.predictor)
        transitions = validate_transitions(self, X, y, actions, reset=True)
        if len(transitions.observations) < 2:
            raise ValueError("X must have at least 2 transitions, but has 1 sample.")
        self.action_encoder_ = None
        if actions is not None:
            self.action_encoder_ = ActionEncoder.fit(transitions.actions, get_column_names(actions))
            transitions = transitions._replace(actions=self._encode_actions(transitions.actions))
        inliers = select_inlier_rows(transitions.observations, transitions.next_observations)
        transitions = transitions.select_rows(inliers)
        rng = make_rng(self.random_state)
        self.codec_ = self._make_codec(rng)._fit_samples(transitions.observations)
        self.k_ = self.codec_.k_

        # The codec's duplicates differ from these: one observation may occur with many actions.
        transitions = transitions.drop_duplicates()
        codes = self.codec_._encode_validated(transitions.observations)
        next_codes = self.codec_._encode_validated(transitions.next_observations)
        self.code_mean_ = codes.mean(axis=0)
        self.code_range_ = float(np.abs(codes - self.code_mean_).max())
        scaled = self.codec_.scaler_(transitions.observations)
        encoded = EncodedTransitions(scaled, codes, transitions.actions, next_codes)
        execution = ExecutionParams(n_jobs=self.n_jobs, device=self.device)
        self.predictor_ = fit_dynamics(self.predictor, encoded, rng, execution, self.verbose)
        return self

    def encode(self, X: ArrayLike) -> Floats:
        """Encode observations.

        Parameters
        ----------
        X : array-like of shape (..., n_features)
            Observations.

        Returns
        -------
        codes : ndarray of shape (..., 2**k_)
            The codes, in float32.
        """
        codes, batch_shape = self._convert_to_codes(X, is_code=False)
        return codes.reshape(*batch_shape, -1)

    def decode(self, codes: ArrayLike) -> Doubles:
        """Decode codes.

        Parameters
        ----------
        codes : array-like of shape (..., 2**k_)
            Codes, as `encode`, `predict` and `rollout` return them.

        Returns
        -------
        observations : ndarray of shape (..., n_features)
            The reconstructions, in float64.
        """
        check_fitted(self)
        codes = check_finite_array(codes, "codes", 1)
        observations = self.codec_._decode_validated(codes.reshape(-1, codes.shape[-1]))
        return observations.reshape(*codes.shape[:-1], -1)

    def predict(
        self, X: ArrayLike, actions: ArrayLike | None = None, *, is_code: bool | None = None
    ) -> Floats:
        """Predict the next code.

        Parameters
        ----------
        X : array-like of shape (..., n_features) or (..., 2**k_)
            Observations or codes.
        actions : array-like, default=None
            One action for each sample, one for all, or many for a single sample. Required if and
            only if `fit` received actions.
        is_code : bool, default=None
            Whether `X` holds codes. None infers it, which fails if observations and codes have
            the same size, or if codes are far outside the training range.

        Returns
        -------
        codes : ndarray of shape (..., 2**k_)
            The next code for each sample, or for each action of a single sample.
        """
        codes, batch_shape = self._convert_to_codes(X, is_code)
        check_actions_match_fit(self.action_encoder_, actions)
        array = make_empty_actions(1) if actions is None else validate_actions(actions)
        plans = self._encode_actions(array)[:, None]
        if len(codes) == 1 and len(plans) > 1:
            codes = codes.repeat(len(plans), axis=0)
            batch_shape = (len(plans),)
        return run_rollout(self.predictor_, codes, plans).reshape(*batch_shape, -1)

    def rollout(
        self,
        X: ArrayLike,
        actions: ArrayLike | None = None,
        *,
        steps: int | None = None,
        is_code: bool | None = None,
    ) -> Floats:
        """Predict the code after each step of a plan.

        Parameters
        ----------
        X : array-like of shape (..., n_features) or (..., 2**k_)
            Initial observations or codes.
        actions : array-like, default=None
            One plan of shape (n_steps, n_channels), or (n_plans, n_steps, n_channels) with a plan
            for each start or many for a single start. The last axis is optional for one channel.
        steps : int, default=None
            Number of steps. Required if `fit` received no actions.
        is_code : bool, default=None
            Whether `X` holds codes, as for `predict`.

        Returns
        -------
        codes : ndarray of shape (..., n_steps, 2**k_)
            The trajectory of each start, or of each plan for a single start.
        """
        codes, batch_shape = self._convert_to_codes(X, is_code)
        check_actions_match_fit(self.action_encoder_, actions)
        if self.action_encoder_ is None:
            plans = make_empty_actions(1, check_integer("steps", steps, 1))
        else:
            start_count = len(codes) if batch_shape else 0
            array = validate_actions(actions)
            plans, has_plan_axis = self.action_encoder_.encode_plans(array, start_count)
            if steps not in (None, plans.shape[1]):
                raise ValueError(f"steps={steps} conflicts with a plan of {plans.shape[1]} steps.")
            if has_plan_axis and len(codes) == 1:
                codes = codes.repeat(len(plans), axis=0)
                batch_shape = (len(plans),)
        return run_rollout(self.predictor_, codes, plans).reshape(*batch_shape, plans.shape[1], -1)

    def score(
        self, X: ArrayLike, y: ArrayLike | None = None, *, actions: ArrayLike | None = None
    ) -> float:
        """Return R² of the decoded one-step predictions against the next observations.

        Parameters
        ----------
        X : array-like or list of array-like
            Trajectories or observations, as for `fit`.
        y : array-like of shape (n_samples, n_features), default=None
            The next observation for each row of `X`.
        actions : array-like or list of array-like, default=None
            Actions, as for `fit`.

        Returns
        -------
        score : float
            R², with the features weighted as in `FaceCodec.score`.
        """
        check_fitted(self)
        check_actions_match_fit(self.action_encoder_, actions)
        transitions = validate_transitions(self, X, y, actions, reset=False)
        codes = self.codec_._encode_validated(transitions.observations)
        plans = self._encode_actions(transitions.actions)[:, None]
        next_codes = run_rollout(self.predictor_, codes, plans)[:, 0]
        return self.codec_.compute_explained_variance(transitions.next_observations, next_codes)

    def _iter_fitted_estimators(self) -> Iterator[BaseEstimator]:
        if is_fitted(self):
            yield self.codec_
            yield from self.predictor_.iter_estimators()

    def _make_codec(self, rng: np.random.Generator) -> FaceCodec:
        encoder = self.encoder
        if encoder is None and not has_linear_stage(self.predictor):
            encoder = make_published_encoder(PUBLISHED_WORLD_STEP_COUNT)
        k = self.k
        dim = None
        if encoder is None or encoder.dim is None:
            k = self._resolve_k()
            dim = max(compute_min_dimension(self.n_features_in_), k + 1)
        return FaceCodec(
            k,
            dim=dim,
            encoder=encoder,
            decoder=self.decoder,
            scaling=self.scaling,
            random_state=int(rng.integers(2**31 - 1)),
            n_jobs=self.n_jobs,
            device=self.device,
            verbose=self.verbose,
        )

    def _resolve_k(self) -> int:
        if self.k is not None:
            return check_integer("k", self.k, 1)
        if self.n_features_in_ > 1 << MAX_DEFAULT_K:
            return MAX_DEFAULT_K
        return compute_min_dimension(self.n_features_in_ + 1)

    def _convert_to_codes(
        self, X: ArrayLike, is_code: bool | None
    ) -> tuple[Floats, tuple[int, ...]]:
        """Validate `X`, and return a matrix of codes and the shape of the leading axes of `X`."""
        check_fitted(self)
        if hasattr(X, "columns") and not is_code:
            observations = validate_features(self, X)
            return self.codec_._encode_validated(observations), observations.shape[:-1]
        values = check_finite_array([X] if np.isscalar(X) else X, "X", 1)
        rows = values.reshape(-1, values.shape[-1])
        if is_code is None:
            is_code = self._infer_is_code(values)
        if is_code:
            if rows.shape[1] != 1 << self.k_:
                raise ValueError(
                    f"With is_code=True, X must have shape (..., {1 << self.k_}), "
                    f"not {values.shape}."
                )
            return rows.astype(np.float32), values.shape[:-1]
        if hasattr(X, "to_frame") and hasattr(self, "feature_names_in_"):
            validate_features(self, X.to_frame().T)  # checks the names of a DataFrame's row
        elif rows.shape[1] != self.n_features_in_:
            validate_features(self, rows)  # raises scikit-learn's error for a wrong feature count
        return self.codec_._encode_validated(rows), values.shape[:-1]

    def _infer_is_code(self, values: Array) -> bool:
        code_size = 1 << self.k_
        if values.shape[-1] != code_size:
            return False
        if self.n_features_in_ == code_size:
            raise ValueError(
                f"X is ambiguous: observations and codes both have {code_size} values. "
                "Pass is_code=True or is_code=False."
            )
        if not is_within_limit(values - self.code_mean_, _MAX_CODE_RANGE_FACTOR * self.code_range_):
            raise ValueError(
                f"X has shape {values.shape}, but an observation has {self.n_features_in_} "
                "features. X has the size of codes, but is far outside their training range. "
                "If it holds codes, pass is_code=True."
            )
        return True

    def _encode_actions(self, actions: Array) -> Floats:
        if self.action_encoder_ is None:
            return actions
        return self.action_encoder_.encode_actions(actions)
