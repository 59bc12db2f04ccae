"""A trend as one HTML file. `trend.js` draws a case's charts when it is opened."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from harness import __version__
from harness.compare.comparison import ORDER
from harness.metrics import METRICS, format_metric
from harness.report.formats.html import bundle
from harness.report.formats.html.chart import Json
from harness.report.formats.html.page import asset, filled
from harness.report.summary import printable
from harness.report.trend.outline import Outline, key, short
from harness.results.trend import Series, SeriesShift, Trend

_TABLED = [name for name, metric in METRICS.items() if metric.heading]


@dataclass(frozen=True)
class CaseHistory:
    number: int
    name: str
    #: The last status, or that the case is gone.
    state: str
    #: How many changes for the worse it shows.
    changes: int
    #: By metric, the last figure and its change since the last break.
    latest: dict[str, tuple[str, str]]
    data: Json


def render(trend: Trend) -> str:
    outline = Outline(trend)
    places = {commit: place for place, commit in enumerate(outline.commits)}
    counts = Counter(k for change in outline.worse for k in set(map(key, change.effects)))
    cases = {
        case: _history(outline, number, series, places, counts[case])
        for number, (case, series) in enumerate(outline.cases.items(), start=1)
    }
    first = key(outline.worse[-1].effects[0]) if outline.worse else next(iter(cases))
    return filled(
        "trend.html",
        [bundle.plotly(), asset("plot.js"), asset("trend.js")],
        trend=trend,
        outline=outline,
        cases=cases,
        first=cases[first].number,
        key=key,
        columns=[name for name in _TABLED if any(name in case.latest for case in cases.values())],
        commits=[
            (c.position, short(c.commit), printable(c.subject or ""), (c.date or "")[:10])
            for c in trend.commits
        ],
        version=__version__,
    )


def _history(
    outline: Outline, number: int, series: Sequence[Series], places: Mapping[str, int], changes: int
) -> CaseHistory:
    points, breaks = series[0].points, series[0].breaks
    index = {point.commit: at for at, point in enumerate(points)}
    start = index[breaks[-1].commit] if breaks else 0
    gone = places[points[-1].commit] < len(places) - 1
    steady = {each.metric: value for each in series if (value := _steady(each)) is not None}
    drawn = sorted((each for each in series if each.metric not in steady), key=_interest)
    data = {
        "commits": _steps([places[point.commit] for point in points]),
        "failures": [(at, p.status) for at, p in enumerate(points) if p.status != "pass"],
        "breaks": [(index[each.commit], printable(each.reason)) for each in breaks],
        "charts": [_chart(each, index) for each in drawn],
        "steady": [f"{METRICS[m].label} {format_metric(m, n)}" for m, n in steady.items() if n],
    }
    return CaseHistory(
        number,
        outline.name(series[0]),
        f"last ran at {short(points[-1].commit)}" if gone else points[-1].status,
        changes,
        {each.metric: _latest(each, start) for each in series if each.points[-1].value is not None},
        data,
    )


def _steady(series: Series) -> int | None:
    """The one figure of a metric that needs no chart. Headroom's also shows failures and breaks."""
    if series.budgets or series.details or series.metric == "min_headroom_bytes":
        return None
    values = {point.value for point in series.points if point.status == "pass"}
    return values.pop() if len(values) == 1 else None


def _interest(series: Series) -> tuple[bool, int]:
    worse = series.creep or any(step.worse and not step.spike for step in series.steps)
    return not (worse or series.over_budget_since), ORDER.index(series.metric)


def _latest(series: Series, start: int) -> tuple[str, str]:
    values = [point.value for point in series.points[start:] if point.value is not None]
    change = values[-1] - values[0]
    said = "+" * (change > 0) + format_metric(series.metric, change) if change else ""
    return "≥ " * series.points[-1].bound + format_metric(series.metric, values[-1]), said


def _chart(series: Series, index: Mapping[str, int]) -> Json:
    def span(shift: SeriesShift) -> Json:
        kind = "spike" if shift.spike else "worse" if shift.worse else "better"
        ends = {"from": index[shift.previous], "to": index[shift.commit]}
        return {**ends, "kind": kind, "delta": shift.delta, "text": printable(shift.message)}

    metric = METRICS[series.metric]
    return {
        "metric": series.metric,
        "label": metric.label,
        "unit": metric.unit,
        "wide": not _interest(series)[0],
        "values": _steps([point.value for point in series.points]),
        "bounds": _steps([at for at, point in enumerate(series.points) if point.bound]),
        "details": [(printable(each.label), _steps(each.values)) for each in series.details],
        "steps": [span(step) for step in series.steps],
        "creep": [span(creep) for creep in series.creep],
        "budgets": [(index[each.commit], each.min, each.max) for each in series.budgets],
    }


def _steps(values: Sequence[int | None]) -> list[int | None]:
    """Each figure less the last that there was. Most are 0, which keeps a long history small."""
    known = iter(b - a for a, b in pairwise([0, *(v for v in values if v is not None)]))
    return [None if value is None else next(known) for value in values]
