"""Classification of tables and images."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from xorcube.base.components import ReadoutMethod
from xorcube.base.estimator import map_dask_blocks, reset_fitted_state
from xorcube.base.meta_estimator import ReadoutClassifierMixin
from xorcube.base.probabilities import convert_logits
from xorcube.base.targets import ClassWeight, encode_weighted_labels
from xorcube.models.cube.base import BaseCubeEstimator
from xorcube.utils.typing import Array


@dataclass(eq=False, repr=False, kw_only=True)
class CubeClassifier(ReadoutClassifierMixin, BaseCubeEstimator):
    """Classify a table or images with a packer, a reservoir and a readout.

    The input needs no scaling. A component that is None is selected from the data, and
    "passthrough" omits it.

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
    readout : classifier, default=None
        None is a `RidgeReadout` for a table of up to 8,000 rows, unless both its rows and its
        columns exceed 2,048. It is a `CNNClassifier` for larger tables, for images, and with
        `augment`. Any scikit-learn classifier works.
    augment : Augment, default=None
        A CNN gets a new draw in each epoch. Other readouts get each sample and four augmented
        copies.
    random_state : int, RandomState or Generator, default=None
        Seeds each component that has no seed.
    n_jobs : int, default=None
        The number of threads, for each xorcube component that sets none. None uses all available
        cores.
    device : {"cpu", "cuda", "cuda:N", "torch:cuda", "torch:cpu"}, default=None
        The device of each xorcube component that sets none. None is "cpu". The others need PyTorch.
    verbose : bool, default=False
        Whether to show a CNN's progress bar on standard error.
    class_weight : dict or "balanced", default=None
        A factor on the sample weights of each class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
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
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> xc.CubeClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """

    class_weight: ClassWeight = None

    _TASK: ClassVar = "classification"

    @reset_fitted_state
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Select the components that are None, and fit a clone of each.

        Parameters
        ----------
        X : array-like or data frame
            A table of shape (n_samples, n_features), or images of shape (n_samples, height, width)
            or (n_samples, height, width, channels).
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.

        Returns
        -------
        self : CubeClassifier
            The fitted estimator.
        """
        samples = self._validate_input(X, y, reset=True)
        self.classes_, class_indices, weights = encode_weighted_labels(
            y, len(samples), sample_weight, self.class_weight
        )
        # Some readouts accept no weights, so uniform ones are not passed.
        is_weighted = sample_weight is not None or self.class_weight is not None
        self._fit_components(
            samples, class_indices, weights if is_weighted else None, self.classes_, original_X=X
        )
        return self

    @map_dask_blocks
    def predict(self, X: ArrayLike) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : array-like or data frame
            A table of shape (n_samples, n_features), or images of shape (n_samples, height, width)
            or (n_samples, height, width, channels).

        Returns
        -------
        ndarray of shape (n_samples,)
            Elements of `classes_`.
        """
        return self._call_readout("predict", X)

    def _average_predictions(self, method: ReadoutMethod, X: Array, slices: list[slice]) -> Array:
        if not hasattr(self, "predict_proba"):
            return self._predict_batch(method, X)
        probabilities = super()._average_predictions("predict_proba", X, slices)
        logits = np.log(probabilities.clip(np.finfo(float).tiny))
        return convert_logits(logits, self.classes_, method)
