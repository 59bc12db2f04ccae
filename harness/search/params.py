"""Finds the settings that made a case fail or regress, and the smallest ways back."""

from collections.abc import Mapping, Sequence
from typing import Any

from harness.compare.baseline import RankFigures
from harness.compare.rule import moves, ranks_of
from harness.errors import BadInput
from harness.matrix import Case
from harness.metrics import METRICS, format_metric
from harness.report import wording
from harness.results.model import CaseResult, ParamsBisect, Tolerance
from harness.run.runner import Runner
from harness.search.algorithms.aim import Extrapolation
from harness.search.algorithms.edge import Inconclusive, narrow
from harness.search.algorithms.reading import Reading
from harness.search.algorithms.subsets import Changes, TrialResult, explain
from harness.search.difference import Difference, check_metric
from harness.search.launcher import Launcher
from harness.search.signals import Signals, aim_for, has_margin
from harness.units import format_size, parse_size

_FINER = "To follow a change within the tolerance, lower the matrix's `tolerances`."
#: Many keys that each add a little have more causes and fixes than anyone would read.
_LAUNCHES_PER_KEY = 6


def bisect_params(
    runner: Runner,
    case: Case,
    good: Mapping[str, Any],
    bad: Mapping[str, Any],
    metric: str | None = None,
    margin: int | str = 0,
    jobs: int | None = None,
) -> ParamsBisect:
    """Raises `BadInput` or `MachineFault`, but not for want of an answer."""
    check_metric(metric)
    difference = Difference.of(case, good, bad)
    search = ParamsBisect(
        case=difference.case.id,
        group=runner.group,
        emulated=runner.pool.machines[0].emulated,
        good=difference.good,
        bad=difference.bad,
        metric=metric,
        margin_bytes=read_margin(margin),
    )
    launcher = Launcher(runner, difference.case, search, jobs)
    with launcher.recording(f"params:{search.good}:{search.bad}:{metric}:{search.margin_bytes}"):
        _ParamsBisection(difference, launcher, search).run()
    return search


def read_margin(margin: int | str) -> int:
    try:
        return parse_size(margin)
    except ValueError as error:
        raise BadInput(f"margin: {error}") from None


