"""Ports that stay a launch's own, though it binds them only a minute later."""

import secrets
import socket

from harness.errors import MachineFault

# Below the kernel's ephemeral range, from which Ray and gloo could take one in the meantime.
# In steps, because vLLM also takes the ports just after the one that it is given.
_CANDIDATES = range(20000, 32000, 16)


class Ports:
    def __init__(self) -> None:
        self._taken: dict[str, tuple[int, socket.socket]] = {}

    def named(self, name: str) -> int:
        """The port that goes by this name, reserved at first use."""
        if name not in self._taken:
            self._taken[name] = _reserve()
        return self._taken[name][0]

    def close(self) -> None:
        while self._taken:
            self._taken.popitem()[1][1].close()


def _reserve() -> tuple[int, socket.socket]:
    for port in secrets.SystemRandom().sample(_CANDIDATES, len(_CANDIDATES)):
        # An abstract socket is seen by all who share these ports, and goes when its owner does.
        marker = socket.socket(socket.AF_UNIX)
        try:
            marker.bind(f"\0vram-harness-port-{port}")
            with socket.socket() as trial:
                trial.bind(("127.0.0.1", port))
        except OSError:
            marker.close()
        else:
            return port, marker
    raise MachineFault(f"no port from {_CANDIDATES[0]} to {_CANDIDATES[-1]} is free on loopback")
