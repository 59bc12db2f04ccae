"""The supervisor's end of `injected/scripts/fork_server.py`, which spares a start its imports.

Where a server fails or gives up, processes start in the ordinary way, and show any error there.
"""

import json
import os
import select
import socket
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from harness.cache import key_of
from harness.cluster.scratch import Scratch

#: Each holds about 1 GB of the host's memory.
_MOST = 2
#: The first import from a new environment also compiles its bytecode.
_IMPORT_SECONDS = 300.0
_ANSWER_SECONDS = 30.0


class ForkServer:
    """Runs `python -m MODULE ARGUMENT...` in a process that has imported `modules` already."""

    def __init__(self, python: str, modules: Sequence[str], env: dict[str, str], cwd: Path) -> None:
        self._env = env
        self._deadline = time.monotonic() + _IMPORT_SECONDS
        self._ready = False
        self._lock = threading.Lock()
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.settimeout(_ANSWER_SECONDS)
        with theirs:
            self._process = subprocess.Popen(
                [python, "-m", "vram_scripts.fork_server", str(theirs.fileno()), *modules],
                env=env,
                cwd=cwd,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    def is_importing(self) -> bool:
        with self._lock:
            if self._ready or self._process.poll() is not None:
                return False
            if select.select([self._socket], [], [], 0)[0]:
                self._ready = bool(self._socket.recv(1))
                return False
            return time.monotonic() < self._deadline

    def fork(
        self,
        argv: list[str],
        env: Mapping[str, str],
        cwd: Path,
        subreaper: list[str],
        descriptors: Sequence[int],
    ) -> bool:
        """Whether the command was started, under a subreaper that has the descriptors."""
        # Only what differs, since importing sets variables too.
        changed = [name for name in {*env, *self._env} if env.get(name) != self._env.get(name)]
        order = {
            "module": argv[2],
            "arguments": argv[3:],
            "variables": {name: env.get(name) for name in changed},
            "cwd": str(cwd),
            "subreaper": subreaper,
            "subreaper_env": dict(os.environ),
        }
        with self._lock, suppress(OSError):
            if self._ready:
                socket.send_fds(self._socket, [json.dumps(order).encode()], descriptors)
                try:
                    return bool(self._socket.recv(1))
                except TimeoutError:
                    self._process.kill()  # Or it might yet start the command a second time.
        return False

    def close(self) -> None:
        """What it has started lives on."""
        with self._lock:
            self._socket.close()
            self._process.kill()
            self._process.wait()


class ForkServers:
    """A node's servers, of which the last few to be asked for are kept."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._servers: dict[str, ForkServer] = {}
        self._lock = threading.Lock()

    def get(
        self, python: str, modules: Sequence[str], env: dict[str, str], launch: Path
    ) -> ForkServer:
        """The server for these variables, whose paths in the `launch`'s folder may differ."""
        plain = {name: value.replace(str(launch), "\0") for name, value in env.items()}
        key = key_of(python, modules, plain)
        with self._lock:
            if not (server := self._servers.pop(key, None)):
                home = self._scratch.path / "servers" / key
                (home / "events").mkdir(parents=True, exist_ok=True)
                own = {name: value.replace("\0", str(home)) for name, value in plain.items()}
                server = ForkServer(python, modules, own, home)
                self._scratch.guard(server.pid)
            self._servers[key] = server
            spare = [name for name, each in self._servers.items() if not each.is_importing()]
            for name in spare[:-_MOST]:
                self._servers.pop(name).close()
            return server

    def close(self) -> None:
        with self._lock:
            while self._servers:
                self._servers.popitem()[1].close()
