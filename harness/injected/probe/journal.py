"""One process's events: a JSON line each, written at once so that a SIGKILL loses none."""

from __future__ import annotations

import faulthandler
import json
import os
import sys
import time
from collections import deque
from contextlib import suppress

from .protocol import NAME_VARIABLE, STACKS_SIGNAL


class Journal:
    def __init__(self, folder: str) -> None:
        self._name = os.environ.get(NAME_VARIABLE)
        self._started = time.time()
        self._stem = os.path.join(folder, f"{os.getpid()}-{time.time_ns()}-{self._name}")
        self._file: int | None = None
        self._unwritten: deque[bytes] = deque()

    def write(self, event: str, **fields: object) -> None:
        if self._file is None:
            self._file = self._open(".jsonl")
            python = sys.version.split()[0]
            self.write(
                "process", name=self._name, pid=os.getpid(), python=python, started=self._started
            )
        record = {"event": event, "time": time.time(), **fields}
        line = json.dumps(record, separators=(",", ":"), default=repr, ensure_ascii=False)
        self._unwritten.append(f"{line}\n".encode(errors="replace"))
        self._flush(self._file)

    def _flush(self, file: int) -> None:
        """A disk that is full for a moment loses nothing. The node notices one that stays full."""
        with suppress(IndexError, OSError):
            while True:
                data = self._unwritten.popleft()
                try:
                    data = data[os.write(file, data) :]
                finally:
                    if data:
                        self._unwritten.appendleft(data)

    def offer_stacks(self) -> None:
        """The handler is in C, so it answers even while a collective blocks the interpreter."""
        faulthandler.register(STACKS_SIGNAL, self._open(".stacks"), all_threads=True)

    def save_snapshot(self, taken: object) -> None:
        """For PyTorch's viewer. The first is kept, which is the one at an OOM if there was one."""
        import pickle

        if not os.path.exists(f"{self._stem}.pickle"):
            with open(f"{self._stem}.draft", "wb") as file:
                pickle.dump(taken, file)
            os.rename(file.name, f"{self._stem}.pickle")

    def _open(self, suffix: str) -> int:
        return os.open(self._stem + suffix, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
