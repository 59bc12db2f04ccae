"""Cuts one process's use of one GPU at its samples, and works out what each piece needed."""

from dataclasses import dataclass, field, replace
from typing import Any

from harness.measure.events import Event, Trace
from harness.units import MiB

#: NVML books about 9 MiB of a context to no process. No real neighbour is this small.
UNBOOKED_BYTES = 16 * MiB
#: What PyTorch may reserve for a few small tensors.
_SEGMENT_BYTES = 32 * MiB
#: PyTorch releases memory just after these samples.
_RELEASING = ("empty_cache", "pool_freed")
#: The first version seen to flush its cache inside `use_mem_pool`. To assume none errs low.
_POOLS_FLUSH_FROM = (2, 14)


@dataclass(frozen=True)
class MemoryReading:
    """The two peaks are PyTorch's own, and so count what is `unmapped`. Nothing else does."""

    allocated: int = 0
    peak_allocated: int = 0
    reserved: int = 0
    peak_reserved: int = 0
    #: Free blocks that share a segment with a live one.
    split: int = 0
    #: Running totals: allocations, frees, bytes reserved, and flushes forced by a full card.
    allocations: int = 0
    frees: int = 0
    grown: int = 0
    retries: int = 0
    free: int = 0
    process: int = 0
    whole_device: bool = False
    #: Reserved less the cache that could be released. Deep samples only.
    held: int | None = None
    #: The most that PyTorch may reserve under a memory fraction.
    limit: int | None = None
    #: What PyTorch counts as reserved and as allocated, though a sleep has taken its memory away.
    unmapped: int = 0
    unmapped_allocated: int = 0

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "MemoryReading":
        return cls(**{key: fields[key] for key in fields if key in cls.__dataclass_fields__})

    @property
    def as_counted(self) -> "MemoryReading":
        """With PyTorch's own `allocated` and `reserved`, which its history adds up to."""
        if not self.unmapped:
            return self
        allocated = self.allocated + self.unmapped_allocated
        return replace(self, allocated=allocated, reserved=self.reserved + self.unmapped)

    @property
    def non_torch(self) -> int:
        return max(self.process - self.reserved, 0)

    @property
    def room(self) -> int:
        """What PyTorch could have: the card less neighbours and non-torch memory."""
        return self.free + self.reserved

    @property
    def unreleasable(self) -> int:
        return min(self.allocated + self.split, self.reserved) if self.held is None else self.held

    @property
    def position(self) -> int:
        """The place in the allocator's history."""
        return self.allocations + self.frees


@dataclass(eq=False)
class Interval:
    """From the counters alone. A replay of the allocator's history refines it."""

    start: float
    phase: str | None
    #: The sample that ends the interval, or the last tick of a process that was killed.
    closing: Event
    before: MemoryReading
    after: MemoryReading
    #: None where it hides under an earlier peak.
    own_peak_allocated: int | None
    peak_allocated: int
    peak_reserved: int
    non_torch: int
    room: int
    #: What a tick saw taken from the room, and neither sample.
    dip: int
    limit: int | None
    #: The private pool that allocations go to, for a capture or otherwise, and what it gained.
    pool: tuple[int, ...] | None = None
    pool_growth: int = 0
    capturing: bool = False
    #: Whether PyTorch would empty its cache and try again, before it gave up.
    flushes: bool = True
    #: Whether Inductor's autotuner is at work in that pool.
    tuning: bool = False
    headroom: int = 0
    #: The most that could not be released, and the free memory in that. From a replay only.
    held: int | None = None
    fragmentation: int | None = None
    #: What to take off PyTorch's counts in this interval, as in a reading.
    unmapped: int = 0
    unmapped_allocated: int = 0
    #: Memory was mapped or unmapped at an unknown moment, so the peaks may have been higher.
    blurred: bool = False
    #: Time, allocated, reserved and non-torch, at each point that is known.
    moments: list[tuple[float, int, int, int]] = field(default_factory=list)

    @property
    def end(self) -> float:
        return float(self.closing["time"])

    @property
    def why(self) -> str | None:
        """What the closing sample was taken for."""
        return self.closing.get("why")

    @property
    def allocates(self) -> bool:
        return self.after.allocations != self.before.allocations

    @property
    def ceiling(self) -> int:
        return min(self.room, self.limit - self.unmapped) if self.limit else self.room

    @property
    def non_torch_is_steady(self) -> bool:
        before, after = self.before, self.after
        return (before.non_torch, before.unmapped) == (after.non_torch, after.unmapped)

    def set_peak_allocated(self, counted: int) -> None:
        """From PyTorch's count."""
        ends = max(self.before.allocated, self.after.allocated)
        peak = min(counted - self.unmapped_allocated, self.peak_reserved)
        self.peak_allocated = self.own_peak_allocated = max(peak, ends)

    def discount_neighbours(self) -> None:
        """For a GPU that the workload's own processes share: a tick sees those by chance."""
        own = self.non_torch - max(self.before.non_torch, self.after.non_torch)
        self.room += self.dip
        self.dip = own if own > UNBOOKED_BYTES and not self.after.whole_device else 0
        self.room -= self.dip
        self.headroom = self.least_free

    @property
    def least_free(self) -> int:
        """With no more than this taken away, PyTorch does just what it did."""
        return max(self.ceiling - self.peak_reserved, 0)


