"""Convert a fitted model to a module, and back."""

import copy

import torch
from sklearn.base import BaseEstimator
from torch import Tensor, nn

from xorcube.export.registry import export_model, load_trained_weights
from xorcube.torch.base import TrainableModule
from xorcube.torch.inference import lower_operations
from xorcube.torch.reservoir import Reservoir


def to_module(model: BaseEstimator) -> nn.Sequential:
    """Convert a fitted model to a module, with a copy of its scaling, packing and weights.

    Only the readout has parameters. Unlike `predict`, the module does not average over the known
    categories where a table has an unknown one.

    Parameters
    ----------
    model : estimator
        A fitted `CubeClassifier`, `CubeRegressor`, `CNNClassifier`, `CNNRegressor`,
        `LCNRegressor`, `RidgeReadout`, `ReservoirEncoder`, `TablePacker` or `ImagePacker`.

    Returns
    -------
    torch.nn.Sequential
        A module that takes a tensor of numeric samples, in the shape that `model` takes. For a
        classifier it returns a logit for each of `classes_`, whose softmax is `predict_proba`. For
        a regressor it returns `predict`, and for a transformer `transform`.

    See Also
    --------
    from_module : Copy the module's trained weights back.

    Examples
    --------
    >>> import numpy as np
    >>> import xorcube as xc
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = xc.CubeClassifier().fit(X, y)
    >>> probabilities = to_module(model)(torch.tensor(X)).softmax(1)
    >>> np.allclose(probabilities.detach(), model.predict_proba(X), atol=1e-3)
    True
    """
    return lower_operations(export_model(model))


def from_module[Model](module: nn.Module, model: Model) -> Model:
    """Return a copy of a fitted model with the weights of a module.

    The copy has no optimizer state and no ridge sums, since those describe the previous weights.

    Parameters
    ----------
    module : torch.nn.Module
        The result of `to_module(model)`. It may have been trained, moved, compiled or wrapped in
        `DistributedDataParallel`.
    model : estimator
        The fitted model, which is not changed.

    Returns
    -------
    estimator
        A copy of `model` whose readout has the parameters of `module`.

    Raises
    ------
    ValueError
        If the layers or buffers of `module` differ from those of `to_module(model)`, or its
        parameters are not finite.
    """
    if not _has_same_frozen_state(module, to_module(model)):
        raise ValueError(
            "The layers or buffers of module differ from those of to_module(model). Only the "
            "readout's parameters may change."
        )
    for name, parameter in module.named_parameters():
        if not parameter.isfinite().all():
            raise ValueError(f"The parameter {name!r} of module is not finite: training diverged.")
    result = copy.deepcopy(model)
    for submodule in _list_trainable_modules(module):
        load_trained_weights(result, submodule._export_operation())
    return result


def _has_same_frozen_state(module: nn.Module, expected: nn.Module) -> bool:
    if _describe_structure(module) != _describe_structure(expected):
        return False
    return all(map(_is_equal_after_cast, module.buffers(), expected.buffers()))


def _describe_structure(module: nn.Module) -> list[object]:
    return [
        [tensor.shape for tensor in (*module.parameters(), *module.buffers())],
        [submodule._describe_layers() for submodule in _list_trainable_modules(module)],
        [repr(submodule) for submodule in module.modules() if isinstance(submodule, Reservoir)],
    ]


def _list_trainable_modules(module: nn.Module) -> list[TrainableModule]:
    return [submodule for submodule in module.modules() if isinstance(submodule, TrainableModule)]


def _is_equal_after_cast(actual: Tensor, expected: Tensor) -> bool:
    """Allow for the rounding of a call such as `module.float()`."""
    actual = actual.to(expected.device)
    if torch.equal(actual, expected.to(actual.dtype)):
        return True
    return torch.equal(actual.float(), expected.float())
