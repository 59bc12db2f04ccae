"""One pass over a history at one setting: along the line, then inside each guilty merge."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harness.compare.growth import growth
from harness.results.culprits import Creep, Culprit, HiddenStep
from harness.search.algorithms.levels import Sample
from harness.search.algorithms.steps import Findings, Span, find_steps
from harness.search.launcher import Overrides
from harness.search.revisions.history import History
from harness.search.revisions.launcher import RevisionLauncher, RevisionResult
from harness.search.revisions.scale import Scale


@dataclass
class Scan:
    launcher: RevisionLauncher
    history: History
    scale: Scale
    #: The largest change that does not count.
    threshold: int
    setting: Overrides
    width: int
    speculate: bool
    #: Repeats in an earlier search agreed, so fewer are needed.
    steady: bool = False
    steps: list[Culprit] = field(default_factory=list)
    creep: list[Creep] = field(default_factory=list)
    hidden: list[HiddenStep] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: The places on the line to try first.
    suspects: Sequence[int] = ()
    #: It goes over launches that another scan has made, and so shows no progress.
    repeated: bool = False

    def run(self, seeds: Iterable[int] = ()) -> Findings:
        """Finds the steps along the line, measuring first at `seeds`."""
        line = self.history.line
        found = self._search(line, seeds, self.suspects)
        self.creep = [
            Creep(last=line[span.last], count=span.last - span.first, **self._shift(line, span))
            for span in found.creep
        ]
        for span in found.steps:
            if not self.history.follows(line[span.first], line[span.last]):
                self.notes.append(
                    f"{line[span.first][:10]} is on another branch, and already differs from "
                    f"{line[1][:10]}, where the two part. Bisect between those for that change."
                )
            elif span.last - span.first > 1:
                self.hidden.append(self._hidden(line, span))
            else:
                for culprit in self._blame(line, span, []):
                    merged = culprit.revision != line[span.last]
                    if merged and self.history.follows(culprit.revision, line[0]):
                        continue  # The older end is on the merged branch, and has it already.
                    culprit.merge = line[span.last] if merged else None
                    culprit.position = None if merged else span.last
                    self.steps.append(culprit)
        return found

    def anew(self, **changes: Any) -> "Scan":
        """A copy that has found nothing yet. Launches are shared, so it pays only for new ones."""
        return replace(self, steps=[], creep=[], hidden=[], notes=[], **changes)

    def add(self, other: "Scan") -> None:
        """Takes in what a scan of another rank found and this one did not."""
        known = {step.revision for step in self.steps}
        self.steps += [step for step in other.steps if step.revision not in known]
        self.hidden += [
            h for h in other.hidden if all(h.previous != k.previous for k in self.hidden)
        ]
        self.creep = self.creep or other.creep
        self.notes += other.notes

    def _search(
        self, line: Sequence[str], seeds: Iterable[int] = (), suspects: Sequence[int] = ()
    ) -> Findings:
        def evaluate(points: Sequence[tuple[int, int]]) -> list[Sample]:
            wanted = [(line[index], attempt) for index, attempt in points]
            return [
                self.scale.sample(t) for t in self.launcher.run(wanted, self.setting, self.width)
            ]

        def show(left: list[tuple[int, int]]) -> None:
            if not self.repeated:
                self.launcher.show_range([line[first : last + 1] for first, last in left])

        found = find_steps(
            len(line),
            evaluate,
            self.threshold + 1,
            self.width,
            self.speculate,
            seeds,
            self.steady,
            suspects,
            show,
        )
        self.steady = found.levels.steady
        self.notes += [
            f"Launches of {line[point][:10]} disagree, so their median counts."
            for point in found.levels.usable
            if found.levels.wavers(point)
        ]
        return found

    def _blame(self, line: Sequence[str], span: Span, known: list[str]) -> list[Culprit]:
        """The step's own revision; or, for a merge, the commits in it that account for the step."""
        own = self._culprit(line, span)
        branches = self.history.branches(own.revision, known)
        if branches is None:
            return [own]
        if known and not any(branches):
            return []  # The branch caught up with the line, whose steps are found there.

        inside: list[Culprit] = []
        explained, tipped = 0.0, False
        for branch in filter(None, branches):
            for step in self._search(branch).steps:
                if step.last - step.first > 1:
                    names = ", ".join(name[:10] for name in branch[step.first + 1 : step.last + 1])
                    self.notes.append(
                        f"Inside the merge {own.revision[:10]}, commits that do not run hide a "
                        f"step. It is one of {names}."
                    )
                elif blamed := self._blame(branch, step, [*known, own.previous]):
                    inside += blamed
                    tipped |= step.change == span.change
                    explained += 0 if math.isinf(step.change) else step.change
        if math.isinf(span.change):
            # A branch may fit by itself, and overflow only on top of what the line has gained.
            return inside if tipped else [own, *inside]
        # A branch that overflows by itself has a step of unknown size.
        unknown = any(each.changes_status and each.worse == own.worse for each in inside)
        left = math.copysign(1, span.change) * (span.change - explained)
        return inside if unknown or left <= self.threshold else [own, *inside]

    def _culprit(self, line: Sequence[str], span: Span) -> Culprit:
        sides = [
            self._trial(line[span.first], span.before),
            self._trial(line[span.last], span.after),
        ]
        better, worse = sides if span.change > 0 else sides[::-1]
        return Culprit(
            **dict(self.history.describe(line[span.last])),
            **self._shift(line, span),
            changes_status=math.isinf(span.change),
            failure=worse.result.failure,
            failed_at=worse.failed_at,
            growth=growth(better.result, worse.result),
        )

    def _hidden(self, line: Sequence[str], span: Span) -> HiddenStep:
        return HiddenStep(
            changes_status=math.isinf(span.change),
            candidates=[self.history.describe(r) for r in line[span.first + 1 : span.last + 1]],
            **self._shift(line, span),
        )

    def _shift(self, line: Sequence[str], span: Span) -> dict[str, Any]:
        where: dict[str, Any] = {"setting": self.setting}
        if place := self.scale.place:
            alone = len(self._trial(line[span.first], span.before).result.ranks) == 1
            where |= {
                "rank": None if alone and not any(place[:2]) else place.rank,
                "phase": place.phase,
            }
        return self.scale.shift(span) | where | {"previous": line[span.first]}

    def _trial(self, revision: str, level: float) -> RevisionResult:
        attempts = self.launcher.attempts(revision, self.setting)
        return next(trial for trial in attempts if self.scale.sample(trial).level == level)
