"""Stand-ins for cuda-python."""

from __future__ import annotations

import ctypes
from typing import Any

from .kernels import Used


def runtime_calls(runtime: Any, used: Used) -> None:
    def set_device(device: int) -> tuple[Any]:
        used()
        return (runtime.cudaError_t(ctypes.CDLL(None).cudaSetDevice(int(device))),)

    def capture_info(stream: Any) -> tuple[Any, ...]:
        """Only the status. Nothing here has a use for a capture's graph or its nodes."""
        used()
        status = ctypes.c_int()
        handle = ctypes.c_void_p(int(stream))
        error = ctypes.CDLL(None).cudaStreamIsCapturing(handle, ctypes.byref(status))
        state = runtime.cudaStreamCaptureStatus(status.value)
        return (runtime.cudaError_t(error), state, 0, None, [], [], 0)

    runtime.cudaSetDevice = set_device
    runtime.cudaStreamGetCaptureInfo = capture_info
