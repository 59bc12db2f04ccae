"""What the commands that search have in common."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from harness.errors import BadInput, ExitCode
from harness.matrix import Case, Matrix, load_matrix
from harness.report import wording
from harness.report.progress import LiveProgress
from harness.report.searches import print_search
from harness.report.terminal import console, text
from harness.results.folder import RunFolder
from harness.results.model import AnySearch, Run
from harness.run.runner import Runner
from harness.run.session import Options, open_session
from harness.workloads.checkout import Checkout
from harness.workloads.planner import Planner

T = TypeVar("T")


def load_for_search(path: Path, settings: Sequence[str], searched: Sequence[str]) -> Matrix:
    """A placeholder needs no value in the file if `searched`, as `KEY=VALUE`, gives it one."""
    try:
        return load_matrix(path, settings)
    except BadInput as error:
        missing = [each for each in searched if f"{{{each.partition('=')[0]}}}" in str(error)]
        if not missing:
            raise
        rest = [each for each in searched if each not in missing]
        return load_for_search(path, [*settings, *missing], rest)


def run_search(
    matrix: Matrix,
    name: str,
    ends: Sequence[Case],
    options: Options,
    python: str | None,
    out: Path | None,
    resume: bool,
    search: Callable[[Runner], T],
    check_workloads: bool = True,
) -> tuple[T, Run]:
    """Checks `ends`, then searches in a run folder of its own, which is saved however it ends."""
    planner, errors = Planner(Checkout.around(Path.cwd()), python), console(stderr=True)
    with open_session(options, matrix) as session:
        matrix.check_fits(ends, session.widest)
        matrix.check_models(ends)
        if check_workloads:  # A revision's workload exists only once it is checked out.
            session.check_workloads(ends, planner)
        start = RunFolder.resume if resume else RunFolder.create
        folder = start(out, f"{matrix.name}-{name}", session.box, session.emulated)
        if session.notice:
            errors.print(text(session.notice, "yellow"))
        errors.print(text(f"Searching on {wording.hardware(folder.run)}"))
        try:
            with LiveProgress(errors, None) as progress:
                found = search(Runner(session.pool, folder, planner, progress))
        except KeyboardInterrupt:
            errors.print(text(f"To continue, add --resume --out {folder.path}"), soft_wrap=True)
            raise
        finally:
            run = folder.finish(folder.run.cases)
    errors.print()
    return found, run


def show(
    run: Run, searches: Sequence[AnySearch], document: Mapping[str, Any], as_json: bool
) -> ExitCode:
    out = console(stderr=as_json)
    for search in searches:
        print_search(out, search)
    out.print(text(f"On {wording.hardware(run)}. Results: {run.run_dir}"), soft_wrap=True)
    if as_json:
        head = {"schema": run.version, "run_dir": run.run_dir, "emulated": run.emulated}
        print(json.dumps({**head, **document}, indent=1))
    doubtful = any(search.inconclusive for search in searches)
    return ExitCode.INCONCLUSIVE if doubtful else ExitCode.OK
