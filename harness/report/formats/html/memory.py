"""A case's charts: memory by part, by phase, and by graph size."""

from collections import defaultdict
from collections.abc import Sequence

from harness.compare.baseline import RankFigures
from harness.compare.growth import graph_costs
from harness.report import wording
from harness.report.formats.html.chart import FAILED, Chart, Json, axis, label, rule, scaled
from harness.report.terminal import focus
from harness.results.model import CaseResult, RankResult
from harness.units import GiB, MiB, format_size

_PARTS = {
    "weights": "Weights",
    "kv": "KV cache",
    "gradients": "Gradients",
    "optimizer": "Optimizer state",
    "activations": "Activations",
    "graphs": "Graphs",
    "other": "Other",
    "non-torch": "Non-torch",
    "neighbours": "Neighbours",
    "refused": "Refused",
}
_SERIES = ("--weights", "--graphs", "--kv", "--activations", "--non-torch")
#: Beyond this many, phases are named only under the pointer.
_NAMED_PHASES = 14


def parts(case: CaseResult, rank: RankResult) -> dict[str, int]:
    """Shares of the card that do not overlap, as the metrics do."""
    failure, metrics = case.failure, rank.metrics
    if failure and failure.holders and failure.is_on(rank.rank, rank.engine) and _refused(case):
        held = failure.holders
        found = {
            "weights": held.weights_bytes,
            "kv": held.kv_cache_bytes,
            "gradients": held.gradient_bytes,
            "optimizer": held.optimizer_bytes,
            "activations": held.activation_bytes,
            "graphs": held.graph_bytes,
            "other": (held.tensor_bytes or 0) + (held.fragmentation_bytes or 0),
            "non-torch": held.non_torch_bytes,
            "neighbours": held.neighbour_bytes,
            "refused": failure.requested_bytes,
        }
        return {part: size for part, size in found.items() if size}

    drivers = sum(row.driver_bytes for row in rank.graphs if row.phase != "profile")
    counted = min(max(drivers, 0), metrics.graph_bytes or 0)
    counted += rank.engine_figures.get("kv_cache_mapped_bytes") or 0
    found = {
        "weights": metrics.weights_bytes,
        "kv": metrics.kv_cache_bytes,
        "graphs": metrics.graph_bytes,
        "non-torch": (metrics.non_torch_bytes or 0) - counted,
        "neighbours": rank.neighbour_bytes,
    }
    known = {part: size for part, size in found.items() if size and size > 0}
    if metrics.min_headroom_bytes is not None:
        rest = rank.capacity_bytes - metrics.min_headroom_bytes - sum(known.values())
        # A case may never again reach the peak of its profile run, made before the cache.
        activations = max(min(metrics.activation_peak_bytes or 0, rest), 0)
        known |= {"activations": activations, "other": rest - activations}
    return {part: size for part, size in known.items() if size > 0}


def by_part(case: CaseResult, base: CaseResult | None) -> Chart:
    earlier = {(rank.engine, rank.rank): rank for rank in base.ranks} if base else {}
    bars = {}
    for rank in case.ranks:
        bars[rank_name(rank)] = parts(case, rank)
        if base and (was := earlier.get((rank.engine, rank.rank))):
            bars[f"{rank_name(rank)}, baseline"] = parts(base, was)
    data: list[Json] = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "y": list(bars),
            "x": [scaled(bar.get(part, 0), GiB) for bar in bars.values()],
            "marker": {"color": f"--{part}"},
        }
        for part, name in _PARTS.items()
        if any(part in bar for bar in bars.values())
    ]
    capacity = min(rank.capacity_bytes for rank in case.ranks)
    end = max(capacity, *(sum(bar.values()) for bar in bars.values()))
    caption = "At the tightest moment, so activations may be below their peak. The gap is headroom."
    if any("refused" in bar for bar in bars.values()):
        caption = "At the failure, with the request that was refused."
        caption += " The ranks that did not fail were cut short." * (len(case.ranks) > 1)
    elif case.lower_bound:
        caption = "Cut short by the failure: the case would have needed at least this."
    layout = {
        "barmode": "stack",
        "bargap": 0.6 if len(bars) == 1 else 0.35,
        "height": max(280, 110 + 26 * len(bars)),
        "xaxis": axis("GiB", range=[0, scaled(end, GiB) * 1.12]),
        "yaxis": {"autorange": "reversed", "showgrid": False},
        "shapes": [rule("x", scaled(capacity, GiB), f"card {format_size(capacity)}")],
    }
    return Chart("Memory by part", caption, data, layout)


