"""Ends a process that has finished its program and then hangs, as in an engine's finalizer."""

import json
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from harness.cluster.outcome import Exit
from harness.injected.probe.protocol import LEAVE_SIGNAL, LEAVING_SUFFIX

GRACE_SECONDS = 15.0
#: Each interrupt ends one wait. Python then goes on, and exits with the program's own code.
_INTERRUPTS = 4
_STEP_SECONDS = 1.0
#: The share of a core above which a process is still working, such as in a thread.
_BUSY = 0.05


class ExitWatch:
    def __init__(self, events: Path) -> None:
        self._events = events
        self._next_look = 0.0
        #: By process: since when it has been idle, and the CPU time that it had used by then.
        self._idle: dict[int, tuple[float, float]] = {}
        self._signals: dict[int, int] = {}
        #: Each process that was interrupted, and the exit code that it had asked for.
        self.hung: dict[int, int] = {}

    def check(self, roots: Sequence[int]) -> None:
        """Looks at the launched processes and their descendants, about once a second."""
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _STEP_SECONDS
        for file in self._events.glob(f"*{LEAVING_SUFFIX}"):
            with suppress(psutil.Error, OSError, ValueError):
                process = psutil.Process(int(file.stem))
                if any(each.pid in roots for each in (process, *process.parents())):
                    self._look(process, **json.loads(file.read_bytes()))

    def as_meant(self, exit: Exit) -> Exit:
        """A process that our signal killed has the code that its program gave."""
        ours = exit.pid in self.hung and exit.code in (-LEAVE_SIGNAL, -signal.SIGKILL)
        return replace(exit, code=self.hung[exit.pid or 0]) if ours else exit

    def _look(self, process: psutil.Process, code: int, engine: bool) -> None:
        if process.status() == psutil.STATUS_ZOMBIE:
            return
        now, family = time.monotonic(), [process, *process.children(recursive=True)]
        used = sum(sum(each.cpu_times()[:4]) for each in family)
        since, before = self._idle.setdefault(process.pid, (now, used))
        # An engine's workers spin while they wait, so there CPU time is no sign of work.
        if not engine and used - before > _BUSY * GRACE_SECONDS:
            self._idle[process.pid] = now, used
        elif now - since > GRACE_SECONDS:
            self.hung[process.pid] = code
            sent = self._signals[process.pid] = self._signals.get(process.pid, 0) + 1
            process.send_signal(LEAVE_SIGNAL if sent <= _INTERRUPTS else signal.SIGKILL)
