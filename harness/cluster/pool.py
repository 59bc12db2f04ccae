"""Where cases get their GPUs: this machine alone, or a Ray cluster."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from harness.cluster.leases import Scope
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

    @property
    def nodes(self) -> list[Node]: ...

    def reserve(
        self,
        gpus: int,
        host_memory: int,
        cancel: threading.Event,
        queued: Callable[[], None],
        scope: Scope | None = None,
    ) -> AbstractContextManager[Slot]:
        """Wait for GPUs. `queued` is called once the request has its place in line."""

    def close(self) -> None: ...


@contextmanager
def leased(
    node: Node,
    count: int,
    cancel: threading.Event,
    queued: Callable[[], None],
    scope: Scope | None = None,
) -> Iterator[Slot]:
    """Wait for `count` of a node's GPUs. On leaving, whatever runs on them is ended."""
    key = uuid.uuid4().hex[:12]
    try:
        node.enqueue(key, count, scope)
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
        self.nodes = [self.node]
        self.machines = [self.node.machine()]

    def reserve(
        self,
        gpus: int,
        host_memory: int,
        cancel: threading.Event,
        queued: Callable[[], None],
        scope: Scope | None = None,
    ) -> AbstractContextManager[Slot]:
        return leased(self.node, gpus, cancel, queued, scope)

    def close(self) -> None:
        self.node.close()


class ScopedPool:
    """The part of a one-machine pool that a test holds."""

    def __init__(self, pool: Pool, scope: Scope) -> None:
        self._pool = pool
        self._scope = scope
        self.nodes = pool.nodes
        [machine] = pool.machines
        own = tuple(gpu for gpu in machine.gpus if gpu.uuid in scope.gpus)
        self.machines = [replace(machine, gpus=own)]

    def reserve(
        self,
        gpus: int,
        host_memory: int,
        cancel: threading.Event,
        queued: Callable[[], None],
        scope: Scope | None = None,
    ) -> AbstractContextManager[Slot]:
        return self._pool.reserve(gpus, host_memory, cancel, queued, scope or self._scope)

    def close(self) -> None:
        """The pool is not ours to close."""
