"""Check that a loaded object's shapes are consistent, before any of them reaches a kernel.

A checksum shows only that a file is as it was written, and the kernels check no bounds.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator

from xorcube.base.estimator import is_fitted
from xorcube.core.architecture import CNNArchitecture, LCNArchitecture
from xorcube.core.episodes import EpisodeParameters
from xorcube.core.hypercube import MAX_DIM
from xorcube.core.layers import Conv
from xorcube.core.network import Network, ScaledNetwork, check_weight_shapes
from xorcube.core.scaling import ColumnScaler, TargetScaler
from xorcube.core.streams import StateBuffer, StreamParameters, compute_state_size
from xorcube.utils.memory import check_memory
from xorcube.utils.parameters import check_integer
from xorcube.utils.typing import Array

if TYPE_CHECKING:
    from xorcube.models.esn.predicting_stream import PredictingStream
    from xorcube.models.esn.predictor import SequencePredictor
    from xorcube.models.forecasting.forecaster import ESNForecaster
    from xorcube.networks.base import BaseNetwork
    from xorcube.networks.cnn_classifier import CNNClassifier
    from xorcube.networks.regressor import BaseNetworkRegressor
    from xorcube.reservoir.live_stream import LiveStream


def check_column_scaler(scaler: ColumnScaler) -> None:
    _check_shape("inverse_scale", scaler.inverse_scale, *scaler.mean.shape)


def check_target_scaler(scaler: TargetScaler) -> None:
    _check_shape("scale", scaler.scale, *scaler.mean.shape)


def check_cnn_architecture(architecture: CNNArchitecture) -> None:
    layers = architecture.layers
    channel_counts = [layer.channels for layer in layers if isinstance(layer, Conv)]
    check_integer("dim", architecture.dim, max(len(layers) - len(channel_counts), 1), MAX_DIM)
    channel_counts.append(check_integer("channels", architecture.channels, 1))
    check_integer("n_outputs", architecture.n_outputs, 1)
    byte_count = 4 * (max(channel_counts) + 8) * len(layers) << architecture.dim
    check_memory(byte_count, "The network in this file", "")


def check_lcn_architecture(architecture: LCNArchitecture) -> None:
    dim = check_integer("dim", architecture.dim, 1, MAX_DIM)
    check_integer("n_outputs", architecture.n_outputs, 1, 1 << dim)
    check_integer("depth", architecture.depth, 1)
    check_integer("span", architecture.span, 1)


def check_network(network: Network) -> None:
    check_weight_shapes(network.architecture, network.weights)


def check_network_classifier(model: "CNNClassifier") -> None:
    if is_fitted(model):
        _check_network_estimator(model, model.classes_.size)


def check_network_regressor(model: "BaseNetworkRegressor") -> None:
    if is_fitted(model):
        _check_network_estimator(model, model.target_scaler_.mean.size)


def check_episode_parameters(parameters: EpisodeParameters) -> None:
    weights = parameters.weights
    depth, dim, vertex_count = _check_delay_line(weights.recurrent, parameters.n_slices)
    check_integer("n_steps", parameters.n_steps, 1)
    _check_shape("weights.input", weights.input, dim, vertex_count)
    _check_shape("weights.bias", weights.bias, vertex_count)
    _check_shape("weights.start", weights.start, depth, vertex_count)


def check_stream_parameters(parameters: StreamParameters) -> None:
    weights = parameters.weights
    depth, dim, vertex_count = _check_delay_line(weights.recurrent, parameters.n_slices)
    _check_shape("weights.input", weights.input, parameters.n_channels, vertex_count)
    _check_shape("weights.bias", weights.bias, vertex_count)
    state_size = compute_state_size(dim, depth, parameters.n_slices)
    _check_shape("initial_state", parameters.initial_state, state_size)
    if parameters.scaler:
        _check_value("scaler.mean.size", parameters.scaler.mean.size, parameters.n_channels)
    if not parameters.lags:
        _check_value("n_outputs", parameters.n_outputs, 0)
        return
    max_output_count = parameters.n_channels // len(parameters.lags)
    check_integer("n_outputs", parameters.n_outputs, 1, max_output_count)
    max_lag = max(check_integer("Each of lags", lag, 1) for lag in parameters.lags)
    check_memory(64 * max_lag * parameters.n_outputs, "The feedback in this file", "")


def check_predictor(predictor: "SequencePredictor") -> None:
    parameters = predictor.parameters
    output_count = check_integer("n_outputs", predictor.n_outputs, 1)
    _check_shape("target_range", predictor.target_range, 2, output_count)
    if parameters.lags:
        _check_value("parameters.n_outputs", parameters.n_outputs, output_count)
    coefficients = predictor.autoregressive_coefficients
    if coefficients.size:
        _check_shape(
            "autoregressive_coefficients", coefficients, len(parameters.lags), output_count
        )
    if not predictor.is_fusable:
        return
    weights = predictor.make_fused_readout(is_learning=False).weights
    if isinstance(weights, ScaledNetwork):
        estimator: BaseEstimator = predictor.readout
        _check_value("readout.sample_shape_", estimator.sample_shape_, (parameters.n_features,))
        _check_value(
            "the readout's n_outputs", weights.network.architecture.n_outputs, output_count
        )
    else:
        _check_shape(
            "readout.coefficients", weights.coefficients, output_count, parameters.n_features
        )
        _check_shape("readout.intercepts", weights.intercepts, output_count)


def check_stream(stream: "LiveStream") -> None:
    _check_buffer(stream._parameters, stream._buffer, 1)


def check_predicting_stream(stream: "PredictingStream") -> None:
    check_stream(stream)
    if stream._predictor.parameters is not stream._parameters:
        raise ValueError("predictor.parameters is not the stream's parameters")
    if state := stream._rls_state:
        size = stream._parameters.n_features
        factor_size = (1 + size) * (1 + size + stream._predictor.n_outputs)
        _check_shape("rls_state.factor", state.factor, factor_size)
        _check_shape("rls_state.feature_origin", state.feature_origin, size)
        _check_shape("rls_state.penalty_roots", state.penalty_roots, size)
        _check_shape("rls_state.sample_count", state.sample_count, 1)


def check_forecaster(model: "ESNForecaster") -> None:
    if not is_fitted(model):
        return
    parameters = model.predictor_.parameters
    state = model.forecast_state_
    _check_buffer(parameters, state.buffer, len(state.levels))
    input_count = model.exogenous_schema_.n_features_in_
    _check_shape("forecast_state_.inputs", state.inputs, len(state.levels), input_count)
    channels = model.transform_.transform_inputs(state.inputs, state.inputs)
    _check_value("the reservoir's n_inputs", parameters.n_inputs, channels.shape[1])
    _check_shape("transform_.log", model.transform_.log, parameters.n_outputs)
    _check_shape("transform_.difference", model.transform_.difference, parameters.n_outputs)


def _check_network_estimator(model: "BaseNetwork", output_count: int) -> None:
    architecture = model.network_.architecture
    *channel_shape, width = model.sample_shape_
    check_integer("sample_shape_[-1]", width, 1, 1 << architecture.dim)
    _check_value("the architecture's channels", architecture.channels, math.prod(channel_shape))
    _check_value("the architecture's n_outputs", architecture.n_outputs, output_count)
    _check_value("n_features_in_", model.n_features_in_, math.prod(model.sample_shape_))
    if model.scaler_:
        _check_shape("scaler_.mean", model.scaler_.mean, *model.sample_shape_)
    if state := model.optimizer_state_:
        check_integer("step_count", state.step_count, 0)
        _check_value("len(optimizer_state_.moments)", len(state.moments), 2)
        for moment in state.moments:
            check_weight_shapes(architecture, moment)


def _check_delay_line(recurrent: Array, n_slices: int) -> tuple[int, int, int]:
    depth, dim, _ = recurrent.shape
    vertex_count = 1 << check_integer("dim", dim, 1, MAX_DIM)
    _check_shape("weights.recurrent", recurrent, depth, dim, vertex_count)
    check_integer("n_slices", n_slices, 1, depth)
    return depth, dim, vertex_count


def _check_buffer(parameters: StreamParameters, buffer: StateBuffer, stream_count: int) -> None:
    slot_count = 1 + stream_count
    _check_shape("buffer.states", buffer.states, slot_count, parameters.initial_state.size)
    feedback_size = parameters.initial_feedback_buffer.size
    _check_shape("buffer.feedback_buffers", buffer.feedback_buffers, slot_count, feedback_size)
    if not np.isfinite(buffer.feedback_buffers).all():
        raise ValueError("buffer.feedback_buffers is not finite")


def _check_shape(name: str, array: Array, *expected: int) -> None:
    if array.shape != expected:
        raise ValueError(f"{name} has shape {array.shape}; expected {expected}")


def _check_value(name: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise ValueError(f"{name} is {actual}; expected {expected}")
