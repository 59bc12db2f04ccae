"""What `run` and `record` print around their cases."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from harness.compare.baseline import Baseline
from harness.compare.expectations import exit_code
from harness.errors import ExitCode, MachineFault
from harness.matrix import Case
from harness.report import wording
from harness.report.comparison import print_comparison
from harness.report.searches import print_search
from harness.report.terminal import console, print_run, text
from harness.results.folder import RunFolder
from harness.results.model import Run
from harness.run.reruns import hold_against, learn_noise
from harness.run.runner import Runner
from harness.run.session import Session
from harness.search.boundary import Question, answer, declared


@dataclass(frozen=True)
class Gate:
    baseline: Baseline | None = None
    force: bool = False
    repeat: int = 1
    #: The ids that other shards run. They are not missing from this one.
    elsewhere: frozenset[str] = frozenset()


def announce(session: Session, folder: RunFolder, count: int) -> None:
    errors = console(stderr=True)
    if session.notice:
        errors.print(text(session.notice, "yellow"))
    errors.print(text(f"Running {wording.plural(count, 'case')} on {wording.hardware(folder.run)}"))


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
    comparison = None
    try:
        with progress:
            code = exit_code(runner.run(cases))
            if code != ExitCode.MACHINE_FAULT:
                learn_noise(runner, cases, gate.repeat)
                searches = answer(runner, declared(cases) if questions is None else questions)
                if gate.baseline:
                    comparison = hold_against(gate.baseline, runner, cases, searches, gate.force)
                    missing = comparison.missing_cases
                    comparison.missing_cases = [m for m in missing if m not in gate.elsewhere]
                code = exit_code(runner.results.values())
                code = code or (comparison.exit_code if comparison else code)
    except MachineFault as fault:
        console(stderr=True).print(text(f"error: {fault}", "red"), soft_wrap=True)
        code = ExitCode.MACHINE_FAULT
    except KeyboardInterrupt:
        code = ExitCode.INTERRUPTED
    finally:
        results = [runner.results.get(c.id) or runner.skipped(c, "Not run.") for c in cases]
        runner.folder.run.comparison = comparison
        run = runner.folder.finish(results)
    console(stderr=True).print()
    show_run(run, as_json, detail)
    return code


def show_run(run: Run, as_json: bool, detail: bool) -> None:
    for search in run.searches:
        print_search(console(stderr=as_json), search, detail)
    if run.cases:
        print_run(console(stderr=as_json), run, detail)
    else:
        console(stderr=as_json).print("This shard has no cases.")
    if run.comparison:
        console(stderr=as_json).print()
        print_comparison(console(stderr=as_json), run.comparison)
    if as_json:
        print(run.to_json())
