"""A model of PyTorch's caching allocator, with its default settings or expandable segments.

Its state is in flat containers of plain values, because a replay copies it often.
"""

import copy
from bisect import bisect_left, insort
from itertools import pairwise
from typing import NamedTuple

from harness.units import MiB

PoolId = tuple[int, ...]
DEFAULT_POOL: PoolId = (0, 0)

_BLOCK_UNIT = 512
_SMALL_BLOCK, _MEDIUM_BLOCK = 1 * MiB, 10 * MiB
_SMALL_SEGMENT, _MEDIUM_SEGMENT = 2 * MiB, 20 * MiB
#: Segments lie this far apart, so blocks of two segments never touch.
SEGMENT_SPACING = 1 << 44


class Cache(NamedTuple):
    """A free block serves only requests that are alike in these."""

    pool: PoolId
    stream: int
    small: bool
    expandable: bool

    @property
    def page(self) -> int:
        """The step in which an expandable segment is mapped."""
        return _SMALL_SEGMENT if self.small else _MEDIUM_SEGMENT


def block_size(requested: int) -> int:
    """What PyTorch rounds a request to."""
    return _round_up(requested, _BLOCK_UNIT)


def is_small(size: int) -> bool:
    return size <= _SMALL_BLOCK


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class CachingAllocator:
    """One process's allocator on one GPU. A block is known by its address in the recorded run."""

    def __init__(self, capacity: int, ties_by_address: bool = False) -> None:
        #: Of two equal blocks, PyTorch takes the older segment's; earlier versions the lower one.
        self._ties_by_address = ties_by_address
        self._address_space = capacity + capacity // 8
        self._segments_made = 0
        self.reserved = 0
        #: Address, size and cache.
        self.blocks: dict[int, tuple[int, int, Cache]] = {}
        #: Freed, but still in use on another stream.
        self.pending: set[int] = set()
        #: The size of each ordinary segment, by address.
        self.segments: dict[int, int] = {}
        #: Private pools that have lost their last graph, and so can be released.
        self.dead_pools: set[PoolId] = set()
        #: Those of them that may have something to release. A script may drop thousands.
        self._unswept: set[PoolId] = set()
        #: Free blocks: as sorted sizes and addresses, and by each of their two ends.
        self._free: dict[Cache, list[tuple[int, int]]] = {}
        self._size_from: dict[int, int] = {}
        self._start_before: dict[int, int] = {}
        #: What expandable segments have not mapped, as sizes by address.
        self._gaps: dict[Cache, dict[int, int]] = {}
        self._caches: dict[PoolId, tuple[Cache, ...]] = {}

    def copy(self) -> "CachingAllocator":
        twin = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | set):
                setattr(twin, name, value.copy())
        twin._free = {cache: blocks.copy() for cache, blocks in self._free.items()}
        twin._gaps = {cache: gaps.copy() for cache, gaps in self._gaps.items()}
        return twin

    def reuse(self, block: int, size: int, cache: Cache) -> bool:
        """Serve a request from the best free block, if there is one."""
        free = self._free.get(cache)
        if free is None:
            free = self._free[cache] = []
            self._caches[cache.pool] = (*self._caches.get(cache.pool, ()), cache)
        index = bisect_left(free, (size,))
        if index == len(free):
            return False
        if cache.expandable:
            # A block counts as large as it could grow.
            gaps = self._gaps[cache]
            sizes = [found + gaps.get(start + found, 0) for found, start in free[index:]]
            for this, following in pairwise(sizes):
                if following >= this:
                    break
                index += 1
        found, start = free.pop(index)
        del self._size_from[start], self._start_before[start + found]
        self._carve(block, size, cache, start, found)
        return True

    def growth(self, size: int, cache: Cache) -> int:
        """How much `grow` would ask of the driver."""
        if cache.expandable:
            return sum(length for _, length in self._pages_for(size, cache)[1])
        if size <= _SMALL_BLOCK:
            return _SMALL_SEGMENT
        return _MEDIUM_SEGMENT if size < _MEDIUM_BLOCK else _round_up(size, _SMALL_SEGMENT)

    def grow(self, block: int, size: int, cache: Cache) -> None:
        """Serve a request that `reuse` could not, with new memory."""
        self.dead_pools.discard(cache.pool)
        if not cache.expandable:
            start = self._new_address(block)
            length = self.segments[start] = self.growth(size, cache)
            self.reserved += length
            self._carve(block, size, cache, start, length)
            return
        gaps = self._gaps.setdefault(cache, {})
        if self._pages_for(size, cache)[0] is None:
            gaps[self._new_address(block)] = _round_up(self._address_space, cache.page)
        first, pieces = self._pages_for(size, cache)
        assert first is not None
        for start, length in pieces:
            if rest := gaps.pop(start) - length:
                gaps[start + length] = rest
            self.reserved += length
            self._merge(cache, start, length)
        self._carve(block, size, cache, first, self._unlist(cache, first))

    def free(self, block: int) -> None:
        """Does nothing for a pending block that a flush has freed already."""
        if found := self.blocks.pop(block, None):
            self.pending.discard(block)
            start, size, cache = found
            self._merge(cache, start, size)
            if cache.pool in self.dead_pools:
                self._unswept.add(cache.pool)

    def drop_pool(self, pool: PoolId) -> None:
        self.dead_pools.add(pool)
        self._unswept.add(pool)

    def empty_cache(self) -> None:
        for block in list(self.pending):
            self.free(block)
        for pool in (DEFAULT_POOL, *self._unswept & self.dead_pools):
            self.release(pool)
        self._unswept.clear()

    def release(self, pool: PoolId) -> None:
        """Give a pool's wholly free segments and pages back to the driver."""
        for cache in self._caches.get(pool, ()):
            for size, start in list(self._free[cache]):
                if cache.expandable:
                    self._unmap(cache, start, size)
                elif self.segments.get(start) == size:
                    self._unlist(cache, start)
                    self.reserved -= self.segments.pop(start)

    def _new_address(self, block: int) -> int:
        self._segments_made += 1
        rank = (block << 32 if self._ties_by_address else 0) + self._segments_made
        return rank * SEGMENT_SPACING

    def _carve(self, block: int, size: int, cache: Cache, start: int, found: int) -> None:
        rest = found - size
        if rest > _SMALL_BLOCK or (rest and (cache.small or cache.expandable)):
            self._list(cache, start + size, rest)
            found = size
        self.blocks[block] = start, found, cache

    def _merge(self, cache: Cache, start: int, size: int) -> None:
        if start + size in self._size_from:
            size += self._unlist(cache, start + size)
        if start in self._start_before:
            start = self._start_before[start]
            size += self._unlist(cache, start)
        self._list(cache, start, size)

    def _list(self, cache: Cache, start: int, size: int) -> None:
        insort(self._free[cache], (size, start))
        self._size_from[start] = size
        self._start_before[start + size] = start

    def _unlist(self, cache: Cache, start: int) -> int:
        size = self._size_from.pop(start)
        del self._start_before[start + size]
        free = self._free[cache]
        del free[bisect_left(free, (size, start))]
        return size

    def _pages_for(self, size: int, cache: Cache) -> tuple[int | None, list[tuple[int, int]]]:
        """The lowest stretch of gaps and free blocks that is long enough, and what to map in it."""
        gaps = self._gaps.get(cache, {})
        for gap in sorted(gaps):
            first = end = self._start_before.get(gap, gap)
            pieces = []
            while end - first < size and (end in gaps or end in self._size_from):
                if end in gaps:
                    pieces.append((end, min(gaps[end], _round_up(first + size - end, cache.page))))
                end += gaps.get(end) or self._size_from[end]
            if end - first >= size:
                return first, pieces
        return None, [(0, _round_up(size, cache.page))]

    def _unmap(self, cache: Cache, start: int, size: int) -> None:
        end = start + size
        low = start + -(start % SEGMENT_SPACING) % cache.page
        high = end - end % SEGMENT_SPACING % cache.page
        if low >= high:
            return
        self._unlist(cache, start)
        self.reserved -= high - low
        for left, right in ((start, low), (high, end)):
            if left < right:
                self._list(cache, left, right - left)
        gaps = self._gaps[cache]
        high += gaps.pop(high, 0)
        low = next((gap for gap, length in gaps.items() if gap + length == low), low)
        gaps[low] = high - low
