"""Stand-ins for cuda-python."""

from __future__ import annotations

import ctypes
from typing import Any

from .kernels import Used


def runtime_calls(runtime: Any, used: Used) -> None:
    def set_device(device: int) -> tuple[Any]:
        used()
        return (runtime.cudaError_t(ctypes.CDLL(None).cudaSetDevice(int(device))),)

    runtime.cudaSetDevice = set_device
