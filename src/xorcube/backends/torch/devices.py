"""A PyTorch device: its availability, its memory limits, and transfers to and from it."""

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from xorcube.utils.batching import iter_row_slices
from xorcube.utils.exceptions import TooLargeError
from xorcube.utils.memory import check_memory, format_byte_size, get_array_byte_limit
from xorcube.utils.typing import Array

# The intermediate values of one batch: few enough for a CPU's cache, or enough to fill a GPU.
_CPU_BATCH_VALUE_COUNT = 1 << 21
_GPU_BATCH_VALUE_COUNT = 1 << 26
_PINNED_BUFFER_VALUE_COUNT = 1 << 22
_MAX_FREE_MEMORY_FRACTION = 0.25


def resolve_device(device_name: str) -> torch.device:
    """Return the device, or raise ValueError if it is a GPU that does not exist."""
    device_type, _, index = device_name.partition(":")
    if device_type != "cuda":
        return torch.device(device_name)
    if not torch.cuda.is_available():
        cause = "finds none" if torch.version.cuda else "was built without CUDA"
        raise ValueError(
            f"The device {device_name!r} needs a GPU, but PyTorch {torch.__version__} {cause}. "
            "Use the device 'cpu'."
        )
    device_count = torch.cuda.device_count()
    if int(index or 0) >= device_count:
        raise ValueError(
            f"The index of the device {device_name!r} must be below {device_count}, which is the "
            "number of GPUs."
        )
    # Cached weights stay on one GPU, so "cuda" must not follow a later `torch.cuda.set_device`.
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


@torch.inference_mode(False)  # a cached inference tensor could not be trained later
def upload_array(
    array: Array, device: torch.device, dtype: DTypeLike = np.float32, *, non_blocking: bool = False
) -> Tensor:
    """Return `array` as a tensor. On the CPU it may share memory, so it must not be written to.

    With `non_blocking`, the copy to a GPU is only queued on the current stream.
    """
    array = np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])
    if min(array.strides) < 0:  # NumPy considers a reversed axis of length 1 contiguous
        array = array.copy()
    tensor = torch.from_numpy(array)
    if not (non_blocking and device.type == "cuda"):
        return tensor.to(device)
    result = torch.empty(tensor.shape, dtype=tensor.dtype, device=device)
    # PyTorch's allocator reuses a pinned buffer only after the copy from it has completed.
    for values in iter_row_slices(tensor.numel(), 1, _PINNED_BUFFER_VALUE_COUNT):
        result.view(-1)[values].copy_(tensor.view(-1)[values].pin_memory(), non_blocking=True)
    return result


def get_batch_value_count(device: torch.device) -> int:
    value_count = _GPU_BATCH_VALUE_COUNT if device.type == "cuda" else _CPU_BATCH_VALUE_COUNT
    return min(value_count, get_array_byte_limit())


def get_tensor_byte_limit(device: torch.device) -> int:
    """Return the maximum size of data that stays on `device` as a whole."""
    if device.type != "cuda":
        return get_array_byte_limit()
    free_bytes, _ = torch.cuda.mem_get_info(device)
    cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(_MAX_FREE_MEMORY_FRACTION * (free_bytes + cached_bytes))


def check_device_memory(device: torch.device, n_bytes: int, operation: str, hint: str) -> None:
    if device.type != "cuda":
        check_memory(n_bytes, operation, hint)
        return
    total_bytes = torch.cuda.get_device_properties(device).total_memory
    if n_bytes > total_bytes:
        raise TooLargeError(
            f"{operation} needs {format_byte_size(n_bytes)} of memory, and the device '{device}' "
            f"has {format_byte_size(total_bytes)}. {hint}"
        )
