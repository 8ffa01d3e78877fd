"""The base class of the cube estimators: encode, pack, reservoir, readout."""

from dataclasses import dataclass
from functools import cache, partial
from typing import ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from xorcube.backends.interface import ArrayOperations, DeviceArray
from xorcube.backends.selection import get_backend
from xorcube.base.components import (
    PASSTHROUGH,
    ReadoutMethod,
    TrainingSet,
    adapt_readout,
    adapt_transformer,
    check_accepts_sample_weight,
    fit_readout,
    get_traits,
    select_array_operations,
)
from xorcube.base.estimator import check_fitted, make_rng
from xorcube.base.meta_estimator import BaseMetaEstimator, clone_sub_estimator
from xorcube.models.cube.defaults import select_packer_and_readout, select_reservoir
from xorcube.models.cube.marginalization import average_over_categories, find_unknown_rows
from xorcube.models.cube.table_input import TableInputMixin
from xorcube.preprocessing.duplicates import find_duplicate_groups
from xorcube.preprocessing.images.augment import Augment
from xorcube.utils.dask_arrays import is_dask_array, map_chunks
from xorcube.utils.lazy_array import LazyArray
from xorcube.utils.out_of_core import RowFunction, apply_in_batches
from xorcube.utils.parameters import check_n_jobs, check_verbose
from xorcube.utils.typing import Array, Doubles, Ints, Seed


