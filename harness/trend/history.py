"""From stored runs to their trend."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from harness.errors import BadInput
from harness.results.trend import Series, SkippedRun, Trend
from harness.search.revisions.repository import Repository
from harness.trend.changes import CaseChange, case_changes, gathered
from harness.trend.commands import BisectCommands
from harness.trend.lines import CaseLine, lines_of
from harness.trend.notes import notes_on, unmeasured
from harness.trend.order import in_order, repository_of
from harness.trend.samples import CaseSample, samples_of
from harness.trend.stored import read_run, run_files


def read_trend(
    runs: Path | str | Iterable[Path | str],
    repo: Path | str | None = None,
    *,
    branch: str | None = None,
    matrix: Path | str | None = None,
) -> Trend:
    """Puts a store's runs, or run folders, in git's order, and finds their steps and creep."""
    paths = [Path(runs)] if isinstance(runs, str | os.PathLike) else [Path(run) for run in runs]
    repository = Repository.open(Path(repo).expanduser()) if repo else None
    if matrix and not Path(matrix).is_file():
        raise BadInput(f"--matrix {matrix} is not a file")
    skipped: list[SkippedRun] = []
    cases = _samples(paths, skipped)
    started: dict[str, float] = {}
    for sample in (sample for samples in cases.values() for sample in samples):
        when = sample.origin.started
        started[sample.commit] = min(when, started.get(sample.commit, when))

    repository = repository or repository_of(list(started), [Path(), *paths[:1]])
    if branch and not repository:
        raise BadInput(f"--branch {branch} needs a git repository; name one with --repo")
    order = in_order(started, repository, branch)
    places = {each.commit: each.position for each in order.commits}
    commands = BisectCommands(repository, Path(matrix) if matrix else None)
    series: list[Series] = []
    seen: list[CaseChange] = []
    lines: list[CaseLine] = []
    for (name, case), samples in cases.items():
        for line in lines_of(name, case, samples, places):
            series += (own := list(line.series()))
            seen += case_changes(line, own, commands)
            lines.append(line)

    failing = list(unmeasured(lines, seen, places))
    notes = [*order.notes, *notes_on(lines, series, failing, places)]
    if commands.guessed:
        notes.append("The runs do not say which file their matrix is. Name it with --matrix.")
    return Trend(
        order=order.by,
        commits=order.commits,
        series=series,
        changes=gathered(seen, {each.commit: each for each in order.commits}),
        skipped=skipped,
        notes=notes,
        unmeasured=failing,
    )


def _samples(
    paths: list[Path], skipped: list[SkippedRun]
) -> dict[tuple[str, str], list[CaseSample]]:
    """By matrix and case."""
    cases = defaultdict(list)
    for file in run_files(paths, skipped):
        run = read_run(file, skipped)
        found = list(samples_of(run, file)) if run else []
        if run and not found:
            ran = any(case.environment for case in run.cases)
            reason = "was made outside a git repository" if ran else "has no case that ran"
            skipped.append(SkippedRun(str(file), reason))
        for key, sample in found:
            cases[key].append(sample)
    if not cases:
        why = f"{skipped[0].path} {skipped[0].reason}" if skipped else "there is no run.json"
        raise BadInput(f"found no run of a commit in {', '.join(map(str, paths[:3]))}: {why}")
    return cases
