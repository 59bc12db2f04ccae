"""Every function of Python and PyTorch that the probe wraps."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .graphs import tracker
from .imports import after_import
from .recorder import guarded, recorder


def install() -> None:
    after_import(
        {
            "torch": _patch_torch,
            "multiprocessing.process": _patch_multiprocessing,
            "torch.multiprocessing.spawn": _patch_spawn,
        }
    )
    os.register_at_fork(after_in_child=_after_fork)
    atexit.register(recorder.finish)
    # Forked children leave through os._exit, which skips atexit.
    before(os, "_exit", lambda *_, **__: recorder.finish())
    before(sys, "excepthook", lambda _, error, __: recorder.error(error, fatal=True))


def around(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Call `wrapper(original, *arguments)` in place of a function, if this version has it."""
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, patched)


def before(owner: object, name: str, action: Callable[..., object]) -> None:
    def wrapper(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        action(*args, **kwargs)
        return call(*args, **kwargs)

    around(owner, name, wrapper)


@guarded
def _patch_torch(torch: ModuleType) -> None:
    _offer_stacks()
    torch.cuda._lazy_call(recorder.start_cuda)

    graph = torch.cuda.CUDAGraph
    around(graph, "capture_begin", tracker.capture_begin)
    around(graph, "capture_end", tracker.capture_end)
    around(graph, "instantiate", tracker.instantiate)
    around(graph, "replay", tracker.instantiate)
    around(graph, "reset", tracker.reset)

    # Engines reset the peaks for their own profiling, so read them first.
    for name in ("_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats"):
        before(torch._C, name, lambda device: recorder.sample("reset", device=device))
    before(torch._C, "_cuda_resetPeakHostMemoryStats", lambda: recorder.sample("reset_pinned"))
    # Communicators lie outside the allocator and are gone by exit.
    before(torch.distributed, "destroy_process_group", lambda *_, **__: recorder.sample("teardown"))
    # Such an allocator may call into Python while it holds the lock that a tick waits for.
    before(torch._C, "_cuda_customAllocator", lambda *_: setattr(recorder, "ticking", False))


@guarded
def _patch_multiprocessing(process: ModuleType) -> None:
    """A child's exception is printed by multiprocessing itself, and never reaches excepthook."""

    def watch_run(self: object, *args: Any, **kwargs: Any) -> None:
        around(self, "run", _record_fatal)

    before(process.BaseProcess, "_bootstrap", watch_run)


@guarded
def _patch_spawn(spawn: ModuleType) -> None:
    """torch.multiprocessing.spawn catches a child's exception, to hand it to the parent."""

    def wrap(call: Callable[..., Any], function: Callable[..., Any], *args: Any) -> Any:
        return call(functools.partial(_record_fatal, function), *args)

    around(spawn, "_wrap", wrap)


def _record_fatal(call: Callable[..., Any], *args: Any) -> Any:
    try:
        return call(*args)
    except Exception as error:
        recorder.error(error, fatal=True)
        raise


def _after_fork() -> None:
    recorder.start_process()
    if "torch" in sys.modules:
        _offer_stacks()


@guarded
def _offer_stacks() -> None:
    if recorder.journal:
        recorder.journal.offer_stacks()
