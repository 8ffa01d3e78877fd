"""The base class of the CNN classifier and regressor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from xorcube.base.components import Traits
from xorcube.core.architecture import Architecture, CNNArchitecture
from xorcube.core.layers import Conv, Pool, check_layers
from xorcube.networks.base import BaseNetwork

# There is no pool, which would make the network invariant to reversing a table's columns.
_DEFAULT_LAYERS = (Conv(16), Conv(16))


@dataclass(eq=False, repr=False)
class BaseCNN(BaseNetwork):
    layers: Sequence[Conv | Pool] | None = None

    _TRAITS: ClassVar = Traits(has_dim=True, is_convolutional=True, takes_device_arrays=True)
    _MAX_NDIM: ClassVar = 3
    # For each optimizer: the default learning rate, and the largest head that gets all of it.
    _DEFAULT_RATES: ClassVar[dict[str, tuple[float, int]]]

    def _make_architecture(self, sample_shape: tuple[int, ...], n_outputs: int) -> CNNArchitecture:
        layers = _DEFAULT_LAYERS if self.layers is None else self.layers
        dim = check_layers(layers, self.dim, sample_shape[-1])
        return CNNArchitecture(tuple(layers), dim, math.prod(sample_shape[:-1]), n_outputs)

    def _get_default_learning_rate(self, architecture: Architecture) -> float:
        assert isinstance(architecture, CNNArchitecture)
        # A step changes every weight of the head, so its effect grows with the head's width.
        rate, max_feature_count = self._DEFAULT_RATES[self.optimizer]
        return rate * min(1, max_feature_count / architecture.n_features)
