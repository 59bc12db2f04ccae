"""Follows each CUDA graph and each private pool, from its making to its destruction."""

from __future__ import annotations

import itertools
import sys
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

from .recorder import guarded, recorder


class _Graph:
    def __init__(self, number: int) -> None:
        self.number = number
        self.pool: tuple[int, ...] | None = None
        #: With keep_graph=True the driver's share appears later, at instantiation.
        self.instantiated = False
        self.device = 0
        #: The place in the allocator's history from which allocations go to the pool.
        self.opened = 0
        self.finalizer: Callable[[], object] = lambda: None


class Tracker:
    """Each method takes the original function first, and stands in for it."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._graphs: dict[int, _Graph] = {}
        self._pool_users: Counter[object] = Counter()
        #: How many blocks of code are allocating from a private pool outside a capture.
        self._open_pools = 0
        #: An engine's hooks may know the size and mode only while the capture is under way.
        self.find_label: Callable[[], tuple[int | None, str | None] | None] = lambda: None
        self._outer_label = recorder.label

    @property
    def alive(self) -> int:
        return len(self._graphs)

    def capture_begin(self, call: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
        self._begin(graph)
        try:
            result = call(graph, *args, **kwargs)
        except BaseException as error:
            self._end(graph, error)
            raise
        self._opened(graph)
        return result

    def capture_end(self, call: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            result = call(graph, *args, **kwargs)
        except BaseException as error:
            self._end(graph, error)
            raise
        self._end(graph, None)
        return result

    def instantiate(self, call: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
        """Also stands in for `replay`, which instantiates on first use."""
        known = self._graphs.get(id(graph))
        if known is None or known.instantiated or recorder.capturing:
            return call(graph, *args, **kwargs)
        known.instantiated = True
        recorder.sample("instantiate_begin", graph=known.number)
        try:
            return call(graph, *args, **kwargs)
        finally:
            recorder.sample("instantiate_end", graph=known.number)

    def reset(self, call: Callable[..., Any], graph: Any) -> Any:
        if known := self._graphs.get(id(graph)):
            known.finalizer()
        return call(graph)

    @guarded
    def _begin(self, graph: Any) -> None:
        known = self._graphs[id(graph)] = _Graph(next(self._numbers))
        known.finalizer = finalizer = weakref.finalize(graph, self._free, id(graph), known)
        finalizer.atexit = False
        self._outer_label = recorder.label
        recorder.label = self.find_label() or recorder.label
        size, mode = recorder.label
        device = known.device = sys.modules["torch"].cuda.current_device()
        recorder.sample("capture_begin", graph=known.number, device=device, size=size, mode=mode)
        recorder.capturing = True

    @guarded
    def _opened(self, graph: Any) -> None:
        """PyTorch sets up its random generator first, outside the pool."""
        known = self._graphs[id(graph)]
        for meter in recorder.meters[known.device : known.device + 1]:
            known.opened = meter.position()

    @guarded
    def _end(self, graph: Any, error: BaseException | None) -> None:
        try:
            known = self._graphs[id(graph)]
            if error is None:
                known.pool = tuple(graph.pool())
                known.instantiated = _has_executable(graph)
                self._retain(known.pool)
            else:
                recorder.error(error, fatal=False)
            recorder.sample("capture_end", graph=known.number, pool=known.pool, opened=known.opened)
        finally:
            recorder.capturing = False
            recorder.label = self._outer_label

    @guarded
    def _free(self, key: int, known: _Graph) -> None:
        if self._graphs.get(key) is known:
            del self._graphs[key]
        if known.pool is None:
            return
        self.release_pool(None, known.pool)
        recorder.note("graph_freed", graph=known.number)

    def make_pool(self, call: Callable[..., Any], pool: Any, *args: Any, **kwargs: Any) -> None:
        """Stands in for `MemPool.__init__`."""
        call(pool, *args, **kwargs)
        self._watch_pool(pool, lends=bool(kwargs.get("use_on_oom", args[1:] and args[1])))

    @guarded
    def _watch_pool(self, pool: Any, lends: bool) -> None:
        self._retain(tuple(pool.id))
        weakref.finalize(pool, self.release_pool, None, tuple(pool.id)).atexit = False
        if lends:
            recorder.note("allocator", kind="use_on_oom")

    @guarded
    def begin_pool(self, device: int, pool: tuple[int, ...]) -> None:
        self._retain(tuple(pool))
        self._open_pools += 1
        recorder.sample("pool_begin", device=device, pool=pool)

    @guarded
    def end_pool(self, device: int, pool: tuple[int, ...]) -> None:
        self._open_pools -= 1
        recorder.sample("pool_end", device=device, pool=pool)

    @guarded
    def release_pool(self, device: int | None, pool: tuple[int, ...]) -> None:
        pool = tuple(pool)
        self._pool_users[pool] -= 1
        if not self._pool_users[pool]:
            recorder.dead_pools.add(pool)
            recorder.sample("pool_freed", pool=pool)

    def _retain(self, pool: tuple[int, ...]) -> None:
        self._pool_users[pool] += 1
        recorder.dead_pools.discard(pool)

    def autotune(self, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """With a cold cache, Inductor times its kernels while it warms up in the graphs' pool."""
        if not self._open_pools:
            return call(*args, **kwargs)
        recorder.sample("autotune_begin")
        try:
            return call(*args, **kwargs)
        finally:
            recorder.sample("autotune_end")


def _has_executable(graph: Any) -> bool:
    try:
        graph.raw_cuda_graph()  # Only a graph made with keep_graph=True still has one.
    except (AttributeError, RuntimeError):
        return True
    return False


tracker = Tracker()
