"""Gives each of SGLang's graphs its size and mode. Every kind of graph has a runner class."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import graph
from ..recorder import guarded, recorder
from ..wrapping import around, before

_modes: set[str] = set()


def sizes_seen() -> bool:
    return bool(_modes)


@guarded
def patch_runners(module: ModuleType) -> None:
    if base := getattr(module, "BaseCudaGraphRunner", None):
        base.__init_subclass__ = classmethod(_patch_runner)


def _patch_runner(runner: type) -> None:
    # A runner's input buffers are part of what its graphs cost, also by SGLang's own count.
    if "__init__" in vars(runner):
        before(runner, "__init__", _begin_capture)
    if "capture_one_shape" in vars(runner):
        around(runner, "capture_one_shape", _capture)


def _begin_capture(*_: object, **__: object) -> None:
    if recorder.phase == "warmup":
        recorder.enter_phase("capture")


def _capture(call: Callable[..., Any], runner: Any, *args: Any, **kwargs: Any) -> Any:
    size = args[0] if args else kwargs.get("size")
    _modes.add(mode := _mode(runner))
    with graph(size if isinstance(size, int) else None, mode):
        return call(runner, *args, **kwargs)


def _mode(runner: Any) -> str:
    """SGLang's own name. A prefill graph's size is in tokens, and the others' in requests."""
    name = type(runner).__name__
    model = getattr(runner, "model_runner", None)
    draft = "draft_" * bool(getattr(model, "is_draft_worker", False))
    if "Prefill" in name:
        return f"{draft}prefill"
    if "Extend" in name:
        return f"{draft}extend"
    if "Beam" in name:
        return "beam_decode"
    verifies = getattr(getattr(runner, "capture_forward_mode", None), "name", "") == "TARGET_VERIFY"
    return "target_verify" if verifies and not draft else f"{draft}decode"
