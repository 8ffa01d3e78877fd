"""The stored types of the codec and the world model."""

__lazy_modules__ = [
    "xorcube.linear.rbf",
    "xorcube.models.codec.codec",
    "xorcube.models.codec.decoders",
    "xorcube.models.codec.linear",
    "xorcube.models.codec.regressors",
    "xorcube.models.codec.residuals",
    "xorcube.models.world.actions",
    "xorcube.models.world.dynamics",
    "xorcube.models.world.model",
]

from xorcube.linear.rbf import RBFNetwork
from xorcube.models.codec.codec import FaceCodec
from xorcube.models.codec.decoders import RangeAttenuatedDecoder
from xorcube.models.codec.linear import AffineMap
from xorcube.models.codec.regressors import ScaledInputRegressor
from xorcube.models.codec.residuals import (
    LCNResidual,
    LinearResidualDecoder,
    RBFResidual,
    ResidualEnsemble,
)
from xorcube.models.world.actions import ActionEncoder
from xorcube.models.world.dynamics import HypercubeDynamics, PrincipalComponentDynamics
from xorcube.models.world.model import WorldModel
from xorcube.serialization.stored_type import StoredEstimator, StoredType

STORED_TYPES = [
    StoredEstimator(
        "FaceCodec",
        lambda: FaceCodec,
        "decoder dim encoder k n_jobs random_state scaling verbose",
        fitted="dim_ k_ n_features_out_ seed_ scaling_ scaler_ encoder_ decoders_",
    ),
    StoredType("AffineMap", lambda: AffineMap, "matrix offset"),
    StoredType(
        "RangeAttenuatedDecoder", lambda: RangeAttenuatedDecoder, "residual low high distance"
    ),
    StoredType(
        "LinearResidualDecoder", lambda: LinearResidualDecoder, "linear projection residual"
    ),
    StoredType("ScaledInputRegressor", lambda: ScaledInputRegressor, "input_factor regressor"),
    StoredType("ResidualEnsemble", lambda: ResidualEnsemble, "members axes"),
    StoredType("RBFResidual", lambda: RBFResidual, "input_factors network"),
    StoredType("RBFNetwork", lambda: RBFNetwork, "centers coef"),
    StoredType(
        "LCNResidual", lambda: LCNResidual, "input_factors column_indices network output_factors"
    ),
    StoredEstimator(
        "WorldModel",
        lambda: WorldModel,
        "decoder encoder k n_jobs predictor random_state scaling verbose",
        fitted="action_encoder_ codec_ k_ code_mean_ code_range_ predictor_",
    ),
    StoredType("ActionEncoder", lambda: ActionEncoder, "n_channels categories column_names scaler"),
    StoredType(
        "PrincipalComponentDynamics",
        lambda: PrincipalComponentDynamics,
        "to_components action_scale increment_model to_codes",
    ),
    StoredType(
        "HypercubeDynamics", lambda: HypercubeDynamics, "action_reservoir action_scale regressor"
    ),
]
