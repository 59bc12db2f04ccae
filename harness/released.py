"""Functions of an earlier command line that only outside programs still call."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.api import bisect_history, open_search
from harness.cli.searches import show_one
from harness.errors import ExitCode
from harness.matrix import Case, Matrix
from harness.results.model import Run
from harness.run.runner import Runner
from harness.run.session import Options
from harness.search.revisions.history import History


def blaming(*runs: Path | None) -> AbstractContextManager[None]:
    return nullcontext()  # Runs are checked when they are opened.


def run_search(
    matrix: Matrix,
    name: str,
    ends: Sequence[Case],
    options: Options,
    python: str | None,
    out: Path | None,
    resume: bool,
    search: Callable[[Runner], Any],
    check_workloads: bool = True,
) -> tuple[Any, Run]:
    options = replace(options, python=python, out=out, resume=resume)
    with open_search(matrix, name, options, ends if check_workloads else [], ends) as runner:
        return search(runner), runner.folder.run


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
    options = replace(options, python=python, out=out, resume=resume, jobs=jobs)
    return show_one(bisect_history(matrix, case, history, subject, metric, fit, options), as_json)
