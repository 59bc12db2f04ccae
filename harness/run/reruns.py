"""What a gate needs beyond one run of the cases: repeats to learn noise, and a rerun to confirm."""

from collections import defaultdict
from collections.abc import Sequence

from harness.compare.baseline import Baseline
from harness.compare.comparison import compare, summarise
from harness.compare.rule import Place, figures, ranks_of
from harness.errors import MachineFault
from harness.matrix import Case
from harness.metrics import Metrics
from harness.results.changes import Comparison
from harness.results.folder import RunFolder
from harness.results.model import AnySearch, CaseResult, Finding, Run
from harness.run.runner import Runner


def learn_noise(runner: Runner, cases: Sequence[Case], repeat: int) -> None:
    """Run the cases `repeat - 1` more times, and note each metric's spread in the first results."""
    rounds = [_rerun(runner, cases, f"repeats/{n}").cases for n in range(2, repeat + 1)]
    for case, *others in zip(cases, *rounds, strict=True):
        first = runner.results[case.id]
        changed = {other.status for other in others if not other.inconclusive} - {first.status}
        if changed and not first.inconclusive:
            message = f"unsteady: {first.status} at first, and {', '.join(sorted(changed))} later"
            first.findings.append(Finding(kind="status", message=message))
        alike = [first, *(other for other in others if other.status == first.status)]
        if len(alike) > 1:
            first.noise = {metric: _spread(alike, metric) for metric in Metrics.model_fields}


def hold_against(
    base: Baseline,
    runner: Runner,
    cases: Sequence[Case],
    searches: Sequence[AnySearch],
    force: bool = False,
    strict: bool = False,
) -> Comparison:
    """Compare the runner's results, and add each regression to its case's findings."""
    results = [runner.results[case.id] for case in cases if case.id in runner.results]
    comparison = compare(
        base,
        runner.folder.run.model_copy(update={"cases": results, "searches": list(searches)}),
        force,
        strict,
    )
    suspects = {part.id: part for part in comparison.cases if part.verdict == "regressed"}
    # The emulator has no noise, and no neighbours.
    if suspects and not results[0].emulated:
        again = _rerun(runner, [case for case in cases if case.id in suspects], "confirmation")
        confirm(comparison, compare(base, again, force))
    for part in suspects.values():
        runner.results[part.id].findings += [
            Finding(kind="regression", metric=change.what, message=change.message)
            for change in part.changes
            if change.worse
        ]
    return comparison


def confirm(first: Comparison, second: Comparison) -> None:
    """Keep a regression only if the second run shows it too."""
    again = {part.id: part for part in second.cases}
    for part in first.cases:
        if part.verdict != "regressed":
            continue
        worse = {change.what for change in again[part.id].changes if change.worse}
        passing = [change for change in part.changes if change.worse and change.what not in worse]
        part.changes = [change for change in part.changes if change not in passing]
        if not any(change.worse for change in part.changes):
            part.verdict, part.growth = "same", None
        part.notes += [f"Not seen in a second run: {change.message}." for change in passing]
    summarise(first)


def _rerun(runner: Runner, cases: Sequence[Case], name: str) -> Run:
    run = runner.folder.run
    inside = runner.folder.path / name / (runner.group or "").replace("/", "_")
    if len(cases) == 1 and runner.group:
        # Tests that run at once share the run folder.
        inside /= runner.planner.fingerprint(cases[0])
    folder = RunFolder.create(inside, run.name, run.box, run.emulated)
    again = folder.finish(runner.beside(folder).run(cases))
    if skipped := next((case for case in again.cases if case.status == "skipped"), None):
        raise MachineFault(f"{skipped.id} could not be run again: {skipped.notes[0]}")
    return again


def _spread(results: list[CaseResult], metric: str) -> int:
    """At the rank or phase where it is widest."""
    values: dict[Place, list[int]] = defaultdict(list)
    for place, value in (
        p for result in results for p in figures(ranks_of(result), metric).items()
    ):
        values[place].append(value)
    return max((max(each) - min(each) for each in values.values()), default=0)
