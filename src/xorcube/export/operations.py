"""The inference operations, as plain data. Each maps a batch of samples to another.

Their arrays may be shared with the model, and must not be written to.
"""

from dataclasses import dataclass

from xorcube.core.episodes import EpisodeParameters
from xorcube.core.network import Network
from xorcube.core.scaling import ColumnScaler
from xorcube.utils.typing import Doubles, Floats, Ints


@dataclass(frozen=True, eq=False)
class CheckShape:
    """Return the input, if each sample has `sample_shape`."""

    sample_shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Flatten:
    """Reshape to (n, -1)."""


@dataclass(frozen=True, eq=False)
class Standardize:
    """Apply `scaler`, in float64."""

    scaler: ColumnScaler


@dataclass(frozen=True, eq=False)
class Gather:
    """Index each flattened sample by `indices`, which give it its new shape. Index -1 gives 0."""

    indices: Ints


@dataclass(frozen=True, eq=False)
class PackImages:
    """Map images to fields of shape (n, 2**dim), or (n, channels, 2**dim) for several channels.

    Each channel is scaled from `pixel_range` to [-1, 1], resized as `left @ plane @ right.T`, and
    flattened. With `has_gradient`, its gradient magnitude is appended. `addresses` index the
    result, and address -1 gives `padding`.
    """

    image_shape: tuple[int, ...]  # (height, width, channels)
    pixel_range: tuple[float, float]
    resize_matrices: tuple[Floats, Floats] | None  # left and right
    has_gradient: bool
    addresses: Ints
    padding: float


@dataclass(frozen=True, eq=False)
class RunEpisodes:
    """Run a frozen reservoir's episode on each field."""

    parameters: EpisodeParameters


@dataclass(frozen=True, eq=False)
class RunNetwork:
    """Compute the scores of a CNN or an LCN. Trainable."""

    network: Network


@dataclass(frozen=True, eq=False)
class Linear:
    """Compute `x @ coefficients.T + intercepts` in float64. Trainable."""

    coefficients: Doubles  # (n_outputs, n_features), or (n_features,) for a 1-D result
    intercepts: Doubles


@dataclass(frozen=True, eq=False)
class Rescale:
    """Compute `x * factor + offset` in float64, and reshape each sample to `output_shape`."""

    factor: Doubles
    offset: Doubles
    output_shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Extrapolate:
    """Compute `clip(predict(clip(x))) + (scaler(x) - scaler(clip(x))) @ slope`.

    `predict` applies `operations`. Its input is clipped to the feature range, and its output to
    the prediction range.
    """

    operations: "list[Operation]"
    feature_min: Doubles
    feature_max: Doubles
    scaler: ColumnScaler
    slope: Doubles  # (n_features, n_targets)
    prediction_min: Doubles
    prediction_max: Doubles


type TrainableOperation = RunNetwork | Linear
type Operation = (
    CheckShape
    | Flatten
    | Standardize
    | Gather
    | PackImages
    | RunEpisodes
    | RunNetwork
    | Linear
    | Rescale
    | Extrapolate
)
