"""Notices at once that one of Ray's daemons has died.

Ray itself takes 15 s over a node. Over its head it takes a minute, and then ends us with exit 1.
"""

import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from harness.errors import MachineFault

T = TypeVar("T")

_INTERVAL_SECONDS = 0.5


class HealthCheck:
    def __init__(self, name: str, address: str) -> None:
        host, _, port = address.rpartition(":")
        self._name = f"{name} at {address}"
        self._address = (host.strip("[]"), int(port))
        self._next_look = 0.0
        self._dead = False

    def check(self) -> None:
        """Raises once the daemon refuses connections."""
        if not self._dead and time.monotonic() >= self._next_look:
            try:
                socket.create_connection(self._address, timeout=1).close()
            except ConnectionRefusedError:
                self._dead = True
            except OSError:
                pass  # A slow network proves nothing, and is left to Ray.
            self._next_look = time.monotonic() + _INTERVAL_SECONDS
        if self._dead:
            raise MachineFault(f"{self._name} has died")

    def call(self, function: Callable[[], T]) -> T:
        """For a call of Ray's that has no timeout, and never returns if the daemon dies."""
        self.check()
        future: Future[T] = Future()

        def work() -> None:
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        while not wait([future], _INTERVAL_SECONDS).done:
            self.check()
        return future.result()
