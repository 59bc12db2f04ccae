"""What every form of a trend says."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from harness.report.wording import plural
from harness.results.trend import ChangeKind, Effect, HistoryChange, MeasuredCommit, Series, Trend

#: The kinds that call for someone's attention, as the headline counts them.
_WORSE: dict[ChangeKind, str] = {
    "failure": "new failure",
    "step": "step",
    "creep": "creep",
    "budget": "broken budget",
}
_TITLES = {"budget": "Over budget", "improvement": "Better"}


@dataclass(frozen=True)
class Outline:
    trend: Trend

    @cached_property
    def commits(self) -> dict[str, MeasuredCommit]:
        return {each.commit: each for each in self.trend.commits}

    @cached_property
    def cases(self) -> dict[tuple[str, str, str], list[Series]]:
        """The series of each line, by `key`."""
        found: dict[tuple[str, str, str], list[Series]] = {}
        for series in self.trend.series:
            found.setdefault(key(series), []).append(series)
        return found

    @cached_property
    def worse(self) -> list[HistoryChange]:
        return [change for change in self.trend.changes if change.kind in _WORSE]

    @cached_property
    def others(self) -> list[HistoryChange]:
        return [change for change in self.trend.changes if change.kind not in _WORSE]

    @cached_property
    def matrices(self) -> list[str]:
        return list(dict.fromkeys(matrix for matrix, _, _ in self.cases))

    @cached_property
    def hardware(self) -> list[str]:
        return list(dict.fromkeys(hardware for _, _, hardware in self.cases))

    @cached_property
    def compared(self) -> bool:
        """Whether any case ran at two commits without a break between them."""
        return any(
            sum(not point.inconclusive for point in series[0].points) > len(series[0].breaks) + 1
            for series in self.cases.values()
        )

    @property
    def tone(self) -> str:
        if any(change.undone_by is None for change in self.worse):
            return "bad"
        noisy = any(series.noise_hides for series in self.trend.series)
        doubts = self.worse or noisy or self.trend.unmeasured
        return "unsure" if doubts or not self.compared else "good"

    @property
    def headline(self) -> str:
        counts = Counter(change.kind for change in self.worse)
        parts = [plural(counts[kind], noun) for kind, noun in _WORSE.items() if counts[kind]]
        if unmeasured := len(self.trend.unmeasured):
            parts.append(f"{plural(unmeasured, 'case')} with no figures")
        if not parts:
            return "No step and no creep" if self.compared else "Nothing to compare yet"
        return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))

    @property
    def scope(self) -> str:
        first, last = self.trend.commits[0], self.trend.commits[-1]
        measured, span = len(self.commits), last.position - first.position + 1
        commits = f"{measured} of " * (measured < span) + plural(span, "commit")
        days = dict.fromkeys((end.date or "")[:10] for end in (first, last))
        dates = f" ({' to '.join(days)})" if all(days) else ""
        ends = f"{short(first.commit)} to {short(last.commit)}"
        return f"{plural(len(self.cases), 'case')} at {commits}, from {ends}{dates}."

    def name(self, of: Series | Effect) -> str:
        """The case, with as much more as tells it from the others."""
        matrix = f"{of.matrix}: " * (len(self.matrices) > 1)
        return f"{matrix}{of.case}" + f" on {of.hardware}" * (len(self.hardware) > 1)

    def title(self, change: HistoryChange) -> str:
        """Such as `Step at 4f1c09a2be`."""
        kind, commit = _TITLES.get(change.kind, change.kind.capitalize()), short(change.commit)
        if change.kind == "budget":
            return f"{kind} since {commit}"
        if self.is_one_commit(change):
            return f"{kind} at {commit}"
        count = f"{change.count} commits, " if change.count else ""
        word = "over" if change.kind == "creep" else "in"
        return f"{kind} {word} {count}{short(change.previous)}..{commit}"

    def is_one_commit(self, change: HistoryChange) -> bool:
        return change.kind == "spike" or (change.kind != "creep" and change.count in (0, 1))

    def subject(self, change: HistoryChange) -> str:
        """Only a commit that is to blame is quoted."""
        named = self.is_one_commit(change) and change.kind != "budget"
        return (self.commits[change.commit].subject or "") if named else ""

    def remarks(self, change: HistoryChange) -> list[str]:
        found = [change.unexplained] if change.unexplained else []
        if change.kind == "creep":
            found.append("No one commit added enough to count as a step.")
        if change.undone_by:
            found.append(f"It was undone by {short(change.undone_by)}.")
        return found

    def reach(self, change: HistoryChange) -> str:
        """What else it moved, beyond its first effect."""
        lead = change.effects[0]
        cases = len({key(effect) for effect in change.effects}) - 1
        metrics = len({e.metric for e in change.effects if e.metric} - {lead.metric})
        parts = [
            plural(n, f"more {noun}") for n, noun in ((cases, "case"), (metrics, "metric")) if n
        ]
        return f"It shows in {' and '.join(parts)}." if parts else ""


def key(of: Series | Effect) -> tuple[str, str, str]:
    return of.matrix, of.case, of.hardware


def short(commit: str) -> str:
    return commit[:10]
