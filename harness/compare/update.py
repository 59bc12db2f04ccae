"""Accepting a run's figures into a baseline file."""

from pathlib import Path

from harness.compare.baseline import Baseline
from harness.compare.comparison import compare
from harness.errors import BadInput
from harness.results.model import Run


def updated_baseline(file: Path, run: Run, prune: bool = False) -> Baseline:
    """The file's baseline with the run's changes. A case that is within tolerance stays as it is.

    That keeps the diff to what a reviewer must accept, and stops small steps from adding up unseen.
    """
    new = Baseline.of(run)
    if not new.cases:
        raise BadInput(f"the run in {run.run_dir} has no finished case; finish it with --resume")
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
    unrun = {(case.group or run.name, case.id) for case in run.cases if case.inconclusive}
    for key, case in fresh.items():
        if key in unrun and key in cases:
            continue  # It has no figures to take the place of the known ones.
        if key not in same or key not in cases or case.noise:
            cases[key] = case
    kept = [] if prune else old.boundaries
    found = [boundary for boundary in new.boundaries if not boundary.inconclusive]
    boundaries = {(b.group, b.case, b.param): b for b in (*kept, *found)}
    return Baseline(cases=list(cases.values()), boundaries=list(boundaries.values()))
