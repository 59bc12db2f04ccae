"""A bisect over commits or releases, for a person: the culprits, then every launch."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table

from harness.metrics import format_metric
from harness.report import wording
from harness.report.growth import growth_block
from harness.report.terminal import plain_table, text
from harness.results.changes import Growth
from harness.results.culprits import Culprit, Revision, Shift
from harness.results.model import Probe, RevisionBisect
from harness.units import format_size

_CANDIDATES = 12


def title(search: RevisionBisect) -> str:
    what = "status" if search.by_status else search.metric
    among = f"{search.count} {search.kind}"
    if search.kind == "releases":
        among += f" of {search.subject}"
    return f"{what} over {among}, {short(search, search.good)} against {short(search, search.bad)}"


def short(search: RevisionBisect, revision: str) -> str:
    """A hash cut to ten digits, or a whole version."""
    return revision[:10] if search.kind == "commits" else revision


def findings(search: RevisionBisect) -> Iterator[RenderableType]:
    """The culprits, reversals, creep and hidden steps."""
    for culprit in search.culprits:
        yield text(_name(search, culprit), "bold red" if culprit.worse else "bold green")
        yield Padding(_details(search, culprit), (0, 0, 0, 2), expand=False)
    for step in search.reversals:
        yield text(f"The other way: {_name(search, step)}")
        yield text(f"  {_shift(search, step)}")
    for creep in search.creep:
        ends = f"{short(search, creep.previous)} to {short(search, creep.last)}"
        yield text(f"Creep over {creep.count} {search.kind}, from {ends}", "bold")
        yield text(f"  {_shift(search, creep)}, in steps too small to count")
    for hidden in search.hidden:
        if hidden.wheels:
            yield text(f"From {' to '.join(hidden.wheels)}: {_shift(search, hidden)}", "bold")
            yield text(
                "These touch native code or dependencies:"
                if hidden.candidates
                else "No commit touches native code, so suspect a dependency."
            )
        else:
            yield text(f"One of these {len(hidden.candidates)}: {_shift(search, hidden)}", "bold")
        yield from (text(f"  {_name(search, each)}") for each in hidden.candidates[:_CANDIDATES])
        if len(hidden.candidates) > _CANDIDATES:
            yield text(f"  ... up to {_name(search, hidden.candidates[-1])}")
    tips = {r for c in search.culprits if c.changes_status for r in (c.previous, c.revision)}
    if any(probe.marginal and probe.params["revision"] in tips for probe in search.probes):
        yield text("The emulator's error could move this OOM. Confirm it on a real GPU.", "yellow")


def launch_table(search: RevisionBisect) -> Table:
    """In the order of history, with the commits inside merges last."""
    places = {each.revision: each.position for each in search.revisions}

    def order(numbered: tuple[int, Probe]) -> tuple[int, int]:
        place = places[numbered[1].params["revision"]]
        return len(numbered[1].params), search.count if place is None else place

    table = plain_table(["#", search.kind[:-1], "result"], [search.metric or ""])
    for number, probe in sorted(enumerate(search.probes, start=1), key=order):
        settings = (wording.setting(k, v) for k, v in probe.params.items() if k != "revision")
        wheel = probe.environment and "borrowed" not in probe.params and probe.environment.borrowed
        name = " ".join(
            [short(search, probe.params["revision"]), *settings, *[f"on {wheel}"] * bool(wheel)]
        )
        value = probe_figure(probe, search.metric)
        figure = "" if value is None else _figure(search, value)
        table.add_row(str(number), text(name), text(wording.outcome(probe)), figure)
    return table


def probe_figure(probe: Probe, metric: str | None) -> int | None:
    """The figure that a search went by. A failed launch's would read as a saving."""
    if probe.figure is not None:
        return probe.figure
    return getattr(probe.metrics, metric) if metric and probe.status == "pass" else None


def _name(search: RevisionBisect, revision: Revision) -> str:
    if search.kind == "releases":
        day = f" ({revision.date[:10]})" if revision.date else ""
        return f"{search.subject} {revision.revision}{day}"
    return f"{revision.revision[:10]} {revision.subject}"


def _details(search: RevisionBisect, culprit: Culprit) -> Table:
    rows: list[tuple[str, str]] = []
    if culprit.author:
        rows.append(("by", f"{culprit.author}, {(culprit.date or '')[:10]}"))
    if culprit.merge:
        rows.append(("merged", f"in {short(search, culprit.merge)}"))
    if culprit.changes_status and culprit.failure:
        verb = "tips into" if culprit.worse else "ends"
        rows.append(("status", f"{verb} {wording.failure_headline(culprit.failure)}"))
    if line := culprit.failed_at:
        rows.append(("asked", f"{format_size(line.bytes)}  {line.file}:{line.line}"))
        rows.append(("", f"    {line.source}"))
    if culprit.delta is not None:
        rank = ", the largest step" * (culprit.largest and len(search.culprits) > 1)
        rows.append(("change", _shift(search, culprit) + rank))
    if culprit.full_size:
        rows.append(("whole", f"{_shift(search, culprit.full_size)} with all the model's layers"))
    if culprit.growth and not culprit.worse:
        rows.append(("", f"What {short(search, culprit.previous)} needed beyond it:"))

    grid = growth_block(Growth())
    for label, value in rows:
        grid.add_row(label, text(value))
    grown = growth_block(culprit.growth or Growth())
    for cells in zip(*(column.cells for column in grown.columns), strict=True):
        grid.add_row(*cells)
    return grid


def _shift(search: RevisionBisect, shift: Shift) -> str:
    if shift.before is None or shift.after is None or shift.delta is None:
        return "pass -> oom" if shift.worse else "oom -> pass"
    sides = f"{_figure(search, shift.before)} -> {_figure(search, shift.after)}"
    settings = "".join(f" with {wording.setting(*pair)}" for pair in shift.setting.items())
    delta = "+" * (shift.delta > 0) + _figure(search, shift.delta)
    rank = "" if shift.rank is None else f" on rank {shift.rank}"
    phase = f" during {shift.phase}" if shift.phase else ""
    return f"{search.metric} {sides} ({delta}){rank}{phase}{settings}"


def _figure(search: RevisionBisect, value: int) -> str:
    return format_metric(search.metric or "", value)
