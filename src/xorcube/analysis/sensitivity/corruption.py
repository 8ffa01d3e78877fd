"""Corruptions of the sensitivity study's training set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from sklearn.base import clone

from xorcube.models.recipes import compute_distance_scale, make_published_augment
from xorcube.preprocessing.images.augment import Augment
from xorcube.utils.parameters import check_real
from xorcube.utils.typing import Array


@dataclass(frozen=True)
class LabelNoise:
    """Corruption for `sensitivity_study` that replaces training labels with wrong ones.

    Parameters
    ----------
    fraction : float, default=0.2
        Fraction of the training samples, from 0 to 1, whose label is replaced by another class.
        The samples and the classes are chosen uniformly at random.
    """

    fraction: float = 0.2

    def __post_init__(self) -> None:
        check_real("fraction", self.fraction, 0, 1)

    def corrupt_labels(self, y: Array, rng: np.random.Generator) -> Array:
        """Return a corrupted copy of the labels.

        Parameters
        ----------
        y : ndarray of shape (n_samples,)
            Class labels.
        rng : numpy.random.Generator
            Generator that selects the samples and their new classes.

        Returns
        -------
        ndarray of shape (n_samples,)
            `y`, with `fraction` of its labels replaced.
        """
        classes, codes = np.unique(y, return_inverse=True)
        corrupted_indices = rng.permutation(len(y))[: round(self.fraction * len(y))]
        codes[corrupted_indices] += rng.integers(1, len(classes), len(corrupted_indices))
        return classes[codes % len(classes)]


Corruption = Augment | LabelNoise


def check_corruptions(
    corrupt: Corruption | Sequence[Corruption] | None, X: Array
) -> list[Corruption]:
    """Validate the `corrupt` parameter of `sensitivity_study`, and return it as a list."""
    if corrupt is None:
        corrupt = _make_default_corruption(X)
    is_sequence = isinstance(corrupt, list | tuple)
    corruptions = cast(list[Corruption], corrupt if is_sequence else [corrupt])
    for corruption in corruptions:
        if isinstance(corruption, Augment):
            clone(corruption).fit(X[:1])  # validates its parameters before any arm is trained
        elif not isinstance(corruption, LabelNoise):
            raise ValueError(
                f"corrupt must be an Augment, a LabelNoise or a list of them, not {corruption!r}."
            )
    return list(corruptions)


def _make_default_corruption(X: Array) -> Augment:
    if X.ndim == 2:
        return Augment(field_noise=0.5)
    augment = make_published_augment()
    return augment.set_params(shift=augment.shift * compute_distance_scale(*X.shape[1:3]))