class _ParamsBisection:
    def __init__(self, difference: Difference, launcher: Launcher, search: ParamsBisect) -> None:
        self.difference, self.launcher, self.search = difference, launcher, search
        #: Makes more of the metric worse.
        self.sign = METRICS[search.metric].sign if search.metric else 1
        #: Unless a budget is the limit: the good side's figures, which each rank is held against.
        self.base: list[RankFigures] = []
        self.start = 0

    def run(self) -> None:
        search, keys = self.search, list(self.search.good)
        (_, good), (_, bad) = self.launcher.run([search.good, search.bad])
        search.inconclusive = self._check_ends(good, bad)
        if search.inconclusive:
            return
        found = explain(self._trial, keys, limit=_LAUNCHES_PER_KEY * len(keys))
        search.causes, *search.other_causes = ([k for k in keys if k in c] for c in found.causes)
        if not found.complete:
            search.notes.append("Not every combination was tried, so there may be smaller sets.")
        for undone in found.fixes:
            setting = self.difference.mixed(set(keys) - undone)
            for key in (key for key in keys if key in undone):
                setting[key] = self._least_move(key, setting, good)
            search.fixes.append({key: setting[key] for key in keys if key in undone})

    def _check_ends(self, good: CaseResult, bad: CaseResult) -> str | None:
        metric = self.search.metric
        if good.status != "pass":
            hint = " Are the two swapped?" if bad.status == "pass" else ""
            return f"The good setting gives {wording.outcome(good)}.{hint}"
        if not has_margin(good, self.search.margin_bytes):
            room = format_size(good.metrics.min_headroom_bytes or 0)
            return f"Even the good setting has only {room} of headroom, less than the margin."
        if bad.status == "oom":
            if metric:
                self.search.notes.append(f"The bad setting fails, so {metric} is not judged.")
            return None
        if bad.status != "pass":
            return f"The bad setting does not run out of memory: it gives {wording.outcome(bad)}."
        if metric is None:
            return "The bad setting passes too. To follow a regression, name a metric."
        before, after = self._value(good), self._value(bad)
        if before is None or after is None:
            return f"{metric} was not measured."
        budget = self.difference.case.budgets.get(metric)
        allowed = (budget.max if self.sign > 0 else budget.min) if budget else None
        moved = moves(metric, ranks_of(good), ranks_of(bad), good.tolerances)
        if allowed is not None and before <= self.sign * allowed < after:
            self.search.limit = allowed
        elif moved and moved[0].harm > 0:
            self.base, self.start = ranks_of(good), self.sign * moved[0].before
            self.search.limit = moved[0].before + self.sign * moved[0].tolerance
        else:
            shown = [format_metric(metric, self.sign * value) for value in (before, after)]
            return f"{metric} is no worse: {shown[0]} when good, and {shown[1]} when bad. {_FINER}"
        return None

    def _value(self, result: CaseResult) -> int | None:
        """More is worse. Against the good side, it is moved by the harm to the worst-hit rank."""
        metric = self.search.metric or ""
        if not self.base:
            value: int | None = getattr(result.metrics, metric, None)
            return None if value is None else self.sign * value
        if not (ranks := ranks_of(result)):
            return None
        exact = {metric: Tolerance(absolute=0, relative=0)}
        return self.start + max(
            (move.harm for move in moves(metric, self.base, ranks, exact)), default=0
        )

    def _trial(self, sets: Sequence[Changes]) -> list[TrialResult]:
        valid = [changes for changes in sets if self._valid(self.difference.mixed(changes))]
        runs = self.launcher.run([self.difference.mixed(changes) for changes in valid])
        outcomes = {c: self._outcome(result) for c, (_, result) in zip(valid, runs, strict=True)}
        return [outcomes.get(changes, "neither") for changes in sets]

    def _valid(self, setting: Mapping[str, Any]) -> bool:
        try:
            self.launcher.case(setting)
        except BadInput as error:
            self.search.notes.append(f"Not tried: {error}")
            return False
        return True

    def _outcome(self, result: CaseResult) -> TrialResult:
        if result.status != "pass":
            return "bad" if result.status == "oom" else "neither"
        if self.search.limit is not None:
            if (value := self._value(result)) is None:
                return "neither"
            if value > self.sign * self.search.limit:
                return "bad"
        return "good" if has_margin(result, self.search.margin_bytes) else "neither"

    def _least_move(self, key: str, setting: Mapping[str, Any], good: CaseResult) -> Any:
        """The value nearest to the bad one with which `setting`, a fix, still works."""
        found = self.difference.axis(key, setting)
        if found is None or not self._valid({**setting, key: self.search.bad[key]}):
            return setting[key]
        axis, rising = found
        passing, failing = (0, axis.count - 1) if rising else (axis.count - 1, 0)
        ends = {passing: setting[key], failing: self.search.bad[key]}
        [(case, fixed)] = self.launcher.run([setting])
        signals, limit = Signals(self.search.margin_bytes, axis.param), None
        aim = aim_for(case, axis, self.launcher.capacity_for(case))
        if self.search.limit is not None:
            # Short of a budget, a number has moved far enough when moving on would gain nothing.
            reached = max(self._value(good) or 0, self._value(fixed) or 0)
            limit = self.sign * self.search.limit if not self.base else reached
            aim = Extrapolation(axis.position)

        def judged(result: CaseResult, reading: Reading) -> Reading:
            if limit is None or reading.verdict != "pass":
                return reading
            if (value := self._value(result)) is None:
                return Reading("broken")
            return Reading("pass" if value <= limit else "fail", spare={"metric": limit - value})

        def evaluate(indices: Sequence[int]) -> list[Reading]:
            runs = self.launcher.run(
                [{**setting, key: ends.get(i, axis.value(i))} for i in indices]
            )
            return [judged(run[1], r) for run, r in zip(runs, signals.read(runs), strict=True)]

        readings = dict(zip(ends, evaluate(list(ends)), strict=True))
        try:
            last = narrow(evaluate, readings, passing, failing, aim, self.launcher.width(case))
            best = last.last_pass
        except Inconclusive:
            self.search.notes.append(f"{key} has no clean edge, so a smaller move may also do.")
            best = passing
            for index in sorted(readings, reverse=not rising):
                if readings[index].verdict != "pass":
                    break
                best = index
        return ends.get(best, axis.value(best))
