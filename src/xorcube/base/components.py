"""The protocols through which a model calls its components, on arrays that it has validated.

xorcube's estimators implement them. Any other estimator is wrapped in an adapter that calls its
public methods. So is a subclass of ours, since it may override those.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import has_fit_parameter

from xorcube.backends.interface import ArrayOperations
from xorcube.backends.selection import get_array_operations, get_backend
from xorcube.base.validation import check_finite_array
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.out_of_core import BATCH_VALUE_COUNT, allocate_array
from xorcube.utils.typing import Array, Doubles, Ints

PASSTHROUGH = "passthrough"
# A readout that is not trained in epochs gets this many augmented copies of each sample.
_AUGMENTED_COPY_COUNT = 4

type ReadoutMethod = Literal["predict", "predict_proba", "decision_function"]
# Maps sample indices to a new random version of those samples. A checkpoint stores the state of
# its attribute `rng`, and includes its attribute `settings` in the fingerprint, if it has those.
type Redraw = Callable[[Ints], Array]


class Traits(NamedTuple):
    """What a model may assume about a component, which declares it as `_TRAITS`."""

    has_dim: bool = False  # it works on a hypercube, whose size is its parameter `dim`
    is_convolutional: bool = False  # it takes channels, and needs no reservoir before it
    is_linear: bool = False  # it is solved from moments, which Dask's workers can accumulate
    is_fusable: bool = False  # it can run inside a stream's loop
    # Its validated input, and the result of `redraw`, may be on a device. A transformer's output
    # has the array type of its input.
    takes_device_arrays: bool = False


_DEFAULT_TRAITS = Traits()


def get_traits(estimator: object) -> Traits:
    return getattr(estimator, "_TRAITS", _DEFAULT_TRAITS)


@dataclass(frozen=True)
class TrainingSet:
    """A readout's validated training data. `features` may be a `LazyArray`.

    With `classes`, `targets` are indices into them. `find_duplicate_groups` is called only by a
    readout that validates on its own samples; if it is None, the readout searches `features`.
    """

    features: Array
    targets: Array
    sample_weight: Doubles | None = None
    classes: Array | None = None
    find_duplicate_groups: Callable[[], Ints] | None = None
    redraw: Redraw | None = None

    @property
    def weights(self) -> Doubles:
        return np.ones(len(self.targets)) if self.sample_weight is None else self.sample_weight

    def append_augmented_copies(self) -> Self:
        """Return the samples followed by draws of `redraw`, or without it `self`."""
        if self.redraw is None:
            return self
        count = 1 + _AUGMENTED_COPY_COUNT
        sample_count, *sample_shape = shape = self.features.shape
        copies = allocate_array((count, *shape), np.result_type(self.features.dtype, np.float32))
        row_size = getattr(self.features, "max_row_size", self.features[0].size)
        for rows in iter_row_slices(sample_count, row_size, BATCH_VALUE_COUNT):
            indices = np.arange(*rows.indices(sample_count))
            copies[0, rows] = self.features[indices]
            for copy in copies[1:]:
                draw = self.redraw(indices)
                copy[rows] = get_array_operations(draw).download_samples(draw)
        find_groups = self.find_duplicate_groups or (lambda: np.arange(sample_count))
        return replace(
            self,
            features=copies.reshape(-1, *sample_shape),
            targets=np.concatenate([self.targets] * count),
            sample_weight=None if self.sample_weight is None else np.tile(self.weights, count),
            find_duplicate_groups=lambda: np.tile(find_groups(), count),
            redraw=None,
        )


class Transformer(Protocol):
    """`X` may be a `LazyArray` in `_fit_validated`, which is called once, on a clone."""

    def _fit_validated(self, X: Array, y: Array | None, sample_weight: Doubles | None) -> None: ...

    def _transform_validated(self, X: Array) -> Array: ...


class Readout(Protocol):
    """`_fit_validated` is called once, on a clone, and keeps no training sample."""

    def _fit_validated(self, data: TrainingSet) -> None: ...

    def _predict_validated(self, X: Array, method: ReadoutMethod = "predict") -> Array: ...


def is_native_class(cls: type) -> bool:
    return cls.__module__.startswith("xorcube.")


def adapt_transformer(estimator: BaseEstimator) -> Transformer:
    is_native = is_native_class(type(estimator)) and hasattr(estimator, "_transform_validated")
    return estimator if is_native else _TransformerAdapter(estimator)


def adapt_readout(estimator: BaseEstimator) -> Readout:
    is_native = is_native_class(type(estimator)) and hasattr(estimator, "_predict_validated")
    return estimator if is_native else _ReadoutAdapter(estimator)


def select_array_operations(components: Iterable[BaseEstimator | str]) -> ArrayOperations:
    """Return the operations of the device that all `components` share, or otherwise NumPy's."""
    devices = set()
    for component in components:
        if component == PASSTHROUGH:
            continue
        if not (is_native_class(type(component)) and get_traits(component).takes_device_arrays):
            return get_backend().arrays
        if "device" in vars(component):
            devices.add(vars(component)["device"])
    return get_backend(devices.pop() if len(devices) == 1 else None).arrays


def check_accepts_sample_weight(readout: BaseEstimator, sample_weight: Doubles | None) -> None:
    if sample_weight is not None and not has_fit_parameter(readout, "sample_weight"):
        raise ValueError(f"The readout {type(readout).__name__} takes no sample weights.")


def fit_readout(estimator: BaseEstimator, data: TrainingSet) -> None:
    readout = adapt_readout(estimator)
    if readout is estimator and is_classifier(estimator) != (data.classes is not None):
        raise _make_task_error(estimator, data)
    readout._fit_validated(data)


class _TransformerAdapter(NamedTuple):
    estimator: BaseEstimator

    @config_context(transform_output="default")
    def _fit_validated(self, X: Array, y: Array | None, sample_weight: Doubles | None) -> None:
        if sample_weight is None or not has_fit_parameter(self.estimator, "sample_weight"):
            self.estimator.fit(X[:], y)
        else:
            self.estimator.fit(X[:], y, sample_weight=sample_weight)

    @config_context(transform_output="default")
    def _transform_validated(self, X: Array) -> Array:
        name = f"The output of {type(self.estimator).__name__}"
        return check_finite_array(self.estimator.transform(X), name)


class _ReadoutAdapter(NamedTuple):
    estimator: BaseEstimator

    @config_context(transform_output="default")
    def _fit_validated(self, data: TrainingSet) -> None:
        estimator = self.estimator
        options: dict[str, object] = {}
        if data.redraw and has_fit_parameter(estimator, "redraw"):
            options["redraw"] = data.redraw
        else:
            data = data.append_augmented_copies()
        if data.find_duplicate_groups and has_fit_parameter(estimator, "duplicate_groups"):
            options["duplicate_groups"] = data.find_duplicate_groups()
        if data.sample_weight is not None:
            options["sample_weight"] = data.sample_weight
        y = data.targets if data.classes is None else data.classes[data.targets]
        estimator.fit(data.features[:], y, **options)
        expected_classes = np.empty(0) if data.classes is None else data.classes
        if not np.array_equal(getattr(estimator, "classes_", []), expected_classes):
            raise _make_task_error(estimator, data)

    @config_context(transform_output="default")
    def _predict_validated(self, X: Array, method: ReadoutMethod = "predict") -> Array:
        return np.asarray(getattr(self.estimator, method)(X))


def _make_task_error(estimator: BaseEstimator, data: TrainingSet) -> ValueError:
    expected = "regressor" if data.classes is None else "classifier"
    return ValueError(f"readout must be a {expected}, not {estimator!r}.")
