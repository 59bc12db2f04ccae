"""One rank's memory over time, in few enough points to store and draw."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter
from typing import NamedTuple

from harness.measure.events import Event, Trace
from harness.measure.history import Action, AllocatorStep
from harness.measure.intervals import Interval, MemoryReading
from harness.measure.leaks import round_events
from harness.results.lifetime import TimelineMark, TimelinePoint

POINT_LIMIT = 240
#: Of each kind.
MARK_LIMIT = 200
_PHASE_ENDS = 60
_FINEST = 2048


class Moment(NamedTuple):
    time: float
    allocated: int
    reserved: int
    non_torch: int


#: A `Moment` as a plain tuple, which is quicker to make. A rank has up to 300,000.
_Row = tuple[float, int, int, int]
_time = itemgetter(0)


def trace_moments(
    trace: Trace, gpu: str, intervals: list[Interval], steps: list[AllocatorStep]
) -> None:
    """Gives each interval its moments: one for each allocation and free, where those are known."""
    replayed = dict(_from_steps(steps))
    looks = [
        (event["time"], MemoryReading.of(readings[gpu]))
        for event in reversed(trace.events)
        if event["event"] in ("tick", "round")
        and gpu in (readings := event.get("gpus") or event["held"])
    ]
    for interval in intervals:
        own = []
        while looks and looks[-1][0] < interval.end:
            own.append(looks.pop())
        own = [look for look in own if look[0] >= interval.start] + [(interval.end, interval.after)]
        interval.moments = _moments(interval, replayed.get(interval, []), own)


def _from_steps(steps: list[AllocatorStep]) -> Iterator[tuple[Interval, list[_Row]]]:
    sizes: dict[int, int] = {}
    allocated, allocate, frees = 0, Action.ALLOCATE, (Action.FREE, Action.FREE_LATER)
    for interval, own in groupby(steps, attrgetter("interval")):
        moments = []
        unmapped_allocated, unmapped = interval.unmapped_allocated, interval.unmapped
        for action, _, time, reserved, block, size, _ in own:
            if action is allocate:
                sizes[block] = size
                allocated += size
            elif action in frees:
                allocated -= sizes.pop(block, 0)
            else:
                continue
            moments.append((time, allocated - unmapped_allocated, reserved - unmapped, 0))
        # Where it is not known what was mapped when, only the samples are sure.
        if interval.before.unmapped == interval.unmapped == interval.after.unmapped:
            yield interval, moments


def _moments(
    interval: Interval, replayed: list[_Row], looks: list[tuple[float, MemoryReading]]
) -> list[_Row]:
    start, end, peak = interval.start, interval.end, interval.peak_allocated
    found = [(time, r.allocated, r.reserved, r.non_torch) for time, r in looks]
    # The history's clock is not quite the samples'.
    inside = [m if start <= m[0] <= end else (min(max(m[0], start), end), *m[1:]) for m in replayed]
    if inside:
        time, allocated, reserved, _ = top = max(inside, key=itemgetter(1))
        if allocated >= interval.before.allocated:
            inside[inside.index(top)] = time, peak, reserved, 0
    elif peak > max(r.allocated for _, r in looks):
        # The counter has the peak, and the first look that saw it has the time.
        seen = (time for time, r in looks if r.peak_allocated >= peak)
        inside = [
            (next(seen, end) if interval.allocates else start, peak, interval.peak_reserved, 0)
        ]
    moments, most_reserved, most_non_torch = [], interval.peak_reserved, interval.non_torch
    non_torch = min(interval.before.non_torch or interval.after.non_torch, most_non_torch)
    for time, allocated, reserved, read in sorted(inside + found, key=_time):
        if read:
            non_torch = min(read, most_non_torch)
        if allocated > peak:
            allocated = peak
        if not allocated <= reserved <= most_reserved:
            reserved = max(min(reserved, most_reserved), allocated)
        moments.append((time, allocated, reserved, non_torch))
    return moments


def timeline_of(intervals: list[Interval], launched: float) -> list[TimelinePoint]:
    moments = [moment for interval in intervals for moment in interval.moments]
    # Without its last moment, a phase's memory would seem to be the next one's.
    ends = [a.moments[-1] for a, b in pairwise(intervals) if a.phase != b.phase][:_PHASE_ENDS]
    kept = thinned(moments, POINT_LIMIT - len(ends))
    kept += set(ends) - set(kept)
    return [
        TimelinePoint(
            seconds=_seconds(time, launched),
            allocated_bytes=allocated,
            reserved_bytes=reserved,
            non_torch_bytes=non_torch,
        )
        for time, allocated, reserved, non_torch in sorted(kept, key=_time)
    ]


def thinned(moments: list[_Row], limit: int = POINT_LIMIT) -> list[_Row]:
    """Each stretch of time keeps its extremes, and the stretches are as short as the limit lets."""
    if len(moments) <= limit:
        return moments
    # One pass over a long history leaves few enough for the rest.
    moments = _extremes(moments, _FINEST)
    kept = _extremes(moments, limit // 6)
    # Work comes in bursts, which leave most stretches empty.
    for stretches in (limit * 4**n // 3 for n in range(5)):
        finer = _extremes(moments, stretches)
        if len(finer) > limit:
            break
        kept = finer
    return kept


def _extremes(moments: list[_Row], count: int) -> list[_Row]:
    times, allocated, reserved, non_torch = (list(map(itemgetter(n), moments)) for n in range(4))
    start, span = times[0], max(times[-1] - times[0], 1e-9)
    stretches: defaultdict[int, list[int]] = defaultdict(list)
    for n, time in enumerate(times):
        stretch = int((time - start) / span * count)
        stretches[stretch if stretch < count else count - 1].append(n)
    kept = {0}
    for own in stretches.values():
        kept |= {own[-1], min(own, key=allocated.__getitem__)}
        for sizes in (allocated, reserved, non_torch):
            if sizes[top := max(own, key=sizes.__getitem__)] > sizes[own[-1]]:
                kept.add(top)
    return [moments[n] for n in sorted(kept)]


def marks_of(
    intervals: list[Interval],
    events: list[Event],
    ooms: list[Event],
    fatal_from: float | None,
    launched: float,
) -> list[TimelineMark]:
    """`events` has the rank's rounds and tests."""
    stretches = groupby(intervals, attrgetter("phase"))
    phases = [(next(own).start, phase or "") for phase, own in stretches]
    rounds = [(e["time"], str(e["number"])) for e in round_events(events) if e["event"] == "round"]
    fatal = float("inf") if fatal_from is None else fatal_from
    kinds: dict[str, Iterable[tuple[float, str]]] = {
        "phase": phases if any(phase for _, phase in phases) else [],
        "round": rounds if rounds[1:] else [],
        "test": ((e["started"], e["nodeid"]) for e in events if e["event"] == "test"),
        "oom": ((oom["time"], "fatal" if oom["time"] == fatal else "caught") for oom in ooms),
    }
    tests = (event for event in events if event["event"] == "test" and event["retained"])
    largest = heapq.nlargest(MARK_LIMIT // 4, tests, key=itemgetter("retained"))
    notable = {"fatal", *(event["nodeid"] for event in largest)}
    marks = [
        TimelineMark.model_validate(
            {"seconds": _seconds(time, launched), "kind": kind, "label": label}
        )
        for kind, found in kinds.items()
        for time, label in _spread(list(found), notable)
    ]
    return sorted(marks, key=attrgetter("seconds"))


def _spread(marks: list[tuple[float, str]], notable: set[str]) -> list[tuple[float, str]]:
    """Every nth, counted from the last, and those with a notable label."""
    stride = len(marks) // MARK_LIMIT + 1
    return [m for n, m in enumerate(marks, 1 - len(marks)) if n % stride == 0 or m[1] in notable]


def _seconds(time: float, launched: float) -> float:
    return round(time - launched, 6)
