"""Tells the supervisor when the program has ended, so that a hang on the way out costs nothing."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
from contextlib import suppress

from .protocol import EVENTS_VARIABLE, HOLD_VARIABLE, LEAVE_SIGNAL, LEAVING_SUFFIX, NAME_VARIABLE
from .wrapping import before

_code = 0


def install() -> None:
    before(sys, "exit", _remember)
    # Python's first step after the program, before it waits for threads and runs atexit.
    before(threading, "_shutdown", _announce)


def _remember(code: object = None) -> None:
    global _code
    if threading.current_thread() is threading.main_thread():
        _code = code if isinstance(code, int) else int(code is not None)


def _announce() -> None:
    # The workload may have cleared its variables, or forked from another thread.
    with suppress(KeyError, OSError, ValueError):
        _write_marker()


def _write_marker() -> None:
    signal.signal(LEAVE_SIGNAL, signal.default_int_handler)
    name = os.path.join(os.environ[EVENTS_VARIABLE], f"{os.getpid()}{LEAVING_SUFFIX}")
    # An engine says that its work is done by calling `hold`.
    held = [os.environ.get(variable, "") for variable in (HOLD_VARIABLE, NAME_VARIABLE)]
    engine = os.path.isfile(os.path.join(*held))
    state = {"code": 1 if hasattr(sys, "last_value") else _code, "engine": engine}
    with open(name, "w") as file:
        json.dump(state, file)
