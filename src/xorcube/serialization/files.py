"""Save and load model files."""

from pathlib import Path
from typing import Any

from xorcube.base.estimator import check_fitted
from xorcube.serialization.hcnw import is_hcnw, read_hcnw
from xorcube.serialization.registry import Registry
from xorcube.storage.container import FileContents, read_file, wrap_decode_errors, write_file
from xorcube.storage.tree import decode_tree, encode_tree
from xorcube.utils.typing import AnyPath

CONTENT_TYPE = "model"


def save(model: object, path: AnyPath, *, with_rows: bool = False) -> None:
    """Write a fitted estimator, or a live stream with its state, to one safetensors file.

    The file contains all weights, including the frozen ones, and no code. An existing file is
    replaced atomically, so a crash or a full disk leaves it intact.

    Parameters
    ----------
    model : estimator or stream
        The object to store. A component from another library raises an error: use pickle for such
        a model.
    path : str or path-like
        The output file.
    with_rows : bool, default=False
        Whether to store the training samples that a `RidgeReadout` keeps, on which its
        `partial_fit` selects a penalty. Prediction does not need them.

    See Also
    --------
    load : Read the file.

    Examples
    --------
    >>> import tempfile, xorcube as xc
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     xc.save(xc.CubeClassifier().fit(X, y), f"{directory}/wine.xcube")
    ...     xc.load(f"{directory}/wine.xcube").predict(X[:2])
    array([0, 0])
    """
    if isinstance(model, str | Path):
        raise ValueError(f"The model comes first in save(model, path), but model is {model!r}.")
    contents = FileContents(CONTENT_TYPE, *encode_tree(model, Registry(with_rows=with_rows)))
    if hasattr(model, "fit"):
        check_fitted(model)
    elif not hasattr(model, "step"):
        raise ValueError(
            f"model must be an estimator or a live stream, not {type(model).__name__}."
        )
    write_file(Path(path).expanduser(), contents)


def load(path: AnyPath) -> Any:
    """Read a model or a live stream, without running any code from the file.

    Parameters
    ----------
    path : str or path-like
        A file from `save`, or an `.hcnw` file with its `.arch.json` in the same directory.

    Returns
    -------
    estimator or stream
        The stored object. An `.hcnw` file gives a `CNNClassifier` or a `CNNRegressor`.

    Raises
    ------
    ModelFileError
        If the file is corrupt, has another format, or is from a later version. This is a subclass
        of `ValueError`.

    See Also
    --------
    save : Write the file.
    """
    path = Path(path).expanduser()
    if is_hcnw(path):
        return read_hcnw(path)
    return decode_contents(path, read_file(path, CONTENT_TYPE))


def decode_contents(path: Path, contents: FileContents) -> Any:
    with wrap_decode_errors(path):
        return decode_tree(contents.tree, contents.tensors, Registry(contents.version))
