"""The transformer that converts fields back to images."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from xorcube.base.estimator import check_fitted, reset_fitted_state
from xorcube.base.validation import validate_features
from xorcube.preprocessing.images.layouts import (
    PADDING_ADDRESS,
    compute_pixel_addresses,
    resolve_layout_dim,
)
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.typing import Floats


class ImageUnpacker(TransformerMixin, BaseEstimator):
    """Invert the layout "rows_center", for flattened fields of images of `shape`.

    A pixel is the mean of the vertices that hold it, clipped to the packer's range of -1 to 1.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    @reset_fitted_state
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        validate_features(self, X, reset=True)
        height, width = self.shape[:2]
        dim = resolve_layout_dim(None, "rows_center", height, width)
        addresses = compute_pixel_addresses("rows_center", height, width, dim)
        vertices = np.flatnonzero(addresses != PADDING_ADDRESS)
        pixels = addresses[vertices]
        weights = (1 / np.bincount(pixels)[pixels]).astype(np.float32)
        matrix_shape = (1 << dim, height * width)
        self.averaging_matrix_ = sparse.csr_array((weights, (vertices, pixels)), matrix_shape)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_fitted(self)
        fields = validate_features(self, X)
        vertex_count, pixel_count = self.averaging_matrix_.shape
        channel_count = fields.shape[1] // vertex_count
        images = np.empty((len(fields), pixel_count, channel_count), np.float32)
        for rows in iter_row_slices(*fields.shape):
            planes = fields[rows].reshape(-1, vertex_count) @ self.averaging_matrix_
            images[rows] = planes.clip(-1, 1).reshape(-1, channel_count, pixel_count).swapaxes(1, 2)
        return images.reshape(-1, *self.shape)
