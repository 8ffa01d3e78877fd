"""The stored types of the cube estimators and the echo state networks."""

__lazy_modules__ = [
    "xorcube.core.streams",
    "xorcube.models.cube.classifier",
    "xorcube.models.cube.extrapolation",
    "xorcube.models.cube.regressor",
    "xorcube.models.esn.classifier",
    "xorcube.models.esn.predictor",
    "xorcube.models.esn.regressor",
    "xorcube.models.esn.regressor_stream",
    "xorcube.models.forecasting.bounds",
    "xorcube.models.forecasting.exogenous",
    "xorcube.models.forecasting.forecaster",
    "xorcube.models.forecasting.state",
    "xorcube.models.forecasting.stream",
    "xorcube.models.forecasting.transform",
]

from xorcube.core.streams import LinearWeights, RLSState
from xorcube.models.cube.classifier import CubeClassifier
from xorcube.models.cube.extrapolation import LinearExtrapolator
from xorcube.models.cube.regressor import CubeRegressor
from xorcube.models.esn.classifier import ESNClassifier
from xorcube.models.esn.predictor import SequencePredictor
from xorcube.models.esn.regressor import ESNRegressor
from xorcube.models.esn.regressor_stream import RegressorStream
from xorcube.models.forecasting.bounds import ForecastBounds
from xorcube.models.forecasting.exogenous import ExogenousSchema
from xorcube.models.forecasting.forecaster import ESNForecaster
from xorcube.models.forecasting.state import ForecastState
from xorcube.models.forecasting.stream import ForecastStream
from xorcube.models.forecasting.transform import SeriesTransform
from xorcube.serialization import validation
from xorcube.serialization.stored_type import StoredEstimator, StoredStream, StoredType

STORED_TYPES = [
    StoredEstimator(
        "CubeClassifier",
        lambda: CubeClassifier,
        "table packer reservoir readout augment random_state n_jobs verbose class_weight",
        fitted="classes_ table_ packer_ reservoir_ readout_",
    ),
    StoredEstimator(
        "CubeRegressor",
        lambda: CubeRegressor,
        "table packer reservoir readout augment random_state n_jobs verbose",
        fitted="target_shape_ extrapolator_ table_ packer_ reservoir_ readout_",
    ),
    StoredType(
        "LinearExtrapolator",
        lambda: LinearExtrapolator,
        "feature_min feature_max scaler slope prediction_min prediction_max",
    ),
    StoredEstimator(
        "ESNClassifier",
        lambda: ESNClassifier,
        "reservoir readout warmup random_state n_jobs verbose class_weight",
        fitted="classes_ warmup_ reservoir_ readout_",
    ),
    StoredEstimator(
        "ESNRegressor",
        lambda: ESNRegressor,
        "reservoir readout warmup random_state n_jobs verbose validation_fraction feedback",
        fitted="target_shape_ warmup_ reservoir_ readout_ predictor_",
    ),
    StoredType(
        "SequencePredictor",
        lambda: SequencePredictor,
        "parameters readout autoregressive_coefficients target_range warmup",
        validation.check_predictor,
    ),
    StoredType("LinearWeights", lambda: LinearWeights, "coefficients intercepts"),
    StoredType(
        "RLSState", lambda: RLSState, "factor feature_origin penalty_roots sample_count retention"
    ),
    StoredStream(
        "RegressorStream",
        lambda: RegressorStream,
        "model parameters buffer is_learning rls_state predictor batch last_prediction",
        validation.check_predicting_stream,
    ),
    StoredEstimator(
        "ESNForecaster",
        lambda: ESNForecaster,
        "reservoir readout warmup random_state n_jobs verbose validation_fraction "
        "difference log lags horizon despike",
        validation.check_forecaster,
        fitted="reservoir_ readout_ predictor_ exogenous_schema_ spikes_ transform_ "
        "difference_ log_ lags_ forecast_state_ errors_ n_validation_steps_ bounds_ "
        "warmup_ is_univariate_ step_hours_",
    ),
    StoredEstimator("ExogenousSchema", lambda: ExogenousSchema, "", fitted=""),
    StoredType(
        "SeriesTransform", lambda: SeriesTransform, "log difference input_levels shift floor drift"
    ),
    StoredType("ForecastState", lambda: ForecastState, "buffer levels inputs offsets is_many"),
    StoredType("ForecastBounds", lambda: ForecastBounds, "low high slope growth"),
    StoredStream(
        "ForecastStream",
        lambda: ForecastStream,
        "model parameters buffer is_learning rls_state predictor batch last_observation bounds",
        validation.check_predicting_stream,
    ),
]
