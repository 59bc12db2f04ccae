"""Samples around the calls with which Python code takes GPU memory behind PyTorch's back.

Such memory may be gone before the next tick, and asking for it never flushes PyTorch's cache.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .recorder import guarded, recorder
from .wrapping import around

#: cuda-python and CuPy.
BINDINGS = ("cuda.bindings.driver", "cuda.bindings.runtime", "cupy.cuda.runtime")
_MEMORY_CALL = re.compile(
    r"(cudaMalloc(?!Host)|cudaFree(?!Host)|cuMemAlloc(?!Host)|cuMemFree(?!Host))\w*"
    r"|cuMem(Create|Release|Unmap)|(malloc|free)(Async)?"
)


def _sampled(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    recorder.sample("driver_begin")
    try:
        return call(*args, **kwargs)
    finally:
        recorder.sample("driver_end")


@guarded
def patch_bindings(module: ModuleType) -> None:
    for name in filter(_MEMORY_CALL.fullmatch, list(vars(module))):
        if not isinstance(getattr(module, name), type):
            around(module, name, _sampled)


@guarded
def patch_ctypes(ctypes: ModuleType) -> None:
    def look_up(call: Callable[..., Any], library: Any, name: object) -> Any:
        if not (isinstance(name, str) and name.startswith("cu") and _MEMORY_CALL.fullmatch(name)):
            return call(library, name)
        plain = library._FuncPtr

        # Still a function pointer, so `argtypes`, `errcheck` and casts work as before.
        class Sampled(plain):  # type: ignore[misc, valid-type]
            _flags_, _restype_ = plain._flags_, plain._restype_

            def __call__(self, *args: Any) -> Any:
                return _sampled(super().__call__, *args)

        function = Sampled((name, library))
        function.__name__ = name
        return function

    around(ctypes.CDLL, "__getitem__", look_up)
