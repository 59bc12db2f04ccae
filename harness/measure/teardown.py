"""What an engine leaves behind when it has been shut down."""

from dataclasses import dataclass
from itertools import pairwise

from harness.measure.events import Event
from harness.measure.graphs import alive_bytes
from harness.measure.holders import held_lines
from harness.measure.ranks import Rank
from harness.results.model import RankResult


@dataclass(frozen=True)
class Retained:
    tensors: int
    non_torch: int
    rows: list[list[object]]


def add_retained(ranks: list[Rank], results: list[RankResult]) -> None:
    """Sets `retained_bytes` and its lines for each engine that was shut down."""
    for rank, result in zip(ranks, results, strict=True):
        if retained := retained_by(rank, ranks):
            result.metrics.retained_bytes = retained.tensors + retained.non_torch
            result.retained_lines = held_lines(retained.rows)


def retained_by(rank: Rank, ranks: list[Rank]) -> Retained | None:
    working = [i.end for i in rank.intervals if i.phase not in (None, "shutdown")]
    looks = [e for e in events_about(rank, "retained") if e["time"] >= max(working, default=0)]
    if not looks:
        return Retained(0, 0, []) if _left_with_its_process(rank, ranks) else None
    if looks[-1]["tensors"] is None:
        return None
    outside = min(_non_torch(rank, look) for look in looks)
    return Retained(looks[-1]["tensors"], outside, looks[-1]["rows"])


def events_about(rank: Rank, kind: str) -> list[Event]:
    """An engine is known by its start, since it is also spoken of after the next one's."""
    start, end = rank.intervals[0].start, rank.intervals[-1].end
    first = _is_first(rank)
    return [
        event
        for event in rank.trace.all(kind)
        if event["gpu"] == rank.gpu and (first or start <= event["since"]) and event["since"] < end
    ]


def _is_first(rank: Rank) -> bool:
    """Whether the process had no context on this GPU before."""
    return not rank.intervals[0].before.free and not rank.intervals[0].before.process


def _non_torch(rank: Rank, look: Event) -> int:
    """The context, and the kernels that libraries load once, are the process's and not counted.

    They cannot be told from other growth, so for a process's first engine only what was seen to
    be allocated counts.
    """
    loading = next((n for n, i in enumerate(rank.intervals) if i.phase == "load"), 0)
    intervals = [i for i in rank.intervals[loading:] if i.end <= look["time"]]
    if not intervals:
        return 0
    start = intervals[0].before if intervals[0].before.process else intervals[0].after
    growth = max(int(look["non_torch"]) - start.non_torch, 0)
    if not _is_first(rank):
        return growth
    seen = alive_bytes(rank.graphs, rank.trace.all("graph_freed"), look["time"])[1]
    calls = (i for opening, i in pairwise(intervals) if opening.why == "driver_begin")
    seen += sum(call.after.non_torch - call.before.non_torch for call in calls)
    # Only the first of an extensible cache's many pages are sampled.
    if growth >= (mapped := rank.figures.get("kv_cache_mapped_bytes") or 0):
        seen = max(seen, mapped)
    return max(min(seen, growth), 0)


def _left_with_its_process(rank: Rank, ranks: list[Rank]) -> bool:
    """Whether the engine's own process ended, and the command went on to start another."""
    ended = rank.trace.events[-1]["time"]
    return bool(rank.phases) and any(
        other.process is rank.process and other.phases and other.intervals[0].start > ended
        for other in ranks
    )
