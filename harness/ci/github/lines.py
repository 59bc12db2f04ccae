"""Turns the lines that a run blames into annotations on the checkout's own files."""

import linecache
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.ci.gate import LaneOutcome
from harness.ci.github.runner import Annotation
from harness.diagnosis.blame import last_words
from harness.errors import ExitCode
from harness.measure.events import read_traces
from harness.results.changes import CaseComparison, LineRow
from harness.results.model import CaseResult, Run
from harness.search.revisions.repository import git
from harness.units import format_size

#: GitHub shows ten errors for a step. The verdict is one, and the exit code another.
_SHOWN = 8
#: A line that has less of a case's growth than this, beside its largest, is not to blame.
_SHARE = 0.1


@dataclass(frozen=True)
class _Blame:
    #: The first of these that is in the checkout gets the annotation.
    rows: Sequence[LineRow]
    #: Completes "This line ...".
    deed: str
    case: CaseResult


def guilty_lines(outcomes: Sequence[LaneOutcome]) -> list[Annotation]:
    """Largest first, and each line once."""
    red = [(o.lane, o.run) for o in outcomes if o.run and o.code == ExitCode.FINDING]
    files = git(Path.cwd(), "ls-files", "-z").split("\0") if red else []
    blames = [(blame, lane) for lane, run in red for blame in _blames(run, lane.merged)]
    found: dict[tuple[str, int], Annotation] = {}
    for blame, lane in sorted(blames, key=lambda pair: -pair[0].rows[0].bytes):
        places = ((file, row.line) for row in blame.rows if (file := _locate(row, files)))
        if len(found) < _SHOWN and (place := next(places, None)):
            findings = "".join(f"\n{each.message}" for each in blame.case.findings[:3])
            message = f"This line {blame.deed}, in case {blame.case.id}.{findings}"
            found.setdefault(
                place, Annotation("error", f"GPU memory: {lane.title}", message, *place)
            )
    return list(found.values())


def _blames(run: Run, folder: Path) -> Iterator[_Blame]:
    parts = {part.id: part for part in run.comparison.cases} if run.comparison else {}
    for case in run.cases:
        if case.findings:
            rows, deed = _evidence(case, parts.get(case.id))
            for row in rows:
                if row.bytes >= rows[0].bytes * _SHARE:
                    yield _Blame([row], deed.format(format_size(row.bytes)), case)
            if stack := _refused_stack(case, folder):
                asked = f" asking for {format_size(stack[0].bytes)}" if stack[0].bytes else ""
                yield _Blame(stack, f"ran out of memory{asked}", case)


def _refused_stack(case: CaseResult, folder: Path) -> list[LineRow]:
    """Innermost first. What was refused was never allocated, so it shows in no line's growth."""
    if not (case.status == "oom" != case.expected and case.failure and case.folder):
        return []
    blames = filter(None, map(last_words, read_traces(folder / case.folder / "events")))
    first = min((b for b in blames if b.is_memory), key=lambda b: b.time, default=None)
    if not (first and first.trace and (errors := first.trace.all("error"))):
        return []
    error = next((each for each in errors if each["fatal"]), errors[-1])
    size = case.failure.requested_bytes or 0
    return [
        LineRow(file=file, line=line or 0, function=function, source=source or "", bytes=size)
        for file, line, function, source in reversed(error["chain"][0]["frames"])
    ]


def _evidence(case: CaseResult, part: CaseComparison | None) -> tuple[Sequence[LineRow], str]:
    """The lines that best explain the case's findings, largest first, and what they did."""
    metrics = {finding.metric for finding in case.findings}
    retained = [row for rank in case.ranks for row in rank.retained_lines]
    if "leak_bytes" in metrics and case.leaks:
        return case.leaks, "leaks {} in each round"
    if "retained_bytes" in metrics and retained:
        return sorted(retained, key=lambda row: -row.bytes), "still holds {} after the shutdown"
    if part and part.growth and part.growth.lines:
        return part.growth.lines, "allocates {} more than in the baseline"
    return [], ""


def _locate(row: LineRow, files: Sequence[str]) -> str | None:
    """The line's text is the proof, since its path is from another machine.

    That may be absolute, or an installed package's, which lacks folders such as `src/`.
    """
    path = f"/{row.file.rpartition('/site-packages/')[2]}"
    longest = sorted((file for file in files if path.endswith(f"/{file}")), key=len)[-1:]
    for named in (longest, [file for file in files if file.endswith(path)]):
        if len(same := [file for file in named if _has_line(file, row)]) == 1:
            return same[0]
    return None


def _has_line(file: str, row: LineRow) -> bool:
    """A row's source may be cut short, or go on to the end of its call."""
    text = linecache.getline(str(Path(file).absolute()), row.line).strip()
    return bool(text and row.source) and text[: len(row.source)] == row.source[: len(text)]
