"""Every function of Python and PyTorch that the probe wraps."""

from __future__ import annotations

import atexit
import functools
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import origins
from .graphs import tracker
from .imports import after_import
from .recorder import guarded, recorder
from .wrapping import around, before


def install() -> None:
    origins.install()
    hooks = {
        "torch": _patch_torch,
        "multiprocessing.process": _patch_multiprocessing,
        "torch.multiprocessing.spawn": _patch_spawn,
    }
    # Each engine has a folder of its own.
    for file in Path(__file__).parent.glob("*/hooks.py"):
        hooks |= importlib.import_module(f".{file.parent.name}.hooks", __package__).ON_IMPORT
    after_import(hooks)
    os.register_at_fork(after_in_child=_after_fork)
    atexit.register(recorder.finish)
    # Forked children leave through os._exit, which skips atexit.
    before(os, "_exit", lambda *_, **__: recorder.finish())
    before(sys, "excepthook", _uncaught)


def _uncaught(kind: object, error: BaseException, traceback: object) -> None:
    # Programs also call the hook just to print. Only the interpreter sets last_value first.
    if getattr(sys, "last_value", None) is error:
        recorder.error(error, fatal=True)


def _teardown(*args: object, **kwargs: object) -> None:
    """In a `finally`, this cuts the peers off before anyone has seen why."""
    if isinstance(error := sys.exc_info()[1], Exception):
        recorder.error(error, fatal=False)
    recorder.sample("teardown")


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
    # What is released here may go to the driver next, and must not be paired with the old peak.
    for name in ("_cuda_emptyCache", "_accelerator_emptyCache"):
        before(torch._C, name, lambda: recorder.sample("empty_cache"))
    # Communicators lie outside the allocator and are gone by exit.
    before(torch.distributed, "destroy_process_group", _teardown)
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
