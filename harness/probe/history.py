"""How much memory the allocator could not have given back, now and in the recent past.

Counters give the peak of live tensors, but one live block holds its whole segment, and a graph
holds its whole pool. So we keep a short ring of allocator events, with no stacks, and undo them
one by one from a snapshot to learn what was held at each allocation.
"""

from __future__ import annotations

from bisect import bisect_right, insort
from collections.abc import Container
from typing import Any

import torch

#: Several forward passes of a large model, and a snapshot still takes well under 0.1 s.
RING_ENTRIES = 20_000
_DEFAULT_POOL = (0, 0)


def start() -> None:
    # The cudaMallocAsync backend and pluggable allocators keep no history.
    if torch.cuda.get_allocator_backend() == "native" and not torch._C._cuda_isHistoryEnabled():
        torch.cuda.memory._record_memory_history("all", context=None, max_entries=RING_ENTRIES)


def snapshot() -> dict[str, Any] | None:
    if torch.cuda.get_allocator_backend() != "native":
        return None
    return dict(torch.cuda.memory._snapshot())


class _Segment:
    def __init__(self, size: int, private: bool = False, expandable: bool = False) -> None:
        self.size = size
        self.private = private
        self.expandable = expandable
        self.live = 0

    @property
    def held(self) -> int:
        if self.expandable and not self.private:
            return self.live  # Its free pages can be unmapped.
        return self.size if self.private or self.live else 0


class Heap:
    """One device's segments, which `rewind` takes back in time."""

    def __init__(self, taken: dict[str, Any], device: int, dead_pools: Container[object]) -> None:
        self._trace = taken["device_traces"][device]
        self._segments: dict[int, _Segment] = {}
        self._unmapped = _Segment(0, expandable=True)
        for found in taken["segments"]:
            if found["device"] == device:
                pool = tuple(found["segment_pool_id"])
                private = pool != _DEFAULT_POOL and pool not in dead_pools
                segment = _Segment(found["total_size"], private, found["is_expandable"])
                segment.live = sum(
                    block["requested_size"]
                    for block in found["blocks"]
                    if block["state"] != "inactive"
                )
                self._segments[found["address"]] = segment
        self._starts = sorted(self._segments)
        self.held = sum(segment.held for segment in self._segments.values())

    def rewind(self, allocations: int) -> list[int]:
        """What was held just after each of the last allocations, newest first.

        The list is shorter than asked where the ring has forgotten.
        """
        held: list[int] = []
        for entry in reversed(self._trace):
            if len(held) >= allocations:
                break
            action = entry["action"]
            if action == "alloc":
                held.append(self.held)
                self._change(entry["addr"], live=-entry["size"])
            elif action == "free_completed":
                self._change(entry["addr"], live=entry["size"])
            elif action == "segment_map" and self._at(entry["addr"]).private:
                self._change(entry["addr"], size=-entry["size"])
            elif action == "segment_alloc" and entry["addr"] in self._segments:
                self.held -= self._segments.pop(entry["addr"]).held
                self._starts.remove(entry["addr"])
            elif action == "segment_free" and entry["addr"] not in self._segments:
                self._segments[entry["addr"]] = _Segment(entry["size"])
                insort(self._starts, entry["addr"])
        return held

    def _change(self, address: int, live: int = 0, size: int = 0) -> None:
        segment = self._at(address)
        self.held -= segment.held
        segment.live += live
        segment.size += size
        self.held += segment.held

    def _at(self, address: int) -> _Segment:
        if position := bisect_right(self._starts, address):
            start = self._starts[position - 1]
            if address < start + self._segments[start].size:
                return self._segments[start]
        return self._unmapped
