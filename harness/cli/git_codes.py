"""Exit codes for `git bisect run`, to which 2 to 5 would all mean "bad"."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import typer

from harness.cli.faults import complain
from harness.errors import ExitCode
from harness.results.model import CaseResult

_GOOD, _BAD, _SKIP, _ABORT = 0, 1, 125, 255


def git_code(code: ExitCode, results: Iterable[CaseResult]) -> int:
    if code in (ExitCode.MACHINE_FAULT, ExitCode.INTERRUPTED):
        return _ABORT
    if code != ExitCode.FINDING:
        return _GOOD if code == ExitCode.OK else _SKIP
    # A commit that is broken in some other way says nothing about memory.
    flagged = [result.status for result in results if result.findings]
    return _SKIP if flagged and set(flagged) <= {"error", "timeout"} else _BAD


@contextmanager
def exit_codes_for_git(wanted: bool) -> Iterator[None]:
    """Bad input may be this commit's alone. The machine's fault, or ours, ends the bisect."""
    try:
        yield
    except Exception as error:
        if not wanted:
            raise
        raise typer.Exit(_SKIP if complain(error) == ExitCode.BAD_INPUT else _ABORT) from error
    except KeyboardInterrupt:
        raise typer.Exit(_ABORT if wanted else ExitCode.INTERRUPTED) from None
