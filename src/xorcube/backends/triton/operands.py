"""Check whether tensors can be passed to a kernel, which checks no bounds, dtypes or devices."""

import torch
from torch import Tensor


def check_operand(
    name: str, tensor: Tensor, shape: tuple[int, ...], device: torch.device
) -> Tensor:
    """Return `tensor` in contiguous form, or raise ValueError unless it matches and is float32."""
    if (tensor.shape, tensor.dtype, tensor.device) != (shape, torch.float32, device):
        raise ValueError(
            f"{name} must have the shape {shape}, the dtype torch.float32 and the device "
            f"'{device}', not {tuple(tensor.shape)}, {tensor.dtype} and '{tensor.device}'."
        )
    return tensor.contiguous()
