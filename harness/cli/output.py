"""What `run` and `record` print around their cases."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from harness.api import Gate, run_cases
from harness.compare.expectations import exit_code_of
from harness.errors import ExitCode
from harness.matrix import Case
from harness.matrix.questions import Question
from harness.report.comparison import coverage, print_comparison
from harness.report.revisions import print_revisions
from harness.report.searches import print_search
from harness.report.terminal import console, print_run
from harness.results.model import Run
from harness.run.runner import Runner


def run_and_show(
    runner: Runner,
    cases: Sequence[Case],
    progress: AbstractContextManager[object],
    as_json: bool,
    detail: bool,
    gate: Gate = Gate(),
    questions: Sequence[Question] | None = None,
) -> ExitCode:
    """What had finished is saved and shown even after Ctrl-C."""
    try:
        run = run_cases(
            runner, cases, progress, gate, questions, lambda r: show_run(r, as_json, detail)
        )
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    return exit_code_of(run)


def show_run(run: Run, as_json: bool, detail: bool, by_revision: bool = False) -> None:
    console(stderr=True).print()
    if run.comparison:
        console(stderr=as_json).print(coverage(run.comparison), style="bold")
    for search in run.searches:
        print_search(console(stderr=as_json), search, detail)
    if run.cases:
        print_run(console(stderr=as_json), run, detail)
        if by_revision:
            print_revisions(console(stderr=as_json), run)
    else:
        console(stderr=as_json).print("This shard has no cases.")
    if run.comparison:
        console(stderr=as_json).print()
        print_comparison(console(stderr=as_json), run.comparison, introduced=True)
    if as_json:
        print(run.to_json())
