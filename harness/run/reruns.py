"""What a gate needs beyond one run of the cases: repeats to learn noise, and a rerun to confirm."""

from collections.abc import Sequence
from pathlib import Path

from harness.compare.baseline import Baseline
from harness.compare.comparison import compare, summarise
from harness.errors import BadInput, MachineFault
from harness.matrix import Case
from harness.results.changes import Comparison
from harness.results.folder import RunFolder
from harness.results.model import AnySearch, CaseResult, Finding, Metrics, Run
from harness.run.runner import Runner


def learn_noise(runner: Runner, cases: Sequence[Case], repeat: int) -> None:
    """Run the cases `repeat - 1` more times, and note each metric's spread in the first results."""
    rounds = [_rerun(runner, cases, f"repeats/{n}").cases for n in range(2, repeat + 1)]
    for case, *others in zip(cases, *rounds, strict=True):
        first = runner.results[case.id]
        if changed := {other.status for other in others} - {first.status}:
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
) -> Comparison:
    """Compare the runner's results, and add each regression to its case's findings."""
    results = [runner.results[case.id] for case in cases if case.id in runner.results]
    comparison = compare(
        base,
        runner.folder.run.model_copy(update={"cases": results, "searches": list(searches)}),
        force,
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
        worse = (
            {change.what for change in again[part.id].changes if change.worse}
            if part.id in again
            else set()
        )
        passing = [change for change in part.changes if change.worse and change.what not in worse]
        part.changes = [change for change in part.changes if change not in passing]
        if part.id not in again:
            part.verdict = "unknown"
            part.notes.insert(0, "The rerun that should confirm a regression did not run.")
        elif not any(change.worse for change in part.changes):
            part.verdict, part.growth = "same", None
        part.notes += [f"Not seen in a second run: {change.message}." for change in passing]
    summarise(first)


def updated_baseline(file: Path, run: Run, prune: bool = False) -> Baseline:
    """The file's baseline with the run's changes. A case that is within tolerance stays as it is.

    That keeps the diff to what a reviewer must accept, and stops small steps from adding up unseen.
    """
    new = Baseline.of(run)
    if not new.cases:
        raise BadInput(f"the run in {run.run_dir} has no finished case to make a baseline from")
    if not file.exists():
        return new
    old = Baseline.load(file)
    same = {
        (part.group or run.name, part.id)
        for part in compare(old, run).cases
        if part.verdict == "same"
    }
    fresh = {(case.group, case.id): case for case in new.cases}
    cases = {
        (case.group, case.id): case
        for case in old.cases
        if not prune or (case.group, case.id) in fresh
    }
    for key, case in fresh.items():
        if key not in same or key not in cases or case.noise:
            cases[key] = case
    kept = [] if prune else old.boundaries
    boundaries = {(b.group, b.case, b.param): b for b in (*kept, *new.boundaries)}
    return Baseline(cases=list(cases.values()), boundaries=list(boundaries.values()))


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
    """On the rank where it is widest."""
    values: dict[tuple[int, int], list[int]] = {}
    for rank in (rank for result in results for rank in result.ranks):
        if (value := getattr(rank.metrics, metric)) is not None:
            values.setdefault((rank.engine, rank.rank), []).append(value)
    return max((max(each) - min(each) for each in values.values()), default=0)
