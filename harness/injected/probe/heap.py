"""How much of a snapshot's memory the allocator could not give back.

One live block holds its whole segment, and a graph holds its whole pool.
"""

from __future__ import annotations

from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Container
from typing import Any

_DEFAULT_POOL = (0, 0)
_SMALL_BLOCK, _SMALL_PAGE, _LARGE_PAGE = 1 << 20, 2 << 20, 20 << 20


class _Segment:
    def __init__(self, size: int, private: bool = False) -> None:
        self.size = size
        self.private = private
        self.blocks = 0

    @property
    def held(self) -> int:
        return self.size if self.private or self.blocks else 0


class _Pages:
    """Expandable segments are unmapped page by page, so a live block holds the pages it touches."""

    def __init__(self, boundaries: list[int]) -> None:
        self._boundaries = sorted(boundaries)
        self._shared: Counter[int] = Counter()

    def change(self, address: int, size: int, blocks: int) -> int:
        """Add or remove a block, and return the change in what is held."""
        page = _SMALL_PAGE if size <= _SMALL_BLOCK else _LARGE_PAGE
        position = bisect_right(self._boundaries, address)
        origin = self._boundaries[position - 1] if position else 0
        first, last = (end - (end - origin) % page for end in (address, address + size - 1))
        pages = blocks * max((last - first) // page - 1, 0)
        for edge in {first, last}:
            before = self._shared[edge]
            self._shared[edge] += blocks
            pages += bool(self._shared[edge]) - bool(before)
        return pages * page


class Heap:
    """One device's segments, which `rewind` takes back in time."""

    def __init__(self, taken: dict[str, Any], device: int, dead_pools: Container[object]) -> None:
        traces = taken["device_traces"]
        self._trace = traces[device] if traces else []
        segments = [found for found in taken["segments"] if found["device"] == device]
        mapped = [found["address"] for found in segments if found["is_expandable"]]
        unmapped = [entry["addr"] for entry in self._trace if entry["action"] == "segment_unmap"]
        self._pages = _Pages(mapped + unmapped)
        self._segments: dict[int, _Segment] = {}
        for found in segments:
            pool = tuple(found["segment_pool_id"])
            private = pool != _DEFAULT_POOL and pool not in dead_pools
            if private or not found["is_expandable"]:
                self._segments[found["address"]] = _Segment(found["total_size"], private)
        self._starts = sorted(self._segments)
        self.held = sum(segment.held for segment in self._segments.values())
        for found in segments:
            address = found["address"]
            for block in found["blocks"]:
                if block["state"] != "inactive":
                    self._change(address, block["requested_size"], 1)
                address += block["size"]

    def rewind(self, allocations: int) -> list[int]:
        """What was held just after each of the last allocations, newest first.

        The list is shorter than asked where the ring has forgotten. This is the run as it went,
        and not as it would go on a smaller card, so the harness's headroom does not use it.
        """
        held: list[int] = []
        for entry in reversed(self._trace):
            if len(held) >= allocations:
                break
            action = entry["action"]
            if action == "alloc":
                held.append(self.held)
                self._change(entry["addr"], entry["size"], -1)
            elif action == "free_completed":
                self._change(entry["addr"], entry["size"], 1)
            elif action == "segment_map" and (pool := self._at(entry["addr"])):
                pool.size -= entry["size"]
                self.held -= entry["size"]
            elif action == "segment_alloc" and entry["addr"] in self._segments:
                self.held -= self._segments.pop(entry["addr"]).held
                self._starts.remove(entry["addr"])
            elif action == "segment_free" and entry["addr"] not in self._segments:
                self._segments[entry["addr"]] = _Segment(entry["size"])
                insort(self._starts, entry["addr"])
        return held

    def _change(self, address: int, size: int, blocks: int) -> None:
        if segment := self._at(address):
            self.held -= segment.held
            segment.blocks += blocks
            self.held += segment.held
        else:
            self.held += self._pages.change(address, size, blocks)

    def _at(self, address: int) -> _Segment | None:
        if position := bisect_right(self._starts, address):
            start = self._starts[position - 1]
            if address < start + self._segments[start].size:
                return self._segments[start]
        return None
