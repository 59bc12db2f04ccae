"""Imports an engine once, and then starts each of its processes by forking.

    python -m vram_scripts.fork_server SOCKET_DESCRIPTOR MODULE[:FUNCTION]...

It sends a byte once it is ready. Each request is one message: a JSON order, with the descriptors
of a subreaper's socket and of the lease. The answer is a byte. It exits in place of answering when
a fork would not be as good as a fresh start, and when its socket closes.

Each fork forks again for the command, and then becomes that command's subreaper.
"""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import json
import os
import posix
import runpy
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from .imports import frozen_imports

_MESSAGE_BYTES = 1 << 18
_MOST_DESCRIPTORS = 64
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl


def serve(control: socket.socket, modules: list[str]) -> dict[str, Any]:
    """Returns an order, in the process that is to carry it out."""
    # Ray's workers block SIGINT, a background shell ignores it, and children inherit both.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with frozen_imports():
        for name in modules:
            _preload(*name.split(":"))
    files = _imported_files()
    stamps = _stamps(files)
    if _is_forkable():
        control.send(b"r")
        while request := _receive(control):
            order, descriptors = request
            if _stamps(files) != stamps:
                break
            if not os.fork():
                control.close()
                _fork_command(order, descriptors)
                return order
            control.send(b"y")
            for descriptor in descriptors:
                os.close(descriptor)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
    posix._exit(0)  # Python would first wait for any thread that an import started.


def _preload(name: str, function: str = "") -> None:
    """Releases differ in what they have."""
    if importlib.util.find_spec(name):
        module = importlib.import_module(name)
        if hasattr(module, function):
            getattr(module, function)()


def _is_forkable() -> bool:
    """Not if importing started CUDA or a thread, or reported something that a result must have."""
    reports = (file for file in Path().rglob("*") if file.is_file() and file.stat().st_size)
    started_cuda = "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
    return not (started_cuda or threading.active_count() > 1 or any(reports))


def _imported_files() -> list[str]:
    files = []
    for module in list(sys.modules.values()):
        # Not getattr, which would wake a lazy module.
        with suppress(AttributeError, KeyError, TypeError):
            files.append(os.fspath(object.__getattribute__(module, "__dict__")["__file__"]))
    return list(filter(os.path.isfile, files))


def _stamps(files: list[str]) -> list[tuple[int, int]] | None:
    """A bisect puts another commit's files at the same paths."""
    with suppress(OSError):
        return [(status.st_size, status.st_ctime_ns) for status in map(os.stat, files)]
    return None


def _receive(control: socket.socket) -> tuple[dict[str, Any], list[int]] | None:
    message, descriptors, _, _ = socket.recv_fds(control, _MESSAGE_BYTES, _MOST_DESCRIPTORS)
    return (json.loads(message), descriptors) if message else None


def _fork_command(order: dict[str, Any], descriptors: list[int]) -> None:
    """Returns in the command's process. This one becomes its subreaper."""
    os.setsid()
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    # Before the fork, at which the probe opens the new process's journal.
    for name, value in order["variables"].items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    output, command_output = os.pipe()
    if pid := os.fork():
        os.set_inheritable(output, True)
        argv = [*order["subreaper"], *map(str, (descriptors[0], pid, output))]
        try:
            posix.execve(argv[0], argv, order["subreaper_env"])  # The probe wraps `os.execve`.
        finally:
            posix._exit(1)
    os.setsid()
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    os.dup2(command_output, 1)
    os.dup2(command_output, 2)
    for descriptor in (*descriptors, output, command_output):
        os.close(descriptor)


def run(order: dict[str, Any]) -> None:
    """As `python -m` would."""
    home = os.getcwd()
    os.chdir(order["cwd"])
    sys.path[:] = [os.getcwd() if folder == home else folder for folder in sys.path]
    importlib.invalidate_caches()
    sys.argv[1:] = order["arguments"]
    runpy.run_module(order["module"], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    run(serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:]))
