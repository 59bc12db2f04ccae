"""A server's processes, which lie in process groups of their own."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl
_POLL_SECONDS = 0.02
#: For the server to end its workers in its own way, and then for whatever is left.
_STOP_SECONDS, _LEFTOVER_SECONDS = 30.0, 3.0


class Server:
    def __init__(self, argv: list[str], ranks: int | None) -> None:
        """With `ranks`, the command is started once for each, as torchrun would."""
        numbered = (
            dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), str(rank))
            for rank in range(ranks or 0)
        )
        self._processes = [
            subprocess.Popen(argv, env={**os.environ, **own}, preexec_fn=own_group)
            for own in list(numbered) or [{}]
        ]

    def ended(self) -> subprocess.Popen[bytes] | None:
        """A process that has ended, if any has."""
        return next((each for each in self._processes if each.poll() is not None), None)

    def stop(self) -> None:
        for process in self._processes:
            process.terminate()
        wait_until(lambda: None not in [each.poll() for each in self._processes], _STOP_SECONDS)
        self._signal_groups(signal.SIGTERM)
        wait_until(lambda: not self._signal_groups(0), _LEFTOVER_SECONDS)
        self.kill()

    def kill(self) -> None:
        self._signal_groups(signal.SIGKILL)

    def _signal_groups(self, number: int) -> bool:
        """Whether any process was there to get it."""
        reached = False
        for process in self._processes:
            process.poll()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, number)
                reached = True
        return reached


def own_group() -> None:
    """In a new child. It leaves our process group, so it must be told if we die."""
    os.setpgid(0, 0)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
