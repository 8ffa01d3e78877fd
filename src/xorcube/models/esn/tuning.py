"""The reservoir parameters that a search evaluates on a small hypercube."""

import math
from dataclasses import dataclass

from xorcube.base.search import Move
from xorcube.reservoir.stream_reservoir import StreamReservoir

MAX_TRIAL_STEP_COUNT = 3000


@dataclass(frozen=True, kw_only=True)
class ReservoirCandidate:
    history_depth: int = 1
    spectral_radius: float = 0.9
    leak_rate: float = 1.0
    input_gain: float = 0.5  # `input_scaling` for one channel
    bias_scaling: float = 1.0

    def build_reservoir(self, dim: int, n_channels: int) -> StreamReservoir:
        return StreamReservoir(
            dim,
            history_depth=self.history_depth,
            spectral_radius=self.spectral_radius,
            leak_rate=self.leak_rate,
            input_scaling=float(f"{self.input_gain / math.sqrt(n_channels):.2g}"),
            bias_scaling=self.bias_scaling,
        )


RESERVOIR_MOVES: list[list[Move]] = [
    [
        {"history_depth": 1, "spectral_radius": 0.3},
        {"history_depth": 4, "spectral_radius": 0.9},
        {"history_depth": 16, "spectral_radius": 0.9},
        {"history_depth": 48, "spectral_radius": 0.95},
    ],
    [
        {"input_gain": 0.02},
        {"input_gain": 0.1},
        {"input_gain": 0.5},
        {"input_gain": 1.5, "bias_scaling": 2.0},
    ],
    [{"leak_rate": 0.5}, {"leak_rate": 0.15}],
]


def compute_log_error(relative_squared_error: float) -> float:
    """Return the search's loss. Errors below float32's resolution count as equal."""
    return math.log(relative_squared_error + 1e-14) / 2


def select_trial_dim(step_count: int) -> int:
    return 7 if step_count < 1000 else 8


def select_final_dim(step_count: int) -> int:
    if step_count < 1000:
        return 8
    return 9 if step_count < 2500 else 10
