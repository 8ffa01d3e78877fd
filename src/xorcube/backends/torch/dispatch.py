"""Decide whether an operation runs on the Triton kernels."""

import os
from importlib.util import find_spec

import torch
from torch import Tensor

HAS_TRITON = find_spec("triton") is not None
# With this setting Triton runs its kernels on CPU tensors, slowly, for tests.
IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


def uses_triton(tensor: Tensor) -> bool:
    is_supported_device = tensor.is_cuda or (IS_INTERPRETED and tensor.is_cpu)
    return (
        HAS_TRITON
        and is_supported_device
        and tensor.dtype == torch.float32
        and not torch._C._are_functorch_transforms_active()  # the operators support no `torch.func`
    )