def by_phase(case: CaseResult, base: CaseResult | None) -> Chart | None:
    rank = focus(case)
    rows = rank.phases
    # A lone bar adds nothing to memory over time.
    if not rows or (rank.timeline and len(rows) == 1):
        return None
    stack = {
        ("Tensors", "--weights"): [row.allocated_bytes for row in rows],
        ("Cached", "--other"): [row.reserved_bytes - row.allocated_bytes for row in rows],
        ("Non-torch", "--non-torch"): [row.non_torch_bytes for row in rows],
        ("Neighbours", "--neighbours"): [rank.neighbour_bytes] * len(rows),
    }
    data: list[Json] = [
        {"type": "bar", "name": name, "y": _gib(sizes), "marker": {"color": colour}}
        for (name, colour), sizes in stack.items()
        if any(sizes)
    ]
    data.append({"name": "Peak need", "y": _needs(rank), "line": {"color": "--ink", "width": 1.5}})
    names = [row.phase for row in rows]
    for was in base.ranks if base else []:
        # A failure ends the list early; any other difference would misplace the baseline's line.
        alike = all(old.phase == name for old, name in zip(was.phases, names, strict=False))
        if (was.engine, was.rank) == (rank.engine, rank.rank) and alike:
            line = {"color": "--muted", "width": 1.5, "dash": "dot"}
            data.append({"name": "Baseline", "y": _needs(was)[: len(rows)], "line": line})

    top = scaled(rank.capacity_bytes, GiB)
    if failure := case.failure:
        named = [place for place, name in enumerate(names) if name == failure.phase]
        needed = sum(parts(case, rank).values()) if _refused(case) else 0
        height = scaled(needed, GiB) if needed else _needs(rank)[-1] or 0
        top = max(top, height)
        mark = {"x": [named[-1] if named else len(rows) - 1], "y": [height], "marker": FAILED}
        name = "OOM" if case.status == "oom" else case.status
        hover = {"hovertext": label(wording.failure_headline(failure)), "hoverinfo": "text"}
        data.append({"name": name, "mode": "markers", **mark, **hover})

    ticks = [f"{label(row.phase.replace('unknown', 'run'))}<br>{row.seconds:.1f} s" for row in rows]
    named_ticks = {"tickvals": list(range(len(rows))), "ticktext": ticks}
    layout = {
        "barmode": "stack",
        "bargap": 0.7 if len(rows) == 1 else 0.25,
        "xaxis": {"showgrid": False, **named_ticks, "showticklabels": len(rows) <= _NAMED_PHASES},
        "yaxis": axis("GiB", range=[0, top * 1.1]),
        "shapes": [rule("y", scaled(rank.capacity_bytes, GiB), "card")],
    }
    caption = "Bars are what each phase left. Peak need is the card less the phase's headroom."
    return Chart(f"Memory by phase, on {rank_name(rank)}", caption, data, layout)


def by_graph(case: CaseResult, base: Sequence[RankFigures]) -> Chart | None:
    rows = [row for rank in case.ranks for row in rank.graphs if row.phase != "profile"]
    if not rows:
        return None
    sized = all(row.size is not None for row in rows)
    # Ranks mostly cost the same, and would hide one another.
    curves: dict[tuple[str | None, tuple[tuple[int, int], ...]], list[int]] = defaultdict(list)
    for rank in case.ranks:
        for mode, points in _curves(rank, sized).items():
            curves[mode, tuple(points)].append(rank.rank)
    data = []
    for place, ((mode, curve), ranks) in enumerate(curves.items()):
        who = f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, dict.fromkeys(ranks)))}"
        data.append(_curve(mode, who, curve, {"color": _SERIES[place % len(_SERIES)]}))

    shown = focus(case)
    for was in base:
        if sized and (was.engine, was.rank) == (shown.engine, shown.rank):
            costs = was.graph_costs
            for mode, now in _curves(shown, sized).items():
                # A baseline leaves out the sizes that cost nothing.
                own = {size for kind, size in costs if kind == mode and size is not None}
                sizes = sorted(own | {size for size, _ in now}, reverse=now[0][0] >= now[-1][0])
                points = [(size, costs.get((mode, size), 0)) for size in sizes]
                data.append(_curve(mode, "baseline", points, {"color": "--muted", "dash": "dot"}))

    failed = case.failure.graph_size if case.failure and sized else None
    layout = {
        "xaxis": axis("graph size" if sized else "graph, in capture order", tickformat="d"),
        "yaxis": axis("MiB", rangemode="tozero"),
        "shapes": [] if failed is None else [rule("x", failed, f"OOM at {failed}", "--bad")],
    }
    caption = "Pool and driver memory. The first graph in a shared pool pays for that pool."
    return Chart("Cost of each graph", caption, data, layout, summable=True)


def rank_name(rank: RankResult) -> str:
    return f"rank {rank.rank}" + (f" of engine {rank.engine + 1}" if rank.engine else "")


def _refused(case: CaseResult) -> bool:
    """Whether the card itself turned a request down."""
    return case.failure is not None and case.failure.kind in ("device_oom", "driver_oom")


def _gib(sizes: list[int]) -> list[float]:
    return [scaled(size, GiB) for size in sizes]


def _needs(rank: RankResult) -> list[float | None]:
    headrooms = (row.min_headroom_bytes for row in rank.phases)
    return [None if h is None else scaled(rank.capacity_bytes - h, GiB) for h in headrooms]


def _curves(rank: RankResult, sized: bool) -> dict[str | None, list[tuple[int, int]]]:
    """By mode, in capture order."""
    curves: dict[str | None, list[tuple[int, int]]] = defaultdict(list)
    if sized:
        for (mode, size), cost in graph_costs(rank).items():
            curves[mode].append((size or 0, cost))
    else:
        kept = (row for row in rank.graphs if row.phase != "profile")
        for number, row in enumerate(kept, start=1):
            curves[row.mode].append((number, row.pool_bytes + row.driver_bytes))
    return curves


def _curve(mode: str | None, who: str, points: Sequence[tuple[int, int]], line: Json) -> Json:
    return {
        "name": label(f"{mode}, {who}" if mode else who),
        "x": [size for size, _ in points],
        "y": [scaled(cost, MiB) for _, cost in points],
        "mode": "lines+markers",
        "marker": {"size": 5},
        "cliponaxis": False,
        "line": {"width": 1.5, **line},
    }
