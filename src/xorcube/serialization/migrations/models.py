"""Migrations of the cube estimators and the echo state networks."""

__lazy_modules__ = ["xorcube.models.forecasting.bounds"]

import numpy as np

from xorcube.core.streams import RLSState
from xorcube.models.forecasting.bounds import ForecastBounds
from xorcube.serialization.migrations.components import (
    STREAM_FIELDS,
    upgrade_buffer,
    upgrade_stream,
)
from xorcube.serialization.migrations.tables import upgrade_table_encoder
from xorcube.serialization.stored_type import Migration
from xorcube.storage.tree import Fields


def _upgrade_forecaster(fields: Fields) -> Fields:
    """Sort the errors, and add infinite bounds, since the file lacks the range of the series."""
    if "predictor_" not in fields:  # an unfitted parameter of another estimator
        return fields
    if fields["errors_"] is not None:
        fields["errors_"] = np.sort(fields["errors_"], axis=0)
    state = fields["forecast_state_"]
    buffer = upgrade_buffer(state.buffer, fields["predictor_"].parameters)
    fields["forecast_state_"] = state._replace(buffer=buffer)
    infinity = np.full(fields["transform_"].log.shape, np.inf)
    zeros = np.zeros_like(infinity)
    return {
        "step_hours_": None,
        "bounds_": ForecastBounds(-infinity, infinity, zeros, zeros),
    } | fields


def _upgrade_predicting_stream(fields: Fields) -> Fields:
    del fields["n_outputs"], fields["teaches_net"]
    if fields["rls_state"]:
        factor, origin, penalty_roots, _, sample_count, retention = fields["rls_state"]
        fields["rls_state"] = RLSState(factor, origin, penalty_roots, sample_count, retention)
    return upgrade_stream(fields)


def _upgrade_forecast_stream(fields: Fields) -> Fields:
    return _upgrade_predicting_stream(fields) | {"bounds": fields["model"].bounds_}


_PREDICTING_STREAM_FIELDS = STREAM_FIELDS | {"learns": "is_learning", "learner": "rls_state"}

FORMAT_1 = {
    "CubeClassifier": Migration(convert=upgrade_table_encoder),
    "CubeRegressor": Migration(None, {"beyond_": "extrapolator_"}, upgrade_table_encoder),
    "Beyond": Migration(
        "LinearExtrapolator",
        {
            "low": "feature_min",
            "high": "feature_max",
            "least": "prediction_min",
            "most": "prediction_max",
        },
    ),
    "Line": Migration("LinearWeights"),
    "Predictor": Migration(
        "SequencePredictor",
        {
            "runner": "parameters",
            "carry": "autoregressive_coefficients",
            "extremes": "target_range",
        },
    ),
    "RegressorStream": Migration(
        None, _PREDICTING_STREAM_FIELDS | {"latest": "last_prediction"}, _upgrade_predicting_stream
    ),
    "Form": Migration("SeriesTransform", {"inputs": "input_levels"}),
    "Ends": Migration("ForecastState", {"slots": "buffer"}),
    "KnownInputs": Migration("ExogenousSchema"),
    "ESNForecaster": Migration(
        None,
        {
            "form_": "transform_",
            "ends_": "forecast_state_",
            "known_": "exogenous_schema_",
            "n_held_": "n_validation_steps_",
            "is_flat_": "is_univariate_",
        },
        _upgrade_forecaster,
    ),
    "ForecastStream": Migration(
        None, _PREDICTING_STREAM_FIELDS | {"last": "last_observation"}, _upgrade_forecast_stream
    ),
}
