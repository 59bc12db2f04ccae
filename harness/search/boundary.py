"""Finds where a case stops fitting."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from harness.matrix import Case
from harness.matrix.questions import Question, declared
from harness.report import wording
from harness.results.model import Boundary, BoundarySearch, CaseResult
from harness.run.runner import Runner
from harness.search.algorithms.boundary import find_edges
from harness.search.algorithms.edge import Inconclusive
from harness.search.algorithms.reading import Reading
from harness.search.launcher import Launcher
from harness.search.signals import Signals, aim_for

_REASONS = {
    "both_pass": "Both ends pass: {}. Widen the range.",
    "both_fail": "Both ends fail in the same way: {}.",
    "no_window": "Nothing passes, since one failure gives way to the other: {}.",
    "third_cause": "Both ends fail, and a failure between them is like neither: {}.",
    "broken": "A failure that is not about memory hides the edge: {}.",
    "contradiction": "A pass lies beyond a failure, so there is no single edge: {}.",
    "flaky": "The same value both passes and fails: {}.",
}


def find_boundary(
    runner: Runner,
    case: Case,
    param: str,
    low: Any,
    high: Any,
    step: Any = None,
    repeat: int = 1,
    jobs: int | None = None,
) -> BoundarySearch:
    """Values may be text. Raises `BadInput` or `MachineFault`, but not for want of an edge."""
    return answer(runner, [Question.of(case, param, low, high, step, repeat)], jobs)[0]


def declared_boundaries(runner: Runner, case: Case) -> list[BoundarySearch]:
    return answer(runner, declared([case]))


def answer(
    runner: Runner, questions: Sequence[Question], jobs: int | None = None
) -> list[BoundarySearch]:
    """Searches run side by side, and share the `jobs` launches that may run at once."""
    at_once = max(min(len(questions), jobs or runner.seats), 1)
    share = jobs and jobs // at_once
    return runner.together(
        [partial(_search, runner, q, share, at_once) for q in questions], at_once
    )


def _search(runner: Runner, question: Question, jobs: int | None, peers: int) -> BoundarySearch:
    case, axis = question.case, question.axis
    search = BoundarySearch(
        case=case.id,
        group=runner.group,
        emulated=runner.pool.machines[0].emulated,
        param=axis.param,
        low=axis.value(0),
        high=axis.value(axis.count - 1),
        values=axis.count,
        repeat=question.repeat,
    )
    launcher, signals = Launcher(runner, case, search, jobs), Signals(param=axis.param)
    results: dict[int, list[CaseResult]] = {}

    def evaluate(indices: Sequence[int]) -> list[Reading]:
        runs = launcher.run([{axis.param: axis.value(index)} for index in indices], again=True)
        for index, (_, result) in zip(indices, runs, strict=True):
            results.setdefault(index, []).append(result)
        return signals.read(runs)

    def told(index: int) -> str:
        outcomes = dict.fromkeys(map(wording.outcome, results[index]))
        return f"{wording.setting(axis.param, axis.value(index))} gives {', then '.join(outcomes)}"

    width = launcher.width(question.ends[-1])
    width = width if jobs else max(width // peers, 1)
    aim = aim_for(case, axis, launcher.capacity)
    with launcher.recording(question.subject):
        try:
            edges = find_edges(evaluate, axis.count, aim, question.repeat, width, aim.opening)
        except Inconclusive as doubt:
            search.inconclusive = _REASONS[doubt.reason].format("; ".join(map(told, doubt.points)))
            return search
        for edge in edges:
            passed, failed = results[edge.last_pass][0], results[edge.first_fail][0]
            boundary = Boundary(
                case=case.id,
                param=axis.param,
                last_pass=axis.value(edge.last_pass),
                first_fail=axis.value(edge.first_fail),
                headroom_bytes=passed.metrics.min_headroom_bytes,
                kv_tokens=passed.metrics.kv_tokens,
                failure=failed.failure,
                emulated=search.emulated,
                marginal=passed.marginal or failed.marginal,
            )
            search.boundaries.append(boundary)
    return search
