"""Finds the cause of a failed install in uv's output, and says what to do about it."""

import re
from pathlib import Path

from harness.errors import BadInput, HarnessError, MachineFault

_ERROR = re.compile(r"^(?:error:|\s*\N{MULTIPLICATION SIGN})", re.M)
#: Lines of a build's own output that say why it failed.
_REASON = re.compile(r"(Error|Exception|\berror|ERROR)\b.*:|\bhint:|\bhelp:")
_ENDS, _REASONS = 8, 10
_BUILD = re.compile(r"Failed to (?:download and )?build `([\w.-]+)(==)?")
_MACHINE = re.compile(r"Failed to (fetch|download(?! and build))|timed out")
#: The first that matches is the cure. uv wraps its lines, so these see them joined.
_CURES = [
    (r"not found in the (package registry|provided)", "Check the package's spelling and index."),
    (
        r"no wheels with a matching|current Python version",
        "It has no build for this Python or platform. Run the harness under a Python that it "
        "supports, or name an interpreter that has it as the workload's `python`.",
    ),
    (
        r"depends? on.*unsatisfiable",
        "To set aside what a package asks for, add `--override PACKAGE==VERSION` to `requires`.",
    ),
    (r"there (is no version|are no versions) of", "Pin a version that the index has."),
]


def install_error(output: str, log: Path) -> HarnessError:
    """The error to raise for a uv command that failed with this output."""
    start = _ERROR.search(output)
    report = output[start.start() if start else 0 :]
    joined = " ".join(report.split())
    # A build's own output follows this marker, and its network errors are not the index's.
    own = joined.partition("[std")[0]
    fault = "No space left" in joined or _MACHINE.search(own)
    lines = ["uv could not install `requires`:", *_abridged(report.strip("\n").splitlines())]
    lines += filter(None, [None if fault else _cure(joined), f"The whole log is {log}"])
    return (MachineFault if fault else BadInput)("\n".join(lines))


def _abridged(lines: list[str]) -> list[str]:
    """uv's chain of causes comes first and its hints last, with any build's output between."""
    lines = [line for line in lines if line.strip()]
    if len(lines) <= 2 * _ENDS + _REASONS:
        return lines
    reasons = list(dict.fromkeys(filter(_REASON.search, lines[_ENDS:-_ENDS])))
    if len(reasons) > _REASONS:
        reasons = reasons[: _REASONS // 2] + reasons[-_REASONS // 2 :]
    between = ["  ...", *reasons, "  ..."] if reasons else ["  ..."]
    return [*lines[:_ENDS], *between, *lines[-_ENDS:]]


def _cure(text: str) -> str | None:
    if not (build := _BUILD.search(text)):
        return next((cure for pattern, cure in _CURES if re.search(pattern, text)), None)
    if not build[2]:
        return None  # The user's own source, whose build has said what it lacks.
    other = f"add `--override {build[1]}==VERSION` to `requires`, for a release that has a wheel"
    if re.search(r"wheel[_-]stub|placeholder package", text):
        return (
            f"This release of {build[1]} is a stub that fetches its wheel from another index. "
            f"Make that index reachable, or {other}."
        )
    return f"{build[1]} had to be built from source. Install what its build lacks, or {other}."
