"""Turns the allocator's recorded history, and the probe's samples, into steps to replay."""

import base64
import zlib
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

from harness.injected.probe.protocol import HISTORY_ALLOCATIONS, HISTORY_COLUMNS
from harness.measure.allocator import DEFAULT_POOL, Cache, PoolId, block_size, is_small
from harness.measure.events import Event, Trace
from harness.measure.intervals import Interval

#: Samples give their place in the history as a count of these.
_COUNTED = ("alloc", "free_requested")
_RELEASES = ("segment_free", "segment_unmap")


class Action(Enum):
    ALLOCATE = auto()
    FREE = auto()
    #: Freed while another stream uses it. A FREE follows.
    FREE_LATER = auto()
    EMPTY_CACHE = auto()
    #: PyTorch emptied its cache because the card was full. A replay decides that for itself.
    FLUSH = auto()
    DROP_POOL = auto()
    RELEASE_POOL = auto()
    #: An interval ends.
    SAMPLE = auto()
    #: These two are added when the processes on a GPU are put together.
    ROOM = auto()
    EXIT = auto()


class AllocatorStep(NamedTuple):
    action: Action
    interval: Interval
    time: float
    #: What the allocator had reserved afterwards, in the recorded run.
    reserved: int
    block: int = 0
    size: int = 0
    cache: Cache = Cache(DEFAULT_POOL, 0, False, False)


class _Entry(NamedTuple):
    action: str
    address: int
    size: int
    stream: int
    pool: PoolId | None
    microseconds: int


@dataclass(frozen=True)
class AllocatorHistory:
    """One process's steps on one GPU, up to the last sample that the history reaches."""

    steps: list[AllocatorStep]
    #: Why the steps do not reach the end, if they do not.
    gap: str | None


def history_of(trace: Trace, gpu: str, intervals: list[Interval]) -> AllocatorHistory:
    saved = [event for event in trace.all("history") if event["gpu"] == gpu]
    if setting := _foreign_setting(trace, saved):
        return AllocatorHistory([], f"the allocator's {setting} setting cannot be replayed")
    reader = _Reader(_joined(saved))
    steps: list[AllocatorStep] = []
    for interval in intervals:
        if interval.after.allocations > HISTORY_ALLOCATIONS:
            return AllocatorHistory(
                steps, f"more than {HISTORY_ALLOCATIONS:,} allocations were made"
            )
        if interval.closing["event"] == "tick" and not interval.allocates:
            break
        if interval.after.position > reader.length:
            return AllocatorHistory(steps, "a part of the allocator's history was lost")
        steps += reader.steps_of(interval)
    return AllocatorHistory(steps, None)


def _foreign_setting(trace: Trace, saved: list[Event]) -> str | None:
    for settings in (event["settings"] for event in saved):
        if settings.get("max_split_size", -1) != -1:
            return "max_split_size_mb"
        if settings.get("garbage_collection_threshold"):
            return "garbage_collection_threshold"
        if any(count > 1 for count in settings.get("roundup_power2_divisions", {}).values()):
            return "roundup_power2_divisions"
    return next((str(event["kind"]) for event in trace.all("allocator")), None)


def _joined(saved: list[Event]) -> list[_Entry]:
    """Each piece says where it starts. Pieces may overlap, and nothing after a gap is of use."""
    entries: list[_Entry] = []
    length = 0
    for event in saved:
        if event["first"] > length:
            break
        piece = _decode(event)
        if event["first"] < length:
            piece = piece[next((n for n, e in enumerate(piece) if e.action in _COUNTED), 0) :]
            while length > event["first"] and entries:
                length -= entries.pop().action in _COUNTED
        entries += piece
        length += sum(entry.action in _COUNTED for entry in piece)
    return entries


def _decode(event: Event) -> list[_Entry]:
    numbers = array("q", zlib.decompress(base64.b64decode(event["columns"])))
    count = len(numbers) // len(HISTORY_COLUMNS)
    columns: list[Any] = []
    for position, name in enumerate(HISTORY_COLUMNS):
        column = numbers[position * count : (position + 1) * count]
        values = [tuple(v) if isinstance(v, list) else v for v in event["values"].get(name, ())]
        columns.append(map(values.__getitem__, column) if values else column)
    return list(map(_Entry, *columns))


class _Reader:
    """Goes through the entries once, an interval at a time."""

    def __init__(self, entries: list[_Entry]) -> None:
        self._entries = [*entries, _Entry("end", 0, 0, 0, None, 0)]
        self.length = sum(entry.action in _COUNTED for entry in entries)
        self._index = self._position = self._reserved = 0
        #: A workload may switch this at any time, so go by how each cache last grew.
        self._expandable: dict[tuple[PoolId, int, bool], bool] = {}
        self._mapped: bool | None = None
        self._cache = cache(Cache)

    def steps_of(self, interval: Interval) -> Iterator[AllocatorStep]:
        after, entries = interval.after.as_counted, self._entries
        while self._position < after.position or (
            self._reserved > after.reserved
            and entries[self._index].action not in (*_COUNTED, "end")
        ):
            self._index += 1
            if step := self._step(entries[self._index - 1], interval):
                yield step
        yield AllocatorStep(Action.SAMPLE, interval, interval.end, after.reserved)
        if interval.why == "empty_cache":
            yield AllocatorStep(Action.EMPTY_CACHE, interval, interval.end, after.reserved)
        elif interval.why == "pool_freed":
            pool = Cache(tuple(interval.closing["pool"]), 0, False, False)
            yield AllocatorStep(
                Action.DROP_POOL, interval, interval.end, after.reserved, cache=pool
            )

    def _step(self, entry: _Entry, interval: Interval) -> AllocatorStep | None:
        name, address, size, stream, pool, microseconds = entry
        time = microseconds / 1e6
        if name == "alloc":
            self._position += 1
            size = block_size(size)
            # Older versions do not name the pool, so go by the capture or block that is open.
            if pool is None and self._position > interval.closing.get("opened", 0):
                pool = interval.pool
            key = (pool or DEFAULT_POOL, stream, is_small(size))
            if self._mapped is not None:
                self._expandable[key], self._mapped = self._mapped, None
            found = self._cache(*key, self._expandable.get(key, False))
            return AllocatorStep(
                Action.ALLOCATE, interval, time, self._reserved, address, size, found
            )
        if name == "free_requested":
            self._position += 1
            following = self._entries[self._index]
            at_once = following.action == "free_completed" and following.address == address
            self._index += at_once
            action = Action.FREE if at_once else Action.FREE_LATER
            return AllocatorStep(action, interval, time, self._reserved, address)
        if name == "free_completed":
            return AllocatorStep(Action.FREE, interval, time, self._reserved, address)
        if name in ("segment_alloc", "segment_map"):
            self._reserved += size
            self._mapped = name == "segment_map"
        elif name in _RELEASES:
            self._reserved -= size
            if pool and pool != DEFAULT_POOL:
                private = Cache(pool, 0, False, False)
                return AllocatorStep(
                    Action.RELEASE_POOL, interval, time, self._reserved, cache=private
                )
            following = self._entries[self._index]
            if following.action in _RELEASES and following.pool == pool:
                return None
            # C++ code empties the cache too, and no sample says so.
            forced = interval.after.retries > interval.before.retries
            return AllocatorStep(
                Action.FLUSH if forced else Action.EMPTY_CACHE, interval, time, self._reserved
            )
        elif name == "oom" and interval.flushes:
            return AllocatorStep(Action.EMPTY_CACHE, interval, time, self._reserved)
        return None
