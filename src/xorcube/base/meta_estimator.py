"""Estimators that are composed of other estimators."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if

from xorcube.base.components import PASSTHROUGH, get_traits, is_native_class
from xorcube.base.estimator import map_dask_blocks
from xorcube.utils.typing import Doubles

# These change how a model runs and not what it computes, so they apply to a fitted one.
_EXECUTION_PARAMETERS = {"n_jobs", "device"}


def clone_sub_estimator(
    estimator: BaseEstimator, rng: np.random.Generator, **inherited: object
) -> BaseEstimator:
    """Return a clone whose unset seeds, including nested ones, are drawn from `rng`.

    In xorcube's estimators, a parameter that is None or False takes the `inherited` value.
    """
    estimator = clone(estimator)
    seed_rng = np.random.default_rng(rng.integers(2**63))
    parameters = estimator.get_params()
    updates: dict[str, object] = {}
    for path, value in parameters.items():
        owner_path, _, name = path.rpartition("__")
        if name == "random_state" and value is None:
            updates[path] = int(seed_rng.integers(2**31 - 1))
        elif inherited.get(name, value) is not value and (value is None or value is False):
            *ancestors, owner = _list_owners(estimator, parameters, owner_path)
            # An ancestor with this parameter passes its own value down when it is fitted.
            is_delegated = any(_has_native_parameter(ancestor, name) for ancestor in ancestors)
            if _has_native_parameter(owner, name) and not is_delegated:
                updates[path] = inherited[name]
    return estimator.set_params(**updates)


class BaseMetaEstimator(BaseEstimator):
    def set_params(self, **params: object) -> Self:
        """Set parameters. `n_jobs` and `device` also apply to the fitted components.

        Parameters
        ----------
        **params : dict
            Parameters of this estimator, or of a component as `component__parameter`.

        Returns
        -------
        self : estimator
            This estimator.
        """
        for path in params:
            name, _, nested_name = path.partition("__")
            if nested_name and params.get(name, getattr(self, name, self)) in (None, PASSTHROUGH):
                raise ValueError(f"To set {path}, pass an instance as {name} first.")
        previous = {name: vars(self).get(name) for name in params.keys() & _EXECUTION_PARAMETERS}
        super().set_params(**params)
        for name, previous_value in previous.items():
            children = map(_iter_native_estimators, self._iter_fitted_estimators())
            for child in chain.from_iterable(children):
                if self._is_inherited(child, name, previous_value):
                    child.set_params(**{name: params[name]})
        return self

    def _is_inherited(self, child: BaseEstimator, name: str, previous_value: object) -> bool:
        """Return whether a fitted component follows this estimator's parameter `name`."""
        if not _has_native_parameter(child, name):
            return False
        value = vars(child)[name]
        if value is None:
            return True
        # The user may have given the component the same value, in the instance that was cloned.
        is_explicit = any(
            type(parameter) is type(child) and vars(parameter)[name] == value
            for parameter in self.get_params().values()
        )
        return value == previous_value and not is_explicit

    def _iter_fitted_estimators(self) -> Iterator[BaseEstimator]:
        """Yield the fitted components. There are none before `fit`."""
        for name in "packer_", "reservoir_", "readout_":
            if isinstance(component := vars(self).get(name), BaseEstimator):
                yield component


def _iter_native_estimators(estimator: BaseEstimator) -> Iterator[BaseEstimator]:
    """Yield `estimator` if it is ours, and otherwise ours among its parameters, such as steps."""
    if _derives_from_native_class(estimator):
        yield estimator
    else:
        yield from filter(_derives_from_native_class, estimator.get_params().values())


def _derives_from_native_class(value: object) -> bool:
    return isinstance(value, BaseEstimator) and any(map(is_native_class, type(value).__mro__))


def _readout_has(method: str) -> Callable[[BaseEstimator], bool]:
    def check_readout(model: BaseEstimator) -> bool:
        readout = getattr(model, "readout_", model.readout)
        return readout is None or get_traits(readout).is_linear or hasattr(readout, method)

    return check_readout


class ReadoutClassifierMixin(ClassifierMixin):
    """Exposes the readout's scores through the estimator's `_call_readout(method, X)`."""

    @available_if(_readout_has("predict_proba"))
    @map_dask_blocks
    def predict_proba(self, X: ArrayLike) -> Doubles:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like
            Samples, in the form that `fit` takes.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return self._call_readout("predict_proba", X)

    @available_if(_readout_has("decision_function"))
    @map_dask_blocks
    def decision_function(self, X: ArrayLike) -> Doubles:
        """Compute the readout's score for each class.

        Parameters
        ----------
        X : array-like
            Samples, in the form that `fit` takes.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            Logits, or for two classes the log odds of the second.
        """
        return self._call_readout("decision_function", X)


def _has_native_parameter(estimator: object, name: str) -> bool:
    """Another library's parameter of the same name may have another meaning."""
    return _derives_from_native_class(estimator) and name in vars(estimator)


def _list_owners(
    estimator: BaseEstimator, parameters: dict[str, object], path: str
) -> list[object]:
    """Return `estimator`, and each nested estimator along `path`."""
    names = path.split("__") if path else []
    prefixes = ("__".join(names[: count + 1]) for count in range(len(names)))
    return [estimator, *map(parameters.get, prefixes)]
