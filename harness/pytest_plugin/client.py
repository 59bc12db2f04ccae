"""A test process's side of the socket. The first to need the host starts it."""

import os
import pickle
import subprocess
import time
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

import pytest
from filelock import FileLock

import vram_harness
from harness.errors import MachineFault
from harness.pytest_plugin import MEETING
from harness.pytest_plugin.messages import SOCKET, HostSettings
from harness.run.session import Options

_LOG = "host.log"
#: As pytest started, before any test's monkeypatch or lease changed it.
_ENVIRON = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
#: Kept, because a Popen that is dropped while its process runs warns.
_started: list["subprocess.Popen[bytes]"] = []


def options_of(config: pytest.Config) -> Options:
    option = config.option
    return Options(option.vram_emulate, bool(option.vram_real), option.vram_ray_address)


def ask(config: pytest.Config, request: object) -> Any:
    """The host's reply to a request. An error is raised here."""
    folder = Path(config.stash[MEETING][0])
    folder.mkdir(mode=0o700, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / _LOG).exists():
            _start_host(config, folder)
    try:
        with Client(str(folder / SOCKET)) as host:
            host.send(request)
            reply = host.recv()
    except (OSError, EOFError) as error:
        raise _host_died(folder) from error
    if isinstance(reply, Exception):
        raise reply
    return reply


def _start_host(config: pytest.Config, folder: Path) -> None:
    out = config.option.vram_out
    leader = config.stash[MEETING][1]
    settings = HostSettings(
        options_of(config),
        out and Path(out),
        config.option.vram_python,
        config.option.vram_stacks,
        leader,
    )
    with (folder / _LOG).open("wb") as log:
        # In a session of its own, so that Ctrl-C reaches the tests and it then winds up in order.
        host = subprocess.Popen(
            [*vram_harness.python("from harness.pytest_plugin.host import main; main()"), folder],
            cwd=config.invocation_params.dir,
            env=_ENVIRON,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    _started.append(host)
    assert host.stdin
    with host.stdin:
        pickle.dump(settings, host.stdin)
    while not (folder / SOCKET).exists():
        if host.poll() is not None:
            raise _host_died(folder)
        time.sleep(0.02)


def _host_died(folder: Path) -> MachineFault:
    log = folder / _LOG
    tail = log.read_text(errors="replace")[-2000:] if log.exists() else ""
    return MachineFault(f"the process that runs the cases has died.\n{tail}".strip())
