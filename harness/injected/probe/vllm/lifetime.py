"""Follows a vLLM engine into sleep, out of it, and to its end."""

from __future__ import annotations

import os
import sys
import time
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import phase
from ..recorder import guarded, recorder
from ..sleeping import mark_phases
from ..wrapping import around, before


@guarded
def claim_own_tensors() -> None:
    """Serving has no end that vLLM announces, so the program's tensors are told by their stacks."""
    recorder.engines.current.folder = os.path.join(sys.modules["vllm"].__path__[0], "")


def patch_sleep(worker: object) -> None:
    mark_phases(worker, "sleep", "wake_up")
    before(worker, "sleep", _stop_serving)


def _stop_serving(*_: object, **__: object) -> None:
    """What the process does next is not the engine's work. Its next step starts serving again."""
    if recorder.phase == "serve":
        recorder.enter_phase(None)


@guarded
def patch_allocator(module: ModuleType) -> None:
    allocator = getattr(module, "CuMemAllocator", None)
    around(allocator, "wake_up", _wake_up)
    mark_phases(allocator, "sleep", "wake_up")
    # It also unmaps for good what loading has left unused.
    before(module, "unmap_and_release", _Unmapping().begin)


class _Unmapping:
    """Samples before each run of calls, to tell what was allocated before from what came after."""

    def __init__(self) -> None:
        self._allocations = 0

    @guarded
    def begin(self, *_: object) -> None:
        allocations = sum(meter.allocations() for meter in recorder.meters)
        if allocations != self._allocations:
            self._allocations = allocations
            recorder.sample("mapping_begin")


def _wake_up(call: Callable[..., Any], allocator: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return call(allocator, *args, **kwargs)
    except Exception as error:
        _add_request(error, allocator, args[0] if args else kwargs.get("tags"))
        raise


@guarded
def _add_request(error: Exception, allocator: Any, tags: list[str] | None) -> None:
    """The driver's refusal names no size. What counts is all that was still to be mapped."""
    from ..unmapped import is_unmapped

    error.__dict__["requested_bytes"] = sum(
        data.handle[1]
        for address, data in allocator.pointer_to_data.items()
        if (tags is None or data.tag in tags) and is_unmapped(address)
    )


@guarded
def patch_client(module: ModuleType) -> None:
    """Only an engine in its user's own process can leave anything behind."""
    around(getattr(module, "InprocClient", None), "shutdown", _shut_down)


def _shut_down(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    _stop_serving()
    with phase("shutdown"):
        return call(*args, **kwargs)


@guarded
def patch_frontend(module: ModuleType) -> None:
    around(getattr(module, "LLM", None), "__init__", _start)


def _start(call: Callable[..., None], llm: object, /, *args: Any, **kwargs: Any) -> None:
    started = time.time()
    call(llm, *args, **kwargs)
    _watch(llm, started)


@guarded
def _watch(llm: object, started: float) -> None:
    """Most programs end an engine with `del llm`, which calls nothing of vLLM's."""
    engine = recorder.engines.current
    if engine.since >= started:  # Or else it has a process of its own.
        weakref.finalize(llm, _dropped, engine).atexit = False


@guarded
def _dropped(engine: Any) -> None:
    if not sys.is_finalizing():
        engine.drop()
        if engine is recorder.engines.current:
            _stop_serving()
