"""Samples around the calls with which Python code takes GPU memory behind PyTorch's back.

Such memory may be gone before the next tick, and asking for it never flushes PyTorch's cache.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .recorder import guarded, recorder
from .wrapping import around

#: cuda-python and CuPy.
BINDINGS = ("cuda.bindings.driver", "cuda.bindings.runtime", "cupy.cuda.runtime")
_MEMORY_CALL = re.compile(
    r"(cudaMalloc|cuMemAlloc)(?!Host|Managed)\w*|cuMemCreate|malloc(Async)?"
    r"|(?P<frees>(cudaFree|cuMemFree)(?!Host)\w*|cuMemRelease|cuMemUnmap|free(Async)?)"
)
#: A cache may be mapped in thousands of pages. After this many calls, only a turn is sampled.
_CALLS_IN_FULL = 256
_CALL_LIMIT = 10_000


class _Sampler:
    def __init__(self) -> None:
        self._sampled = 0
        self._freeing = False

    def __call__(self, frees: bool, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        turns, self._freeing = frees != self._freeing, frees
        if self._sampled >= (_CALL_LIMIT if turns else _CALLS_IN_FULL):
            return call(*args, **kwargs)
        self._sampled += 1
        if self._sampled == _CALL_LIMIT:
            recorder.note("allocator", kind="driver")
        recorder.sample("driver_begin")
        try:
            return call(*args, **kwargs)
        finally:
            recorder.sample("driver_end")


_sampler = _Sampler()


@guarded
def patch_bindings(module: ModuleType) -> None:
    for name, value in list(vars(module).items()):
        if (match := _MEMORY_CALL.fullmatch(name)) and not isinstance(value, type):
            around(module, name, functools.partial(_sampler, bool(match["frees"])))


@guarded
def patch_ctypes(ctypes: ModuleType) -> None:
    around(ctypes.CDLL, "__getitem__", _look_up)


def _look_up(call: Callable[..., Any], library: Any, name: object) -> Any:
    match = isinstance(name, str) and name.startswith("cu") and _MEMORY_CALL.fullmatch(name)
    if not match:
        return call(library, name)
    plain, frees = library._FuncPtr, bool(match["frees"])

    # Still a function pointer, so `argtypes`, `errcheck` and casts work as before.
    class Sampled(plain):  # type: ignore[misc, valid-type]
        _flags_, _restype_ = plain._flags_, plain._restype_

        def __call__(self, *args: Any) -> Any:
            return _sampler(frees, super().__call__, *args)

    function = Sampled((name, library))
    function.__name__ = name
    return function
