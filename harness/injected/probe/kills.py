"""Lets a process write down its state before another of the workload kills it, or ends a round.

Launchers and process pools end their workers with a signal, just after the last result. A handler
would delay that signal, and SIGKILL has none, so the sender asks first, through a local socket.
"""

from __future__ import annotations

import functools
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .protocol import EVENTS_VARIABLE

#: Enough to save a full history. A process that takes longer is stuck.
_PATIENCE_SECONDS = 5.0
#: What one process can ask of another.
LAST_LOOK, END_ROUND = b"l", b"r"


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
    def wait(self, seconds: float) -> Iterator[bytes]:
        """Sleep, or until someone asks for something. They wait until the block ends."""
        deadline = time.monotonic() + seconds
        connection, request = None, b""
        try:
            self._socket.settimeout(seconds)
            connection = self._socket.accept()[0]
            connection.settimeout(_PATIENCE_SECONDS)
            request = connection.recv(1)
        except OSError:
            time.sleep(max(deadline - time.monotonic(), 0))
        try:
            yield request
        finally:
            if connection:
                connection.close()

    def close(self) -> None:
        with suppress(OSError):
            self._socket.close()


def warn(pid: int) -> None:
    """Return when that process has written down its state, or at once if it has no probe."""
    ask(pid, LAST_LOOK)


def ask(pid: int, request: bytes) -> None:
    import socket

    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_PATIENCE_SECONDS)
        connection.connect(_address(pid))
        connection.sendall(request)
        connection.recv(1)


def members(group: int) -> list[int]:
    """The measured processes of this launch that are in a process group."""
    found = []
    for pid in _measured():
        with suppress(OSError):
            found += [pid] * (os.getpgid(pid) == group)
    return found


def descendants(root: int | None = None) -> list[int]:
    """The measured processes that `root`, or else this one, started, directly or not."""
    root = root or os.getpid()
    return [pid for pid in _measured() if pid != root and root in _ancestors(pid)]


def _measured() -> set[int]:
    names = os.listdir(os.environ[EVENTS_VARIABLE])
    return {int(name.partition("-")[0]) for name in names if name.endswith(".jsonl")}


@functools.lru_cache(4096)
def _ancestors(pid: int) -> tuple[int, ...]:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            parent = int(file.read().rpartition(b")")[2].split()[1])
    except OSError:
        return ()
    return (parent, *_ancestors(parent))
