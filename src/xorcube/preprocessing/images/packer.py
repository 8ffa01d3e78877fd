"""The transformer that maps images to fields on the hypercube."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar, Self

from numpy.typing import ArrayLike

from xorcube.backends.interface import DeviceArray
from xorcube.backends.selection import get_array_operations
from xorcube.base.components import Traits
from xorcube.base.estimator import (
    FieldTransformer,
    check_fitted,
    map_dask_blocks,
    reset_fitted_state,
)
from xorcube.base.validation import record_sample_shape, validate_features
from xorcube.core.images import ImagePacking
from xorcube.preprocessing.images.layouts import (
    LAYOUTS,
    compute_pixel_addresses,
    compute_resized_side,
    resolve_layout_dim,
)
from xorcube.preprocessing.images.pixels import compute_pixel_range, reshape_to_images
from xorcube.preprocessing.images.resize import compute_gradient_magnitude, resize_planes
from xorcube.utils.parameters import check_choice, check_n_jobs, check_real
from xorcube.utils.typing import Array, Floats


@dataclass(eq=False, repr=False)
class ImagePacker(FieldTransformer):
    """Convert images to fields: scale the pixels to [-1, 1], and assign them to vertices.

    A flat sample is a square image if its length is a perfect square, and otherwise has height 1.

    Parameters
    ----------
    dim : int, default=None
        The hypercube's dimension, from 2 to 20. None is the smallest that holds the layout.
    layout : str, default="gray"
        The assignment of pixels to vertices:

        - "gray": row and column each in Gray code, so that adjacent pixels are on adjacent
          vertices.
        - "patches": a grid of overlapping patches in Gray code, with a channel for each pixel of a
          patch. With `dim=None`, the stride is at most 4 pixels.
        - "rows": row-major order.
        - "rows_center": row-major order, followed by the largest centered crop that fits.
        - "resize": a bilinear resize to the largest square that fits, in row-major order.
        - "resize_gradient": the resized image in half of the hypercube, and its gradient's
          magnitude in the other half, scaled to [-1, 1] for each image.
    padding : float, default=-1
        The value of the unused vertices.
    n_jobs : int, default=None
        The number of threads, which does not affect the result. None uses all available cores.

    Attributes
    ----------
    dim_ : int
        The dimension used.
    pixel_range_ : tuple of float
        The minimum and maximum of the training images, which are scaled to -1 and 1.
    addresses_ : ndarray of shape (2**dim_,) or (n_patch_pixels, 2**dim_)
        The row-major index of each vertex's pixel after any resizing, or -1 for padding.

    Examples
    --------
    >>> import xorcube as xc
    >>> xc.ImagePacker(dim=3, layout="rows").fit_transform([[[0, 255], [51, 0]]])
    array([[-1. ,  1. , -0.6, -1. , -1. , -1. , -1. , -1. ]], dtype=float32)
    """

    dim: int | None = None
    layout: str = "gray"
    _: KW_ONLY
    padding: float = -1
    n_jobs: int | None = None

    _TRAITS: ClassVar = Traits(takes_device_arrays=True)

    @reset_fitted_state
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Compute the layout, and measure the pixel range.

        Parameters
        ----------
        X : array-like
            Images of shape (n_samples, height, width), (n_samples, height, width, channels) or
            (n_samples, n_pixels).
        y : array-like, default=None
            Ignored.

        Returns
        -------
        self : ImagePacker
            The fitted transformer.
        """
        self._fit_validated(validate_features(self, X, reset=True, max_ndim=4), None, None)
        return self

    @map_dask_blocks
    def transform(self, X: ArrayLike) -> Floats:
        """Convert images to fields.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            Images with the shape of those in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, 2**dim_) or (n_samples, n_channels, 2**dim_)
            The fields in float32, with a channel axis if there are several channels.
        """
        check_fitted(self)
        return self._transform_validated(validate_features(self, X))

    def _fit_validated(self, X: Array, y: Array | None, sample_weight: Array | None) -> None:
        check_n_jobs(self.n_jobs)
        check_choice("layout", self.layout, LAYOUTS)
        self.layout_ = self.layout
        self.padding_ = check_real("padding", self.padding, -1e6, 1e6)
        record_sample_shape(self, X, max_ndim=4)
        _, height, width, channel_count = reshape_to_images(X[:1]).shape
        self.dim_ = resolve_layout_dim(self.dim, self.layout, height, width)
        self.addresses_ = compute_pixel_addresses(self.layout, height, width, self.dim_)
        self.pixel_range_ = compute_pixel_range(X[:])
        self.n_features_out_ = channel_count * self.addresses_.size

    def _transform_validated(self, X: DeviceArray) -> DeviceArray:
        side = compute_resized_side(self.layout_, self.dim_)
        resize = partial(self._resize_planes, side) if side else None
        packing = ImagePacking(self.pixel_range_, self.addresses_, self.padding_, resize)
        fields = get_array_operations(X).pack_images(reshape_to_images(X), packing, self.n_jobs)
        fields = fields.reshape(len(X), -1, 1 << self.dim_)
        return fields[:, 0] if fields.shape[1] == 1 else fields

    def _resize_planes(self, side: int, planes: Floats) -> list[Floats]:
        resized = resize_planes(planes, side)
        if self.layout_ == "resize_gradient":
            return [resized, compute_gradient_magnitude(resized)]
        return [resized]
