"""Where cases get their GPUs: this machine alone, or a Ray cluster."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from harness.cluster.node import Node, NodeSettings
from harness.gpus.inventory import Gpu, Machine


class Cancelled(Exception):
    """The invocation is ending, so this case gave up."""


@dataclass(frozen=True)
class Slot:
    """GPUs that are ours, on one node."""

    node: Node
    key: str
    gpus: tuple[Gpu, ...]


class Pool(Protocol):
    @property
    def machines(self) -> list[Machine]: ...

    def reserve(
        self, gpus: int, host_memory: int, cancel: threading.Event, queued: Callable[[], None]
    ) -> AbstractContextManager[Slot]:
        """Wait for GPUs. `queued` is called once the request has its place in line."""

    def close(self) -> None: ...


@contextmanager
def leased(
    node: Node,
    count: int,
    cancel: threading.Event,
    queued: Callable[[], None],
    among: list[str] | None = None,
) -> Iterator[Slot]:
    key = uuid.uuid4().hex[:12]
    try:
        node.enqueue(key, count, among)
        queued()
        while not (gpus := node.await_gpus(key)):
            if cancel.is_set():
                raise Cancelled
        yield Slot(node, key, gpus)
    finally:
        node.release(key)


class LocalPool:
    """Needs no Ray."""

    def __init__(self, settings: NodeSettings) -> None:
        self.node = Node(settings)
        self.machines = [self.node.machine()]

    def reserve(
        self, gpus: int, host_memory: int, cancel: threading.Event, queued: Callable[[], None]
    ) -> AbstractContextManager[Slot]:
        return leased(self.node, gpus, cancel, queued)

    def close(self) -> None:
        self.node.close()
