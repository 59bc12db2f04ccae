"""Runs one command, and outlives every process that it leads to.

    python -I -S subreaper.py SOCKET_DESCRIPTOR [PID OUTPUT_DESCRIPTOR]

The subreaper inherits the GPU lease, so the lease lasts exactly as long as the tree. It adopts
orphans, so a child that daemonises cannot escape. When its socket closes, because the supervisor
said so or died, it ends the tree. It uses the standard library alone, to start in milliseconds.
With a PID, a fork server has made this process a subreaper and started the command as its child.

In:  one JSON line with argv, env, cwd, log and echo; then signal numbers, one a line.
Out: JSON lines, {"pid"} and then {"code", "time", "error"}. End of file: the tree is dead.
"""

import ctypes
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import IO, Any

GRACE_SECONDS = 2.0
LOG_HEAD_BYTES = 32 << 20
LOG_TAIL_BYTES = 1 << 20

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl


class Log:
    """Keeps the start and the end of an output that may never stop."""

    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        self._seen = 0
        self._tail = bytearray()

    def write(self, data: bytes) -> None:
        room = max(LOG_HEAD_BYTES - self._seen, 0)
        self._seen += len(data)
        _write_all(self._file, data[:room])
        self._tail += data[room:]
        del self._tail[:-LOG_TAIL_BYTES]

    def close(self) -> None:
        if (dropped := self._seen - LOG_HEAD_BYTES - len(self._tail)) > 0:
            _write_all(self._file, f"\n[vram-harness left out {dropped} bytes]\n".encode())
        _write_all(self._file, bytes(self._tail))


class Subreaper:
    def __init__(self, control: socket.socket, order: dict[str, Any]) -> None:
        self._control = control
        self._order = order
        self._log = Log(order["log"])
        #: Each open pipe from the command, and the descriptor that it is echoed to.
        self._pipes: dict[IO[bytes], int | None] = {}
        self._pid = 0
        self._ending_since: float | None = None

    def adopt(self, pid: int, output: int) -> None:
        self._pipes[os.fdopen(output, "rb")] = None
        self._pid = pid
        self._tell(pid=pid)

    def run(self) -> None:
        wake_up, wake_signal = socket.socketpair()
        wake_signal.setblocking(False)
        signal.set_wakeup_fd(wake_signal.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: self._end_tree())
        try:
            # Kept, so that Popen's finalizer does not reap the command before we do.
            self._command = None if self._pid else self._start()
        except (OSError, ValueError) as error:
            message = f"cannot start {self._order['argv'][0]}: {error}"
            self._log.write(f"{message}\n".encode(errors="replace"))
            self._tell(code=127, time=time.time(), error=message)
            return
        sockets: list[Any] = [self._control, wake_up]
        while self._reap():
            if self._ending_since and time.monotonic() - self._ending_since > GRACE_SECONDS:
                _signal_descendants(signal.SIGKILL)
            timeout = 0.1 if self._ending_since else None
            for source in select.select([*sockets, *self._pipes], [], [], timeout)[0]:
                if not isinstance(source, socket.socket):
                    self._pump(source)
                elif source is wake_up:
                    wake_up.recv(4096)
                elif not self._obey():
                    sockets.remove(source)
        while self._pipes and (ready := select.select(list(self._pipes), [], [], 0)[0]):
            self._pump(ready[0])
        self._log.close()

    def _start(self) -> "subprocess.Popen[bytes]":
        echo = self._order["echo"]
        command = subprocess.Popen(
            self._order["argv"],
            env=self._order["env"],
            cwd=self._order["cwd"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if echo else subprocess.STDOUT,
            start_new_session=True,
            preexec_fn=_prepare_child,
        )
        for pipe, target in zip((command.stdout, command.stderr), echo or [None], strict=False):
            assert pipe
            self._pipes[pipe] = target
        self._pid = command.pid
        self._tell(pid=command.pid)
        return command

    def _obey(self) -> bool:
        try:
            orders = self._control.recv(4096).split()
        except OSError:
            orders = []
        for number in orders:
            with suppress(ProcessLookupError):
                os.killpg(self._pid, int(number))
        if not orders:
            self._end_tree()
        return bool(orders)

    def _pump(self, pipe: IO[bytes]) -> None:
        if not (data := os.read(pipe.fileno(), 1 << 16)):
            del self._pipes[pipe]
            return
        self._log.write(data)
        if (target := self._pipes[pipe]) is not None:
            _write_all(target, data)

    def _reap(self) -> bool:
        """Whether any process is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if pid == self._pid:
                self._tell(code=os.waitstatus_to_exitcode(status), time=time.time())
                self._end_tree()

    def _end_tree(self) -> None:
        if self._ending_since is None:
            self._ending_since = time.monotonic()
            _signal_descendants(signal.SIGTERM)

    def _tell(self, **message: object) -> None:
        with suppress(OSError):
            self._control.sendall(json.dumps(message).encode() + b"\n")


def _prepare_child() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # Ray's workers block SIGINT, a background shell ignores it, and children inherit both.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _signal_descendants(number: int) -> None:
    children: dict[int, list[int]] = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{entry}/stat", "rb") as stat:
            parent = int(stat.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(entry))
    family = children.pop(os.getpid(), [])
    for pid in family:
        family += children.pop(pid, [])
        with suppress(OSError):
            os.kill(pid, number)


def _write_all(descriptor: int, data: bytes) -> None:
    # A full disk or a closed terminal must not stop us from guarding the tree.
    with suppress(OSError):
        while data:
            data = data[os.write(descriptor, data) :]


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    if not (started := list(map(int, sys.argv[2:]))):
        # Ray kills a worker's direct children and its process group, so be in neither.
        if os.fork():
            os._exit(0)
        os.setsid()
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    with control.makefile("rb", buffering=0) as stream:
        order = stream.readline()
    if order:
        subreaper = Subreaper(control, json.loads(order))
        if started:
            subreaper.adopt(*started)
        subreaper.run()


if __name__ == "__main__":
    main()