@dataclass(eq=False, repr=False, kw_only=True)
class BaseCubeEstimator(TableInputMixin, BaseMetaEstimator):
    """`CubeClassifier` documents the parameters."""

    table: BaseEstimator | None = None
    packer: BaseEstimator | str | None = None
    reservoir: BaseEstimator | str | None = None
    readout: BaseEstimator | None = None
    augment: Augment | None = None
    random_state: Seed = None
    n_jobs: int | None = None
    device: str | None = None
    verbose: bool = False

    _TASK: ClassVar[str]

    def stages(self, X: ArrayLike) -> tuple[Array, Array]:
        """Compute the intermediate results of a prediction.

        Parameters
        ----------
        X : array-like or data frame
            A table of shape (n_samples, n_features), or images of shape (n_samples, height, width)
            or (n_samples, height, width, channels).

        Returns
        -------
        fields : ndarray of shape (n_samples, ...)
            The packer's output.
        features : ndarray of shape (n_samples, ...)
            The readout's input.
        """
        check_fitted(self)
        fields = self._pack_samples(self._validate_input(X))
        return fields, self._encode_fields(fields)

    def _fit_components(
        self,
        X: Array,
        targets: Array,
        sample_weight: Doubles | None,
        classes: Array | None,
        original_X: ArrayLike,
    ) -> None:
        """Fit the packer, the reservoir and the readout in turn.

        With `classes`, `targets` are indices into them. `original_X` is `X` before validation,
        which may be a Dask array.
        """
        self._check_parameters()
        y = targets if classes is None else classes[targets]
        rng = make_rng(self.random_state)

        augment = None
        if isinstance(self.augment, Augment):
            augment = self._clone_component(self.augment, rng)
            augment._fit_validated(X, y=None, sample_weight=None)

        # The readout is selected first, because it determines the other components' defaults.
        packer, readout = select_packer_and_readout(
            self._TASK, X, self.packer, self.reservoir, self.readout, augment is not None
        )
        check_accepts_sample_weight(readout, sample_weight)
        self.packer_ = self._clone_component(packer, rng)
        if self.packer_ != PASSTHROUGH:
            adapt_transformer(self.packer_)._fit_validated(X, y, sample_weight)

        # Augmented samples share this source, and so the access order that a network sets on it.
        samples = _map_lazily(np.asarray, X)
        fields = _map_lazily(self._pack_samples, samples)
        reservoir = self.reservoir
        if reservoir is None:
            is_standardized = self.packer is None and X.ndim == 2
            reservoir = select_reservoir(self._TASK, fields.shape, readout, is_standardized)
        self.reservoir_ = self._clone_component(reservoir, rng)
        if self.reservoir_ != PASSTHROUGH:
            adapt_transformer(self.reservoir_)._fit_validated(fields, y, None)

        self.readout_ = self._clone_component(readout, rng)
        arrays = self._select_array_operations()
        redraw = None
        if augment:  # the features change in each epoch, so none are stored
            features = _map_lazily(self._compute_features, samples)
            augment_rng = make_rng(augment.random_state)
            redraw = _AugmentedBatchSampler(self, arrays.cache_rows(samples), augment, augment_rng)
        elif is_dask_array(original_X) and get_traits(readout).is_linear:
            features = map_chunks(self._compute_features, original_X)
        else:
            features = arrays.view_on_host(arrays.map_rows(self._compute_device_features, X))
        # Only the raw columns show whether equal rows are copies or repeated discrete values.
        find_groups = cache(partial(find_duplicate_groups, X, targets))
        data = TrainingSet(features, targets, sample_weight, classes, find_groups, redraw)
        fit_readout(self.readout_, data)

    def _check_parameters(self) -> None:
        check_n_jobs(self.n_jobs)
        check_verbose(self.verbose)
        get_backend(self.device)
        for name, value in ("packer", self.packer), ("reservoir", self.reservoir):
            if not (value is None or hasattr(value, "transform") or value == PASSTHROUGH):
                raise ValueError(
                    f"{name} must be a transformer, 'passthrough' or None, not {value!r}."
                )
        if not (self.readout is None or hasattr(self.readout, "predict")):
            raise ValueError(f"readout must be an estimator or None, not {self.readout!r}.")
        if not isinstance(self.augment, Augment | None) and self.augment != PASSTHROUGH:
            raise ValueError(f"augment must be an Augment or None, not {self.augment!r}.")

    def _clone_component(self, component: BaseEstimator, rng: np.random.Generator) -> BaseEstimator:
        if component == PASSTHROUGH:
            return component
        return clone_sub_estimator(
            component,
            rng,
            n_jobs=self.n_jobs,
            device=self.device,
            verbose=self.verbose,
            task=self._TASK,
        )

    def _select_array_operations(self) -> ArrayOperations:
        return select_array_operations([self.packer_, self.reservoir_, self.readout_])

    def _pack_samples(self, X: DeviceArray) -> DeviceArray:
        if self.packer_ != PASSTHROUGH:
            return adapt_transformer(self.packer_)._transform_validated(X)
        if X.ndim == 4:
            return X.reshape(len(X), -1, X.shape[3]).swapaxes(1, 2)
        return X.reshape(len(X), -1)

    def _encode_fields(self, fields: DeviceArray) -> DeviceArray:
        if self.reservoir_ != PASSTHROUGH:
            return adapt_transformer(self.reservoir_)._transform_validated(fields)
        if get_traits(self.readout_).is_convolutional:
            return fields
        return fields.reshape(len(fields), -1)

    def _compute_features(self, X: DeviceArray) -> DeviceArray:
        return self._encode_fields(self._pack_samples(X))

    def _compute_device_features(self, X: Array) -> DeviceArray:
        return self._compute_features(self._select_array_operations().upload_samples(X))

    def _call_readout(self, method: ReadoutMethod, X: ArrayLike) -> Array:
        check_fitted(self)
        X = self._validate_input(X)
        row_size = max(self.n_features_in_, getattr(self.readout_, "n_features_in_", 1))
        return apply_in_batches(partial(self._predict_marginalized, method), X, row_size)

    def _predict_marginalized(self, method: ReadoutMethod, X: Array) -> Array:
        """Predict, averaging over the known categories wherever `X` has an unknown one."""
        outputs = self._predict_batch(method, X)
        slices = self._get_category_slices()
        if slices and len(rows := find_unknown_rows(X, slices)):
            outputs[rows] = self._average_predictions(method, X[rows], slices)
        return outputs

    def _average_predictions(self, method: ReadoutMethod, X: Array, slices: list[slice]) -> Array:
        return average_over_categories(partial(self._predict_batch, method), X, slices)

    def _predict_batch(self, method: ReadoutMethod, X: Array) -> Array:
        features = self._compute_device_features(X)
        return adapt_readout(self.readout_)._predict_validated(features, method)


def _map_lazily(function: RowFunction, source: Array) -> Array:
    """Return a `LazyArray`, which the components' protocols accept in place of an array."""
    return cast(Array, LazyArray(function, source))


@dataclass(frozen=True)
class _AugmentedBatchSampler:
    """Maps sample indices to the readout's features for a new augmentation of those samples."""

    model: BaseCubeEstimator
    X: DeviceArray
    augment: Augment
    rng: np.random.Generator

    @property
    def settings(self) -> dict[str, object]:
        return self.augment.get_params() | {"random_state": None, "n_jobs": None}

    def __call__(self, indices: Ints) -> DeviceArray:
        fields = self.model._pack_samples(self.augment._augment_images(self.X[indices], self.rng))
        return self.model._encode_fields(self.augment._add_field_noise(fields, self.rng))
