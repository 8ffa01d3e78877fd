"""Named configurations: the published models, and tuned classifiers for MNIST-like images."""

from collections.abc import Callable

from sklearn.base import BaseEstimator

from xorcube.core.layers import Conv, Pool
from xorcube.models.codec.codec import FaceCodec
from xorcube.models.codec.encoders import PUBLISHED_WORLD_STEP_COUNT, make_published_encoder
from xorcube.models.cube.classifier import CubeClassifier
from xorcube.models.world.model import WorldModel
from xorcube.networks.cnn_classifier import CNNClassifier
from xorcube.networks.cnn_regressor import CNNRegressor
from xorcube.preprocessing.images.augment import Augment
from xorcube.preprocessing.images.packer import ImagePacker
from xorcube.reservoir.encoder import ReservoirEncoder
from xorcube.utils.parameters import check_choice


def recipe(name: str, **settings: object) -> BaseEstimator:
    """Create an unfitted model from a named configuration.

    ===================== ================================================================
    Name                  Model
    ===================== ================================================================
    "quick"               A small CNN on image patches, with augmentation in each epoch.
    "best"                A larger CNN, trained for more epochs.
    "robust"              As "quick", with pixel noise in the augmentation.
    "published-study"     The sensitivity study's reservoir and its 82,122-parameter CNN.
    "published-two-layer" The 84,426-parameter CNN.
    "published-deep"      The 334,074-parameter CNN.
    "published-sine"      The 19,425-parameter `CNNRegressor`, for fields of 4,096 values.
    "published-codec"     The `FaceCodec` of the two-sine task, with its LCN decoder.
    "published-world"     The `WorldModel` with that encoder at 16 steps, and an LCN.
    ===================== ================================================================

    The first six return a `CubeClassifier`. Their parameter counts are for images of 28 by 28
    pixels and ten classes.

    Parameters
    ----------
    name : str
        A name from the table above.
    **settings : dict
        Parameters to override. They are passed to `set_params`, so names may be nested.

    Returns
    -------
    model : estimator
        A new, unfitted model.

    Examples
    --------
    >>> import xorcube as xc
    >>> xc.recipe("quick", readout__epochs=3, random_state=0).readout.epochs
    3
    """
    check_choice("name", name, _RECIPES)
    return _RECIPES[name]().set_params(**settings)


def compute_distance_scale(height: int, width: int) -> float:
    """Return the factor for augmentation distances, which the recipes set for 28-pixel images."""
    return min(1, min(height, width) / 28)


def make_published_augment() -> Augment:
    return Augment(rotation=12, scale=0.1, shift=2, shear=0.15, pixel_noise=0.03)


def _make_published_study() -> CubeClassifier:
    reservoir = ReservoirEncoder(
        n_steps=20,
        history_depth=4,
        spectral_radius=0.4,
        leak_rate=0.5,
        input_scaling=0.005,
        bias_scaling=0,
    )
    readout = CNNClassifier(
        (Conv(16, "none"), Pool()),
        epochs=100,
        batch_size=64,
        learning_rate=1.5e-3,
        rate_floor=0.01,
        weight_decay=0,
        standardize=False,
    )
    packer = ImagePacker(layout="rows_center")
    return CubeClassifier(packer=packer, reservoir=reservoir, readout=readout)


def _make_published_two_layer() -> CubeClassifier:
    readout = CNNClassifier(
        (Conv(16, self_tap=False), Pool(), Conv(16, self_tap=False)),
        epochs=40,
        batch_size=256,
        learning_rate=2e-3,
        rate_floor=0.5,
        weight_decay=5e-4,
        validation_fraction=0,  # validation accuracy plateaus at about epoch 25
        standardize=False,
    )
    return CubeClassifier(packer=ImagePacker(layout="rows", padding=0), readout=readout)


def _make_published_deep() -> CubeClassifier:
    readout = CNNClassifier(
        (Conv(16),) * 3,
        epochs=100,
        batch_size=256,
        learning_rate=1e-3,
        rate_floor=0.1,
        weight_decay=1e-3,
        standardize=False,
    )
    packer = ImagePacker(11, "resize_gradient")
    return CubeClassifier(packer=packer, readout=readout, augment=make_published_augment())


def _make_published_sine() -> CNNRegressor:
    return CNNRegressor(
        (Conv(16, "tanh", self_tap=False), Pool()) * 2,
        epochs=50,
        batch_size=32,
        learning_rate=2e-3,
        rate_floor=0.1,
        weight_decay=0,
        standardize=False,
    )


def _make_patch_classifier(
    channels: int, depth: int, epochs: int, pixel_noise: float = 0
) -> CubeClassifier:
    # With augmentation the last epochs are equally accurate, so no validation set is needed.
    readout = CNNClassifier(
        (Conv(channels, normalize=True),) * depth,
        epochs=epochs,
        learning_rate=4e-3,
        weight_decay=0.1,
        validation_fraction=0,
        standardize=False,
    )
    augment = Augment(
        rotation=8, scale=0.07, shift=1.4, shear=0.1, elastic=1.2, pixel_noise=pixel_noise
    )
    return CubeClassifier(packer=ImagePacker(layout="patches"), readout=readout, augment=augment)


_RECIPES: dict[str, Callable[[], BaseEstimator]] = {
    "quick": lambda: _make_patch_classifier(channels=32, depth=3, epochs=15),
    "best": lambda: _make_patch_classifier(channels=64, depth=4, epochs=80),
    "robust": lambda: _make_patch_classifier(channels=32, depth=3, epochs=20, pixel_noise=0.6),
    "published-study": _make_published_study,
    "published-two-layer": _make_published_two_layer,
    "published-deep": _make_published_deep,
    "published-sine": _make_published_sine,
    "published-codec": lambda: FaceCodec(encoder=make_published_encoder(), decoder="lcn"),
    "published-world": lambda: WorldModel(
        encoder=make_published_encoder(PUBLISHED_WORLD_STEP_COUNT), predictor="lcn"
    ),
}
