"""Cuts one process's use of one GPU at its samples, and works out what each piece needed."""

from dataclasses import dataclass, field
from typing import Any

from harness.measure.events import Event, Trace


@dataclass(frozen=True)
class MemoryReading:
    allocated: int = 0
    peak_allocated: int = 0
    reserved: int = 0
    peak_reserved: int = 0
    #: Free blocks that share a segment with a live one.
    split: int = 0
    #: How many allocations PyTorch has made so far.
    allocations: int = 0
    free: int = 0
    process: int = 0
    whole_device: bool = False
    #: Reserved less the cache that could be released. Deep samples only.
    held: int | None = None
    #: The peak of `held` in earlier intervals, by the number of the sample that ended each.
    peaks_held: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "MemoryReading":
        return cls(**fields)

    @property
    def non_torch(self) -> int:
        return max(self.process - self.reserved, 0)

    @property
    def room(self) -> int:
        """What PyTorch could have: the card less neighbours and non-torch memory."""
        return self.free + self.reserved

    @property
    def unreleasable(self) -> int:
        return self.allocated + self.split if self.held is None else self.held


@dataclass(frozen=True)
class Interval:
    start: float
    phase: str | None
    #: The sample that ends the interval, or the last tick of a process that was killed.
    closing: Event
    before: MemoryReading
    after: MemoryReading
    #: None where PyTorch's counter neither rose nor was reset.
    own_peak_allocated: int | None
    peak_allocated: int
    peak_reserved: int
    non_torch: int
    room: int
    needed: int

    @property
    def end(self) -> float:
        return float(self.closing["time"])

    @property
    def headroom(self) -> int:
        return max(self.room - self.needed, 0)


def intervals_of(trace: Trace, gpu: str) -> list[Interval]:
    cuda = trace.last("cuda")
    if cuda is None:
        return []
    looks = [event for event in trace.events if event["event"] in ("sample", "tick")]
    readings = [
        MemoryReading.of(look["gpus"][gpu]) if gpu in look["gpus"] else None for look in looks
    ]
    peaks_held = {n: held for r in readings if r for n, held in r.peaks_held.items()}
    stuck = _stuck_at_next_snapshot(readings)
    device = list(trace.totals).index(gpu)

    intervals = []
    start, phase, before, was_reset = cuda["time"], cuda["phase"], None, True
    ticks: list[MemoryReading] = []
    for position, (look, after) in enumerate(zip(looks, readings, strict=True)):
        if look["event"] == "tick" and position < len(looks) - 1:
            ticks += [after] if after else []
            continue
        if after:
            held = peaks_held.get(str(look.get("number")))
            bounds = _Bounds(before, ticks, after, was_reset)
            intervals.append(bounds.interval(start, phase, look, held, stuck[position]))
            was_reset = look.get("why") == "reset" and look["device"] == device
        start, phase, before, ticks = look["time"], look.get("phase"), after, []
    return intervals


def _stuck_at_next_snapshot(readings: list[MemoryReading | None]) -> list[int]:
    """Cache that cannot be released, as the next snapshot saw it, or else the last one."""
    seen = [r.held - r.allocated if r and r.held is not None else None for r in readings]
    stuck = next((size for size in reversed(seen) if size is not None), 0)
    backwards = [stuck := stuck if size is None else size for size in reversed(seen)]
    return backwards[::-1]


@dataclass(frozen=True)
class _Bounds:
    before: MemoryReading | None
    ticks: list[MemoryReading]
    after: MemoryReading
    was_reset: bool

    def interval(
        self, start: float, phase: str | None, closing: Event, held: int | None, stuck: int
    ) -> Interval:
        ends = [self.before, self.after] if self.before else [self.after]
        own_peak = self._own_peak("peak_allocated")
        allocated = own_peak or max(reading.allocated for reading in ends)
        reserved = self._own_peak("peak_reserved") or max(reading.reserved for reading in ends)
        if closing.get("why") in ("capture_end", "instantiate_end"):
            needed = reserved  # Neither capture nor the driver makes PyTorch release its cache.
        elif held is not None:
            needed = max(held, *(reading.unreleasable for reading in ends))
        else:
            # The allocator's history does not reach this far back.
            needed = min(reserved, allocated + max(stuck, *(reading.split for reading in ends)))
        return Interval(
            start=start,
            phase=phase,
            closing=closing,
            before=self.before or MemoryReading(),
            after=self.after,
            own_peak_allocated=own_peak,
            peak_allocated=allocated,
            peak_reserved=max(reserved, held or 0),
            non_torch=max(reading.non_torch for reading in ends + self.ticks),
            room=min(reading.room for reading in ends + self.ticks),
            needed=needed,
        )

    def _own_peak(self, counter: str) -> int | None:
        peak: int = getattr(self.after, counter)
        moved = self.before is None or self.was_reset or peak != getattr(self.before, counter)
        return peak if moved else None
