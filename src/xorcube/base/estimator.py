"""The fitted state of an estimator, its random generator, and its methods on Dask arrays."""

import copy
import functools
import os
from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from xorcube.backends.errors import raise_if_out_of_memory
from xorcube.storage.checkpoints import get_active_checkpoint
from xorcube.utils.dask_arrays import is_dask_array, map_chunks
from xorcube.utils.parameters import check_integer
from xorcube.utils.typing import Array, Seed


class NativeEstimator(BaseEstimator):
    """Inspects its signature once, where scikit-learn does so in each `get_params` and `clone`."""

    @classmethod
    @functools.lru_cache
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()


class FieldTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NativeEstimator):
    """A transformer that returns `n_features_out_` float32 values for each sample."""

    @property
    def _n_features_out(self) -> int:
        return self.n_features_out_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def is_fitted(estimator: BaseEstimator) -> bool:
    return hasattr(estimator, "sample_shape_")


def check_fitted(estimator: BaseEstimator) -> None:
    """A faster equivalent of scikit-learn's `check_is_fitted`."""
    if not is_fitted(estimator):
        raise NotFittedError(f"This {type(estimator).__name__} is not fitted yet. Call fit first.")


def rollback_on_error[Method: Callable[..., Any]](method: Method) -> Method:
    """Restore the estimator's attributes if `method` raises or is interrupted.

    A GPU's out-of-memory error becomes TooLargeError.
    """

    @functools.wraps(method)
    def wrapper(self: BaseEstimator, *args: object, **kwargs: object) -> object:
        previous_state = dict(vars(self))
        try:
            return method(self, *args, **kwargs)
        except BaseException as error:
            self.__dict__ = previous_state
            raise_if_out_of_memory(error)
            raise

    return cast(Method, wrapper)


def reset_fitted_state[Method: Callable[..., Any]](method: Method) -> Method:
    """Delete the fitted attributes before `method`, and restore them if it raises."""

    @functools.wraps(method)
    def wrapper(self: BaseEstimator, *args: object, **kwargs: object) -> object:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        return method(self, *args, **kwargs)

    return rollback_on_error(cast(Method, wrapper))


def defer_on_dask[Method: Callable[..., Any]](min_ndim: float) -> Callable[[Method], Method]:
    """Make `method(X)` return a Dask array for a Dask array.

    If `X` has at least `min_ndim` axes, its rows are independent, and each chunk is a task.
    A GPU's out-of-memory error becomes TooLargeError.
    """

    def decorate_method(method: Method) -> Method:
        @functools.wraps(method)
        def wrapper(self: BaseEstimator, X: ArrayLike) -> object:
            if not is_dask_array(X):
                try:
                    return method(self, X)
                except RuntimeError as error:
                    raise_if_out_of_memory(error)
                    raise
            model = copy.deepcopy(self)  # the original may be refitted before the computation
            seed = getattr(self, "random_state", None)
            if isinstance(seed, np.random.RandomState | np.random.Generator):
                model.random_state = int(make_rng(seed).integers(2**63))  # a new draw on each call
            return map_chunks(getattr(model, method.__name__), X, np.ndim(X) >= min_ndim)

        return cast(Method, wrapper)

    return decorate_method


map_dask_blocks = defer_on_dask(1)


class _SystemEntropy(ISpawnableSeedSequence):
    """Seeds a generator directly. `SeedSequence` would take ten times as long, to hash the seed."""

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> Array:
        return np.frombuffer(os.urandom(n_words * np.dtype(dtype).itemsize), dtype)

    def spawn(self, n_children: int) -> list[Self]:
        return [self] * n_children


def make_rng(random_state: Seed) -> np.random.Generator:
    """Return a generator. None takes new entropy, and never uses NumPy's global state."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1, size=4))
    if random_state is None and (checkpoint := get_active_checkpoint()):
        return np.random.default_rng(checkpoint.spawn_seed())
    if random_state is None:
        # NumPy's stubs omit the interface that its bit generators accept.
        return np.random.Generator(np.random.PCG64(cast(np.random.SeedSequence, _SystemEntropy())))
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_integer("random_state", random_state, 0))
