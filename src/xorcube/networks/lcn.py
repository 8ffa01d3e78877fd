"""The locally connected network as a scikit-learn regressor."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from xorcube.base.components import TrainingSet, Traits
from xorcube.base.estimator import reset_fitted_state
from xorcube.core.architecture import Architecture, LCNArchitecture, make_lcn_architecture
from xorcube.core.hypercube import check_dim
from xorcube.core.scaling import TargetScaler, round_outward
from xorcube.networks.regressor import BaseNetworkRegressor
from xorcube.utils.out_of_core import take_rows
from xorcube.utils.parameters import check_flag
from xorcube.utils.typing import Array

# A smaller hypercube has too few weights to be useful.
_MIN_DEFAULT_DIM = 5
# With a final tanh, which cannot attain 1, the targets' extremes are scaled to this value.
_TANH_TARGET_LIMIT = 0.9
# The number of standard deviations that `partial_fit` maps to that value.
_TANH_STD_COUNT = 4


@dataclass(eq=False, repr=False, kw_only=True)
class LCNRegressor(BaseNetworkRegressor):
    """A locally connected network from field to field, without weight sharing.

    Layer `z` reads the last `span` fields, of which those before the input are zero::

        f[z+1][v] = tanh(b[z, v] + sum_j sum_t w[z, j, t, v] * f[z-span+1+t][v ^ 2**j])

    The targets are the first vertices of the last field. The gradient is that of half of a
    sample's summed squared error.

    Parameters
    ----------
    dim : int, default=None
        The hypercube's dimension. None selects the smallest that holds a sample and its targets,
        but at least 5.
    epochs : int, default=None
        The number of passes. None is enough for 2,000 steps, but from 8 to 200.
    batch_size : int, default=64
        The number of samples in a step.
    optimizer : {"adam", "sgd"}, default="adam"
        The update rule.
    momentum : float, default=0.9
        SGD's momentum, or the decay of Adam's first moment.
    learning_rate : float, default=None
        The first step's learning rate. None is 0.02, or 0.004 in `partial_fit`.
    rate_floor : float, default=0.01
        The learning rate decays along a cosine to this fraction of `learning_rate`.
    weight_decay : float, default=0.2
        Decoupled weight decay: each step shrinks the weights, but not the biases, by this value
        times its learning rate.
    validation_fraction : float, default=0.1
        The fraction of samples held out. The epoch with the least squared error on them is used.
        With 0, all samples are trained on, and the last epoch is used.
    patience : int, default=None
        Stop after this many epochs without improvement. None runs all epochs.
    standardize : bool, default=True
        Whether to center and scale each input and each target.
    random_state : int, RandomState or Generator, default=None
        Seeds the initial weights, the validation split and the batches.
    n_jobs : int, default=None
        The number of threads, which does not affect the result. None uses all available cores.
    device : {"cpu", "cuda", "cuda:N", "torch:cuda", "torch:cpu"}, default=None
        Where the network runs. None is the parent estimator's device, or "cpu". The others need
        PyTorch.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.
    depth : int, default=None
        The number of layers. None is twice the dimension. A layer moves a value along one axis,
        so with fewer layers than dimensions some targets do not depend on some inputs.
    span : int, default=5
        The number of previous fields that a layer reads.
    tanh_last : bool, default=False
        Whether the last layer has a tanh too, which keeps predictions near the targets' range.
    bias : bool, default=True
        Whether layers have the bias `b`. Without it, as published, the network is an odd function.

    Attributes
    ----------
    dim_ : int
        The hypercube's dimension.
    n_weights_ : int
        The number of weights and biases.
    best_epoch_ : int
        The epoch whose weights are used, counted from 1.
    weights_ : list of (weight, bias)
        A copy for each layer: `w[z]` of shape (dim, span, n_vertices), and `b[z]`.
    history_ : list of dict
        For each epoch: `epoch`, `learning_rate` and `loss`, and with validation `validation_loss`
        and `validation_error`, which are equal. A loss is the mean squared error of the scaled
        targets, so with standardization about 1 - R².

    Examples
    --------
    >>> import numpy as np, xorcube as xc
    >>> X = xc.datasets.make_two_sines(600, dim=6, random_state=0)
    >>> Y = np.square(X[:, ::-1])
    >>> xc.LCNRegressor(random_state=0).fit(X[:500], Y[:500]).score(X[500:], Y[500:]) > 0.9
    True
    """

    depth: int | None = None
    span: int = 5
    tanh_last: bool = False
    bias: bool = True
    weight_decay: float = 0.2

    _MAX_NDIM: ClassVar = 2
    _TRAITS: ClassVar = Traits(takes_device_arrays=True)

    @reset_fitted_state
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train a new network.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Input data, which is padded with zeros to the hypercube.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets, in any units.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.

        Returns
        -------
        self : LCNRegressor
            The fitted estimator.
        """
        self._fit_validated(self._validate_training_set(X, y, sample_weight))
        return self

    def _fit_validated(self, data: TrainingSet) -> None:
        data = data.append_augmented_copies()
        dataset = self._start_fit(data)
        sample_count, n_targets = dataset.targets.shape
        strata = np.zeros(sample_count, np.int64)
        self._fit_network(dataset, n_targets, strata, data.find_duplicate_groups)

    def _make_architecture(self, sample_shape: tuple[int, ...], n_outputs: int) -> LCNArchitecture:
        dim = check_dim(self.dim, max(*sample_shape, n_outputs), min_default_dim=_MIN_DEFAULT_DIM)
        return make_lcn_architecture(
            dim, self.depth, self.span, self.tanh_last, self.bias, n_outputs
        )

    def _get_default_learning_rate(self, architecture: Architecture) -> float:
        return 0.02

    def _get_target_unit(self) -> float | None:
        if not self.standardize:
            return None
        return _TANH_STD_COUNT / _TANH_TARGET_LIMIT if self.tanh_last else 1

    def _rescale_outputs(self, weight: Array, bias: Array, factors: Array, offsets: Array) -> None:
        """Exact if the last layer is affine. Otherwise training corrects the remainder."""
        output_count = len(factors)
        weight[..., :output_count] *= factors
        if self.bias:
            bias[:output_count] = bias[:output_count] * factors + offsets

    def _fit_target_scaler(self, y: Array, sample_weight: Array) -> TargetScaler:
        if not check_flag("standardize", self.standardize):
            return TargetScaler.make_identity(y.shape[1:])
        if not check_flag("tanh_last", self.tanh_last):
            return TargetScaler.fit(y, sample_weight)
        if not sample_weight.all():
            y = take_rows(y, np.flatnonzero(sample_weight))
        low, high = round_outward(y.min(axis=0), y.max(axis=0))
        scale = (high - low) / 2 / _TANH_TARGET_LIMIT
        return TargetScaler(np.asarray((low + high) / 2), np.asarray(scale))
