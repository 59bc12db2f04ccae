"""The supervisor's end of one subreaper."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.cluster.fork_servers import ForkServer
from harness.cluster.outcome import Exit

_SUBREAPER = Path(__file__).with_name("subreaper.py")


class ProcessTree:
    def __init__(
        self,
        name: str,
        argv: list[str],
        env: dict[str, str],
        cwd: Path,
        log: Path,
        lease: Sequence[int],
        echo: tuple[int, int] | None,
        server: ForkServer | None = None,
    ) -> None:
        self.name = name
        self.pid: int | None = None
        #: Set when the command exits; its children may live a moment longer.
        self.exit: Exit | None = None
        self.dead = False
        self._stopped = False
        self._unread = b""
        self._socket, theirs = socket.socketpair()
        with theirs:
            subreaper = [sys.executable, "-I", "-S", str(_SUBREAPER)]
            descriptors = [theirs.fileno(), *lease]
            if not (server and server.fork(argv, env, cwd, subreaper, descriptors)):
                subprocess.run(
                    [*subreaper, str(theirs.fileno())],
                    pass_fds=descriptors,
                    stdin=None if echo else subprocess.DEVNULL,
                    stdout=None if echo else subprocess.DEVNULL,
                    cwd="/",
                    check=True,
                )
        order = {"argv": argv, "env": env, "cwd": str(cwd), "log": str(log), "echo": echo}
        self._socket.sendall(json.dumps(order).encode() + b"\n")

    def fileno(self) -> int:
        return self._socket.fileno()

    def read(self) -> None:
        """Take in what the subreaper has said. Call it when the socket is readable."""
        try:
            data = self._socket.recv(4096)
        except ConnectionError:
            data = b""
        *lines, self._unread = (self._unread + data).split(b"\n")
        for message in map(json.loads, lines):
            if "pid" in message:
                self.pid = message["pid"]
            else:
                self.exit = Exit(self.name, self.pid, stopped=self._stopped, **message)
        if not data:
            self._socket.close()
            self.dead = True
            if self.exit is None:
                self._subreaper_died()

    def interrupt(self) -> None:
        """Pass on a Ctrl-C."""
        with suppress(OSError):
            self._socket.sendall(b"%d\n" % signal.SIGINT)

    def stop(self, blameless: bool = True) -> None:
        """End the tree. Unless `blameless`, its exit still counts as its own failure."""
        self._stopped |= blameless and self.exit is None
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def _subreaper_died(self) -> None:
        if self.pid:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.exit = Exit(self.name, self.pid, -signal.SIGKILL, time.time(), self._stopped)
