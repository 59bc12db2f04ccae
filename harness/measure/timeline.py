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


def _from_steps(steps: list[AllocatorStep]) -> Iterator[tuple[Interval, list[Moment]]]:
    sizes: dict[int, int] = {}
    allocated = 0
    for interval, own in groupby(steps, attrgetter("interval")):
        moments = []
        for step in own:
            if step.action is Action.ALLOCATE:
                sizes[step.block] = step.size
                allocated += step.size
            elif step.action in (Action.FREE, Action.FREE_LATER):
                allocated -= sizes.pop(step.block, 0)
            else:
                continue
            mapped = allocated - interval.unmapped_allocated, step.reserved - interval.unmapped
            moments.append(Moment(step.time, *mapped, 0))
        # Where it is not known what was mapped when, only the samples are sure.
        if interval.before.unmapped == interval.unmapped == interval.after.unmapped:
            yield interval, moments


def _moments(
    interval: Interval, replayed: list[Moment], looks: list[tuple[float, MemoryReading]]
) -> list[tuple[float, int, int, int]]:
    found = [Moment(time, r.allocated, r.reserved, r.non_torch) for time, r in looks]
    # The history's clock is not quite the samples'.
    inside = [m._replace(time=min(max(m.time, interval.start), interval.end)) for m in replayed]
    if inside:
        top = max(range(len(inside)), key=lambda n: inside[n].allocated)
        if inside[top].allocated >= interval.before.allocated:
            inside[top] = inside[top]._replace(allocated=interval.peak_allocated)
    elif interval.peak_allocated > max(moment.allocated for moment in found):
        # The counter has the peak, and the first look that saw it has the time.
        seen = (time for time, r in looks if r.peak_allocated >= interval.peak_allocated)
        time = next(seen, interval.end) if interval.allocates else interval.start
        inside = [Moment(time, interval.peak_allocated, interval.peak_reserved, 0)]
    moments, non_torch = [], interval.before.non_torch or interval.after.non_torch
    for moment in sorted(inside + found, key=attrgetter("time")):
        non_torch = moment.non_torch or non_torch
        allocated = min(moment.allocated, interval.peak_allocated)
        reserved = min(max(moment.reserved, allocated), max(interval.peak_reserved, allocated))
        moments.append((moment.time, allocated, reserved, min(non_torch, interval.non_torch)))
    return moments


def timeline_of(intervals: list[Interval], launched: float) -> list[TimelinePoint]:
    moments = [Moment(*moment) for interval in intervals for moment in interval.moments]
    # Without its last moment, a phase's memory would seem to be the next one's.
    ends = [a.moments[-1] for a, b in pairwise(intervals) if a.phase != b.phase][:_PHASE_ENDS]
    kept = thinned(moments, POINT_LIMIT - len(ends))
    kept += {Moment(*end) for end in ends} - set(kept)
    return [
        TimelinePoint(
            seconds=_seconds(moment.time, launched),
            allocated_bytes=moment.allocated,
            reserved_bytes=moment.reserved,
            non_torch_bytes=moment.non_torch,
        )
        for moment in sorted(kept, key=attrgetter("time"))
    ]


def thinned(moments: list[Moment], limit: int = POINT_LIMIT) -> list[Moment]:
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


def _extremes(moments: list[Moment], count: int) -> list[Moment]:
    start, span = moments[0].time, max(moments[-1].time - moments[0].time, 1e-9)
    stretches: defaultdict[int, list[int]] = defaultdict(list)
    for n, moment in enumerate(moments):
        stretches[min(int((moment.time - start) / span * count), count - 1)].append(n)
    _, allocated, reserved, non_torch = zip(*moments, strict=True)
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
