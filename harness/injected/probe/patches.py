"""Every function of Python and PyTorch that the probe wraps."""

from __future__ import annotations

import atexit
import functools
import importlib
import itertools
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import driver_calls, kills, leaving, origins, round_function, rounds, sleeping, sources
from .graphs import tracker
from .imports import after_import
from .recorder import guarded, recorder
from .wrapping import around, before


def install() -> None:
    origins.install()
    leaving.install()
    hooks = {
        "torch": _patch_torch,
        "torch._inductor.runtime.triton_heuristics": _patch_autotuner,
        "torch.optim.optimizer": rounds.watch_optimizers,
        "torch_memory_saver": sleeping.patch_memory_saver,
        "ctypes": driver_calls.patch_ctypes,
        **dict.fromkeys(driver_calls.BINDINGS, driver_calls.patch_bindings),
        "multiprocessing.process": _patch_multiprocessing,
        "torch.multiprocessing.spawn": _patch_spawn,
    }
    # Each engine has a folder of its own.
    for file in Path(__file__).parent.glob("*/hooks.py"):
        hooks |= importlib.import_module(f".{file.parent.name}.hooks", __package__).ON_IMPORT
    after_import(hooks)
    round_function.install()
    recorder.end_round = lambda: rounds.rounds.end(rounds.RoundSource.PARENT)
    os.register_at_fork(after_in_child=_after_fork)
    before(threading, "_shutdown", recorder.end_program)
    atexit.register(recorder.finish)
    atexit.register(sources.note)
    before(os, "_exit", lambda *_, **__: sources.note())
    # Forked children leave through os._exit, which skips atexit.
    before(os, "_exit", lambda *_, **__: recorder.finish())
    before(sys, "excepthook", _uncaught)
    for name in ("abort", "execv", "execve"):
        before(os, name, lambda *_, **__: recorder.last_look())
    before(os, "kill", _warn_of_signal)
    before(os, "killpg", lambda group, number: _warn_of_signal(-group, number))
    before(signal, "raise_signal", lambda number: _warn_of_signal(os.getpid(), number))


@guarded
def _warn_of_signal(target: int, number: int) -> None:
    if number in (signal.SIGTERM, signal.SIGKILL, signal.SIGABRT):
        doomed = [target] if target > 0 else kills.members(-target or os.getpgrp())
        if target > 0 and number == signal.SIGKILL:
            doomed += kills.descendants(target)  # Workers often ask to die with their parent.
        for pid in doomed:
            if pid == os.getpid():
                recorder.last_look()
            else:
                kills.warn(pid)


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
    _patch_pools(torch)
    _patch_allocator(torch)
    _patch_backward(torch.autograd)

    # Engines reset the peaks for their own profiling, so read them first.
    for name in ("_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats"):
        before(torch._C, name, lambda device: recorder.sample("reset", device=device))
    before(torch._C, "_cuda_resetPeakHostMemoryStats", lambda: recorder.sample("reset_pinned"))
    for name in ("_cuda_emptyCache", "_accelerator_emptyCache"):
        before(torch._C, name, recorder.empty_cache)
    # Communicators lie outside the allocator and are gone by exit.
    before(torch.distributed, "destroy_process_group", _teardown)
    before(torch._C, "_cuda_customAllocator", _add_allocator)


def _add_allocator(*_: object) -> None:
    from .unmapped import UnmappedSegments

    # It may call into Python while it holds the lock that a tick waits for.
    recorder.ticking = False
    UnmappedSegments.suspected = True


def _patch_pools(torch: ModuleType) -> None:
    if pool := getattr(torch.cuda, "MemPool", None):
        around(pool, "__init__", tracker.make_pool)
    # torch.cuda.memory has imported these by name.
    for owner in (torch._C, torch.cuda.memory):
        for scope in ("", "CurrentThread", "CurrentStream"):
            before(owner, f"_cuda_beginAllocate{scope}ToPool", tracker.begin_pool)
        for scope in ("", "CurrentStream"):
            before(owner, f"_cuda_endAllocate{scope}ToPool", tracker.end_pool)
        before(owner, "_cuda_releasePool", tracker.release_pool)


def _patch_allocator(torch: ModuleType) -> None:
    for name in ("_cuda_record_memory_history", "_cuda_record_memory_history_legacy"):
        around(torch._C, name, recorder.configure_history)
    for name in ("_cuda_resetAccumulatedMemoryStats", "_accelerator_resetAccumulatedStats"):
        before(torch._C, name, _carry_totals)
    before(torch._C, "_cuda_setMemoryFraction", _set_fraction)
    before(torch._C, "_cuda_cudaCachingAllocator_enable", _set_caching)


@guarded
def _carry_totals(device: int) -> None:
    for meter in recorder.meters[device : device + 1]:
        meter.carry_totals()


@guarded
def _set_fraction(fraction: float, device: int) -> None:
    for meter in recorder.meters[device : device + 1]:
        meter.fraction = fraction
    recorder.sample("fraction")


def _set_caching(enabled: bool) -> None:
    if not enabled:
        recorder.note("allocator", kind="uncached")


def _patch_backward(autograd: ModuleType) -> None:
    """The first backward pass loads kernels and a cuBLAS handle, when the cache is fullest."""
    passes = itertools.count(1)

    def run_first(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        _split_training()
        if next(passes) > 1:
            autograd._engine_run_backward = call  # type: ignore[attr-defined]
            result = call(*args, **kwargs)
            _split_training()  # A compiled optimizer announces no step.
            return result
        recorder.sample("backward_begin")
        try:
            return call(*args, **kwargs)
        finally:
            recorder.sample("backward_end")

    around(autograd, "_engine_run_backward", run_first)


@guarded
def _split_training() -> None:
    if recorder.meters and not recorder.capturing:
        from . import training

        training.note()


@guarded
def _patch_autotuner(heuristics: ModuleType) -> None:
    for name in ("autotune_to_one_config", "coordinate_descent_tuning"):
        around(heuristics.CachingAutotuner, name, tracker.autotune)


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
