"""Reconstruction error of a codec at each compression ratio, compared with PCA."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA

from xorcube.analysis.report import Report
from xorcube.base.estimator import make_rng
from xorcube.base.meta_estimator import clone_sub_estimator
from xorcube.base.validation import check_finite_array
from xorcube.core.hypercube import check_dim
from xorcube.datasets.generators import make_two_sines
from xorcube.models.codec.codec import FaceCodec
from xorcube.preprocessing.duplicates import find_duplicate_groups
from xorcube.preprocessing.splitting import split_blocks
from xorcube.utils.display import align_columns
from xorcube.utils.parameters import check_integer
from xorcube.utils.progress import open_progress_bar
from xorcube.utils.threads import run_interruptible
from xorcube.utils.typing import Array, Doubles, Seed

_N_EXAMPLES = 3
_MIN_SAMPLES = 8
_MAX_DEFAULT_K = 9


class CompressionRow(TypedDict):
    """The errors for one `k`. The keys are part of the JSON format."""

    k: int
    ratio: float
    train: float
    validation: float
    test: float
    share: float
    pca: float


class _Splits(NamedTuple):
    train: Array
    validation: Array
    test: Array


@dataclass(frozen=True)
class CompressionResult(Report[CompressionRow]):
    """Reconstruction errors measured by `compression_curve`.

    Print it for a table, or pass it to `plot_compression` for a figure. If the codec standardizes
    each column, the errors, `examples` and `restored` are in standardized units.

    Attributes
    ----------
    rows : list of dict
        One dict per `k`, in descending order. "k" and "ratio" give the code size. "train",
        "validation" and "test" are mean squared errors. "share" is the test error divided by that
        of predicting the training mean. "pca" is the test error of PCA with `2**k` components.
    settings : dict
        The three sample counts ("rows"), the number of values per sample ("width"), and the
        codec's "scaling", "decoder" and "encoder".
    examples : ndarray of shape (n_examples, ...)
        Up to three test samples.
    restored : dict of int to ndarray of shape (n_examples, ...)
        The reconstructions of `examples` for each `k`.
    """

    examples: Array
    restored: dict[int, Array]

    def __str__(self) -> str:
        table = [
            ["k", "code", "ratio", "train", "validation", "test", "share of power", "PCA test"]
        ]
        for row in self.rows:
            sizes = [str(row["k"]), str(1 << row["k"]), f"{row['ratio']:.4g}x"]
            errors = (row["train"], row["validation"], row["test"], row["share"], row["pca"])
            table.append([*sizes, *(f"{error:.2e}" for error in errors)])
        counts = " / ".join(f"{count:,}" for count in cast(list[int], self.settings["rows"]))
        heading = [f"Mean squared error on {counts} rows of {self.settings['width']:,} values"]
        if self.settings["scaling"] == "columns":
            heading.append("The columns are in mixed units, so each is standardized.")
        return "\n".join([*heading, "", align_columns(table, n_left_aligned=0)])


def compression_curve(
    X: ArrayLike | None = None,
    codec: FaceCodec | None = None,
    *,
    ks: Sequence[int] | int | None = None,
    random_state: Seed = None,
    verbose: bool = False,
) -> CompressionResult:
    """Measure the reconstruction error of a codec and of PCA at each code size.

    The samples are split into contiguous blocks: half for training, a quarter for validation and
    a quarter for testing. The codec sees only the training set, so use the validation error to
    select `k`.

    Parameters
    ----------
    X : array-like of shape (n_samples, ...), default=None
        Table rows or images, of which at least 8 must be distinct. None generates 2,048 fields
        of the two-sine task.
    codec : FaceCodec, default=None
        The codec to measure. It is cloned, and its `k` is ignored. None means `FaceCodec()`.
    ks : int or sequence of int, default=None
        The face dimensions to measure. A code has `2**k` values. None means every `k` below the
        cube's dimension, up to 9.
    random_state : int, RandomState or Generator, default=None
        Seed of the split, of the generated data, and of the codec if its `random_state` is None.
    verbose : bool, default=False
        Whether to show progress on standard error.

    Returns
    -------
    CompressionResult
        The errors for each `k`, and example reconstructions.

    See Also
    --------
    plot_compression : Plot the result.

    Examples
    --------
    >>> import xorcube as xc
    >>> fields = xc.datasets.make_two_sines(200, dim=6, random_state=0)
    >>> result = xc.compression_curve(fields, xc.FaceCodec(decoder="linear"))
    >>> [row["ratio"] for row in result.rows]
    [2.0, 4.0, 8.0, 16.0, 32.0]
    """
    rng = make_rng(random_state)
    if not isinstance(codec, FaceCodec | None):
        raise ValueError(f"codec must be a FaceCodec or None, not {codec!r}.")
    codec = clone_sub_estimator(codec or FaceCodec(), rng, verbose=verbose)
    samples = make_two_sines(random_state=rng) if X is None else check_finite_array(X, "X")
    splits = _split_samples(samples.reshape(len(samples), -1), rng)
    dim = check_dim(getattr(codec.encoder, "dim", None) or codec.dim, splits.train.shape[1])
    ks = _check_ks(ks, dim)

    largest_k, *smaller_ks = ks
    codec.set_params(k=largest_k).fit(splits.train)
    with open_progress_bar(len(smaller_ks), verbose and len(smaller_ks) > 0) as update_progress:
        for n_completed, k in enumerate(smaller_ks, 1):
            codec.fit_decoder(splits.train, k)
            update_progress(n_completed, "smaller faces trained")
    return _evaluate_codec(codec, ks, splits, samples.shape[1:])


def _check_ks(ks: Sequence[int] | int | None, dim: int) -> list[int]:
    """Return the distinct face dimensions in descending order."""
    values = range(1, min(dim, _MAX_DEFAULT_K + 1)) if ks is None else np.ravel(ks).tolist()
    if not values:
        raise ValueError(f"ks must contain at least one integer from 1 to {dim - 1}, not {ks!r}.")
    return sorted({check_integer("k", k, 1, dim - 1) for k in values}, reverse=True)


def _split_samples(samples: Array, rng: np.random.Generator) -> _Splits:
    requirement = f"at least {_MIN_SAMPLES} are required for the training, validation and test sets"
    if len(samples) < _MIN_SAMPLES:
        raise ValueError(f"There are {len(samples)} rows in X, but {requirement}.")
    groups = find_duplicate_groups(samples)
    n_distinct = len(np.unique(groups))
    if n_distinct < _MIN_SAMPLES:
        raise ValueError(f"The number of distinct rows in X is {n_distinct}, but {requirement}.")
    train, remainder = split_blocks(groups, 0.5, rng)
    validation, test = split_blocks(groups[remainder], 0.5, rng)
    if not np.ptp(samples[train].astype(np.float64), axis=0).any():
        raise ValueError(f"X must vary, but all {len(train):,} training rows are the same.")
    return _Splits(samples[train], samples[remainder[validation]], samples[remainder[test]])


def _evaluate_codec(
    codec: FaceCodec, ks: list[int], splits: _Splits, sample_shape: tuple[int, ...]
) -> CompressionResult:
    codes = _Splits(*(codec.transform(samples) for samples in splits))
    targets = _Splits(*(_convert_to_error_units(codec, samples) for samples in splits))
    pca = PCA(min(1 << ks[0], *targets.train.shape), svd_solver="full")
    run_interruptible(lambda: pca.fit(targets.train))
    centered_test = targets.test - pca.mean_
    baseline_error = _compute_mean_square(centered_test) or 1.0
    n_test, n_features = centered_test.shape
    example_indices = np.linspace(0, n_test - 1, min(_N_EXAMPLES, n_test)).astype(int)

    def reconstruct_samples(split_codes: Array, k: int) -> Doubles:
        return _convert_to_error_units(codec, codec.inverse_transform(split_codes[:, : 1 << k]))

    rows = []
    restored = {}
    for k in ks:
        train_error = _compute_mean_square(reconstruct_samples(codes.train, k) - targets.train)
        validation_error = _compute_mean_square(
            reconstruct_samples(codes.validation, k) - targets.validation
        )
        test_reconstructions = reconstruct_samples(codes.test, k)
        test_error = _compute_mean_square(test_reconstructions - targets.test)
        restored[k] = test_reconstructions[example_indices].reshape(-1, *sample_shape)
        components = pca.components_[: 1 << k]
        rows.append(
            CompressionRow(
                k=k,
                ratio=n_features / (1 << k),
                train=train_error,
                validation=validation_error,
                test=test_error,
                share=test_error / baseline_error,
                pca=_compute_mean_square(centered_test - centered_test @ components.T @ components),
            )
        )
    encoder_params = codec.encoder_.get_params()
    encoder_params.pop("n_jobs", None)
    settings: dict[str, object] = {
        "rows": [len(samples) for samples in splits],
        "width": n_features,
        "scaling": codec.scaling_,
        "decoder": "default" if codec.decoder is None else str(codec.decoder),
        "encoder": encoder_params,
    }
    examples = targets.test[example_indices].reshape(-1, *sample_shape)
    return CompressionResult(rows, settings, examples, restored)


def _convert_to_error_units(codec: FaceCodec, samples: Array) -> Doubles:
    """Return `samples` as float64, standardized if the codec scales each column."""
    if codec.scaling_ == "columns":
        samples = codec.scaler_(samples)
    return np.asarray(samples, np.float64)


def _compute_mean_square(values: Array) -> float:
    return float(np.mean(np.square(values)))
