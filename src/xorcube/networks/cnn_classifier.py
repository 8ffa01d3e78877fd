"""The hypercube CNN as a scikit-learn classifier."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from xorcube.base.components import ReadoutMethod, Redraw, TrainingSet
from xorcube.base.estimator import is_fitted, map_dask_blocks, reset_fitted_state, rollback_on_error
from xorcube.base.probabilities import convert_logits, log_softmax
from xorcube.base.targets import (
    ClassWeight,
    apply_class_weight,
    check_same_classes,
    compute_class_weights,
    encode_known_labels,
    encode_labels,
    validate_classes,
    validate_sample_weight,
)
from xorcube.base.validation import record_sample_shape, validate_features
from xorcube.core.network import Network, OptimizerConfig
from xorcube.networks.cnn import BaseCNN
from xorcube.networks.dataset import TrainingDataset
from xorcube.preprocessing.duplicates import resolve_duplicate_groups
from xorcube.utils.out_of_core import apply_in_batches
from xorcube.utils.parameters import check_real
from xorcube.utils.typing import Array, Doubles, Floats, Ints


@dataclass(eq=False, repr=False, kw_only=True)
class CNNClassifier(ClassifierMixin, BaseCNN):
    """A convolutional network on the hypercube with a linear head, trained on cross-entropy.

    An input channel that is shorter than the hypercube is padded with zeros.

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
        The fraction of each class held out. The epoch with the lowest Brier score on it is used.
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
    class_weight : dict or "balanced", default=None
        A factor on the sample weights of each class.
    label_smoothing : float, default=0
        The fraction of each target that is distributed evenly over all classes. It can improve
        accuracy, and makes the probabilities underconfident.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    dim_ : int
        The hypercube's dimension.
    n_weights_ : int
        The number of weights and biases.
    best_epoch_ : int
        The epoch whose weights are used, counted from 1.
    weights_ : list of (weight, bias)
        A copy for each convolution, of shape (outputs, inputs, taps) with the self tap last,
        followed by its gains and offsets if it normalizes. The last pair is the head's, of shape
        (n_classes, n_channels, n_vertices).
    history_ : list of dict
        For each epoch: `epoch`, `learning_rate` and `loss`, and with validation `validation_loss`,
        `validation_accuracy` and `validation_error` (the Brier score).

    Examples
    --------
    >>> import xorcube as xc
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = xc.CNNClassifier([xc.Conv(8)], random_state=0).fit(X, y)
    >>> model.n_weights_, model.score(X, y) > 0.95
    (435, True)
    """

    class_weight: ClassWeight = None
    label_smoothing: float = 0.0

    _DEFAULT_RATES: ClassVar = {"adam": (0.005, 8192), "sgd": (0.05, 2048)}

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
        y : array-like of shape (n_samples,)
            Class labels.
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
        self : CNNClassifier
            The fitted estimator.
        """
        X = validate_features(self, X, reset=True, max_ndim=self._MAX_NDIM)
        classes, class_indices = encode_labels(y, len(X))
        weights = validate_sample_weight(sample_weight, len(X))
        find_groups = partial(resolve_duplicate_groups, duplicate_groups, X, class_indices)
        self._fit_validated(TrainingSet(X, class_indices, weights, classes, find_groups, redraw))
        return self

    @rollback_on_error
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one shuffled pass at a constant learning rate, without validation.

        The input scaling follows all samples so far.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_vertices) or (n_samples, n_channels, n_vertices)
            Input data.
        y : array-like of shape (n_samples,)
            Class labels.
        classes : array-like of shape (n_classes,), default=None
            All classes. The first call needs them if its `y` may lack some.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.

        Returns
        -------
        self : CNNClassifier
            The fitted estimator.
        """
        is_first_call = not is_fitted(self)
        X = validate_features(self, X, reset=is_first_call, max_ndim=self._MAX_NDIM)
        if is_first_call:
            self.classes_ = (
                encode_labels(y, len(X))[0] if classes is None else validate_classes(classes)
            )
            if len(self.classes_) < 2:
                raise ValueError("There is only one class. Give all classes in the first call.")
        check_same_classes(self.classes_, classes)
        if self.class_weight == "balanced":
            raise ValueError(
                "partial_fit cannot use class_weight='balanced', since later batches are unknown. "
                "Give class_weight as a dict."
            )
        class_indices = encode_known_labels(self.classes_, y, len(X))
        weights = validate_sample_weight(sample_weight, len(X))
        factors = compute_class_weights(self.classes_, class_indices, weights, self.class_weight)
        weights *= factors[class_indices]
        if not weights.any():
            raise ValueError("class_weight is zero for every row, so there is nothing to fit.")
        self._partial_fit_network(TrainingDataset(X, class_indices, weights), len(self.classes_))
        return self

    @map_dask_blocks
    def predict(self, X: ArrayLike) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_vertices) or (n_samples, n_channels, n_vertices)
            Input data.

        Returns
        -------
        ndarray of shape (n_samples,)
            Elements of `classes_`.
        """
        return self._predict_validated(self._validate_for_prediction(X))

    @map_dask_blocks
    def predict_proba(self, X: ArrayLike) -> Doubles:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_vertices) or (n_samples, n_channels, n_vertices)
            Input data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return self._predict_validated(self._validate_for_prediction(X), "predict_proba")

    @map_dask_blocks
    def decision_function(self, X: ArrayLike) -> Doubles:
        """Compute the score of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_vertices) or (n_samples, n_channels, n_vertices)
            Input data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            Logits, or for two classes the log odds of the second.
        """
        return self._predict_validated(self._validate_for_prediction(X), "decision_function")

    def _fit_validated(self, data: TrainingSet) -> None:
        assert data.classes is not None
        record_sample_shape(self, data.features, self._MAX_NDIM)
        self.classes_ = data.classes
        weights = apply_class_weight(data.classes, data.targets, data.weights, self.class_weight)
        dataset = TrainingDataset(data.features, data.targets, weights, data.redraw)
        self._fit_network(dataset, len(data.classes), data.targets, data.find_duplicate_groups)

    def _predict_validated(self, X: Array, method: ReadoutMethod = "predict") -> Array:
        convert = partial(convert_logits, classes=self.classes_, method=method)
        return apply_in_batches(convert, self._compute_scores(X), len(self.classes_))

    def _load_pretrained_weights(self, network: Network) -> None:
        super()._load_pretrained_weights(network)
        self.classes_ = np.arange(network.architecture.n_outputs)

    def _make_optimizer_config(self) -> OptimizerConfig:
        smoothing = check_real("label_smoothing", self.label_smoothing, 0, 1, "[)")
        return replace(super()._make_optimizer_config(), label_smoothing=smoothing)

    def _compute_metrics(self, scores: Floats, targets: Array) -> dict[str, Array]:
        log_probabilities = log_softmax(scores)
        log_likelihood = log_probabilities[np.arange(len(targets)), targets]
        loss = -log_likelihood
        if self.label_smoothing:
            loss += self.label_smoothing * (log_likelihood - log_probabilities.mean(axis=1))
        # The Brier score selects the epoch. Accuracy is too coarse on a small validation set, and
        # a few confident errors make cross-entropy rise while accuracy still improves.
        brier_score = np.exp(2 * log_probabilities).sum(axis=1) - 2 * np.exp(log_likelihood) + 1
        return {"loss": loss, "accuracy": scores.argmax(axis=1) == targets, "error": brier_score}
