"""The protocols through which an echo state network uses more of a readout than fit and predict."""

from typing import Protocol

from sklearn.base import BaseEstimator

from xorcube.base.components import get_traits
from xorcube.core.moments import Moments
from xorcube.core.network import ScaledNetwork
from xorcube.core.streams import LinearWeights
from xorcube.linear.fitting import RidgeConfig
from xorcube.linear.statistics import RunningSums
from xorcube.utils.typing import Doubles, Floats

_DEFAULT_SEARCH_CONFIG = RidgeConfig(alpha=None, standardize=False)


class LinearReadout(Protocol):
    """A readout with the trait `is_linear`, which is solved from sums without storing states."""

    alpha_: float

    def _make_config(self) -> RidgeConfig: ...

    def _fit_sums(
        self, sums: RunningSums, alpha: float, is_univariate: bool, is_incremental: bool
    ) -> None: ...

    def _get_moments(self) -> Moments | None:
        """Return the moments of the training data, if the readout has kept them."""

    def _get_fused_weights(self) -> LinearWeights: ...


class OnlineNetworkReadout(Protocol):
    """A readout with the trait `is_fusable` that is trained by gradient descent."""

    batch_size: int

    def _learn_online(self, X: Floats, y: Doubles) -> None: ...

    def _get_fused_weights(self) -> ScaledNetwork: ...


def as_linear_readout(readout: BaseEstimator) -> LinearReadout | None:
    return readout if get_traits(readout).is_linear else None


def select_search_config(readout: BaseEstimator) -> RidgeConfig:
    """Return the ridge that evaluates candidates. A given alpha would suit only one reservoir."""
    linear = as_linear_readout(readout)
    if linear and (config := linear._make_config()).alpha is None:
        return config
    return _DEFAULT_SEARCH_CONFIG
