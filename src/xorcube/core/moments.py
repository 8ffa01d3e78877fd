"""Weighted samples, and their first and second moments."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from xorcube.utils.typing import Array


class WeightedSamples(NamedTuple):
    X: Array  # (n_samples, n_features)
    Y: Array  # (n_samples, n_targets)
    weights: Array

    def select_rows(self, index: Array | slice) -> "WeightedSamples":
        return WeightedSamples(self.X[index], self.Y[index], self.weights[index])

    def append_rows(self, other: "WeightedSamples") -> "WeightedSamples":
        return WeightedSamples(*map(np.concatenate, zip(self, other, strict=True)))

    def center_and_weight(self) -> tuple[Array, Array, Array, Array]:
        """Return X and Y, centered and scaled by the weights' square roots, and their means."""
        fractions = self.weights / self.weights.sum()
        roots = np.sqrt(self.weights)[:, None]
        # Subtracting a sample first makes a constant column exactly zero.
        X = self.X - self.X[0].astype(np.float64)
        shift = fractions @ X
        y_mean = fractions @ self.Y
        X -= shift
        X *= roots
        return X, (self.Y - y_mean) * roots, self.X[0] + shift, y_mean


@dataclass(frozen=True)
class Moments:
    """Weighted sums of products about the means, in float64."""

    weight: float
    x_mean: Array
    y_mean: Array
    gram: Array
    cross: Array

    @classmethod
    def from_samples(cls, samples: WeightedSamples) -> Self:
        X, Y, x_mean, y_mean = samples.center_and_weight()
        return cls(samples.weights.sum(), x_mean, y_mean, X.T @ X, X.T @ Y)

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        fraction = other.weight / weight
        x_shift = other.x_mean - self.x_mean
        y_shift = other.y_mean - self.y_mean
        weighted_shift = self.weight * fraction * x_shift[:, None]
        gram = weighted_shift * x_shift
        gram += self.gram
        gram += other.gram
        return Moments(
            weight,
            self.x_mean + fraction * x_shift,
            self.y_mean + fraction * y_shift,
            gram,
            weighted_shift * y_shift + self.cross + other.cross,
        )
