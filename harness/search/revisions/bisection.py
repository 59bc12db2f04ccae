"""A whole bisect: check the ends, scan the history, then look behind an OOM."""

import textwrap
from dataclasses import replace

from harness.compare.growth import growth
from harness.compare.rule import Move, moves, ranks_of, threshold
from harness.errors import BadInput
from harness.matrix import Case
from harness.metrics import format_metric
from harness.report import wording
from harness.results.culprits import Culprit
from harness.results.model import CaseResult, RevisionBisect
from harness.run.runner import Runner
from harness.search.algorithms.levels import OOM
from harness.search.algorithms.steps import Findings
from harness.search.launcher import Launcher, Overrides
from harness.search.revisions.cures import likely_cure
from harness.search.revisions.fit import guess_fit
from harness.search.revisions.history import History
from harness.search.revisions.launcher import RevisionLauncher, RevisionResult
from harness.search.revisions.scale import Scale, metric_behind, read
from harness.search.revisions.scan import Scan
from harness.search.revisions.verify import check_wheels, confirm_at_full_size

_FIT = "To find it, add --fit KEY=VALUE with a setting at which both ends fit."


def bisect(
    runner: Runner,
    history: History,
    subject: str,
    case: Case,
    metric: str | None,
    fit: Overrides,
    jobs: int | None,
) -> RevisionBisect:
    """Raises `BadInput` or `MachineFault`, but not for want of an answer."""
    search = RevisionBisect(
        kind=history.kind,
        case=case.id,
        emulated=runner.pool.machines[0].emulated,
        subject=subject,
        good=history.good,
        bad=history.bad,
        count=len(history.line),
        by_status=metric is None,
        metric=metric,
    )
    launcher, revisions = (
        Launcher(runner, case, search, jobs),
        RevisionLauncher(runner, history, case, search),
    )
    with launcher.recording(f"{history.kind}:{metric or 'status'}"):
        _Bisection(revisions, history, search, launcher.fitting(case), jobs is not None).run(
            case, fit
        )
    return search


