"""The stored types of the scalers, the packers, the reservoirs, the ridge and the networks."""

__lazy_modules__ = [
    "xorcube.core.architecture",
    "xorcube.core.episodes",
    "xorcube.core.layers",
    "xorcube.core.moments",
    "xorcube.core.network",
    "xorcube.core.scaling",
    "xorcube.core.streams",
    "xorcube.linear.calibration",
    "xorcube.linear.ridge",
    "xorcube.linear.statistics",
    "xorcube.networks.cnn_classifier",
    "xorcube.networks.cnn_regressor",
    "xorcube.networks.lcn",
    "xorcube.networks.running_scale",
    "xorcube.preprocessing.images.augment",
    "xorcube.preprocessing.images.packer",
    "xorcube.preprocessing.table_packer",
    "xorcube.reservoir.encoder",
    "xorcube.reservoir.live_stream",
    "xorcube.reservoir.stream_reservoir",
]

from xorcube.core.architecture import CNNArchitecture, LCNArchitecture
from xorcube.core.episodes import EpisodeParameters, EpisodeWeights
from xorcube.core.layers import Conv, Pool
from xorcube.core.moments import Moments, WeightedSamples
from xorcube.core.network import Network, OptimizerState
from xorcube.core.scaling import ColumnScaler, TargetScaler
from xorcube.core.streams import StateBuffer, StreamParameters, StreamWeights
from xorcube.linear.calibration import Calibration
from xorcube.linear.ridge import RidgeReadout
from xorcube.linear.statistics import RunningSums
from xorcube.networks.cnn_classifier import CNNClassifier
from xorcube.networks.cnn_regressor import CNNRegressor
from xorcube.networks.lcn import LCNRegressor
from xorcube.networks.running_scale import RunningScale
from xorcube.preprocessing.images.augment import Augment
from xorcube.preprocessing.images.packer import ImagePacker
from xorcube.preprocessing.table_packer import TablePacker
from xorcube.reservoir.encoder import ReservoirEncoder
from xorcube.reservoir.live_stream import Stream
from xorcube.reservoir.stream_reservoir import StreamReservoir
from xorcube.serialization import validation
from xorcube.serialization.stored_type import StoredEstimator, StoredStream, StoredType
from xorcube.storage.tree import Fields

_NETWORK_PARAMETERS = (
    "dim epochs batch_size optimizer momentum learning_rate rate_floor "
    "weight_decay validation_fraction patience standardize random_state n_jobs "
    "verbose"
)
_NETWORK_ATTRIBUTES = (
    "network_ dim_ n_weights_ is_imported_ history_ best_epoch_ seed_ "
    "optimizer_state_ mean_sample_weight_ scaler_ fit_weight_ input_scale_ "
    "target_scale_"
)


class _StoredRedactedRidge(StoredEstimator):
    def get_fields(self, value: "RidgeReadout") -> Fields:
        parameters = StoredType.get_fields(self, value)
        return parameters | self.select_fitted_fields(value._get_redacted_state())


RIDGE_READOUT_WITH_ROWS = StoredEstimator(
    "RidgeReadout",
    lambda: RidgeReadout,
    "alpha task standardize",
    fitted="classes_ calibration_ coef_ intercept_ sums_ alpha_ is_incremental_",
)
RIDGE_READOUT = _StoredRedactedRidge(**vars(RIDGE_READOUT_WITH_ROWS))

STORED_TYPES = [
    StoredType(
        "ColumnScaler", lambda: ColumnScaler, "mean inverse_scale", validation.check_column_scaler
    ),
    StoredType("TargetScaler", lambda: TargetScaler, "mean scale", validation.check_target_scaler),
    StoredEstimator(
        "TablePacker",
        lambda: TablePacker,
        "dim random_state",
        fitted="n_features_out_ columns_ scaler_",
    ),
    StoredEstimator(
        "ImagePacker",
        lambda: ImagePacker,
        "dim layout padding n_jobs",
        fitted="layout_ padding_ dim_ addresses_ pixel_range_ n_features_out_",
    ),
    StoredEstimator(
        "Augment",
        lambda: Augment,
        "rotation scale shift shear elastic pixel_noise field_noise random_state n_jobs",
        fitted="pixel_range_ background_",
    ),
    StoredEstimator(
        "ReservoirEncoder",
        lambda: ReservoirEncoder,
        "dim n_steps history_depth spectral_radius leak_rate input_scaling "
        "bias_scaling n_slices random_state n_jobs",
        fitted="dim_ parameters_ scaler_ n_features_out_ columns_",
    ),
    StoredType(
        "EpisodeParameters",
        lambda: EpisodeParameters,
        "weights leak_rate n_steps n_slices",
        validation.check_episode_parameters,
    ),
    StoredType("EpisodeWeights", lambda: EpisodeWeights, "recurrent input bias start"),
    StoredEstimator(
        "StreamReservoir",
        lambda: StreamReservoir,
        "dim history_depth spectral_radius leak_rate input_scaling bias_scaling "
        "n_slices standardize settle random_state n_jobs",
        fitted="dim_ parameters_ n_features_out_",
    ),
    StoredType(
        "StreamParameters",
        lambda: StreamParameters,
        "weights leak_rate n_slices scaler initial_state lags n_outputs",
        validation.check_stream_parameters,
    ),
    StoredType("StreamWeights", lambda: StreamWeights, "recurrent input bias"),
    StoredType("StateBuffer", lambda: StateBuffer, "states feedback_buffers"),
    StoredStream("Stream", lambda: Stream, "model parameters buffer", validation.check_stream),
    RIDGE_READOUT,
    StoredType("Calibration", lambda: Calibration, "sharpness offsets"),
    StoredType("RunningSums", lambda: RunningSums, "n_samples moments subsample is_redacted"),
    StoredType("Moments", lambda: Moments, "weight x_mean y_mean gram cross"),
    StoredType("WeightedSamples", lambda: WeightedSamples, "X Y weights"),
    StoredEstimator(
        "CNNClassifier",
        lambda: CNNClassifier,
        f"{_NETWORK_PARAMETERS} layers class_weight label_smoothing",
        validation.check_network_classifier,
        fitted=f"{_NETWORK_ATTRIBUTES} classes_",
    ),
    StoredEstimator(
        "CNNRegressor",
        lambda: CNNRegressor,
        f"{_NETWORK_PARAMETERS} layers refit_head",
        validation.check_network_regressor,
        fitted=f"{_NETWORK_ATTRIBUTES} target_scaler_ head_refitted_",
    ),
    StoredEstimator(
        "LCNRegressor",
        lambda: LCNRegressor,
        f"{_NETWORK_PARAMETERS} depth span tanh_last bias",
        validation.check_network_regressor,
        fitted=f"{_NETWORK_ATTRIBUTES} target_scaler_",
    ),
    StoredType("Conv", lambda: Conv, "channels activation self_tap normalize"),
    StoredType("Pool", lambda: Pool, "kind"),
    StoredType(
        "CNNArchitecture",
        lambda: CNNArchitecture,
        "layers dim channels n_outputs has_rational_tanh",
        validation.check_cnn_architecture,
    ),
    StoredType(
        "LCNArchitecture",
        lambda: LCNArchitecture,
        "dim depth span tanh_last has_bias n_outputs",
        validation.check_lcn_architecture,
    ),
    StoredType("Network", lambda: Network, "architecture weights", validation.check_network),
    StoredType("OptimizerState", lambda: OptimizerState, "optimizer step_count moments"),
    StoredType("RunningScale", lambda: RunningScale, "weight mean std"),
]
