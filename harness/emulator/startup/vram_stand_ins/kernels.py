"""What the patches put in the place of a kernel."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

#: Each patch gets one, and calls it whenever its stand-in takes effect.
Used = Callable[[], None]


def launch_empty_kernel() -> None:
    """One kernel on the current stream, so that a graph being captured gets its node."""
    sys.modules["torch"].cuda._sleep(0)


class EmptyKernels:
    """A compiled module, each of whose functions launches an empty kernel and returns None."""

    def __init__(self, used: Used) -> None:
        self._used = used

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._launch

    def _launch(self, *arguments: Any, **options: Any) -> None:
        self._used()
        launch_empty_kernel()


def store(tensor: Any, values: Any) -> None:
    """Fills a tensor by a copy from the host, which really happens, and takes no device memory."""
    if tensor.is_cuda and tensor.is_contiguous():
        host = sys.modules["torch"].as_tensor(values, dtype=tensor.dtype, device="cpu")
        tensor.copy_(host.expand(tensor.shape).contiguous(), non_blocking=True)
