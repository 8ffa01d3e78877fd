"""CUDA graph capture, and a limit on the work that replays leave in a stream's queue."""

import gc
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, cuda

_WARMUP_STEP_COUNT = 3
# At most two groups of steps are queued, so this bounds the delay of a KeyboardInterrupt.
_GROUP_SECONDS = 0.05
# A capture begins by synchronizing the device, which would invalidate another thread's capture.
_CAPTURE_LOCK = threading.Lock()


def supports_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


def capture_graph(run_step: Callable[[], None], state: Sequence[Tensor]) -> cuda.CUDAGraph:
    """Capture `run_step` on the current device. `state`, which it modifies, keeps its values."""
    saved_state = [tensor.clone() for tensor in state]
    with _CAPTURE_LOCK:
        stream = cuda.Stream()
        stream.wait_stream(cuda.current_stream())
        try:
            with cuda.stream(stream):  # compilation and lazy initialization cannot be captured
                for _ in range(_WARMUP_STEP_COUNT):
                    run_step()
                    for tensor, saved_tensor in zip(state, saved_state, strict=True):
                        tensor.copy_(saved_tensor)
        finally:
            cuda.current_stream().wait_stream(stream)
        graph = cuda.CUDAGraph()
        # The default error mode would forbid allocations and downloads in all other threads.
        with (
            _disable_garbage_collection(),
            cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
        ):
            run_step()
    return graph


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Destroying an unreachable graph would invalidate the capture in progress."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class QueueLimiter:
    """Bounds the duration of the queued steps, because a wait for the device is uninterruptible.

    After each group of steps it waits for the previous group, so the queue never becomes empty.
    """

    def __init__(self, device: torch.device) -> None:
        self._is_asynchronous = supports_graphs(device)
        self._step_count = 0
        self._group_size = 1
        self._previous_group_size = 1
        self._previous_event: cuda.Event | None = None
        self._previous_time = time.perf_counter()

    def record_step(self) -> None:
        self._step_count += 1
        if not self._is_asynchronous or self._step_count < self._group_size:
            return
        event = cuda.current_stream().record_event()
        if self._previous_event is not None:
            self._previous_event.synchronize()
            current_time = time.perf_counter()
            elapsed_seconds = max(current_time - self._previous_time, 1e-6)
            max_size = int(self._previous_group_size * _GROUP_SECONDS / elapsed_seconds)
            self._group_size = max(min(2 * self._group_size, max_size), 1)
            self._previous_time = current_time
        self._previous_event = event
        self._previous_group_size = self._step_count
        self._step_count = 0
