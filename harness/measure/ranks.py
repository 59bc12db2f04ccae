"""Derives ranks from processes: engines spawn their own workers, and instances share a card."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count

from harness.measure.drift import steady_growth
from harness.measure.events import Event, Trace
from harness.measure.graphs import Graph, graph_total, graphs_in, rows_of
from harness.measure.headroom import KILLED, usages_of
from harness.measure.holders import peak_lines, training_memory
from harness.measure.intervals import UNBOOKED_BYTES, Interval, MemoryReading
from harness.measure.leaks import leak_in, rounds_in
from harness.measure.phases import phase_rows
from harness.measure.sleep import asleep_bytes
from harness.measure.timeline import marks_of, timeline_of
from harness.metrics import METRICS, Metrics
from harness.results.changes import LineRow
from harness.results.model import RankResult
from harness.workloads.launch import Launch, Process

#: Without PyTorch's counters, these would be guesses.
_COUNTED = (
    "peak_allocated_bytes",
    "peak_reserved_bytes",
    "peak_device_bytes",
    "non_torch_bytes",
    "min_free_bytes",
    "leak_bytes",
)


@dataclass(eq=False)
class Rank:
    """One engine's use of one GPU from one process."""

    trace: Trace
    process: Process
    gpu: str
    intervals: list[Interval]
    #: The process's events from this engine's start to the next one's.
    events: list[Event]
    number: int = 0
    engine: int = 0
    #: Why the headroom may be too low, and why there is none.
    bound: str | None = None
    unknown: str | None = None

    @property
    def capacity(self) -> int:
        return self.trace.totals[self.gpu]

    @property
    def device(self) -> int:
        return list(self.trace.totals).index(self.gpu)

    def neighbours(self, reading: MemoryReading) -> int:
        """The bytes that other processes held at this reading."""
        others = self.capacity - reading.free - reading.process
        return others if others > UNBOOKED_BYTES else 0

    @cached_property
    def phases(self) -> set[str]:
        return {interval.phase for interval in self.intervals if interval.phase}

    @cached_property
    def graphs(self) -> list[Graph]:
        return graphs_in(self.intervals, self.device)

    @cached_property
    def figures(self) -> dict[str, int | None]:
        reports = (event for event in self.events if event["event"] == "report")
        return {name: value for event in reports for name, value in event["figures"].items()}

    @property
    def ooms(self) -> list[Event]:
        closings = (interval.closing for interval in self.intervals)
        return [
            event for event in closings if event.get("why") == "oom" and event["gpu"] == self.gpu
        ]


def derive_ranks(traces: list[Trace], launch: Launch, gpus: list[str]) -> list[Rank]:
    processes = {process.name: process for process in launch.processes}
    ranks = [
        Rank(use.trace, processes[use.trace.name], use.gpu, *own, 0, 0, use.bound, use.unknown)
        for use in usages_of(traces)
        for own in _engines(use.intervals, use.trace.events)
    ]
    ranks.sort(key=lambda rank: rank.intervals[0].start)
    for position, rank in enumerate(ranks):
        finished = [
            earlier.engine + 1
            for earlier in ranks[:position]
            if earlier.process is rank.process
            and (earlier.gpu, bool(earlier.phases)) == (rank.gpu, bool(rank.phases))
            and earlier.intervals[-1].end <= rank.intervals[0].start
        ]
        rank.engine = max(finished, default=0)

    # Where several processes share a GPU, the busiest has its number and the rest follow the last.
    taken: set[tuple[int, int]] = set()
    regular = len(gpus) * (1 + max(process.instance for process in launch.processes))
    for rank in sorted(ranks, key=lambda rank: -max(i.peak_reserved for i in rank.intervals)):
        wanted = rank.process.rank
        if wanted is None:
            wanted = gpus.index(rank.gpu) if rank.gpu in gpus else regular
        rank.number = wanted + rank.process.instance * len(gpus)
        if (rank.engine, rank.number) in taken:
            rank.number = next(n for n in count(regular) if (rank.engine, n) not in taken)
        taken.add((rank.engine, rank.number))
    return sorted(ranks, key=lambda rank: (rank.engine, rank.number))


def _engines(
    intervals: list[Interval], events: list[Event]
) -> list[tuple[list[Interval], list[Event]]]:
    """A process starts another engine when it loads again after any other phase."""
    groups: list[list[Interval]] = [[]]
    past_loading = False
    for interval in intervals:
        if interval.phase == "load" and past_loading:
            groups.append([])
            past_loading = False
        past_loading |= interval.phase not in (None, "load")
        groups[-1].append(interval)
    cuts = [0.0, *(group[0].start for group in groups[1:]), float("inf")]
    return [
        (group, [event for event in events if start <= event["time"] < end])
        for group, start, end in zip(groups, cuts, cuts[1:], strict=False)
    ]


