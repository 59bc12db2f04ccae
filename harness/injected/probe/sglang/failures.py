"""Records SGLang's errors, none of which ends a process in the usual way.

A process that fails catches its exception and sends its parent SIGQUIT. The launcher then kills
the whole tree, itself included.
"""

from __future__ import annotations

import os
import signal
import sys
from types import ModuleType
from typing import Any

from ..recorder import guarded, recorder
from ..wrapping import before

#: The launcher's children, by name.
_children: dict[str, Any] = {}


class ChildFailed(Exception):
    """Why the launcher ended itself. A child's own error, where there is one, is preferred."""


def watch_signals() -> None:
    before(os, "kill", _note_cause)


@guarded
def patch_watchdog(module: ModuleType) -> None:
    before(getattr(module, "SubprocessWatchdog", None), "start", _note_children)


@guarded
def _note_children(watchdog: Any) -> None:
    _children.clear()
    _children.update(zip(watchdog._names, watchdog._processes))  # noqa: B905 (Python 3.9)


@guarded
def _note_cause(pid: int, number: int) -> None:
    own = pid == os.getpid()
    if number != (signal.SIGKILL if own else signal.SIGQUIT) or not _sent_by_sglang():
        return
    error = sys.exc_info()[1]
    if not isinstance(error, Exception):
        error = _child_failure() if own else None
    if error:
        recorder.error(error, fatal=True)


def _sent_by_sglang() -> bool:
    frame: Any = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("sglang."):
        frame = frame.f_back
    return bool(frame)


def _child_failure() -> Exception | None:
    """The launcher has just killed every child that was alive, so SIGKILL names no culprit."""
    for name, child in _children.items():
        code = child.exitcode
        if code and code != -signal.SIGKILL:
            how = (
                f"exited with code {code}" if code > 0 else f"died of {signal.Signals(-code).name}"
            )
            return ChildFailed(f"SGLang's {name} {how}")
    return ChildFailed("SGLang ended itself, since one of its processes had failed")
