"""The frozen parameters of a reservoir that runs one episode for each sample."""

from dataclasses import dataclass
from typing import NamedTuple

from xorcube.utils.typing import Floats


class EpisodeWeights(NamedTuple):
    """The frozen arrays, as the equation of `ReservoirEncoder` indexes them."""

    recurrent: Floats  # (age, axis, vertex)
    input: Floats  # (axis, vertex)
    bias: Floats  # (vertex,)
    start: Floats  # (age, vertex)


@dataclass(frozen=True, eq=False)
class EpisodeParameters:
    weights: EpisodeWeights
    leak_rate: float
    n_steps: int
    n_slices: int

    @property
    def depth(self) -> int:
        return self.weights.recurrent.shape[0]

    @property
    def dim(self) -> int:
        return self.weights.recurrent.shape[1]
