"""Isolates estimators from the caller's autocast, gradient mode and TF32 settings."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_MATMUL_SETTINGS = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)


@contextmanager
def use_full_precision(device: torch.device, *, enable_grad: bool = False) -> Iterator[None]:
    """Compute float32 operations in IEEE float32, and restore the caller's settings afterwards."""
    with (
        _MATMUL_PRECISION_OVERRIDE,
        torch.autocast("cuda" if device.type == "cuda" else "cpu", enabled=False),
        torch.inference_mode(False),
        torch.set_grad_enabled(enable_grad),
    ):
        yield


class _MatmulPrecisionOverride:
    """The precision is global, so the first thread to enter sets it, and the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry_count = 0
        self._restore_precision: Callable[[], None] | None = None

    def __enter__(self) -> None:
        with self._lock:
            self._restore_precision = self._restore_precision or _disable_reduced_precision()
            self._entry_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if self._restore_precision and not self._entry_count:
                self._restore_precision()
                self._restore_precision = None


def _disable_reduced_precision() -> Callable[[], None] | None:
    """Return a function that restores the settings, or None if they needed no change."""
    precisions = [setting.fp32_precision for setting in _MATMUL_SETTINGS]
    if set(precisions) <= {"none", "ieee"}:
        return None
    try:
        legacy_precision = torch.get_float32_matmul_precision()
    except RuntimeError:  # the caller used `fp32_precision`, which contradicts the legacy default
        legacy_precision = "highest"
    torch.set_float32_matmul_precision("highest")  # sets both interfaces, which must agree

    def restore_precision() -> None:
        torch.set_float32_matmul_precision(legacy_precision)
        for setting, precision in zip(_MATMUL_SETTINGS, precisions, strict=True):
            setting.fp32_precision = "none"  # inherits from `torch.backends.fp32_precision`
            if setting.fp32_precision != precision:
                setting.fp32_precision = precision

    return restore_precision


_MATMUL_PRECISION_OVERRIDE = _MatmulPrecisionOverride()
