"""Random augmentation of images, and noise on fields."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from xorcube.backends.interface import DeviceArray
from xorcube.backends.numba.warps import ELASTIC_GRID_SIZE, compute_affine_matrices
from xorcube.backends.selection import get_array_operations
from xorcube.base.estimator import check_fitted, defer_on_dask, make_rng, reset_fitted_state
from xorcube.base.validation import record_sample_shape, validate_features
from xorcube.core.images import ImageAugmentation
from xorcube.preprocessing.images.noise import draw_noise
from xorcube.preprocessing.images.pixels import (
    compute_pixel_range,
    estimate_background,
    reshape_to_images,
)
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.out_of_core import apply_in_batches
from xorcube.utils.parameters import check_n_jobs, check_real
from xorcube.utils.typing import Array, Doubles, Seed

_WARP_PARAMETERS = ("rotation", "scale", "shift", "shear", "elastic")
_IMAGE_PARAMETERS = (*_WARP_PARAMETERS, "pixel_noise")
_ALL_PARAMETERS = (*_IMAGE_PARAMETERS, "field_noise")
# Random numbers are drawn for a batch at once, on the CPU, so no device or thread affects them.
_BATCH_VALUE_COUNT = 1 << 20


@dataclass(eq=False, repr=False, kw_only=True)
class Augment(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Apply a random warp and noise to each image.

    Each warp parameter is the half-width of a uniform distribution, and 0 disables it. As a
    model's `augment`, it is drawn again in each epoch. Pixels from outside the image are filled
    with `background_`.

    Parameters
    ----------
    rotation : float, default=0
        The maximum angle in degrees: 12 rotates by -12 to 12.
    scale : float, default=0
        The maximum relative change of size: 0.1 scales by 0.9 to 1.1.
    shift : float, default=0
        The maximum translation along each axis, in pixels. An integer gives integer translations,
        which do not blur.
    shear : float, default=0
        The maximum horizontal displacement of a row, divided by its distance from the center.
    elastic : float, default=0
        The maximum displacement of each point of a 4 by 4 grid along each axis, in pixels. It is
        interpolated smoothly between the points.
    pixel_noise : float, default=0
        The standard deviation of Gaussian noise, for pixels scaled to [-1, 1]. The result is
        clipped to that range.
    field_noise : float, default=0
        The standard deviation of Gaussian noise that is not clipped. A model adds it after packing
        or scaling. It is the only augmentation that applies to a table.
    random_state : int, RandomState or Generator, default=None
        With an integer, each call of `transform` makes the same draw.
    n_jobs : int, default=None
        The number of threads, which does not affect the result. None uses all available cores.

    Attributes
    ----------
    pixel_range_ : tuple of float
        The minimum and maximum of the training images.
    background_ : ndarray of shape (n_channels,)
        The median of the training images' border pixels.

    Examples
    --------
    >>> import xorcube as xc
    >>> from sklearn.datasets import load_digits
    >>> xc.Augment(rotation=12, shift=1).fit_transform(load_digits().images).shape
    (1797, 8, 8)
    """

    rotation: float = 0
    scale: float = 0
    shift: float = 0
    shear: float = 0
    elastic: float = 0
    pixel_noise: float = 0
    field_noise: float = 0
    random_state: Seed = None
    n_jobs: int | None = None

    @reset_fitted_state
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Measure the pixel range and the background.

        Parameters
        ----------
        X : array-like
            Images of shape (n_samples, height, width) or (n_samples, height, width, channels), or
            a table of shape (n_samples, n_features).
        y : array-like, default=None
            Ignored.

        Returns
        -------
        self : Augment
            The fitted transformer.
        """
        self._fit_validated(validate_features(self, X, reset=True, max_ndim=4), None, None)
        return self

    @defer_on_dask(math.inf)  # otherwise each chunk would get the same draw
    def transform(self, X: ArrayLike) -> Array:
        """Draw one augmented copy of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Samples with the shape of those in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, ...)
            The copies, in the units of `X`. The dtype is float32 unless `X` needs float64.
        """
        check_fitted(self)
        X = validate_features(self, X)
        rng = make_rng(self.random_state)
        augmented = self._augment_images(X, rng)
        if augmented is X:
            dtype = np.result_type(X, np.float32)
            augmented = apply_in_batches(lambda batch: batch.astype(dtype), X, X[0].size)
        low, high = self.pixel_range_
        noise_unit = 1.0 if X.ndim == 2 else (high - low) / 2
        return self._add_field_noise(augmented, rng, noise_unit)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = bool(self._list_enabled(_ALL_PARAMETERS))
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit_validated(self, X: Array, y: Array | None, sample_weight: Array | None) -> None:
        for name in _ALL_PARAMETERS:
            check_real(name, getattr(self, name), 0, 1 if name == "scale" else 1e6, "[)")
        check_n_jobs(self.n_jobs)
        record_sample_shape(self, X, max_ndim=4)
        if X.ndim == 2 and (names := self._list_enabled(_IMAGE_PARAMETERS)):
            raise ValueError(
                f"{', '.join(names)} can only be applied to images of shape (n, height, width), "
                f"but X has shape {X.shape}. Reshape X, or use only field_noise."
            )
        self.pixel_range_ = compute_pixel_range(X)
        self.background_ = estimate_background(X)

    def _augment_images(self, X: DeviceArray, rng: np.random.Generator) -> DeviceArray:
        """Apply everything except `field_noise`. If nothing is enabled, return `X` itself."""
        if not self._list_enabled(_IMAGE_PARAMETERS):
            return X
        images = reshape_to_images(X)
        draws = (
            (rows, self._draw_augmentation(images[rows].shape, rng))
            for rows in iter_row_slices(len(X), math.prod(X.shape[1:]), _BATCH_VALUE_COUNT)
        )
        return get_array_operations(X).augment_images(images, draws, self.n_jobs).reshape(X.shape)

    def _add_field_noise(
        self, fields: DeviceArray, rng: np.random.Generator, unit: float = 1.0
    ) -> DeviceArray:
        """Add noise of `field_noise * unit`. It may overwrite `fields`."""
        if not self.field_noise:
            return fields
        draws = (
            (rows, draw_noise(fields[rows].shape, self.field_noise * unit, rng))
            for rows in iter_row_slices(len(fields), math.prod(fields.shape[1:]))
        )
        return get_array_operations(fields).add_noise(fields, draws)

    def _list_enabled(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if getattr(self, name)]

    def _draw_augmentation(
        self, shape: tuple[int, ...], rng: np.random.Generator
    ) -> ImageAugmentation:
        image_count, height, width, channel_count = shape
        matrices = None
        if self._list_enabled(_WARP_PARAMETERS):
            matrices = self._draw_affine_matrices(image_count, height, width, rng)
        displacements = None
        if self.elastic:
            grid_shape = (image_count, 2, ELASTIC_GRID_SIZE, ELASTIC_GRID_SIZE)
            displacements = rng.uniform(-self.elastic, self.elastic, grid_shape)
        noise = None
        if self.pixel_noise:
            low, high = self.pixel_range_
            std = self.pixel_noise * (high - low) / 2
            noise = draw_noise((image_count, channel_count, height, width), std, rng)
        return ImageAugmentation(
            self.background_, self.pixel_range_, matrices, displacements, noise
        )

    def _draw_affine_matrices(
        self, count: int, height: int, width: int, rng: np.random.Generator
    ) -> Doubles:
        """Return the inverses of scale, shear, rotation and then shift, as (count, 2, 3)."""
        uniforms = rng.random((3, count))
        shift: Array
        if self.shift % 1:
            shift = rng.uniform(-self.shift, self.shift, (count, 2))
        else:
            shift = rng.integers(-int(self.shift), int(self.shift), (count, 2), endpoint=True)
        limits = float(self.rotation), float(self.scale), float(self.shear)
        return compute_affine_matrices(uniforms, limits, shift, (height, width))
