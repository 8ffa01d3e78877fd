"""The built-in arms of the sensitivity study."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.pipeline import make_pipeline

from xorcube.base.components import PASSTHROUGH
from xorcube.base.validation import check_finite_array
from xorcube.core.scaling import compute_rms
from xorcube.models.cube.classifier import CubeClassifier
from xorcube.models.recipes import compute_distance_scale, recipe
from xorcube.networks.cnn_classifier import CNNClassifier
from xorcube.preprocessing.images.augment import Augment
from xorcube.preprocessing.images.unpacker import ImageUnpacker
from xorcube.preprocessing.table_packer import TablePacker
from xorcube.reservoir.encoder import ReservoirEncoder
from xorcube.utils.typing import Array

_GAIN_SAMPLE_COUNT = 1024
# Tables with fewer than 2**7 columns are repeated, to give the reservoir and pooling enough axes.
_MIN_TABLE_DIM = 7
_TABLE_NOISE_STD = 0.5


class GainControl(TransformerMixin, BaseEstimator):
    """Scale fields so that their RMS equals that of the features that `reservoir` computes."""

    def __init__(self, reservoir: ReservoirEncoder) -> None:
        self.reservoir = reservoir

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        fields = check_finite_array(X, "X")
        subset = fields[:: max(1, len(fields) // _GAIN_SAMPLE_COUNT)]
        features = clone(self.reservoir).fit_transform(subset)
        self.gain_ = compute_rms(features) / (compute_rms(subset) or 1.0)
        return self

    def transform(self, X: ArrayLike) -> Array:
        return check_finite_array(X, "X") * self.gain_


def make_published_arms(
    train_shape: tuple[int, ...], epochs: int | None = None
) -> dict[str, CubeClassifier]:
    """Return the arms "bypass", "reservoir" and "gain_control" for data of shape `train_shape`.

    Features of small magnitude train slowly, so by default "bypass" gets 20 epochs and the others
    100. Small training sets have fewer optimizer steps per epoch, and get more epochs: 100 and 400
    for scikit-learn's digits, and about the same number of steps for still smaller sets.
    """
    n_samples = train_shape[0]
    epoch_factor = min(max(1, 1200 / n_samples), 20)
    bypass_epochs = epochs or round(epoch_factor * min(max(1_200_000 // n_samples, 20), 100))
    reservoir_epochs = epochs or round(epoch_factor * min(max(6_000_000 // n_samples, 100), 400))
    reservoir = recipe("published-study").reservoir
    packer = _make_table_packer(train_shape)
    configurations = {
        "bypass": (PASSTHROUGH, bypass_epochs),
        "reservoir": (reservoir, reservoir_epochs),
        "gain_control": (GainControl(reservoir), reservoir_epochs),
    }
    return {
        name: recipe("published-study", packer=packer, reservoir=encoder, readout__epochs=n_epochs)
        for name, (encoder, n_epochs) in configurations.items()
    }


def make_robust_arm(train_shape: tuple[int, ...], epochs: int | None = None) -> BaseEstimator:
    """Return the classifier with noise augmentation, for data of shape `train_shape`."""
    if len(train_shape) == 2:
        # The packer follows the augmentation, so that all copies of a column get the same noise,
        # as they do at test time.
        return CubeClassifier(
            packer=PASSTHROUGH,
            reservoir=_make_table_packer(train_shape),
            readout=CNNClassifier(epochs=epochs, validation_fraction=0, standardize=False),
            augment=Augment(field_noise=_TABLE_NOISE_STD),
        )
    model = recipe("robust")
    default_epochs = min(max(128_000 // train_shape[0], model.readout.epochs), 1000)
    distance_scale = compute_distance_scale(*train_shape[1:3])
    model.set_params(
        readout__epochs=epochs or default_epochs,
        augment__shift=model.augment.shift * distance_scale,
        augment__elastic=model.augment.elastic * distance_scale,
    )
    return make_pipeline(ImageUnpacker(train_shape[1:]), model)


def _make_table_packer(train_shape: tuple[int, ...]) -> TablePacker | str:
    is_narrow_table = len(train_shape) == 2 and train_shape[1] < 1 << _MIN_TABLE_DIM
    return TablePacker(_MIN_TABLE_DIM) if is_narrow_table else PASSTHROUGH
