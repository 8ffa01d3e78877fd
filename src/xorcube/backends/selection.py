"""The back end for each value of `device`."""

import functools
import os
import re
from importlib.util import find_spec

import numpy as np

from xorcube.backends.interface import ArrayOperations, Backend, DeviceArray
from xorcube.backends.numba.backend import NUMBA_BACKEND
from xorcube.utils.lazy_array import LazyArray

_HOST_ARRAY_TYPES = (np.ndarray, LazyArray)


def get_backend(device: object = None) -> Backend:
    """Return the back end for a device's name or a `torch.device`. None is "cpu"."""
    name = "cpu" if device is None else str(device)
    if name == "cpu":
        return NUMBA_BACKEND
    is_interpreter = name == "triton:cpu" and os.environ.get("TRITON_INTERPRET") == "1"
    if not (is_interpreter or re.fullmatch(r"torch:cpu|(torch:)?cuda(:\d+)?", name)):
        raise ValueError(
            "device must be 'cpu', 'cuda', one such as 'cuda:1', 'torch:cuda' or 'torch:cpu', "
            f"not {device!r}."
        )
    if not find_spec("torch"):
        raise ValueError(
            f"The device {name!r} needs PyTorch, which is not installed. Install xorcube's extra "
            "'torch', or use the device 'cpu'."
        )
    return _create_optional_backend(name)


def get_array_operations(array: DeviceArray) -> ArrayOperations:
    """Return the operations for a NumPy array, a `LazyArray`, or a result of `Backend.arrays`."""
    if isinstance(array, _HOST_ARRAY_TYPES):
        return NUMBA_BACKEND.arrays
    # Only the Triton back end keeps samples in tensors.
    return _create_optional_backend(f"triton:{array.device}").arrays


@functools.cache
def _create_optional_backend(name: str) -> Backend:
    if name.startswith("torch:") or not find_spec("triton"):
        from xorcube.backends.torch.backend import TorchBackend

        return TorchBackend(name.removeprefix("torch:"))
    from xorcube.backends.triton.backend import TritonBackend

    return TritonBackend(name.removeprefix("triton:"))
