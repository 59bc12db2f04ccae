"""Follows each CUDA graph from its capture to its destruction."""

from __future__ import annotations

import itertools
import sys
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

from .recorder import guarded, recorder

#: A pool's death earns a snapshot, but a script may drop thousands of them.
_DEEP_SAMPLE_LIMIT = 8


class _Graph:
    def __init__(self, number: int) -> None:
        self.number = number
        self.pool: tuple[int, ...] | None = None
        #: With keep_graph=True the driver's share appears later, at instantiation.
        self.instantiated = False
        self.finalizer: Callable[[], object] = lambda: None


class Tracker:
    """Each method takes the original function first, and stands in for it."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._graphs: dict[int, _Graph] = {}
        self._pool_users: Counter[object] = Counter()
        self._deep_samples = 0
        #: An engine's hooks may know the size and mode only while the capture is under way.
        self.find_label: Callable[[], tuple[int | None, str | None] | None] = lambda: None
        self._outer_label = recorder.label

    def capture_begin(self, call: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
        self._begin(graph)
        try:
            return call(graph, *args, **kwargs)
        except BaseException as error:
            self._end(graph, error)
            raise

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
        device = sys.modules["torch"].cuda.current_device()
        recorder.sample("capture_begin", graph=known.number, device=device, size=size, mode=mode)
        recorder.capturing = True

    @guarded
    def _end(self, graph: Any, error: BaseException | None) -> None:
        try:
            known = self._graphs[id(graph)]
            if error is None:
                known.pool = tuple(graph.pool())
                known.instantiated = _has_executable(graph)
                self._pool_users[known.pool] += 1
                recorder.dead_pools.discard(known.pool)
            else:
                recorder.error(error, fatal=False)
            recorder.sample("capture_end", graph=known.number, pool=known.pool)
        finally:
            recorder.capturing = False
            recorder.label = self._outer_label

    @guarded
    def _free(self, key: int, known: _Graph) -> None:
        if self._graphs.get(key) is known:
            del self._graphs[key]
        if known.pool is None:
            return
        self._pool_users[known.pool] -= 1
        if not self._pool_users[known.pool]:
            # Later snapshots will take this pool for releasable, so settle the past first.
            if self._deep_samples < _DEEP_SAMPLE_LIMIT:
                self._deep_samples += 1
                recorder.sample("pool_freed", deep=True)
            recorder.dead_pools.add(known.pool)
        recorder.note("graph_freed", graph=known.number)


def _has_executable(graph: Any) -> bool:
    try:
        graph.raw_cuda_graph()  # Only a graph made with keep_graph=True still has one.
    except (AttributeError, RuntimeError):
        return True
    return False


tracker = Tracker()
