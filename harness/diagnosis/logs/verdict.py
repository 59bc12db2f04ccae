"""Picks the cause among all that a log reports: the first error that was not survived."""

import re
from dataclasses import dataclass

from harness.diagnosis.advice import is_absurd
from harness.diagnosis.logs import figures, outcome, progress
from harness.diagnosis.logs.occurrences import Occurrence, occurrences
from harness.diagnosis.logs.signatures import MAYBE_PINNED, PINNING, Weight
from harness.diagnosis.logs.transcript import Statement, Transcript, squash
from harness.results.failure import Failure
from harness.units import GiB

#: How much of a traceback's end is searched for signs of pinning: the last two frames or so.
_INNERMOST = 420
_LONGEST_MESSAGE = 1200
#: An error this many lines before an allocation failure may have set it off.
_AFTERMATH = 400


@dataclass(frozen=True)
class _Error:
    transcript: Transcript
    statement: Statement
    fatal: bool
    secondary: bool

    @property
    def order(self) -> int:
        return self.transcript.lines[self.statement.first].order


def judge(transcripts: list[Transcript]) -> Failure:
    """The failure that the transcripts report, without advice."""
    found = sorted((o for t in transcripts for o in occurrences(t)), key=lambda o: o.order)
    memory = [occurrence for occurrence in found if occurrence.signature.kind != "not_memory"]
    errors = _other_errors(transcripts, memory)
    tests_failed = outcome.tests_failed(transcripts)
    clean_end = outcome.last_clean_end(transcripts)
    if any(error.fatal and error.order > clean_end for error in errors) or tests_failed:
        clean_end = 0
    work = {t: outcome.last_work(t) for t in {occurrence.transcript for occurrence in memory}}
    if tests_failed:
        # The next test starts an engine of its own, and its work proves nothing.
        work = dict.fromkeys(work, 0)
    causes = [o for o in memory if not _survived(o, errors, clean_end, work[o.transcript])]
    if causes and (trigger := _trigger(causes, errors, transcripts)):
        failure = Failure(kind="not_memory")
        failure.doubt = (
            f"Line {causes[0].line.number} reports a memory error, but it follows this one, and "
            "is probably its effect."
        )
        return _locate(failure, trigger.transcript, trigger.statement, transcripts)
    if causes:
        return _describe(_clearest(causes, work), transcripts)

    failure = Failure(kind="not_memory")
    if errors := [error for error in errors if error.order > clean_end]:
        error = min(errors, key=lambda e: (not e.fatal, e.secondary, e.order))
        failure = _locate(failure, error.transcript, error.statement, transcripts)
    if survived := [o for o in memory if o.signature.weight != Weight.HINT]:
        failure.doubt = (
            f"Line {survived[0].line.number} reports a memory error, but the process carried on."
        )
    elif remark := next((o.signature for o in found if o.signature.kind == "not_memory"), None):
        failure.doubt = remark.doubt
        if failure.phase == "unknown":
            failure.phase = remark.phase
    return failure


def _other_errors(transcripts: list[Transcript], memory: list[Occurrence]) -> list[_Error]:
    taken = {
        (o.transcript, row)
        for o in memory
        for row in range(o.statement.first, o.statement.last + 1)
    }
    errors = [
        _Error(transcript, statement, fatal, outcome.is_secondary(statement))
        for transcript in transcripts
        for statement, fatal in outcome.errors(transcript)
        if (transcript, statement.first) not in taken
    ]
    return sorted(errors, key=lambda error: error.order)


def _survived(occurrence: Occurrence, errors: list[_Error], clean_end: int, last_work: int) -> bool:
    """Whether the log's end, good or bad, is not this occurrence's doing."""
    order = occurrence.order
    crashes = [error for error in errors if error.fatal and not error.secondary]
    if occurrence.signature.weight == Weight.HINT:
        # Launchers kill the peers of a rank that has crashed.
        return clean_end > order or any(crash.order < order for crash in crashes)
    if clean_end > order:
        return True
    if occurrence.signature.final:
        return False
    if outcome.recovered(occurrence):
        return True
    later = next((error for error in errors if error.fatal and error.order > order), None)
    worked_on = order < last_work
    if outcome.is_warning(occurrence):
        return worked_on or (not later.secondary if later else outcome.wrote_on(occurrence))
    # Work alone proves little: a server may answer health checks with its engine dead.
    return worked_on and later is not None and not later.secondary and last_work < later.order


def _trigger(
    causes: list[Occurrence], errors: list[_Error], transcripts: list[Transcript]
) -> _Error | None:
    """The assertion, fault or timeout of which all the memory errors may be the aftermath."""
    if not all(map(_may_be_aftermath, causes)):
        return None
    order = causes[0].order
    earlier = [error for error in errors if error.fatal and error.order < order]
    crippling = [error for error in earlier if outcome.is_crippling(error.statement)]
    if not crippling or order - crippling[-1].order > _AFTERMATH:
        return None
    if outcome.worked_between(transcripts, crippling[-1].order, order):
        return None
    near = (error for error in earlier if crippling[-1].order - error.order <= _AFTERMATH)
    return min(near, key=lambda error: (error.secondary, error.order))


