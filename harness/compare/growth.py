"""Why one result needs more memory than another: which phases, graph sizes and Python lines."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from harness.results.changes import GraphGrowth, Growth, LineRow, PhaseGrowth
from harness.results.model import CaseResult, RankResult
from harness.units import MiB

_SHOWN = 8
#: A driver's rows move by one 2 MiB step for no reason.
_FLOOR = 2 * MiB

_Key = TypeVar("_Key")


def growth(before: CaseResult, after: CaseResult) -> Growth:
    """On the rank that grew most."""
    earlier = {(rank.engine, rank.rank): rank for rank in before.ranks}
    found = [
        _of_rank(earlier[rank.engine, rank.rank], rank)
        for rank in after.ranks
        if (rank.engine, rank.rank) in earlier
    ]
    return max(found, key=_weight, default=Growth())


def graph_costs(rank: RankResult) -> dict[tuple[str | None, int | None], int]:
    """By mode and size, without the throwaway capture. Graphs of unknown size count as one."""
    costs: Counter[tuple[str | None, int | None]] = Counter()
    for row in rank.graphs:
        if row.phase != "profile":
            costs[row.mode, row.size] += row.pool_bytes + row.driver_bytes
    return dict(costs)


def grown_graphs(
    before: Mapping[tuple[str | None, int | None], int],
    after: Mapping[tuple[str | None, int | None], int],
) -> list[GraphGrowth]:
    return [GraphGrowth(mode=m, size=s, bytes=size) for (m, s), size in _grown(before, after)]


def _weight(found: Growth) -> int:
    return sum(part.bytes for parts in (found.phases, found.graphs, found.lines) for part in parts)


def _of_rank(before: RankResult, after: RankResult) -> Growth:
    phases = _grown(_phase_costs(before), _phase_costs(after))
    return Growth(
        rank=after.rank,
        phases=[PhaseGrowth(phase=name, bytes=size) for name, size in phases if name != "unknown"],
        graphs=grown_graphs(graph_costs(before), graph_costs(after)),
        lines=_grown_lines(before.lines, after.lines) if before.lines else [],
    )


def _grown(before: Mapping[_Key, int], after: Mapping[_Key, int]) -> list[tuple[_Key, int]]:
    changes = Counter({key: size - before.get(key, 0) for key, size in after.items()})
    return [(key, size) for key, size in changes.most_common(_SHOWN) if size > _FLOOR]


def _phase_costs(rank: RankResult) -> dict[str, int]:
    costs: dict[str, int] = {}
    found = 0
    for row in rank.phases:
        # Graph pools are reserved but mostly not allocated.
        peak = max(row.peak_allocated_bytes or 0, row.allocated_bytes) + row.non_torch_bytes
        costs[row.phase] = max(costs.get(row.phase, 0), peak - found)
        found = row.allocated_bytes + row.non_torch_bytes
    if "capture" in costs and rank.metrics.graph_bytes is not None:
        costs["capture"] = rank.metrics.graph_bytes
    if rank.metrics.asleep_bytes is not None:
        costs["sleep"] = rank.metrics.asleep_bytes
    return costs


def _grown_lines(before: list[LineRow], after: list[LineRow]) -> list[LineRow]:
    """Line numbers shift between commits, so lines are paired by their text, then by order."""
    unpaired: dict[tuple[str, str], list[LineRow]] = defaultdict(list)
    for row in _in_order(before):
        unpaired[row.file, row.function].append(row)

    grown, edited = [], []
    for row in _in_order(after):
        neighbours = unpaired[row.file, row.function]
        if twin := next((old for old in neighbours if old.source == row.source), None):
            neighbours.remove(twin)
            grown.append((row, row.bytes - twin.bytes))
        else:
            edited.append(row)
    for row in edited:
        neighbours = unpaired[row.file, row.function]
        grown.append((row, row.bytes - (neighbours.pop(0).bytes if neighbours else 0)))

    grown.sort(key=lambda pair: -pair[1])
    return [row.model_copy(update={"bytes": size}) for row, size in grown[:_SHOWN] if size > _FLOOR]


def _in_order(rows: Iterable[LineRow]) -> list[LineRow]:
    return sorted(rows, key=lambda row: row.line)
