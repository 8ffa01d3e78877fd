"""The base class of the networks that are trained on squared error."""

from abc import abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from xorcube.base.components import ReadoutMethod, TrainingSet
from xorcube.base.estimator import is_fitted, map_dask_blocks, rollback_on_error
from xorcube.base.targets import validate_sample_weight, validate_targets
from xorcube.base.validation import record_sample_shape, validate_features
from xorcube.core.network import Network
from xorcube.core.scaling import TargetScaler, compute_inverse_std
from xorcube.networks.base import BaseNetwork
from xorcube.networks.dataset import TrainingDataset
from xorcube.networks.running_scale import RunningScale
from xorcube.utils.lazy_array import materialize_if_small
from xorcube.utils.typing import Array, Doubles, Floats


class BaseNetworkRegressor(MultiOutputMixin, RegressorMixin, BaseNetwork):
    @rollback_on_error
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one shuffled pass at a constant learning rate, without validation.

        The scaling of inputs and targets follows all samples so far.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Input data, in the form that `fit` takes.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets, in any units.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.

        Returns
        -------
        self : estimator
            The fitted estimator.
        """
        self._partial_fit_validated(self._validate_training_set(X, y, sample_weight))
        return self

    @map_dask_blocks
    def predict(self, X: ArrayLike) -> Doubles:
        """Predict the targets.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Input data, in the form that `fit` takes.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            Predictions, with the shape that `y` had.
        """
        return self._predict_validated(self._validate_for_prediction(X))

    def _validate_training_set(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> TrainingSet:
        X = validate_features(self, X, reset=not is_fitted(self), max_ndim=self._MAX_NDIM)
        weights = validate_sample_weight(sample_weight, len(X))
        return TrainingSet(X, validate_targets(y, len(X)), weights)

    def _start_fit(self, data: TrainingSet) -> TrainingDataset:
        """Record the sample shape, fit the target scaler, and return the scaled dataset."""
        record_sample_shape(self, data.features, self._MAX_NDIM)
        self.target_scaler_: TargetScaler = self._fit_target_scaler(data.targets, data.weights)
        return self._make_dataset(data)

    def _make_dataset(self, data: TrainingSet) -> TrainingDataset:
        targets = materialize_if_small(self.target_scaler_, data.targets)
        return TrainingDataset(data.features, targets, data.weights, data.redraw)

    def _partial_fit_validated(self, data: TrainingSet) -> None:
        if hasattr(self, "network_"):
            self._update_target_scaler(data.targets, data.weights)
            dataset = self._make_dataset(data)
        else:
            dataset = self._start_fit(data)
        self._partial_fit_network(dataset, dataset.targets.shape[1])

    def _predict_validated(self, X: Array, method: ReadoutMethod = "predict") -> Doubles:
        return self.target_scaler_.inverse_transform(self._compute_scores(X))

    def _compute_metrics(self, scores: Floats, targets: Array) -> dict[str, Array]:
        errors = np.square(scores.astype(np.float64) - targets).sum(axis=1) / scores.shape[1]
        return {"loss": errors, "error": errors}

    def _fit_target_scaler(self, y: Array, sample_weight: Array) -> TargetScaler:
        return TargetScaler.fit(y, sample_weight)

    def _get_target_unit(self) -> float | None:
        """Return the standard deviations in a scaled target of 1, or None for unscaled targets."""
        return None if self.is_imported_ else 1

    def _update_target_scaler(self, y: Array, sample_weight: Array) -> None:
        old = self.target_scaler_ = self.target_scaler_.update_constant_columns(y, sample_weight)
        unit = self._get_target_unit()
        if unit is None:
            return
        scale = self.target_scale_ or RunningScale(self.fit_weight_, old.mean, old.scale / unit)
        scale = self.target_scale_ = scale.add_batch(y, sample_weight)
        is_outdated = scale.find_outdated(old.mean, old.scale / unit) & (scale.std > 0)
        if not is_outdated.any():
            return
        new = TargetScaler(
            np.where(is_outdated, scale.mean, old.mean),
            np.where(is_outdated, unit * scale.std, old.scale),
        )
        # Rescale the last layer to match, so that the predictions do not change.
        inverse_scale = compute_inverse_std(new.scale.ravel())
        factors = np.where(is_outdated.ravel(), old.scale.ravel() * inverse_scale, 1)
        offsets = (old.mean - new.mean).ravel() * inverse_scale
        weights = self.network_.copy_weights()
        self._rescale_outputs(*weights[-1], factors, offsets)
        self.network_ = Network(self.network_.architecture, weights)
        self.target_scaler_ = new
        self.optimizer_state_ = None  # its gradients are in the old unit

    @abstractmethod
    def _rescale_outputs(self, weight: Array, bias: Array, factors: Array, offsets: Array) -> None:
        """Change the last layer in place, so that it gives `outputs * factors + offsets`."""
