"""The default components of a cube estimator, selected from the data's kind and size."""

from sklearn.base import BaseEstimator

from xorcube.base.components import PASSTHROUGH, get_traits
from xorcube.core.hypercube import MAX_DIM, MIN_DIM, compute_min_dimension
from xorcube.core.layers import Conv
from xorcube.linear.ridge import RidgeReadout
from xorcube.networks.cnn_classifier import CNNClassifier
from xorcube.networks.cnn_regressor import CNNRegressor
from xorcube.preprocessing.images.layouts import count_required_vertices, resolve_layout_dim
from xorcube.preprocessing.images.packer import ImagePacker
from xorcube.preprocessing.images.pixels import has_full_contrast, reshape_to_images
from xorcube.preprocessing.table_packer import TablePacker
from xorcube.reservoir.encoder import STANDARD_INPUT_SCALING, ReservoirEncoder
from xorcube.utils.typing import Array

type Component = BaseEstimator | str

# Above these sizes a CNN is faster and more accurate than a ridge, whose solve is cubic in the
# smaller of the sample count and the feature count.
_MAX_RIDGE_SAMPLE_COUNT = 8000
_MAX_RIDGE_RANK = 2048
# Regression needs a more nearly linear reservoir than classification does.
_INPUT_SCALING = {"classification": STANDARD_INPUT_SCALING, "regression": 0.4}
_MIN_CNN_TABLE_DIM = 7
# With fewer images, holding some out costs more accuracy than selecting the epoch gains.
_MIN_VALIDATED_IMAGE_COUNT = 1000
# A photograph's pixels are correlated, which causes dead ReLUs unless their input is normalized.
_PATCH_LAYERS = (Conv(32, normalize=True),) * 2
# Larger images get larger patches, rather than more of them.
_MAX_PATCH_DIM = 8


def select_packer_and_readout(
    task: str,
    X: Array,
    packer: Component | None,
    reservoir: Component | None,
    readout: BaseEstimator | None,
    is_augmented: bool,
) -> tuple[Component, BaseEstimator]:
    """Return `packer` and `readout`, with a default in place of None."""
    if readout is None:
        reads_default_fields = packer is None and reservoir in (None, PASSTHROUGH)
        readout = _select_readout(task, X, is_augmented, reads_default_fields)
        if reads_default_fields and X.ndim > 2:
            dim = min(resolve_layout_dim(None, "patches", *X.shape[1:3]), _MAX_PATCH_DIM)
            packer = ImagePacker(dim, "patches")
    if packer is None:
        packer = _select_packer(X, reservoir, readout)
    return packer, readout


def select_reservoir(
    task: str, field_shape: tuple[int, ...], readout: BaseEstimator, is_standardized: bool
) -> Component:
    """`is_standardized` is True for the fields of the default `TablePacker`."""
    if get_traits(readout).is_convolutional:
        return PASSTHROUGH  # on clean data, a trained network gains nothing from a frozen one
    if is_standardized:
        # The packer has already spread the columns, so a longer episode is no more accurate.
        return ReservoirEncoder(n_steps=4, history_depth=1, input_scaling=_INPUT_SCALING[task])
    required_dim = sum(map(compute_min_dimension, field_shape[1:]))
    return ReservoirEncoder(max(_select_reservoir_dim(field_shape[0], readout), required_dim))


def _select_readout(
    task: str, X: Array, is_augmented: bool, reads_default_fields: bool
) -> BaseEstimator:
    cnn_class = CNNClassifier if task == "classification" else CNNRegressor
    if X.ndim == 2:
        is_small = len(X) <= _MAX_RIDGE_SAMPLE_COUNT and min(X.shape) <= _MAX_RIDGE_RANK
        if is_small and not is_augmented:
            return RidgeReadout()
        return cnn_class(standardize=not reads_default_fields)
    fraction = 0 if len(X) < _MIN_VALIDATED_IMAGE_COUNT else 0.1
    if not reads_default_fields:
        return cnn_class(validation_fraction=fraction)
    return cnn_class(
        _PATCH_LAYERS,
        weight_decay=0.1,
        validation_fraction=fraction,
        standardize=not has_full_contrast(X),
    )


def _select_packer(X: Array, reservoir: Component | None, readout: BaseEstimator) -> BaseEstimator:
    """Return a packer that fills the next component's hypercube."""
    if reservoir is None:
        has_reservoir = not get_traits(readout).is_convolutional
    else:
        has_reservoir = reservoir != PASSTHROUGH
    next_component: BaseEstimator = reservoir if has_reservoir else readout
    has_dim = get_traits(next_component).has_dim
    # An invalid dim is left for its owner to report.
    is_dim_given = has_dim and next_component.dim in range(MIN_DIM, MAX_DIM + 1)
    dim = next_component.dim if is_dim_given else None

    if X.ndim == 2:
        # A `next_component` of None is the default reservoir, which is selected later.
        if dim is None and (has_dim or next_component is None):
            min_dim = (
                _select_reservoir_dim(len(X), readout) if has_reservoir else _MIN_CNN_TABLE_DIM
            )
            dim = max(min_dim, compute_min_dimension(X.shape[1]))
        return TablePacker(dim)
    _, height, width, channels = reshape_to_images(X).shape
    if dim is None:
        return ImagePacker()
    if has_reservoir:
        dim = int(dim) - compute_min_dimension(channels)
    fits_gray_code = compute_min_dimension(count_required_vertices("gray", height, width)) <= dim
    return ImagePacker(dim, "gray" if fits_gray_code else "rows")


def _select_reservoir_dim(sample_count: int, readout: BaseEstimator) -> int:
    """More vertices reduce the variance over seeds, and cost a ridge little for few samples."""
    if not get_traits(readout).is_linear:
        return 10
    return 12 if sample_count <= _MAX_RIDGE_RANK else compute_min_dimension(_MAX_RIDGE_RANK)
