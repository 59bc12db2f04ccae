"""A case's memory over time, as `timeline.js` takes it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from harness.report.formats.html.chart import Json
from harness.report.formats.html.memory import rank_name
from harness.report.summary import printable
from harness.report.terminal import focus
from harness.results.lifetime import TimelinePoint
from harness.results.model import CaseResult, RankResult
from harness.units import format_size

#: The page's units: the allocator's smallest block, and a microsecond.
_BLOCK = 512
_TICK = 1e-6
#: The card is drawn once a case uses this share of it. Below that it would flatten the curves.
_NEAR = 0.5
#: The share of the time axis below which something is hard to see.
_THIN = 0.05


@dataclass(frozen=True)
class TimelineFigure:
    #: The names of the ranks that have a timeline.
    ranks: list[str]
    #: The one that is drawn in full at first.
    first: int
    #: Whether the time axis starts out of scale, to give room to what is brief.
    spread: bool
    caption: str
    data: Json


def over_time(case: CaseResult, base: CaseResult | None) -> TimelineFigure | None:
    ranks = [rank for rank in case.ranks if rank.timeline]
    if not ranks:
        return None
    before = [rank for rank in base.ranks if rank.timeline] if base else []
    earlier = {(rank.engine, rank.rank): rank for rank in before}
    whole = not case.lower_bound and not (base and base.lower_bound)
    drawn = []
    for rank in ranks:
        drawn.append(_rank(case, rank))
        if was := earlier.get((rank.engine, rank.rank)):
            drawn[-1]["baseline"] = {
                "seconds": _steps(aligned(was, rank, whole), _TICK),
                "total": _steps(map(_total, was.timeline), _BLOCK),
            }

    first = ranks.index(_telling(case, ranks))
    most = max(_total(point) + rank.neighbour_bytes for rank in ranks for point in rank.timeline)
    capacity = min(rank.capacity_bytes for rank in ranks)
    near = most >= _NEAR * capacity or case.status == "oom"
    caption = [] if near else [f"The card holds {format_size(capacity)}."]
    if case.status == "oom" and not any(map(_ran_out, ranks)):
        caption.append("The OOM is not marked, as its moment is not known.")
    if any("baseline" in rank for rank in drawn):
        caption.append("The baseline's time is stretched to match this run's.")
    caption.append("Drag to zoom, and double-click to go back.")
    marked = {mark.label for rank in ranks for mark in rank.marks if mark.kind == "test"}
    data = {
        "block": _BLOCK,
        "tick": _TICK,
        "near": near,
        # A long run's marks are thinned, so a stretch may hold more than the one that it names.
        "thinned": {
            "test": len(marked) < len({test.nodeid for test in case.tests}),
            "phase": any(map(_lacks_phases, ranks)),
        },
        "left": [
            (printable(test.nodeid), test.retained_bytes)
            for test in case.tests
            if test.retained_bytes > 0 and test.nodeid in marked
        ],
        "ranks": drawn,
    }
    names = [rank_name(rank) for rank in ranks]
    return TimelineFigure(names, first, _cramped(ranks[first]), " ".join(caption), data)


def aligned(was: RankResult, now: RankResult, whole: bool) -> list[float]:
    """The times of `was`'s points on `now`'s clock, with the marks that they share made to meet.

    Start-up alone varies by seconds between launches, which would hide any change in memory.
    `whole` says that neither was cut short, so that their ends meet too.
    """
    old, new = _moments(was), _moments(now)
    pairs = sorted((old[key], new[key]) for key in old.keys() & new.keys())
    if whole:
        pairs.append((was.timeline[-1].seconds, now.timeline[-1].seconds))
    knots = [(was.timeline[0].seconds, now.timeline[0].seconds)]
    for before, after in pairs:
        # Tests may have run in another order.
        if before > knots[-1][0] and after >= knots[-1][1]:
            knots.append((before, after))
    paces = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(knots)] + [1.0]

    def moved(seconds: float) -> float:
        place = max(bisect_right(knots, seconds, key=lambda knot: knot[0]) - 1, 0)
        before, after = knots[place]
        return after + (seconds - before) * paces[place]

    return [moved(point.seconds) for point in was.timeline]


def _moments(rank: RankResult) -> dict[tuple[str, str, int], float]:
    """When each mark came, counting those that repeat. A phase's end takes the phase's name."""
    seen: Counter[tuple[str, str]] = Counter()
    found, phase = {}, ""
    for mark in rank.marks:
        key = (mark.kind, mark.label) if mark.label else ("end", phase)
        phase = mark.label if mark.kind == "phase" else phase
        if mark.kind != "oom":
            seen[key] += 1
            found[key[0], key[1], seen[key]] = mark.seconds
    return found


def _telling(case: CaseResult, ranks: list[RankResult]) -> RankResult:
    """The rank that ran out, else the one that leaks most, else the one with least headroom."""
    failed = case.failure.rank if case.failure else None
    if died := list(filter(_ran_out, ranks)):
        return min(died, key=lambda rank: rank.rank != failed)
    if failed is None and any(rank.metrics.leak_bytes for rank in ranks):
        return max(ranks, key=lambda rank: rank.metrics.leak_bytes or 0)
    return focus(case.model_copy(update={"ranks": ranks}))


def _ran_out(rank: RankResult) -> bool:
    return any(mark.kind == "oom" and mark.label == "fatal" for mark in rank.marks)


def _rank(case: CaseResult, rank: RankResult) -> Json:
    points, failure = rank.timeline, case.failure
    marks: dict[str, list[tuple[float, str]]] = {"phase": [], "round": [], "test": [], "oom": []}
    for mark in rank.marks:
        marks[mark.kind].append((mark.seconds, printable(mark.label)))
    found = {
        "name": rank_name(rank),
        "capacity": rank.capacity_bytes,
        "neighbours": rank.neighbour_bytes,
        "seconds": _steps((point.seconds for point in points), _TICK),
        "allocated": _steps((point.allocated_bytes for point in points), _BLOCK),
        "reserved": _steps((point.reserved_bytes for point in points), _BLOCK),
        "nonTorch": _steps((point.non_torch_bytes for point in points), _BLOCK),
        "marks": {
            kind: [_steps((at for at, _ in each), _TICK), [label for _, label in each]]
            for kind, each in marks.items()
        },
    }
    if failure and failure.is_on(rank.rank, rank.engine) and failure.requested_bytes:
        found["asked"] = failure.requested_bytes
    return found


def _cramped(rank: RankResult) -> bool:
    """Whether a true time axis would leave a phase, or most of the samples, too thin to see."""
    gaps = sorted(b.seconds - a.seconds for a, b in pairwise(rank.timeline))
    widths = [end - start for start, end in _phase_spans(rank)]
    if len(gaps) > 3:
        widths.append(sum(gaps[: 2 * len(gaps) // 3]))
    return any(width < _THIN * sum(gaps) for width in widths)


def _phase_spans(rank: RankResult) -> list[tuple[float, float]]:
    """The start and end of each phase that another mark ends."""
    marks = (mark for mark in rank.marks if mark.kind == "phase")
    return [(mark.seconds, after.seconds) for mark, after in pairwise(marks) if mark.label]


def _lacks_phases(rank: RankResult) -> bool:
    marked = sum(mark.kind == "phase" and mark.label != "" for mark in rank.marks)
    return marked < sum(row.phase != "unknown" for row in rank.phases)


def _total(point: TimelinePoint) -> int:
    return point.reserved_bytes + point.non_torch_bytes


def _steps(values: Iterable[float], unit: float) -> list[int]:
    """Each value less the one before. Most are 0, which keeps a page of many cases small."""
    return [b - a for a, b in pairwise([0, *(round(value / unit) for value in values)])]
