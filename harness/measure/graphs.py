"""What each CUDA graph cost, and the graphs together."""

from collections import Counter
from dataclasses import dataclass

from harness.measure.events import Event
from harness.measure.intervals import Interval
from harness.results.model import GraphRow


@dataclass
class Graph:
    number: int
    size: int | None
    mode: str | None
    phase: str
    start: float
    pool: tuple[int, ...] = ()
    pool_bytes: int = 0
    driver_bytes: int = 0


def graphs_in(intervals: list[Interval], device: int) -> list[Graph]:
    """A process with several GPUs samples them all, but captures each graph on one `device`."""
    graphs: dict[int, Graph] = {}
    growing: Graph | None = None
    # torch.compile warms up in its graphs' pool, which then has little left to grow in capture.
    warm_ups: Counter[object] = Counter()
    for interval in intervals:
        event, why = interval.closing, interval.why
        if growing:
            growing.pool_bytes += interval.pool_growth
            growing.driver_bytes += interval.after.non_torch - interval.before.non_torch
        else:
            warm_ups[interval.pool] += interval.pool_growth
        if why == "capture_begin" and event["device"] == device:
            phase = event["phase"] or "capture"
            growing = Graph(event["graph"], event["size"], event["mode"], phase, event["time"])
            graphs[growing.number] = growing
        elif why == "instantiate_begin":
            growing = graphs.get(event["graph"])
        elif why in ("capture_end", "instantiate_end"):
            if growing and event.get("pool"):
                growing.pool = tuple(event["pool"])
                growing.pool_bytes += warm_ups.pop(growing.pool, 0)
            growing = None
    for graph in reversed(graphs.values()):
        graph.pool_bytes += warm_ups.pop(graph.pool, 0)
    return list(graphs.values())


def rows_of(graphs: list[Graph]) -> list[GraphRow]:
    rows: dict[object, GraphRow] = {}
    for graph in graphs:
        key = graph.number if graph.size is None else (graph.size, graph.mode, graph.phase)
        row = rows.setdefault(
            key,
            GraphRow(
                size=graph.size,
                mode=graph.mode,
                phase=graph.phase,
                count=0,
                pool_bytes=0,
                driver_bytes=0,
            ),
        )
        row.count += 1
        row.pool_bytes += graph.pool_bytes
        row.driver_bytes += graph.driver_bytes
    return list(rows.values())


def alive_bytes(graphs: list[Graph], freed: list[Event], at: float) -> tuple[int, int]:
    """Pool and driver bytes at a time. A pool lives as long as any of its graphs."""
    gone = {event["graph"] for event in freed if event["time"] <= at}
    captured = [graph for graph in graphs if graph.start <= at]
    alive = [graph for graph in captured if graph.number not in gone]
    pools = {graph.pool for graph in alive}
    return (
        sum(graph.pool_bytes for graph in captured if graph.pool in pools),
        sum(graph.driver_bytes for graph in alive),
    )


def graph_total(
    intervals: list[Interval], graphs: list[Graph], freed: list[Event]
) -> tuple[int, int | None]:
    """`graph_bytes`, and the part of it that no row explains."""
    if span := _last_capture_phase(intervals):
        first, last = span[0].before, span[-1].after
        total = last.unreleasable + last.non_torch - first.unreleasable - first.non_torch
        inside = [graph for graph in graphs if span[0].start <= graph.start <= span[-1].end]
        total += _warm_up_correction(intervals, span, {graph.pool for graph in inside})
        return total, total - sum(graph.pool_bytes + graph.driver_bytes for graph in inside)
    if any(interval.phase for interval in intervals):
        # An engine that ran eagerly. Graphs that it threw away while profiling are no cost.
        graphs = [graph for graph in graphs if graph.phase != "profile"]
    at = float("inf")
    if {graph.number for graph in graphs} <= {event["graph"] for event in freed}:
        # A script that returns from main() drops every graph, so look before it wound up.
        busy = [i for i in intervals if i.allocates or _captures(i)]
        at = busy[-1].end if busy else at
    return sum(alive_bytes(graphs, freed, at)), None


def _warm_up_correction(
    intervals: list[Interval], span: list[Interval], pools: set[tuple[int, ...]]
) -> int:
    """What the pools gained in warm-ups outside the capture phase, less the autotuner's in it."""
    within = set(span)
    correction = 0
    for interval in (interval for interval in intervals if interval.pool in pools):
        if interval in within:
            correction += interval.pool_growth - (interval.after.grown - interval.before.grown)
        elif not interval.capturing:
            correction += interval.pool_growth
    return correction


def _captures(interval: Interval) -> bool:
    return interval.why in ("capture_end", "instantiate_end")


def _last_capture_phase(intervals: list[Interval]) -> list[Interval]:
    span: list[Interval] = []
    for interval in reversed(intervals):
        if interval.phase == "capture":
            span.append(interval)
        elif span:
            break
    return span[::-1]
