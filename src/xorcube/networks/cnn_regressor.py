"""The hypercube CNN as a scikit-learn regressor."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from xorcube.backends.selection import get_backend
from xorcube.base.components import Redraw, TrainingSet
from xorcube.base.estimator import reset_fitted_state, rollback_on_error
from xorcube.core.network import Network, ScaledNetwork
from xorcube.core.scaling import TargetScaler
from xorcube.networks.cnn import BaseCNN
from xorcube.networks.dataset import TrainingDataset
from xorcube.networks.refit import check_head_size, solve_ridge_head
from xorcube.networks.regressor import BaseNetworkRegressor
from xorcube.preprocessing.duplicates import (
    find_duplicate_groups,
    resolve_duplicate_groups,
    sum_group_weights,
)
from xorcube.utils.parameters import check_flag
from xorcube.utils.typing import Array, Doubles, Floats, Ints


@dataclass(eq=False, repr=False, kw_only=True)
class CNNRegressor(BaseNetworkRegressor, BaseCNN):
    """A convolutional network on the hypercube with a linear head, trained on squared error.

    An input channel that is shorter than the hypercube is padded with zeros. Each target is
    standardized internally, and predicted in its original units.

    Parameters
    ----------
    layers : sequence of Conv and Pool, default=None
        The layers before the head. None is `[Conv(16), Conv(16)]`.
    dim : int, default=None
        The hypercube's dimension, from 2 to 20. None selects the smallest that holds a channel.
    epochs : int, default=None
        The number of passes. None is enough for 2,000 steps, but from 8 to 200.
    batch_size : int, default=64
        The number of samples in a step.
    optimizer : {"adam", "sgd"}, default="adam"
        The update rule.
    momentum : float, default=0.9
        SGD's momentum, or the decay of Adam's first moment.
    learning_rate : float, default=None
        The first step's learning rate. None depends on the optimizer, and is lower for a wide head.
    rate_floor : float, default=0.01
        The learning rate decays along a cosine to this fraction of `learning_rate`.
    weight_decay : float, default=0.01
        Decoupled weight decay: each step shrinks the weights, but not the biases, by this value
        times its learning rate.
    validation_fraction : float, default=0.1
        The fraction of samples held out. The epoch with the least squared error on them is used.
        With 0, all samples are trained on, and the last epoch is used.
    patience : int, default=None
        Stop after this many epochs without improvement. None runs all epochs.
    standardize : bool, default=True
        Whether to center and scale each input value, as `TablePacker` does.
    random_state : int, RandomState or Generator, default=None
        Seeds the initial weights, the validation split and the batches.
    n_jobs : int, default=None
        The number of threads, which does not affect the result. None uses all available cores.
    device : {"cpu", "cuda", "cuda:N", "torch:cuda", "torch:cpu"}, default=None
        Where the network runs. None is the parent estimator's device, or "cpu". The others need
        PyTorch.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.
    refit_head : bool, default=False
        If True, `fit` then solves the head by ridge regression on the last layer's output, and
        keeps it unless the validation error rises. It helps most where targets have little noise.
        Its time is cubic in the number of samples or of head inputs, whichever is smaller.

    Attributes
    ----------
    dim_ : int
        The hypercube's dimension.
    n_weights_ : int
        The number of weights and biases.
    best_epoch_ : int
        The epoch whose weights are used, counted from 1.
    weights_ : list of (weight, bias)
        As for `CNNClassifier`. They give the standardized targets.
    history_ : list of dict
        For each epoch: `epoch`, `learning_rate` and `loss`, and with validation `validation_loss`
        and `validation_error`, which are equal. A loss is the mean squared error of the scaled
        targets, so with standardization about 1 - R².
    head_refitted_ : bool
        Whether the head is the ridge solution.

    Examples
    --------
    >>> import xorcube as xc
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> xc.CNNRegressor(random_state=0).fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.95
    True
    """

    refit_head: bool = False

    _TRAITS: ClassVar = BaseCNN._TRAITS._replace(is_fusable=True)
    _DEFAULT_RATES: ClassVar = {"adam": (0.005, 1024), "sgd": (0.02, 128)}

    @reset_fitted_state
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        redraw: Redraw | None = None,
        duplicate_groups: Ints | None = None,
    ) -> Self:
        """Train a new network.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_vertices) or (n_samples, n_channels, n_vertices)
            Input data.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets, in any units.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.
        redraw : callable, default=None
            If given, each epoch trains on `redraw(indices)` in place of `X[indices]`. Validation
            samples are not redrawn.
        duplicate_groups : array-like of shape (n_samples,), default=None
            Equal values mark samples that are copies, which validation keeps together. None
            detects them.

        Returns
        -------
        self : CNNRegressor
            The fitted estimator.
        """
        data = replace(self._validate_training_set(X, y, sample_weight), redraw=redraw)
        if duplicate_groups is not None:
            groups = resolve_duplicate_groups(duplicate_groups, data.features, data.targets)
            data = replace(data, find_duplicate_groups=lambda: groups)
        self._fit_validated(data)
        return self

    def _fit_validated(self, data: TrainingSet) -> None:
        dataset = self._start_fit(data)
        sample_count, n_targets = dataset.targets.shape
        if check_flag("refit_head", self.refit_head):
            architecture = self._make_architecture(self.sample_shape_, n_targets)
            check_head_size(architecture, len(dataset.used_indices))
        find_groups = cache(
            data.find_duplicate_groups or partial(find_duplicate_groups, dataset.X, dataset.targets)
        )
        strata = np.zeros(sample_count, np.int64)
        train_indices, validation_indices = self._fit_network(
            dataset, n_targets, strata, find_groups
        )
        self.head_refitted_ = False
        if self.refit_head:
            weights = sum_group_weights(find_groups(), dataset.sample_weight)
            dataset = replace(dataset, sample_weight=weights)
            self._refit_head(dataset, train_indices[weights[train_indices] > 0], validation_indices)

    def _partial_fit_validated(self, data: TrainingSet) -> None:
        super()._partial_fit_validated(data)
        self.head_refitted_ = False

    @rollback_on_error
    def _learn_online(self, X: Floats, y: Doubles) -> None:
        """Train on one batch of an endless stream, without accumulating a history."""
        self.history_ = self.history_[-1:]
        self._partial_fit_validated(TrainingSet(X, y))

    def _get_fused_weights(self) -> ScaledNetwork:
        return ScaledNetwork(self.network_, self.scaler_, self.target_scaler_)

    def _load_pretrained_weights(self, network: Network) -> None:
        super()._load_pretrained_weights(network)
        n_targets = network.architecture.n_outputs
        self.target_scaler_ = TargetScaler.make_identity((n_targets,) if n_targets > 1 else ())
        self.head_refitted_ = False

    def _rescale_outputs(self, weight: Array, bias: Array, factors: Array, offsets: Array) -> None:
        np.multiply(weight.T, factors, out=weight.T)
        bias[:] = bias * factors + offsets

    def _refit_head(
        self, dataset: TrainingDataset, train_indices: Ints, validation_indices: Ints
    ) -> None:
        backend = get_backend(self.device)
        network = solve_ridge_head(
            self.network_, dataset, train_indices, self._convert_to_fields, backend, self.n_jobs
        )
        if len(validation_indices):
            weights = dataset.sample_weight[validation_indices]
            evaluate_network = self._make_evaluator(dataset, validation_indices, weights)
            error = evaluate_network(backend.get_network_executor(network))["validation_error"]
            if not error <= self.history_[self.best_epoch_ - 1]["validation_error"]:
                return
        self.network_ = network
        self.head_refitted_ = True
