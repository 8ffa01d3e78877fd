"""Migrations of the scalers, the reservoirs, the ridge and the networks."""

from dataclasses import fields as list_dataclass_fields

import numpy as np

from xorcube.core.streams import StateBuffer, StreamParameters
from xorcube.serialization.stored_type import Migration
from xorcube.storage.tree import Fields
from xorcube.utils.typing import Floats

_VECTOR_SIZE = 16
# Format 1 lacks the total weight of the samples that determined a network's scaling.
_ASSUMED_SAMPLE_COUNT = 1000


def _add_incremental_flag(fields: Fields) -> Fields:
    return fields | {"is_incremental_": False} if "coef_" in fields else fields


def _upgrade_network_estimator(fields: Fields) -> Fields:
    if "network_" not in fields:
        return fields
    defaults = {
        "is_imported_": False,
        "optimizer_state_": None,
        "fit_weight_": _ASSUMED_SAMPLE_COUNT * fields["mean_sample_weight_"],
        "input_scale_": None,
        "target_scale_": None,
    }
    return defaults | fields


def _drop_architecture(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if name != "architecture"}


def upgrade_states(states: Floats, dim: int, depth: int, n_slices: int) -> Floats:
    """Convert from the CPU kernels' layout, in which format 1 stored a stream's state.

    That padded the features and each slice to 16 values, and ordered the partial sums as
    [block of 16][future step][lane].
    """
    batch_shape = states.shape[:-1]
    padded_size = max(1 << dim, _VECTOR_SIZE)
    newest, sums = np.split(states[..., -depth * padded_size :], [padded_size], axis=-1)
    blocks = sums.reshape(*batch_shape, padded_size // _VECTOR_SIZE, depth - 1, _VECTOR_SIZE)
    rows = blocks.swapaxes(-3, -2).reshape(*batch_shape, depth - 1, padded_size)
    partial_sums = rows[..., : 1 << dim].reshape(*batch_shape, (depth - 1) << dim)
    features = states[..., : n_slices << dim]
    return np.concatenate([features, newest[..., : 1 << dim], partial_sums], axis=-1)


def upgrade_buffer(buffer: StateBuffer, parameters: StreamParameters) -> StateBuffer:
    sizes = parameters.dim, parameters.depth, parameters.n_slices
    return buffer._replace(states=upgrade_states(buffer.states, *sizes))


def upgrade_stream(fields: Fields) -> Fields:
    return fields | {"buffer": upgrade_buffer(fields["buffer"], fields["parameters"])}


def _upgrade_initial_state(fields: Fields) -> Fields:
    depth, dim, _ = fields["weights"].recurrent.shape
    state = upgrade_states(fields["initial_state"], dim, depth, fields["n_slices"])
    return fields | {"initial_state": state}


def _merge_feedback(fields: Fields) -> Fields:
    """Format 1 kept the lags in an object around the reservoir's parameters."""
    parameters = fields.pop("frozen")
    names = [field.name for field in list_dataclass_fields(parameters)]
    return {name: getattr(parameters, name) for name in names} | fields


_NETWORK_ESTIMATOR = Migration(
    None,
    {"momentum_": "optimizer_state_", "mean_weight_": "mean_sample_weight_"},
    _upgrade_network_estimator,
)
STREAM_FIELDS = {"runner": "parameters", "slots": "buffer"}

FORMAT_1 = {
    "ColumnScaler": Migration(None, {"gain": "inverse_scale"}),
    "TargetScaler": Migration(None, {"spread": "scale"}),
    "ReservoirEncoder": Migration(None, {"episodes_": "parameters_"}),
    "Episodes": Migration("EpisodeParameters", {"leak": "leak_rate"}),
    "StreamReservoir": Migration(None, {"frozen_": "parameters_"}),
    "FrozenStream": Migration(
        "StreamParameters", {"leak": "leak_rate", "rest": "initial_state"}, _upgrade_initial_state
    ),
    "Runner": Migration("StreamParameters", convert=_merge_feedback),
    "Slots": Migration("StateBuffer", {"memories": "feedback_buffers"}),
    "Stream": Migration(None, STREAM_FIELDS, upgrade_stream),
    "RidgeReadout": Migration(convert=_add_incremental_flag),
    "RunningSums": Migration(None, {"n_rows": "n_samples", "sample": "subsample"}),
    "Rows": Migration("WeightedSamples"),
    **dict.fromkeys(["CNNClassifier", "CNNRegressor", "LCNRegressor"], _NETWORK_ESTIMATOR),
    "Architecture": Migration("CNNArchitecture"),
    "LocalArchitecture": Migration("LCNArchitecture"),
    "LocalNetwork": Migration("Network"),
    "Momentum": Migration(
        "OptimizerState", {"n_steps": "step_count", "both": "moments"}, _drop_architecture
    ),
}