class _Bisection:
    def __init__(
        self,
        launcher: RevisionLauncher,
        history: History,
        search: RevisionBisect,
        width: int,
        speculate: bool,
    ) -> None:
        self._launcher = launcher
        self._history = history
        self._search = search
        self._width = width
        self._speculate = speculate

    def run(self, case: Case, fit: Overrides) -> None:
        search = self._search
        good, bad = self._launcher.run([(search.good, 0), (search.bad, 0)], {}, self._width)
        search.inconclusive = self._fault_in_ends(good, bad)
        if search.inconclusive:
            return
        ends = sorted((good, bad), key=lambda end: not end.measured)
        passed, other = (end.result for end in ends)
        search.metric = search.metric or metric_behind(other, passed)
        overflowed = not ends[1].measured
        moved = [] if overflowed else self._moves(good.result, bad.result)
        if search.metric:
            search.threshold = moved[0].tolerance if moved else threshold(passed, search.metric)
        fitting = (fit or guess_fit(case, other.failure)) if overflowed and search.metric else {}

        # Measuring again at another setting is a second opinion on the OOM.
        scale = Scale(
            search.metric, doubt_ooms=not fitting, place=moved[0].place if moved else None
        )
        scan = Scan(
            self._launcher,
            self._history,
            scale,
            search.threshold or 0,
            {},
            self._width,
            self._speculate,
        )
        search.inconclusive = self._wrong_way_round(scan, good, bad)
        if search.inconclusive:
            return
        scan.suspects = self._suspects(good, bad)
        found = scan.run()
        search.noise = int(found.levels.noise)
        for move in moved[1:]:
            again = scan.anew(
                scale=replace(scale, place=move.place), threshold=move.tolerance, repeated=True
            )
            again.run()
            scan.add(again)
        if overflowed and search.metric and found.steps:
            self._look_behind(scan, found, fitting, asked=bool(fit))
        check_wheels(scan)
        if case.params.get("layers") and case.workload.kind != "command":
            confirm_at_full_size(scan)
        self._conclude(scan, found)
        for probe in search.probes:
            setting = {name: value for name, value in probe.params.items() if name != "revision"}
            trial = self._launcher.attempts(probe.params["revision"], setting)[probe.attempt]
            level = scale.sample(trial).level
            probe.figure = None if level is None else scale.figure(level)

    def _suspects(self, good: RevisionResult, bad: RevisionResult) -> list[int]:
        """The revisions that change a file whose lines allocate more at the bad end."""
        lines = [*growth(good.result, bad.result).lines, *filter(None, [bad.failed_at])]
        return self._history.suspects({line.file for line in lines}) if lines else []

    def _moves(self, good: CaseResult, bad: CaseResult) -> list[Move]:
        """Where the gate would see the ends differ, in the direction of the worst change."""
        assert self._search.metric
        found = moves(self._search.metric, ranks_of(good), ranks_of(bad), good.tolerances)
        return [move for move in found if (move.harm > 0) == (found[0].harm > 0)]

    def _fault_in_ends(self, good: RevisionResult, bad: RevisionResult) -> str | None:
        search = self._search
        ends = {f"good end, {search.good[:10]}": good, f"bad end, {search.bad[:10]}": bad}
        for name, end in ends.items():
            if not end.measured and end.result.status != "oom":
                error = end.result.failure.message if end.result.failure else end.result.status
                return (
                    f"The {name}, does not run, and not for want of memory: "
                    f"{textwrap.shorten(error, 300, placeholder=' ...').rstrip('.')}. "
                    f"{likely_cure(end.result)} See {end.result.folder}."
                )
        for name, end in ends.items():
            if not end.seen:
                raise BadInput(
                    f"at the {name}, the workload read nothing of the {search.kind[:-1]} under "
                    f"test, so every one would measure the same. {self._history.unseen_advice}"
                )
        passing = [end.result for end in (good, bad) if end.measured]
        if not passing:
            return "Both ends run out of memory. Use --set to find a setting at which one fits."
        if search.metric is None:
            both = "Both ends pass. To follow a regression that still fits, add --metric"
            return f"{both} {_most_changed(*passing)}." if len(passing) == 2 else None
        if any(read(result, search.metric) is None for result in passing):
            measured = [name for name, value in passing[0].metrics if value is not None]
            raise BadInput(
                f"{search.metric} is not measured at both ends. "
                + (f"These are: {', '.join(measured)}." if measured else " ".join(passing[0].notes))
            )
        return None

    def _wrong_way_round(self, scan: Scan, good: RevisionResult, bad: RevisionResult) -> str | None:
        """Releases are searched either way. With commits it more likely means a wrong range."""
        first, second = (scan.scale.sample(end).level or 0 for end in (good, bad))
        if self._search.kind == "releases" or first - second <= scan.threshold:
            return None
        return (
            "The good end is worse than the bad one. To find the commit that improved it, swap "
            "--good and --bad."
        )

    def _look_behind(self, first: Scan, found: Findings, fitting: Overrides, asked: bool) -> None:
        """Growth after an OOM does not show, and nor does the size of the step that caused it."""
        line = self._history.line
        tips = [step for step in found.steps if OOM in (step.before, step.after)]
        if not tips:
            return
        forward = found.levels[0] != OOM
        edge, end = (tips[-1].last, len(line) - 1) if forward else (tips[0].first, 0)
        # With one culprit there is nothing to rank, so it is enough that no more are hidden.
        alone = not asked and len(found.steps) == len(first.steps) == 1 and not found.creep
        if alone and edge == end:
            return
        hides = "The OOM may hide more growth."
        if not fitting:
            first.notes.append(f"{hides} {_FIT}")
            return

        named = " and ".join(wording.setting(*pair) for pair in fitting.items())
        second = first.anew(setting=fitting)

        def level(index: int) -> float | None:
            [trial] = self._launcher.run([(line[index], 0)], fitting, 1)
            return second.scale.sample(trial).level

        far = level(end)
        if far is None or far == OOM:
            first.notes.append(f"{hides} {line[end][:10]} fails with {named} too. {_FIT}")
            return
        if alone and (near := level(edge)) is not None and abs(far - near) <= first.threshold:
            first.notes.append(f"With {named} both ends fit, and the OOM hides no more growth.")
            return
        second.run(index for step in found.steps for index in (step.first, step.last))
        _absorb(first, second)

    def _conclude(self, scan: Scan, found: Findings) -> None:
        search, last = self._search, len(self._history.line) - 1
        change = found.levels.change(0, last)
        worse = change > 0
        steps = sorted(scan.steps, key=self._order)
        search.culprits = [step for step in steps if step.worse == worse]
        search.reversals = [step for step in steps if step.worse != worse]
        search.creep, search.hidden = scan.creep, scan.hidden
        search.notes += scan.notes
        if sized := [step for step in search.culprits if step.delta]:
            max(sized, key=lambda step: abs(step.delta or 0)).largest = True

        asked = [h for h in search.hidden if h.changes_status or not search.by_status]
        if native := next((h for h in asked if h.wheels and h.worse == worse), None):
            search.inconclusive = (
                f"One commit measures differently with {' and with '.join(native.wheels)}, so the "
                "cause is in native code or a dependency. To find it, compile each commit with "
                "--build."
            )
        elif any(step.worse == worse for step in asked):
            search.inconclusive = f"Some {search.kind} do not run, and they hide a step."
        elif search.culprits or search.creep:
            return
        elif found.steps:
            search.inconclusive = "The change does not lie between the two ends."
        elif search.metric and search.threshold is not None and abs(change) != OOM:
            gap, least = (
                format_metric(search.metric, int(n)) for n in (abs(change), search.threshold)
            )
            search.inconclusive = (
                f"The ends differ by {gap} in {search.metric}. A change counts only above {least} "
                "and beyond the noise. To follow a smaller one, lower the matrix's `tolerances`."
            )
            if self._history.borrowing:
                search.notes.append(
                    "A change in native code shows only if the ends borrow different releases."
                )

    def _order(self, step: Culprit) -> tuple[bool, int]:
        first = self._search.by_status and step.changes_status
        return not first, self._history.line.index(step.merge or step.revision)


def _absorb(first: Scan, second: Scan) -> None:
    """The second scan's sizes replace the first's, so that all can be compared."""
    known = {step.revision: step for step in first.steps}
    for step in second.steps:
        if step.changes_status:
            continue
        if earlier := known.get(step.revision):
            step.changes_status = earlier.changes_status
            step.failure, step.failed_at = earlier.failure, earlier.failed_at
        known[step.revision] = step
    first.steps = list(known.values())
    first.creep = second.creep or first.creep
    named = {each.previous for each in first.hidden}
    first.hidden += [each for each in second.hidden if each.previous not in named]
    first.notes += second.notes


def _most_changed(good: CaseResult, bad: CaseResult) -> str:
    gaps = {
        name: abs(after - before)
        for name, before in good.metrics
        if before is not None and (after := read(bad, name)) is not None
    }
    name = max(gaps, key=gaps.__getitem__, default=None)
    if name is None or not gaps[name]:
        return "NAME"
    return f"{name}, which differs by {format_metric(name, gaps[name])}"
