"""Regression on tables and images."""

from functools import partial
from typing import ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from xorcube.base.components import PASSTHROUGH, ReadoutMethod, get_traits
from xorcube.base.estimator import map_dask_blocks, reset_fitted_state
from xorcube.base.targets import validate_sample_weight, validate_targets
from xorcube.models.cube.base import BaseCubeEstimator
from xorcube.models.cube.extrapolation import MAX_COLUMN_COUNT, LinearExtrapolator
from xorcube.utils.typing import Array


class CubeRegressor(MultiOutputMixin, RegressorMixin, BaseCubeEstimator):
    """Predict values from a table or images with a packer, a reservoir and a readout.

    Neither the input nor the targets need scaling. A component that is None is selected from the
    data, and "passthrough" omits it.

    Parameters
    ----------
    table : TableEncoder, default=None
        The encoder of a data frame's columns. None uses a default one for a data frame that is not
        all finite numbers.
    packer : transformer or "passthrough", default=None
        Maps each sample to the hypercube. None is a `TablePacker` or an `ImagePacker` that fills
        the next component's hypercube.
    reservoir : transformer or "passthrough", default=None
        None is no reservoir before a CNN, and a `ReservoirEncoder` before any other readout.
    readout : regressor, default=None
        None is a `RidgeReadout` for a table of up to 8,000 rows, unless both its rows and its
        columns exceed 2,048. It is a `CNNRegressor` for larger tables, for images, and with
        `augment`. Any scikit-learn regressor works.
    augment : Augment, default=None
        A CNN gets a new draw in each epoch. Other readouts get each sample and four augmented
        copies. The targets are not changed, so they must be invariant to the augmentation.
    random_state : int, RandomState or Generator, default=None
        Seeds each component that has no seed.
    n_jobs : int, default=None
        The number of threads, for each xorcube component that sets none. None uses all available
        cores.
    device : {"cpu", "cuda", "cuda:N", "torch:cuda", "torch:cpu"}, default=None
        The device of each xorcube component that sets none. None is "cpu". The others need PyTorch.
    verbose : bool, default=False
        Whether to show a CNN's progress bar on standard error.

    Attributes
    ----------
    table_ : TableEncoder
        The fitted encoder. Only if `X` was encoded.
    packer_ : transformer or "passthrough"
        The fitted packer.
    reservoir_ : transformer or "passthrough"
        The fitted reservoir.
    readout_ : estimator
        The fitted readout.

    Examples
    --------
    >>> import xorcube as xc
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> xc.CubeRegressor(random_state=0).fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.95
    True
    """

    _TASK: ClassVar = "regression"

    @reset_fitted_state
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Select the components that are None, and fit a clone of each.

        Parameters
        ----------
        X : array-like or data frame
            A table of shape (n_samples, n_features), or images of shape (n_samples, height, width)
            or (n_samples, height, width, channels).
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets, in any units.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.

        Returns
        -------
        self : CubeRegressor
            The fitted estimator.
        """
        samples = self._validate_input(X, y, reset=True)
        weights = None
        if sample_weight is not None:
            weights = validate_sample_weight(sample_weight, len(samples))
        targets = validate_targets(y, len(samples))
        self.target_shape_ = targets.shape[1:]
        self._fit_components(samples, targets, weights, classes=None, original_X=X)
        self.extrapolator_ = None
        if self._needs_extrapolator(samples):
            scaler = self.packer_.scaler_
            self.extrapolator_ = LinearExtrapolator.fit(samples, targets, weights, scaler)
        return self

    @map_dask_blocks
    def predict(self, X: ArrayLike) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : array-like or data frame
            A table of shape (n_samples, n_features), or images of shape (n_samples, height, width)
            or (n_samples, height, width, channels).

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            Predictions, with the shape that `y` had.
        """
        return self._call_readout("predict", X).reshape(-1, *self.target_shape_)

    def _needs_extrapolator(self, X: Array) -> bool:
        is_interpolating = get_traits(self.readout_).is_linear and self.reservoir_ != PASSTHROUGH
        is_narrow_table = X.ndim == 2 and X.shape[1] <= MAX_COLUMN_COUNT
        return is_interpolating and is_narrow_table and self.packer is None

    def _predict_batch(self, method: ReadoutMethod, X: Array) -> Array:
        predict = partial(super()._predict_batch, method)
        if self.extrapolator_:
            return self.extrapolator_.predict_with_extrapolation(predict, X)
        return predict(X)
