"""Compress the rows of a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from xorcube.io.archives import Archive, read_archive_input
from xorcube.io.model_signature import ModelSignature
from xorcube.io.options import ReadOptions
from xorcube.models.codec.codec import FaceCodec

# With fewer values than this, decoder networks would take about as much space as the codes.
_MIN_VALUES_FOR_NETWORKS = 2_000_000


class CompressionSummary(NamedTuple):
    row_count: int
    value_count: int  # in a row
    code_size: int
    errors: dict[str, float]
    input_byte_count: int
    output_byte_count: int


def compress_file(
    path: Path,
    output_path: Path,
    options: ReadOptions,
    *,
    exact: Sequence[str] = (),
    codec: FaceCodec | None = None,
    k: int | None = None,
    use_networks: bool | None = None,
    seed: int = 0,
    device: str | None = None,
    verbose: bool = False,
) -> CompressionSummary:
    """Write an archive with a fitted `codec` or a new one. Columns in `exact` are lossless."""
    coded_names = list(getattr(codec, "feature_names_in_", []))
    X, metadata = read_archive_input(path, options, exact, coded_names)
    if codec is None:
        if use_networks is None:
            use_networks = X.size >= _MIN_VALUES_FOR_NETWORKS
        codec = FaceCodec(k, decoder=None if use_networks else "linear", random_state=seed)
        codec.set_params(n_jobs=options.n_jobs, device=device, verbose=verbose).fit(X)
    codes = codec.transform(ModelSignature.from_model(codec).add_feature_names(X))
    archive = Archive(codec, codes, metadata)
    archive.save(output_path)
    return CompressionSummary(
        len(X),
        X[0].size,
        codes.shape[1],
        archive.compute_errors(X),
        sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()),
        output_path.stat().st_size,
    )
