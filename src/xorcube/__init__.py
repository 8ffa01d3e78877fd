"""Neural computation on the Boolean hypercube, for scikit-learn."""

# Each module loads at first use, so a program imports only the libraries that it needs.
__lazy_modules__ = [
    "xorcube",
    "xorcube.analysis.compression",
    "xorcube.analysis.sensitivity.corruption",
    "xorcube.analysis.memory",
    "xorcube.analysis.noise",
    "xorcube.analysis.sensitivity.result",
    "xorcube.analysis.states.measure",
    "xorcube.analysis.states.result",
    "xorcube.analysis.sensitivity.study",
    "xorcube.preprocessing.images.augment",
    "xorcube.preprocessing.images.packer",
    "xorcube.serialization.files",
    "xorcube.utils.dask_cluster",
    "xorcube.models.cube.classifier",
    "xorcube.models.codec.codec",
    "xorcube.models.world.model",
    "xorcube.models.forecasting.forecaster",
    "xorcube.models.recipes",
    "xorcube.models.cube.regressor",
    "xorcube.models.esn.classifier",
    "xorcube.models.esn.regressor",
    "xorcube.preprocessing.table_encoder",
    "xorcube.preprocessing.table_packer",
    "xorcube.networks.cnn_classifier",
    "xorcube.networks.cnn_regressor",
    "xorcube.core.layers",
    "xorcube.networks.lcn",
    "xorcube.linear.ridge",
    "xorcube.plots.compression",
    "xorcube.plots.confusion",
    "xorcube.plots.fields",
    "xorcube.plots.forecast",
    "xorcube.plots.learning",
    "xorcube.plots.memory",
    "xorcube.plots.states.figure",
    "xorcube.plots.study",
    "xorcube.reservoir.encoder",
    "xorcube.reservoir.stream_reservoir",
    "xorcube.storage.checkpoints",
    "xorcube.utils.exceptions",
]

from xorcube import datasets
from xorcube.analysis.compression import CompressionResult, compression_curve
from xorcube.analysis.memory import memory_capacity
from xorcube.analysis.noise import noise_meter
from xorcube.analysis.sensitivity.corruption import LabelNoise
from xorcube.analysis.sensitivity.result import StudyResult
from xorcube.analysis.sensitivity.study import sensitivity_study
from xorcube.analysis.states.measure import state_space
from xorcube.analysis.states.result import StateSpace
from xorcube.core.layers import Conv, Pool
from xorcube.linear.ridge import RidgeReadout
from xorcube.models.codec.codec import FaceCodec
from xorcube.models.cube.classifier import CubeClassifier
from xorcube.models.cube.regressor import CubeRegressor
from xorcube.models.esn.classifier import ESNClassifier
from xorcube.models.esn.regressor import ESNRegressor
from xorcube.models.forecasting.forecaster import ESNForecaster
from xorcube.models.recipes import recipe
from xorcube.models.world.model import WorldModel
from xorcube.networks.cnn_classifier import CNNClassifier
from xorcube.networks.cnn_regressor import CNNRegressor
from xorcube.networks.lcn import LCNRegressor
from xorcube.plots.compression import plot_compression
from xorcube.plots.confusion import plot_confusion
from xorcube.plots.fields import plot_field
from xorcube.plots.forecast import plot_forecast
from xorcube.plots.learning import plot_learning_curves
from xorcube.plots.memory import plot_memory
from xorcube.plots.states.figure import hypercube_plot
from xorcube.plots.study import plot_study
from xorcube.preprocessing.images.augment import Augment
from xorcube.preprocessing.images.packer import ImagePacker
from xorcube.preprocessing.table_encoder import TableEncoder
from xorcube.preprocessing.table_packer import TablePacker
from xorcube.reservoir.encoder import ReservoirEncoder
from xorcube.reservoir.stream_reservoir import StreamReservoir
from xorcube.serialization.files import load, save
from xorcube.storage.checkpoints import checkpoint
from xorcube.utils.dask_cluster import cluster
from xorcube.utils.exceptions import ModelFileError, TooLargeError
from xorcube.utils.version import __version__ as __version__

__all__ = [
    "Augment",
    "CNNClassifier",
    "CNNRegressor",
    "CompressionResult",
    "Conv",
    "CubeClassifier",
    "CubeRegressor",
    "ESNClassifier",
    "ESNForecaster",
    "ESNRegressor",
    "FaceCodec",
    "ImagePacker",
    "LCNRegressor",
    "LabelNoise",
    "ModelFileError",
    "Pool",
    "ReservoirEncoder",
    "RidgeReadout",
    "StateSpace",
    "StreamReservoir",
    "StudyResult",
    "TableEncoder",
    "TablePacker",
    "TooLargeError",
    "WorldModel",
    "checkpoint",
    "cluster",
    "compression_curve",
    "datasets",
    "hypercube_plot",
    "load",
    "memory_capacity",
    "noise_meter",
    "plot_compression",
    "plot_confusion",
    "plot_field",
    "plot_forecast",
    "plot_learning_curves",
    "plot_memory",
    "plot_study",
    "recipe",
    "save",
    "sensitivity_study",
    "state_space",
]
