"""Lets a process write down its last state before another of the workload kills it.

Launchers and process pools end their workers with a signal, just after the last result. A handler
would delay that signal, and SIGKILL has none, so the sender asks first, through a local socket.
"""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .protocol import EVENTS_VARIABLE

#: Enough to save a full history. A process that takes longer is stuck.
_PATIENCE_SECONDS = 5.0


def _address(pid: int) -> str:
    """In Linux's abstract namespace, so that nothing is left behind."""
    launch = zlib.crc32(os.fsencode(os.environ.get(EVENTS_VARIABLE, "")))
    return f"\0vram-probe-{launch}-{pid}"


class Listener:
    def __init__(self) -> None:
        import socket

        self._socket = socket.socket(socket.AF_UNIX)
        with suppress(OSError):  # A sandbox may forbid it. A kill then comes unannounced.
            self._socket.bind(_address(os.getpid()))
            self._socket.listen()

    @contextmanager
    def wait(self, seconds: float) -> Iterator[bool]:
        """Sleep, or until someone asks. They wait until the block ends."""
        deadline = time.monotonic() + seconds
        try:
            self._socket.settimeout(seconds)
            connection = self._socket.accept()[0]
        except OSError:
            connection = None
            time.sleep(max(deadline - time.monotonic(), 0))
        try:
            yield connection is not None
        finally:
            if connection:
                connection.close()

    def close(self) -> None:
        with suppress(OSError):
            self._socket.close()


def warn(pid: int) -> None:
    """Return when that process has written down its state, or at once if it has no probe."""
    import socket

    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_PATIENCE_SECONDS)
        connection.connect(_address(pid))
        connection.recv(1)


def members(group: int) -> list[int]:
    """The measured processes of this launch that are in a process group."""
    found = []
    for name in os.listdir(os.environ[EVENTS_VARIABLE]):
        with suppress(OSError, ValueError):
            if name.endswith(".jsonl") and os.getpgid(pid := int(name.partition("-")[0])) == group:
                found.append(pid)
    return found
