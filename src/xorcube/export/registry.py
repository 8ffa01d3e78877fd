"""The functions that convert each estimator class to operations, and back.

To make an estimator exportable, register one function with `list_operations`. To let its trained
weights return from another framework, also register one with `load_trained_weights`.
"""

import math
from functools import singledispatch

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from xorcube.base.components import PASSTHROUGH, get_traits
from xorcube.base.estimator import check_fitted
from xorcube.core.hypercube import concatenate_channels
from xorcube.export.operations import (
    CheckShape,
    Extrapolate,
    Flatten,
    Gather,
    Linear,
    Operation,
    PackImages,
    Rescale,
    RunEpisodes,
    RunNetwork,
    Standardize,
    TrainableOperation,
)
from xorcube.linear.ridge import RidgeReadout
from xorcube.models.cube.base import BaseCubeEstimator
from xorcube.models.cube.regressor import CubeRegressor
from xorcube.networks.base import BaseNetwork
from xorcube.networks.regressor import BaseNetworkRegressor
from xorcube.preprocessing.images.layouts import compute_resized_side
from xorcube.preprocessing.images.packer import ImagePacker
from xorcube.preprocessing.images.pixels import reshape_to_images
from xorcube.preprocessing.images.resize import compute_resize_matrix
from xorcube.preprocessing.table_packer import TablePacker
from xorcube.reservoir.encoder import ReservoirEncoder
from xorcube.utils.typing import Ints


def export_model(model: BaseEstimator) -> list[Operation]:
    """Return the operations that give a fitted model's logits, predictions or transform."""
    if list_operations.dispatch(type(model)) is list_operations.dispatch(object):
        raise _make_export_error(model)
    check_fitted(model)
    return [CheckShape(model.sample_shape_), *list_operations(model)]


@singledispatch
def list_operations(estimator: object) -> list[Operation]:
    """Return the operations of a fitted estimator or component, on validated input."""
    raise _make_export_error(estimator)


@singledispatch
def load_trained_weights(estimator: object, operation: TrainableOperation) -> None:
    """Give `estimator` the weights of its trainable operation, and drop its training state."""
    raise ValueError(f"{type(estimator).__name__} cannot load weights from an exported model.")


@list_operations.register
def _list_table_packer_operations(packer: TablePacker) -> list[Operation]:
    return [Standardize(packer.scaler_), Gather(packer.columns_)]


@list_operations.register
def _list_image_packer_operations(packer: ImagePacker) -> list[Operation]:
    height, width, channels = reshape_to_images(_make_index_sample(packer)).shape[1:]
    resize_matrices = None
    if side := compute_resized_side(packer.layout_, packer.dim_):
        resize_matrices = compute_resize_matrix(height, side), compute_resize_matrix(width, side)
    return [
        PackImages(
            image_shape=(height, width, channels),
            pixel_range=packer.pixel_range_,
            resize_matrices=resize_matrices,
            has_gradient=packer.layout_ == "resize_gradient",
            addresses=packer.addresses_,
            padding=packer.padding_,
        )
    ]


@list_operations.register
def _list_encoder_operations(encoder: ReservoirEncoder) -> list[Operation]:
    indices = concatenate_channels(_make_index_sample(encoder))[0] - 1
    episodes = RunEpisodes(encoder.parameters_)
    if encoder.scaler_ is None:
        return [Gather(indices), episodes]
    return [Standardize(encoder.scaler_), Gather(indices[encoder.columns_]), episodes]


@list_operations.register
def _list_ridge_operations(ridge: RidgeReadout) -> list[Operation]:
    linear = Linear(ridge.coef_, np.asarray(ridge.intercept_, np.float64))
    if not is_classifier(ridge):
        return [linear]
    sharpness, offsets = ridge.calibration_
    return [linear, Rescale(np.asarray(sharpness, np.float64), offsets, ridge.classes_.shape)]


@load_trained_weights.register(RidgeReadout)
def _load_ridge_weights(ridge: RidgeReadout, operation: Linear) -> None:
    ridge.coef_ = operation.coefficients
    ridge.intercept_ = operation.intercepts[()]  # a scalar for a single target
    ridge.__dict__.pop("sums_", None)


@list_operations.register
def _list_network_operations(estimator: BaseNetwork) -> list[Operation]:
    if estimator.scaler_ is None:
        return [RunNetwork(estimator.network_)]
    return [Standardize(estimator.scaler_), RunNetwork(estimator.network_)]


@list_operations.register
def _list_network_regressor_operations(regressor: BaseNetworkRegressor) -> list[Operation]:
    scaler = regressor.target_scaler_
    rescale = Rescale(scaler.scale, scaler.mean, scaler.mean.shape)
    return [*_list_network_operations(regressor), rescale]


@load_trained_weights.register(BaseNetwork)
def _load_network_weights(estimator: BaseNetwork, operation: RunNetwork) -> None:
    estimator.network_ = operation.network
    estimator.optimizer_state_ = None


@list_operations.register
def _list_cube_operations(model: BaseCubeEstimator) -> list[Operation]:
    operations: list[Operation] = []
    if model.packer_ == PASSTHROUGH:
        operations.append(Gather(model._pack_samples(_make_index_sample(model))[0] - 1))
    else:
        operations += list_operations(model.packer_)
    if model.reservoir_ != PASSTHROUGH:
        operations += list_operations(model.reservoir_)
    elif not get_traits(model.readout_).is_convolutional:
        operations.append(Flatten())
    return operations + list_operations(model.readout_)


@list_operations.register
def _list_cube_regressor_operations(model: CubeRegressor) -> list[Operation]:
    operations = _list_cube_operations(model)
    extrapolator = model.extrapolator_
    if extrapolator is None:
        return operations
    return [
        Extrapolate(
            operations,
            extrapolator.feature_min,
            extrapolator.feature_max,
            extrapolator.scaler,
            extrapolator.slope,
            extrapolator.prediction_min,
            extrapolator.prediction_max,
        )
    ]


@load_trained_weights.register
def _load_cube_weights(model: BaseCubeEstimator, operation: TrainableOperation) -> None:
    load_trained_weights(model.readout_, operation)


def _make_index_sample(estimator: BaseEstimator) -> Ints:
    """Return one sample of flat indices plus 1, which traces a step that moves or pads values."""
    shape = estimator.sample_shape_
    return np.arange(1, math.prod(shape) + 1).reshape(1, *shape)


def _make_export_error(estimator: object) -> ValueError:
    return ValueError(
        f"{type(estimator).__name__} cannot be exported. A model and each of its components must "
        "be a CubeClassifier, CubeRegressor, CNNClassifier, CNNRegressor, LCNRegressor, "
        "RidgeReadout, ReservoirEncoder, TablePacker or ImagePacker."
    )
