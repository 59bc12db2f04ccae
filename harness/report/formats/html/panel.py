"""What the page shows of one case when it is opened."""

from dataclasses import dataclass

from harness.compare.baseline import Baseline, CaseFigures, RankFigures
from harness.metrics import LOWER_IS_WORSE, Metrics, format_metric
from harness.report.formats.html import memory
from harness.report.formats.html.chart import Chart
from harness.report.formats.html.tables import Listing, listings
from harness.report.formats.html.timeline import TimelineFigure, over_time
from harness.report.lifetime import Fact, line_facts
from harness.report.summary import LABELS, Entry, Summary, figure
from harness.results.model import CaseResult


@dataclass(frozen=True)
class Row:
    label: str
    by_rank: list[str]
    #: On the worst rank or, if the change counts, on the rank that changed most.
    base: str = ""
    change: str = ""
    tone: str = ""


@dataclass(frozen=True)
class Panel:
    entry: Entry
    ranks: list[str]
    rows: list[Row]
    charts: list[Chart]
    timeline: TimelineFigure | None
    listings: list[Listing]

    @property
    def facts(self) -> list[Fact]:
        """Less the lines at the failure, which have a table and would push the picture down."""
        failure = self.entry.case.failure
        tabled = line_facts("lines", failure.lines) if failure else []
        return [fact for fact in self.entry.facts() if fact not in tabled]


def panels(summary: Summary, baseline: Baseline | None) -> list[Panel]:
    earlier = _earlier(summary, baseline) if baseline else {}
    found = []
    for entry in summary.entries:
        case = entry.case
        figures, whole = earlier.get(entry.number, (None, None))
        charts = []
        if case.ranks:
            charts = [
                memory.by_part(case, whole),
                memory.by_phase(case, whole),
                memory.by_graph(case, figures.ranks if figures else []),
            ]
        rows = [row for name in LABELS if (row := _row(entry, name, figures))]
        ranks = [memory.rank_name(rank) for rank in case.ranks]
        drawn = [chart for chart in charts if chart]
        found.append(Panel(entry, ranks, rows, drawn, over_time(case, whole), listings(case)))
    return found


def _earlier(
    summary: Summary, baseline: Baseline
) -> dict[int, tuple[CaseFigures, CaseResult | None]]:
    """By the case's number. Figures that could not be compared are not drawn."""
    old = baseline.run
    whole = {(case.group or old.name, case.id): case for case in old.cases} if old else {}
    groups = {case.group for case in baseline.cases}
    known = {(case.group, case.id): case for case in baseline.cases}
    found = {}
    for entry in summary.entries:
        if entry.compared and entry.compared.verdict != "unknown":
            # The comparison has paired this case, so a lone matrix may have been renamed.
            group = min(groups) if len(groups) == 1 else entry.case.group or summary.run.name
            key = group, entry.case.id
            found[entry.number] = known[key], whole.get(key)
    return found


def _row(entry: Entry, name: str, base: CaseFigures | None) -> Row | None:
    case = entry.case
    cells = [figure(case, name, rank.metrics) for rank in case.ranks]
    if not any(cells) or (name == "pinned_host_bytes" and not case.metrics.pinned_host_bytes):
        return None
    changes = entry.compared.changes if entry.compared else []
    if counted := next((change for change in changes if change.what == name), None):
        before, after, tone = counted.base, counted.new, "bad" if counted.worse else "good"
    elif base and (sides := _sides(case, base, name)):
        (before, after), tone = sides, ""
    else:
        return Row(LABELS[name], cells)
    if base and base.status != "pass":
        return Row(LABELS[name], cells, f"≥ {format_metric(name, before)}")
    # What was cut short is never an improvement.
    gain = (after < before) != (name in LOWER_IS_WORSE)
    change = "+" * (after > before) + format_metric(name, after - before)
    hidden = after == before or (case.lower_bound and gain)
    return Row(LABELS[name], cells, format_metric(name, before), "" if hidden else change, tone)


def _sides(case: CaseResult, base: CaseFigures, name: str) -> tuple[int, int] | None:
    if base.status != "pass" and name in LOWER_IS_WORSE:
        return None
    now = [RankFigures.of(rank.model_copy(update={"graphs": []})) for rank in case.ranks]
    before, after = (
        getattr(Metrics.worst([rank.metrics for rank in ranks]), name)
        for ranks in (base.ranks, now)
    )
    return None if before is None or after is None else (before, after)