def result_of(
    rank: Rank, launched: float, fatal_oom: Event | None, cut_short: bool = False
) -> RankResult:
    """A case that was `cut_short` keeps the headroom that it had as far as it was seen."""
    intervals = rank.intervals
    unknown = None if cut_short and rank.unknown == KILLED else rank.unknown
    graph_bytes, remainder = graph_total(intervals, rank.graphs, rank.trace.all("graph_freed"))
    pinned = [event["pinned"] for event in rank.events if event.get("pinned") is not None]
    figures = dict(rank.figures)
    metrics = Metrics(
        peak_allocated_bytes=max(i.peak_allocated for i in intervals),
        peak_reserved_bytes=max(i.peak_reserved for i in intervals),
        non_torch_bytes=max(i.non_torch for i in intervals),
        peak_device_bytes=max(i.peak_reserved + i.non_torch for i in intervals),
        min_headroom_bytes=min(i.headroom for i in intervals),
        min_free_bytes=max(min(i.room - i.peak_reserved for i in intervals), 0),
        graph_bytes=graph_bytes if _reached_capture(rank) else None,
        pinned_host_bytes=max(pinned, default=None),
        final_allocated_bytes=None if rank.unknown else intervals[-1].after.allocated,
        asleep_bytes=asleep_bytes(intervals),
        **{name: figures.pop(name, None) for name, each in METRICS.items() if each.reported_in},
    )
    if unknown:
        metrics.min_headroom_bytes = None
    leak = leak_in(rank.events, rank.gpu, metrics.min_headroom_bytes)
    metrics.leak_bytes = leak.total_bytes if leak else None
    timeline = timeline_of(intervals, launched)
    phases = phase_rows(intervals, launched, has_headroom=not unknown)
    if any(event["kind"] in ("uncached", "pluggable") for event in rank.trace.all("allocator")):
        phases = [row.model_copy(update={"peak_allocated_bytes": None}) for row in phases]
        metrics = metrics.model_copy(update=dict.fromkeys(_COUNTED))
        timeline = []
    marked = rank.events, rank.ooms, fatal_oom["time"] if fatal_oom else None
    return RankResult(
        rank=rank.number,
        gpu=rank.gpu,
        pid=rank.trace.pid,
        process=rank.process.name,
        instance=rank.process.instance,
        engine=rank.engine,
        capacity_bytes=rank.capacity,
        neighbour_bytes=max(rank.neighbours(i.after) for i in intervals),
        whole_device=any(i.after.whole_device for i in intervals),
        metrics=metrics,
        headroom_bound=bool(rank.bound and not unknown),
        headroom_note=unknown or rank.bound,
        phases=phases,
        graphs=rows_of(rank.graphs),
        graph_remainder_bytes=remainder,
        engine_figures=figures,
        lines=_lines(rank),
        rounds=rounds_in(rank.events),
        leak=leak if metrics.leak_bytes else None,
        steady_growth_bytes=0 if leak else steady_growth(intervals),
        peak_lines=peak_lines(rank.events, rank.gpu, metrics.peak_allocated_bytes or 0),
        training=training_memory(rank.events, rank.gpu),
        timeline=timeline,
        marks=marks_of(intervals, *marked, launched),
        caught_ooms=sum(not fatal_oom or oom["time"] < fatal_oom["time"] for oom in rank.ooms),
    )


def _lines(rank: Rank) -> list[LineRow]:
    events = (e for e in rank.events if e["event"] == "lines" and e["gpu"] == rank.gpu)
    rows = sorted((row for event in events for row in event["rows"]), key=lambda row: row[-1])
    peaks = {(file, line): (function, source, size) for file, line, function, source, size in rows}
    lines = [
        LineRow(file=file, line=line, function=function, source=source, bytes=size)
        for (file, line), (function, source, size) in peaks.items()
    ]
    return sorted(lines, key=lambda row: -row.bytes)


def _reached_capture(rank: Rank) -> bool:
    """An engine that stopped before its graphs has not shown that they cost nothing."""
    kept = any(graph.phase != "profile" for graph in rank.graphs)
    return kept or not rank.phases or not rank.phases <= {"load", "profile", "kv_cache"}