def _may_be_aftermath(cause: Occurrence) -> bool:
    """PyTorch's allocator and the OOM killer know why they refuse, unless the size is garbage."""
    signature = cause.signature
    if signature.kind == "driver_oom" or signature.weight == Weight.HINT:
        return True
    if signature.kind == "host_oom" and signature.weight == Weight.VAGUE:
        return True
    requested = figures.sizes(figures.detail(cause)).get("requested")
    message = cause.statement.text
    return is_absurd(Failure(kind=signature.kind, message=message, requested_bytes=requested))


def _clearest(causes: list[Occurrence], work: dict[Transcript, int]) -> Occurrence:
    """The first, unless it is a summary and the same failure is also there with its figures."""

    def merit(occurrence: Occurrence) -> tuple[bool, bool, Weight, int]:
        # Of two failures in one process, it outlived the one after which it went back to work.
        outlived = occurrence.order < work[occurrence.transcript] < last[occurrence.transcript]
        return (
            outcome.is_warning(occurrence),
            outlived,
            occurrence.signature.weight,
            occurrence.order,
        )

    last = {o.transcript: o.order for o in causes if o.signature.weight == Weight.SURE}
    last = dict.fromkeys(work, 0) | last
    first = min(causes, key=merit)
    for other in causes:
        same = other.signature.kind == first.signature.kind and other.transcript is first.transcript
        if same and other.order >= first.order and figures.sizes(figures.detail(other)):
            return other
    return first


def _describe(cause: Occurrence, transcripts: list[Transcript]) -> Failure:
    signature, transcript, statement = cause.signature, cause.transcript, cause.statement
    text = figures.detail(cause)
    sizes = figures.sizes(text)
    failure = Failure(
        kind=signature.kind,
        requested_bytes=sizes.get("requested"),
        free_bytes=sizes.get("free"),
        capacity_bytes=sizes.get("capacity"),
        device=figures.device(squash(statement.prefix) + text),
        doubt=signature.doubt,
    )
    _locate(failure, transcript, statement, transcripts)
    if signature.phase != "unknown" and (signature.phase, failure.phase) != ("warmup", "profile"):
        failure.phase = signature.phase
    if failure.kind == "driver_oom":
        stack = progress.stack(transcript, statement)
        frames = transcript.between(stack.start, stack.stop)
        # An excerpt may have kept the call and lost its frame.
        is_code = re.search(r"line\d+,in|\.py:\d+:|pin_memory=.{0,80}\)[~^]*$", frames)
        frames = frames[-_INNERMOST:] if is_code else ""
        if re.search(PINNING, frames) or re.search("cachinghostallocator|tocudahostc?alloc", text):
            failure.kind, failure.doubt = "pinned_host_oom", None
        elif failure.doubt == MAYBE_PINNED and (failure.phase == "capture" or "cumem" in text):
            failure.doubt = None
    if outcome.is_warning(cause) and not failure.doubt:
        failure.doubt = "This was logged as a warning, and the log does not show what came of it."
    if is_absurd(failure):
        failure.doubt = "The size is absurd, so a wrong shape is likelier than a lack of memory."
    elif failure.kind == "device_oom" and _had_room(sizes, text):
        failure.doubt = (
            "More was free than was asked for. A neighbour may just have left, or the GPU may "
            "share its memory with the host."
        )
    history = progress.PhaseLog(transcripts, transcript, cause.order)
    if failure.phase == "capture":
        failure.graph_size, failure.graph_mode = history.graph()
    failure.holders = figures.holders(failure, text, history)
    # In an endless line, the start is not the message.
    if len(statement.text) > _LONGEST_MESSAGE:
        failure.message = _around(statement.text, text[len(cause.lead[-300:]) :][:12])
    return failure


def _had_room(sizes: dict[str, int], text: str) -> bool:
    # PyTorch asks the driver for up to 20 MiB more than the tensor, and the driver keeps some back.
    spare = sizes.get("free", 0) - sizes.get("requested", sizes.get("free", 0))
    return spare >= GiB and "iballowed" not in text


def _locate(
    failure: Failure, transcript: Transcript, statement: Statement, transcripts: list[Transcript]
) -> Failure:
    line = transcript.lines[statement.first]
    failure.message = " ".join(statement.text.split())[:_LONGEST_MESSAGE]
    failure.line = line.number
    failure.rank = figures.rank(statement, [other.writer for other in transcripts])
    failure.phase = progress.frame_phase(transcript, statement)
    if failure.phase == "unknown":
        failure.phase = progress.PhaseLog(transcripts, transcript, line.order).phase()
    return failure


def _around(text: str, phrase: str) -> str:
    match = re.search(r"\s*".join(map(re.escape, phrase)), text, re.I)
    start = max(0, match.start() - 60) if match and match.start() > 300 else 0
    return " ".join(text[start:].split())[:_LONGEST_MESSAGE]
