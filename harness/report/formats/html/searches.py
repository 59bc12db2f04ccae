"""The charts and tables of a boundary or a bisect."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.metrics import format_metric
from harness.report import bisect, wording
from harness.report.formats.html.chart import (
    FAILED,
    Chart,
    Json,
    axis,
    label,
    rule,
    scaled,
    unit_for,
)
from harness.report.summary import LABELS, growth_facts
from harness.results.changes import Growth
from harness.results.culprits import Culprit, Revision, Shift
from harness.results.model import AnySearch, BoundarySearch, Probe, RevisionBisect
from harness.units import format_size, magnitude

_PASSED = {"size": 8, "color": "--weights"}
_BROKEN = {"symbol": "circle-open", "size": 10, "color": "--muted"}
#: Puts the x axis under the strip of failures.
_BELOW = {"anchor": "free", "position": 0}
_OUTCOMES = {"pass": ("passes", _PASSED), "oom": ("OOM", FAILED)}


@dataclass(frozen=True)
class StepCard:
    """A change in a bisect's metric, and the revisions that may have made it."""

    kind: str
    revisions: list[Revision]
    shift: Shift
    facts: list[tuple[str, str]]


def chart(search: AnySearch) -> Chart | None:
    if not search.probes:
        return None
    if isinstance(search, BoundarySearch):
        return _boundary(search)
    return _history(search) if isinstance(search, RevisionBisect) else None


def followed(search: AnySearch) -> str:
    """The metric to show for each launch."""
    return getattr(search, "metric", None) or "min_headroom_bytes"


def reading(search: AnySearch, probe: Probe) -> int | None:
    return bisect.probe_figure(probe, followed(search))


def steps(search: RevisionBisect) -> Iterator[StepCard]:
    known = {each.revision: each for each in search.revisions}
    for culprit in search.culprits:
        largest = ", the largest step" * (culprit.largest and len(search.culprits) > 1)
        yield StepCard(f"Culprit{largest}", [culprit], culprit, list(_facts(search, culprit)))
    for step in search.reversals:
        yield StepCard("The other way", [step], step, [])
    for creep in search.creep:
        ends = [known.get(end, Revision(revision=end)) for end in (creep.previous, creep.last)]
        yield StepCard(f"Creep over {creep.count} {search.kind}, between", ends, creep, [])
    for hidden in search.hidden:
        yield StepCard(f"One of these {len(hidden.candidates)}", hidden.candidates, hidden, [])


def _facts(search: RevisionBisect, culprit: Culprit) -> Iterator[tuple[str, str]]:
    if who := ", ".join(filter(None, [culprit.author, (culprit.date or "")[:10]])):
        yield "by" if culprit.author else "date", who
    if culprit.merge:
        yield "merged in", bisect.short(search, culprit.merge)
    if culprit.changes_status and culprit.failure:
        yield "tips into" if culprit.worse else "ends", wording.failure_headline(culprit.failure)
    if line := culprit.failed_at:
        yield "asked for", f"{format_size(line.bytes)} at {line.file}:{line.line}: {line.source}"
    if culprit.growth and not culprit.worse:
        yield "below", f"What {bisect.short(search, culprit.previous)} needed beyond it"
    yield from growth_facts(culprit.growth or Growth())


def _boundary(search: BoundarySearch) -> Chart:
    values = sorted({probe.params[search.param] for probe in search.probes}, key=magnitude)
    placed = [(values.index(probe.params[search.param]), probe) for probe in search.probes]
    data, side = _launches(search, placed, {})
    edges = [
        rule("x", (values.index(edge.last_pass) + values.index(edge.first_fail)) / 2, "boundary")
        for edge in search.boundaries
        if edge.last_pass in values and edge.first_fail in values
    ]
    names = [label(wording.value(search.param, value)) for value in values]
    ticks = {"tickvals": list(range(len(values))), "ticktext": names, "showgrid": False}
    layout = {"xaxis": axis(search.param, **ticks, **_BELOW), **side, "shapes": edges}
    caption = f"The {len(values)} values that were tried, of {search.values}, spaced evenly."
    return Chart("Probes", caption, data, layout)


def _history(search: RevisionBisect) -> Chart:
    known = {each.revision: each for each in search.revisions}
    places = {name: each.position for name, each in known.items() if each.position is not None}
    placed = [(places[r], p) for p in search.probes if (r := p.params["revision"]) in places]
    names = {place: known[name] for name, place in places.items()}
    subjects = {place: each.subject for place, each in names.items() if each.subject}
    data, side = _launches(search, placed, subjects)
    marks = [
        rule("x", place, bisect.short(search, each.revision), "--bad" if each.worse else "--good")
        for each in search.culprits
        if (place := places.get(each.merge or each.revision)) is not None
    ]
    across = axis(f"{search.kind}, oldest first", showgrid=False, tickformat="d", **_BELOW)
    if search.kind == "releases":
        across |= {"tickvals": list(names), "ticktext": [label(r.revision) for r in names.values()]}
    caption = "Dots were measured. Dashed lines are the culprits, or the merges that brought them."
    layout = {"xaxis": across, **side, "shapes": marks}
    return Chart(f"{followed(search)} over {search.kind}", caption, data, layout)


def _launches(
    search: AnySearch, placed: list[tuple[int, Probe]], subjects: dict[int, str]
) -> tuple[list[Json], Json]:
    """Measured launches as lines; and under them, in a strip, those that gave no figure."""
    metric = followed(search)
    figures = [value for _, probe in placed if (value := reading(search, probe)) is not None]
    unit, unit_name = unit_for(max(figures, default=0)) if metric.endswith("_bytes") else (1, "")
    history = isinstance(search, RevisionBisect)
    series: dict[tuple[bool, str], Json] = {}
    for place, probe in sorted(placed, key=lambda pair: pair[0]):
        value = reading(search, probe)
        name, marker = _OUTCOMES.get(probe.status, ("does not run", _BROKEN))
        point = [wording.setting(*pair) for pair in probe.params.items() if pair[0] != "revision"]
        if isinstance(search, RevisionBisect):
            if point:
                name, marker = f"{name} with {', '.join(point)}", {**marker, "color": "--graphs"}
            point = [bisect.short(search, probe.params["revision"]), subjects.get(place, "")[:80]]
        style: Json = {"mode": "markers", "yaxis": "y2"}
        if value is not None:
            line = {"color": marker["color"], "width": 1.5}
            style = {"mode": "lines+markers", "line": line}
        style |= {"name": label(name), "marker": marker, "hoverinfo": "text", "cliponaxis": False}
        trace = series.setdefault(
            (value is not None, name), {"x": [], "y": [], "hovertext": [], **style}
        )
        result = wording.outcome(probe) if value is None else format_metric(metric, value)
        trace["x"].append(place)
        trace["y"].append(0 if value is None else scaled(value, unit))
        trace["hovertext"].append(
            f"{label(' '.join(point))}<br>{label(result)}{' (marginal)' * probe.marginal}"
        )

    data = list(series.values())
    if not figures:
        return data, {"yaxis2": {"visible": False}, "height": 150}
    strip = not all(measured for measured, _ in series)
    title = ", ".join(filter(None, [LABELS.get(metric, metric), unit_name]))
    side = axis(title, domain=[0.16 * strip, 1], rangemode="normal" if history else "tozero")
    return data, {"yaxis": side, "yaxis2": {"visible": False, "domain": [0, 0.12]}}
