"""Starts any server, waits for it, runs the load in rounds, and stops it.

    python -m vram_scripts.serving ORDER LOG URL SERVER... LOAD...

It is the server's parent, so that the end of each round reaches the server's workers. When it
fails it says only what it saw. The diagnosis prefers an error that the server itself recorded.
"""

from __future__ import annotations

import json
import os
import signal
import sys
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, NoReturn

import vram_probe
from vram_probe.protocol import EVENTS_VARIABLE, HOLD_VARIABLE, NAME_VARIABLE, ROUND_VARIABLE
from vram_probe.recorder import recorder

from . import loopback
from .load import run_load
from .markers import KILLED_SUFFIX, TIMED_OUT_FILE
from .server import Server, wait_until

_ASK_EVERY_SECONDS = 0.1
#: For one answer at the URL, and for a server to get over its load.
_ANSWER_SECONDS = 30.0
#: For a server that no longer answers to die of its own cause, and for one that still does.
_DYING_SECONDS, _SETTLE_SECONDS = 10.0, 0.5
_LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0"
_QUOTE_LIMIT = 300


class ServerFailed(Exception):
    pass


class LoadFailed(Exception):
    pass


class Serving:
    def __init__(self, server: Server, url: str, log: Path) -> None:
        self._server = server
        self._url = url
        self._log = log
        #: How far it has got, to complete a sentence about the server.
        self._when = "before it was ready"
        #: What to say if time runs out now.
        self._stalled = ""
        self._answer = "nothing yet"
        self._round_began = float("inf")

    def await_ready(self) -> None:
        while True:
            self._stalled = f"The server was never ready: {self._url} answered {self._answer}."
            if self._is_ready():
                return
            self._require_alive()
            time.sleep(_ASK_EVERY_SECONDS)

    def run_round(self, load: list[str], number: int, rounds: int) -> None:
        self._when, self._round_began = f"in round {number} of {rounds}", time.time()
        self._stalled = f"The server was ready, and the load was still running {self._when}."
        # A function that the matrix names marks the rounds itself.
        with nullcontext() if ROUND_VARIABLE in os.environ else vram_probe.round():
            code, output = run_load(load, number, abandon=self._server.ended)
            self._require_alive()
            if code:
                dying = _SETTLE_SECONDS if self._is_ready() else _DYING_SECONDS
                wait_until(self._server.ended, dying)
                self._require_alive()
                self._fail(LoadFailed(f"the load {_ending(code)} {self._when}{_quote(output)}"))

    def require_survival(self) -> None:
        """Many load generators exit with 0 whatever became of their requests."""
        self._when = "at the end of the load"
        self._stalled = "The load had ended, and the server no longer answered."
        answers = wait_until(lambda: self._server.ended() or self._is_ready(), _ANSWER_SECONDS)
        self._require_alive()
        if not answers:
            self._fail(ServerFailed(f"after the load, {self._url} answered {self._answer}"))

    def on_termination(self, number: int, frame: object) -> None:
        if Path(os.environ.get(HOLD_VARIABLE, os.devnull), TIMED_OUT_FILE).exists():
            recorder.complain(self._stalled)
        os._exit(128 + number)

    def _is_ready(self) -> bool:
        try:
            status, _ = loopback.request("GET", self._url, timeout=_ANSWER_SECONDS)
        except loopback.NO_ANSWER as error:
            self._answer = f"nothing ({error})"
            return False
        self._answer = f"with status {status}"
        return status < 400

    def _require_alive(self) -> None:
        if not (process := self._server.ended()):
            return
        time.sleep(_SETTLE_SECONDS)  # For its workers' last words, and for ours to read them.
        story = f"the server {_ending(process.returncode)} {self._when}"
        if process.returncode < 0 and (folder := os.environ.get(HOLD_VARIABLE)):
            # The node reports this exit in place of ours, so a kill for host memory is told.
            killed = {"pid": process.pid, "code": process.returncode}
            Path(folder, os.environ[NAME_VARIABLE] + KILLED_SUFFIX).write_text(json.dumps(killed))
        self._fail(ServerFailed(story + _quote(self._end_of_log())), story)

    def _fail(self, error: Exception, story: str | None = None) -> NoReturn:
        # Not asked to stop: an error on its way out would be taken for the cause.
        self._server.kill()
        story = story or str(error)
        recorder.complain(f"{story[0].upper()}{story[1:].rstrip('.')}.")
        # The server may have caught the error, answered 500 and carried on.
        if requested := _refused_since(self._round_began) if isinstance(error, LoadFailed) else 0:
            raise error from _out_of_memory(requested)
        raise error

    def _end_of_log(self) -> bytes:
        with suppress(OSError), self._log.open("rb") as file:
            file.seek(max(self._log.stat().st_size - 4096, 0))
            return file.read()
        return b""


def _ending(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    return f"was killed by {name}"


def _quote(output: bytes) -> str:
    lines = output.decode(errors="replace").strip().splitlines()
    return f": {lines[-1].strip()[:_QUOTE_LIMIT]}" if lines else ""


def _refused_since(moment: float) -> int:
    """The size of an allocation that PyTorch has refused a measured process since then, or 0."""
    for file in Path(os.environ.get(EVENTS_VARIABLE, os.devnull)).glob("*.jsonl"):
        for line in reversed(file.read_bytes().splitlines()):
            with suppress(ValueError):  # A kill can cut a line short.
                if b'"why":"oom"' in line and (event := json.loads(line))["time"] >= moment:
                    return int(event["requested"])
    return 0


def _out_of_memory(requested: int) -> Exception:
    return RuntimeError(f"CUDA out of memory. Tried to allocate {requested / 2**20:.2f} MiB.")


def _bypass_proxies() -> None:
    """Clients differ in which spelling they read, so both get the whole list."""
    given = [os.environ.get(name, "") for name in ("no_proxy", "NO_PROXY")]
    hosts = ",".join(dict.fromkeys(filter(None, [*given, _LOOPBACK])))
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "*" if "*" in given else hosts


def main(order: dict[str, Any], log: str, url: str, *words: str) -> None:
    command, load = list(words[: order["server_words"]]), list(words[order["server_words"] :])
    if loopback.is_taken(url):
        raise ServerFailed(f"something else already listens at {url}; {{port}} is a free port")
    _bypass_proxies()
    server = Server(command, order["ranks"])
    serving = Serving(server, url, Path(log))
    signal.signal(signal.SIGTERM, serving.on_termination)
    serving.await_ready()
    if load:
        for number in range(1, order["rounds"] + 1):
            serving.run_round(load, number, order["rounds"])
        serving.require_survival()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    vram_probe.hold()
    server.stop()


if __name__ == "__main__":
    order = json.loads(sys.argv[1])
    try:
        main(order, *sys.argv[2:])
    except (ServerFailed, LoadFailed) as error:
        if not order["rehearsal"]:
            raise
        print(f"The run that warms the compile cache ended early: {error}")
