"""Gathers what each case shows into what happened: one commit usually moves many figures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import dropwhile, pairwise
from typing import NamedTuple

from harness.compare.comparison import ORDER
from harness.metrics import format_metric
from harness.results.model import Limits
from harness.results.trend import (
    ChangeKind,
    Effect,
    HistoryChange,
    MeasuredCommit,
    Series,
    SeriesShift,
)
from harness.search.revisions.runner import REV
from harness.trend.commands import BisectCommands
from harness.trend.lines import CaseLine


class CaseChange(NamedTuple):
    """A change, as one case saw it."""

    kind: ChangeKind
    previous: str
    commit: str
    line: CaseLine
    message: str
    metric: str | None = None
    shift: SeriesShift | None = None
    undone_by: str | None = None
    bisect: str | None = None


def case_changes(
    line: CaseLine, series: Sequence[Series], commands: BisectCommands
) -> Iterator[CaseChange]:
    """It also gives each step to the worse its command."""
    yield from _outcomes(line, commands)
    for each in line.breaks:
        yield CaseChange("break", each.previous, each.commit, line, each.reason)
    for one in series:
        spikes: set[str] = set()
        for step in one.steps:
            if step.worse:
                step.bisect = commands.between(line, step.previous, step.commit, one.metric)
            if not step.spike:
                yield _of_shift("step" if step.worse else "improvement", line, one, step)
            elif step.previous not in spikes:  # Or else it is the way back.
                spikes.add(step.commit)
                yield _of_shift("spike", line, one, step)
        for creep in one.creep:
            yield _of_shift("creep", line, one, creep)
        if since := one.over_budget_since:
            yield CaseChange("budget", since, since, line, _overrun(one), one.metric)


def _of_shift(kind: ChangeKind, line: CaseLine, series: Series, shift: SeriesShift) -> CaseChange:
    ends, bisect = (shift.previous, shift.commit), shift.bisect if kind == "step" else None
    return CaseChange(
        kind, *ends, line, shift.message, series.metric, shift, shift.undone_by, bisect
    )


def _overrun(series: Series) -> str:
    value = next(point.value for point in reversed(series.points) if point.value is not None)
    budget = series.budgets[-1]
    limit = Limits(min=budget.min, max=budget.max).broken_by(value) or 0
    side = "above" if value > limit else "below"
    now, allowed = (format_metric(series.metric, figure) for figure in (value, limit))
    return f"{series.metric} is {now}, {side} its budget of {allowed}"


def _outcomes(line: CaseLine, commands: BisectCommands) -> Iterator[CaseChange]:
    """Changes of status, and of the number of ranks."""
    for alike in line.comparable:
        for old, new in pairwise(alike):
            ends = (old.commit, new.commit)
            if old.status == new.status == "pass" and len(old.bounds) != len(new.bounds):
                message = f"the ranks went from {len(old.bounds)} to {len(new.bounds)}"
                bisect = commands.between(line, *ends, "peak_device_bytes")
                yield CaseChange("step", *ends, line, message, bisect=bisect)
            if old.status == new.status:
                continue
            message = f"status went from {old.status} to {new.status}"
            if new.status == "pass":
                yield CaseChange("improvement", *ends, line, message)
                continue
            since = dropwhile(new.commit.__ne__, line.at)
            cure = next((commit for commit in since if line.at[commit].status == "pass"), None)
            # A bisect passes over commits that fail for another reason than memory.
            found = (old.status, new.status) == ("pass", "oom")
            command = commands.between(line, *ends, None) if found else None
            yield CaseChange("failure", *ends, line, message, undone_by=cure, bisect=command)


def gathered(
    seen: Sequence[CaseChange], commits: Mapping[str, MeasuredCommit]
) -> list[HistoryChange]:
    """Oldest first. Cases' changes of one kind whose ranges share a commit become one."""

    def span(each: CaseChange) -> tuple[int, int]:
        end = commits[each.commit].position
        return min(commits[each.previous].position, end - 1), end

    groups: dict[ChangeKind, list[list[CaseChange]]] = defaultdict(list)
    # The narrowest come first, so a case that missed some commits joins one that did not.
    for each in sorted(seen, key=lambda each: span(each)[1] - span(each)[0]):
        start, end = span(each)
        for group in groups[each.kind]:
            first, last = span(group[0])
            if start < last and first < end and (each.kind == "creep" or _adds(each, group)):
                group.append(each)
                break
        else:
            groups[each.kind].append([each])
    changes = [_change(group, commits) for kind in groups.values() for group in kind]
    return sorted(changes, key=lambda change: commits[change.commit].position)


def _adds(each: CaseChange, group: Sequence[CaseChange]) -> bool:
    """Whether the group accounts for it. A wider range may hide a step of another metric."""
    same = (each.previous, each.commit) == (group[0].previous, group[0].commit)
    return same or any(each.metric == other.metric for other in group)


def _change(group: list[CaseChange], commits: Mapping[str, MeasuredCommit]) -> HistoryChange:
    narrowest = (group[0].previous, group[0].commit)
    lead, *_ = ranked = sorted(
        group,
        key=lambda each: (
            each.kind != "creep" and (each.previous, each.commit) != narrowest,
            ORDER.index(each.metric) if each.metric else -1,
            -abs(each.shift.delta) if each.shift else 0,
            each.bisect is None,
        ),
    )
    old, new = commits[lead.previous], commits[lead.commit]
    count = new.position - old.position if old.date and new.date else None
    return HistoryChange(
        kind=lead.kind,
        commit=lead.commit,
        previous=lead.previous,
        count=count,
        effects=[_effect(each, lead) for each in ranked],
        unexplained=_doubt(lead, new, count) if lead.kind in ("step", "failure") else None,
        undone_by=lead.undone_by if all(each.undone_by for each in group) else None,
        bisect=lead.bisect,
    )


def _effect(each: CaseChange, lead: CaseChange) -> Effect:
    """A case that missed some commits may have changed at another than the lead's."""
    line, message = each.line, each.message
    if each.kind in ("step", "failure") and each[1:3] != lead[1:3]:
        message += f", somewhere in {each.previous[:10]}..{each.commit[:10]}"
    return Effect(line.case, line.matrix, line.hardware, each.metric, message)


def _doubt(lead: CaseChange, commit: MeasuredCommit, count: int | None) -> str | None:
    old, new = (lead.line.at[end] for end in (lead.previous, lead.commit))
    names = sorted({*old.params, *new.params} - {REV})
    if changed := [name for name in names if old.params.get(name) != new.params.get(name)]:
        return f"The case itself changed, in {', '.join(changed)}, which a bisect will not see."
    if count is None:
        return "Git does not know which commits lie between the two runs."
    if count > 1:
        return f"Any of {count} commits may have done it."
    if old.dirty or new.dirty:
        return "One of the two runs had uncommitted changes."
    return "It is a merge, and any of its commits may have done it." if commit.merge else None
