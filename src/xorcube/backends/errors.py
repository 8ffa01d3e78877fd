"""Translate a device's errors, without importing PyTorch."""

import re
import traceback

from xorcube.utils.exceptions import TooLargeError

# PyTorch's allocator, the CUDA runtime, Triton and cuBLAS raise different types of RuntimeError.
_OUT_OF_MEMORY_PATTERN = r"CUDA.{0,10}out of memory|CUBLAS_STATUS_ALLOC_FAILED"
_SIZE_PATTERN = r"[\d.]+ (?:bytes|[KMGT]iB)"


def raise_if_out_of_memory(error: BaseException) -> None:
    """Raise TooLargeError from `error` if it is a failed allocation on a GPU."""
    message = str(error) if isinstance(error, RuntimeError) else ""
    if not re.search(_OUT_OF_MEMORY_PATTERN, message):
        return
    details = ""
    if match := re.search(f"Tried to allocate ({_SIZE_PATTERN})", message):
        details += f": an allocation of {match[1]} failed"
    if match := re.search(f"({_SIZE_PATTERN}) of which ({_SIZE_PATTERN}) is free", message):
        details += f", with {match[2]} of {match[1]} free"
    # An interactive session keeps the last traceback, whose local variables hold the tensors.
    traceback.clear_frames(error.__traceback__)
    raise TooLargeError(
        f"The GPU is out of memory{details}. Use a smaller cube, a smaller batch_size, fewer or "
        "smaller layers, or the device 'cpu'."
    ) from error