def intervals_of(trace: Trace, gpu: str) -> list[Interval]:
    cuda = trace.last("cuda")
    if cuda is None:
        return []
    looks = [event for event in trace.events if event["event"] in ("sample", "tick")]
    scope = _Scope(looks, list(trace.totals).index(gpu), trace.torch_version)
    intervals = []
    opening, before = cuda, None
    ticks: list[MemoryReading] = []
    for look in looks:
        after = MemoryReading.of(look["gpus"][gpu]) if gpu in look["gpus"] else None
        if look["event"] == "tick" and look is not looks[-1]:
            ticks += [after] if after else []
            continue
        if after:
            intervals.append(_interval(opening, look, before, ticks, after, scope))
        scope.follow(look)
        opening, before, ticks = look, after, []
    return intervals


class _Scope:
    """Which capture, private pool and autotuning run is open on one device."""

    def __init__(self, looks: list[Event], device: int, torch: tuple[int, ...]) -> None:
        self.device = device
        readings = (reading for look in looks for reading in look["gpus"].values())
        self.unmaps = any("unmapped" in reading for reading in readings)
        self._pools_flush = torch >= _POOLS_FLUSH_FROM
        self._pools_of = {e["graph"]: e["pool"] for e in looks if e.get("why") == "capture_end"}
        #: Innermost last, each with its graph's number if it is a capture.
        self.pools: list[tuple[tuple[int, ...], int | None]] = []
        self.tuning = 0

    @property
    def capturing(self) -> bool:
        return any(graph is not None for _, graph in self.pools)

    @property
    def flushes(self) -> bool:
        return not self.capturing if self._pools_flush else not self.pools

    def follow(self, look: Event) -> None:
        why, here = look.get("why"), look.get("device") == self.device
        if why == "capture_begin" and here:
            graph = look["graph"]
            # A capture that failed never told its pool.
            self.pools.append((tuple(self._pools_of.get(graph) or (-1, graph)), graph))
        elif why == "capture_end":
            self.pools = [each for each in self.pools if each[1] != look["graph"]]
        elif why == "pool_begin" and here:
            self.pools.append((tuple(look["pool"]), None))
        elif why == "pool_end" and here and (tuple(look["pool"]), None) in self.pools:
            self.pools.remove((tuple(look["pool"]), None))
        self.tuning += (why == "autotune_begin") - (why == "autotune_end")


def _interval(
    opening: Event,
    closing: Event,
    before: MemoryReading | None,
    ticks: list[MemoryReading],
    after: MemoryReading,
    scope: _Scope,
) -> Interval:
    ends = [before, after] if before else [after]
    was_reset = not before or (opening.get("why") == "reset" and opening["device"] == scope.device)
    before = before or MemoryReading()
    grown = after.grown - before.grown

    allocated: int | None = None
    if was_reset or after.peak_allocated != before.peak_allocated:
        allocated = after.peak_allocated
    elif after.allocations == before.allocations > 0:  # cudaMallocAsync counts none.
        allocated = before.as_counted.allocated

    if was_reset or after.peak_reserved != before.peak_reserved:
        reserved = after.peak_reserved
    elif opening.get("why") in _RELEASING and after.retries == before.retries:
        reserved = after.as_counted.reserved
    else:
        reserved = min(after.peak_reserved, before.as_counted.reserved + grown)

    room = min(reading.room for reading in ends)
    dip = room - min(reading.room for reading in ends + ticks)
    dip = dip if dip > UNBOOKED_BYTES else 0
    interval = Interval(
        start=opening["time"],
        phase=opening.get("phase"),
        closing=closing,
        before=before,
        after=after,
        own_peak_allocated=allocated,
        peak_allocated=allocated or max(reading.allocated for reading in ends),
        peak_reserved=reserved,
        non_torch=max(reading.non_torch for reading in ends + ticks),
        room=room - dip,
        dip=dip,
        limit=ends[0].limit,
        pool=scope.pools[-1][0] if scope.pools else None,
        pool_growth=grown if scope.pools and not scope.tuning else 0,
        capturing=scope.capturing,
        flushes=scope.flushes,
        tuning=bool(scope.tuning),
    )
    if scope.unmaps:
        _take_off_unmapped(interval, ends + ticks)
    interval.headroom = interval.least_free
    return interval


def _take_off_unmapped(interval: Interval, readings: list[MemoryReading]) -> None:
    """Corrects the peaks. Samples around a sleep and a wake leave no doubt of how much is due."""
    before, after = interval.before, interval.after
    grown = after.grown - before.grown
    changed = len({reading.unmapped for reading in readings}) > 1
    # An engine that wakes maps its memory first. Elsewhere, what certainly was mapped counts.
    choose = min if interval.phase == "wake" else max
    interval.unmapped = choose(reading.unmapped for reading in readings)
    interval.unmapped_allocated = choose(reading.unmapped_allocated for reading in readings)
    interval.blurred = changed and choose is max and grown > _SEGMENT_BYTES

    most = max(reading.reserved for reading in readings)
    reserved = min(interval.peak_reserved - interval.unmapped, most + grown)
    # Whole sleeps may lie between the samples of a long run, or between those of a silent engine.
    if interval.closing.get("thinned") or reserved > interval.room + interval.dip + UNBOOKED_BYTES:
        interval.blurred |= after.peak_reserved > before.peak_reserved
        reserved = most
        interval.unmapped, interval.unmapped_allocated = after.peak_reserved, after.peak_allocated
    interval.peak_reserved = max(reserved, most)
    if interval.own_peak_allocated is not None:
        interval.set_peak_allocated(interval.own_peak_allocated)
