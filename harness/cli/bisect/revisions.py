"""What `bisect commits` and `bisect releases` have in common."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.cli.searches import run_search, show
from harness.errors import BadInput, ExitCode
from harness.matrix import Case, Matrix
from harness.matrix.location import sample
from harness.results.model import RevisionBisect
from harness.run.runner import Runner
from harness.run.session import Options
from harness.search.revisions.bisection import bisect
from harness.search.revisions.history import History


def one_case(matrix: Matrix, keyword: str | None, apart_from: Sequence[str] = ()) -> Case:
    cases = [case.apart_from(apart_from) for case in matrix.select(keyword)]
    if len(ids := list(dict.fromkeys(case.id for case in cases))) > 1:
        raise BadInput(
            f"a bisect follows one case, and there are {len(ids)}. "
            f"Choose with -k or --set from {sample(ids)}"
        )
    return cases[0]


def read_fit(case: Case, assignments: Sequence[str]) -> dict[str, Any]:
    fit = dict(case.read_setting(assignment, "--fit") for assignment in assignments)
    if idle := [name for name in fit if not case.receives(name)]:
        raise BadInput(f"--fit: the workload never receives {idle[0]!r}, so it cannot matter")
    case.with_params(fit)
    return fit


def bisect_and_show(
    matrix: Matrix,
    case: Case,
    history: History,
    subject: str,
    *,
    metric: str | None,
    fit: dict[str, Any],
    jobs: int | None,
    options: Options,
    python: str | None,
    out: Path | None,
    resume: bool,
    as_json: bool,
) -> ExitCode:
    ours = out is None or not out.exists()

    def search(runner: Runner) -> RevisionBisect:
        if ours:  # It is often inside the repository, whose status must not change.
            runner.folder.append(runner.folder.path / ".gitignore", b"*\n")
        return bisect(runner, history, subject, case, metric, fit, jobs)

    cases = [case, case.with_params(fit)]
    found, run = run_search(
        matrix, history.kind, cases, options, python, out, resume, search, check_workloads=False
    )
    return show(run, [found], found.model_dump(mode="json"), as_json)
