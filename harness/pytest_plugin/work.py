"""What the host does for a test."""

import functools
from pathlib import Path

from harness.compare.baseline import Baseline
from harness.matrix import Case
from harness.results.changes import Comparison
from harness.results.model import CaseResult
from harness.run.reruns import hold_against
from harness.run.runner import Runner
from harness.search.boundary import declared_boundaries

_load = functools.cache(Baseline.load)


def run_one(runner: Runner, case: Case) -> CaseResult:
    return runner.run([case])[0]


def run_unjudged(runner: Runner, case: Case) -> CaseResult:
    """The test says what to expect, so the run folder must not flag an OOM that it wanted."""
    result = run_one(runner, case)
    expected = result.expected if result.inconclusive else result.status
    runner.results[case.id] = result.model_copy(update={"expected": expected, "findings": []})
    return result


def run_declared(
    runner: Runner, case: Case, baseline: Path | None
) -> tuple[CaseResult, Comparison | None]:
    base = _load(baseline) if baseline else None
    result = run_one(runner, case)
    if result.status == "skipped":
        return result, None
    searches = declared_boundaries(runner, case)
    return result, hold_against(base, runner, [case], searches) if base else None
