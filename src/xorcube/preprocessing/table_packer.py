"""The transformer that maps a table's rows to the hypercube."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

from numpy.typing import ArrayLike

from xorcube.backends.interface import DeviceArray
from xorcube.backends.selection import get_array_operations
from xorcube.base.components import Traits
from xorcube.base.estimator import (
    FieldTransformer,
    check_fitted,
    make_rng,
    map_dask_blocks,
    reset_fitted_state,
)
from xorcube.base.targets import validate_sample_weight
from xorcube.base.validation import record_sample_shape, validate_features
from xorcube.core.hypercube import assign_columns_to_vertices, check_dim
from xorcube.core.scaling import ColumnScaler
from xorcube.utils.typing import Array, Doubles, Floats, Seed

# Large, because joining batches costs a copy.
_BATCH_VALUE_COUNT = 1 << 24


@dataclass(eq=False, repr=False)
class TablePacker(FieldTransformer):
    """Standardize a table's columns, and repeat them until they fill a hypercube.

    Each column's scale is estimated with 2% winsorized at each end, and values beyond 3 standard
    deviations grow only logarithmically. The first vertices hold the columns in order, and the
    others hold shuffled copies.

    Parameters
    ----------
    dim : int, default=None
        The hypercube's dimension, from 2 to 20. None only standardizes.
    random_state : int, RandomState or Generator, default=None
        Seeds the shuffle.

    Attributes
    ----------
    columns_ : ndarray of shape (2**dim,)
        The column on each vertex.

    Examples
    --------
    >>> import xorcube as xc
    >>> xc.TablePacker().fit_transform([[1, 500], [3, 700]])
    array([[-1., -1.],
           [ 1.,  1.]], dtype=float32)
    """

    dim: int | None = None
    _: KW_ONLY
    random_state: Seed = None

    _TRAITS: ClassVar = Traits(takes_device_arrays=True)

    @reset_fitted_state
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Estimate each column's mean and standard deviation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training data.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.

        Returns
        -------
        self : TablePacker
            The fitted transformer.
        """
        X = validate_features(self, X, reset=True)
        weights = None if sample_weight is None else validate_sample_weight(sample_weight, len(X))
        self._fit_validated(X, None, weights)
        return self

    @map_dask_blocks
    def transform(self, X: ArrayLike) -> Floats:
        """Map each row to a field.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Input data.

        Returns
        -------
        ndarray of shape (n_samples, 2**dim)
            Float32 fields. With `dim=None` the shape is that of `X`.
        """
        check_fitted(self)
        return self._transform_validated(validate_features(self, X))

    def _fit_validated(self, X: Array, y: Array | None, sample_weight: Doubles | None) -> None:
        record_sample_shape(self, X)
        column_count = X.shape[1]
        self.n_features_out_ = column_count
        if self.dim is not None:
            self.n_features_out_ = 1 << check_dim(self.dim, column_count)
        rng = make_rng(self.random_state)
        self.columns_ = assign_columns_to_vertices(column_count, self.n_features_out_, rng)
        self.scaler_ = ColumnScaler.fit(X, sample_weight)

    def _transform_validated(self, X: DeviceArray) -> DeviceArray:
        arrays = get_array_operations(X)
        if len(self.columns_) == X.shape[1]:  # no column is repeated
            return arrays.scale_columns(X, self.scaler_)

        def pack_rows(rows: DeviceArray) -> DeviceArray:
            return arrays.take_columns(arrays.scale_columns(rows, self.scaler_), self.columns_)

        return arrays.apply_in_batches(pack_rows, X, len(self.columns_), _BATCH_VALUE_COUNT)
