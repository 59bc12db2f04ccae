"""Whether a process got over an error, and which other errors a log holds."""

import re
from collections.abc import Iterator

from harness.diagnosis.logs.occurrences import Occurrence
from harness.diagnosis.logs.progress import OPENING, PhaseLog
from harness.diagnosis.logs.transcript import Statement, Transcript, squash

#: The excerpts of a long log keep the lines with these phrases.
PHRASES = (
    "Traceback (most recent call last)",
    "RuntimeError",
    "ValueError",
    "AssertionError",
    "CUDA error",
    "Segmentation fault",
)

# These patterns see text in lower case and without white space.
_RECOVERY = re.compile(
    r"retrying|willretry|andretry|retrywith|tryingagain|fallingback|fallsback|fallbackto"
    r"|ignoringthis|ignored|skipping|reducing(?:the)?(?:micro)?batch|halving|continuing|recovered"
    r"|recovering|maynotbeanissue|nonfatal|non-fatal|tryingsmaller|tryingbatch|failed,trying"
)
_CAUGHT = re.compile(
    r"(?<!un)caught(?!.*in(?:replica|dataloader|pinmemory))|duringautotun|(?<!un)handled"
)
_SMALLER = re.compile(r"batch|memory|oom|smaller|chunk|choice|eager|cpu|^(?:retrying|fallingback)")
_WARNING = re.compile(r"\b(?:WARNING|WARN|[Ww]arning|DEBUG|INFO)\b|\[W\]|\bW\d{3,4} |\w+Warning:")
_GAVE_UP = re.compile(r"givingup|gaveup|aborting|retriesexhausted|maxretries|noexecutablebatch")
_CLEAN_END = re.compile(
    r"(?<!failed,)(?<![\d,])\d+passed(?:,\d+(?:skipped|warnings?|deselected|xfailed))*in[\d.]+s"
    r"|(?:process|command|job|script|test)(?:exited|finished|completed)with(?:exit)?(?:code|status)"
    r":?0(?![\dx])|exitstatus:?0(?![\dx])"
    r"|(?:training|job|run|benchmark|evaluation|generation|inference|tests?)(?:is)?"
    r"(?:completed?|finished|succeeded)(?!d?with)(?!d?:?(?:un|fail))"
    r"|alltestspassed"
)
_FAILED_TEST = re.compile(r"failed(?:[\w/.-]{1,200}\.py::|\[\d+%\]|,\d+passed|in[\d.]+s=)")
_AT_WORK = re.compile(
    r"applicationstartupcomplete|generationthroughput:(?!0\.0)|completionshttp/1\.1\"200"
    r"|(?:step|epoch|iter|iteration)[:=]?\d+.{0,30}loss|graphcapturingfinished|decodebatch\."
)
#: What a process says when another one has died.
_SECONDARY = re.compile(
    r"connection(?:closed|reset|refused)|brokenpipe|enginedead|engine\w*(?:initialization|process)?"
    r"(?:failed|died|isdead)|enginecoreencountered|workerproc|childfailed|actordied|rayactorerror"
    r"|diedunexpectedly|exitedunexpectedly|timeout|timedout|remoteprocess|ncclremote|eoferror"
    r"|cancellederror|keyboardinterrupt|seerootcause|calledprocesserror|backgroundloop|sigterm"
    r"|serverexited|failedtostart|distnetworkerror|distbackenderror"
)
_OTHER_ERROR = re.compile(
    r"^\s*(?:error|fatal|fatal error|panic|what\(\)):|Segmentation fault|Fatal Python error"
    r"|\(core dumped\)|DUE TO TIME LIMIT|command not found|: error: |out of resource:"
    r"|(?<!['\"`])(?:CUDA|NCCL) error(?!s)|\] Assertion .{1,200} failed|Assertion failed:"
    r"|Watchdog caught collective|watchdog timeout \(|Received sigquit from a child",
    re.I,
)
#: After one of these, CUDA or the job's peers are unusable, and allocations fail for that reason.
_CRIPPLING = re.compile(
    r"assertion|device-sideassert|illegal(?:memoryaccess|instruction|address)|launchfailure"
    r"|misalignedaddress|launchtimedout|uncorrectable|watchdog|collectiveoperationtimeout"
    r"|^timeouterror|error:.{0,80}timedout|receivedsigquit"
)
_RECOVERY_LINES = 4
_FOLLOWING = 50
_NEAR, _LONGEST_MESSAGE = 120, 1000


def recovered(occurrence: Occurrence) -> bool:
    """Whether the message, or one right after it, says that the process carries on."""
    transcript, statement = occurrence.transcript, occurrence.statement
    lead = occurrence.lead[-_NEAR:]
    end = min(transcript.starts[statement.last + 1], occurrence.position + _LONGEST_MESSAGE)
    said = lead + transcript.text[occurrence.position : end]
    if _GAVE_UP.search(said):
        return False
    if _RECOVERY.search(said) or _CAUGHT.search(lead) or _ignored(occurrence):
        return True
    row = statement.last + 1
    for _ in range(_RECOVERY_LINES):
        if row >= len(transcript.lines) or row in transcript.exceptions:
            break
        following = transcript.statement(transcript.starts[row], transcript.starts[row] + 1)
        said, row = squash(following.text), max(row, following.last) + 1
        if said.startswith(("traceback", 'file"')) or _GAVE_UP.search(said):
            break
        # Peers that lost the process retry too, as does whatever uploads the logs.
        if _RECOVERY.search(said) and _SMALLER.search(said) and not _SECONDARY.search(said):
            return True
    return False


def wrote_on(occurrence: Occurrence) -> bool:
    """Whether the process logged ordinary lines afterwards."""
    later = occurrence.transcript.lines[occurrence.statement.last + 1 :]
    return any("INFO" in line.prefix for line in later[:_FOLLOWING])


def _ignored(occurrence: Occurrence) -> bool:
    """Whether the line above introduces the error as one that does not matter."""
    first = occurrence.statement.first
    above = occurrence.transcript.between(first - 1, first)
    return above.endswith(":") and bool(_RECOVERY.search(above) or "autotun" in above)


def is_raised(occurrence: Occurrence) -> bool:
    return occurrence.statement.first in occurrence.transcript.exceptions


def is_warning(occurrence: Occurrence) -> bool:
    statement = occurrence.statement
    if occurrence.signature.final:
        return False
    # NCCL has no level above WARN, and CI scripts relay a child's output at INFO.
    if "NCCL" in statement.prefix + statement.text or "ERROR" in statement.prefix:
        return False
    if is_raised(occurrence) and not re.search(r"WARN|\bW\d", statement.prefix):
        return False
    return bool(_WARNING.search(statement.prefix + statement.text[:60]))


def last_clean_end(transcripts: list[Transcript]) -> int:
    """The order of the last line that reports success, or 0."""
    return max((_last(_CLEAN_END, transcript) for transcript in transcripts), default=0)


def tests_failed(transcripts: list[Transcript]) -> bool:
    return any(_FAILED_TEST.search(transcript.text) for transcript in transcripts)


def last_work(transcript: Transcript) -> int:
    """The order of the last line that shows this process at work, or 0."""
    return _last(_AT_WORK, transcript)


def _last(pattern: re.Pattern[str], transcript: Transcript) -> int:
    places = [match.start() for match in pattern.finditer(transcript.text)]
    return transcript.line(places[-1]).order if places else 0


def is_secondary(statement: Statement) -> bool:
    """Whether the error only reports that another process has gone."""
    return bool(_SECONDARY.search(squash(statement.text)))


def is_crippling(statement: Statement) -> bool:
    """Whether the error is an assertion, a CUDA fault or a timeout."""
    text = squash(statement.text)
    return bool(_CRIPPLING.search(text)) and not _RECOVERY.search(text)


def worked_between(transcripts: list[Transcript], start: int, stop: int) -> bool:
    """Whether any process made progress between the lines with these orders."""
    history = PhaseLog(transcripts, transcripts[0], stop)
    return any(history.order_of(pattern) > start for pattern in (_AT_WORK, OPENING))


def errors(transcript: Transcript) -> Iterator[tuple[Statement, bool]]:
    """Errors of any kind, each with whether it is more than a line logged at the ERROR level."""
    raised = set(transcript.exceptions)
    for row, line in enumerate(transcript.lines):
        aside = line.text.startswith("    ") or re.search("INFO|DEBUG", line.prefix)
        fatal = row in raised or (not aside and bool(_OTHER_ERROR.search(line.text)))
        logged = re.search("ERROR|FATAL|CRITICAL", line.prefix) and line.text[:1].isalpha()
        if (fatal or logged) and (
            "ERROR" in line.prefix or not re.search(r"WARN|\bW\d", line.prefix)
        ):
            start = transcript.starts[row]
            yield transcript.statement(start, start + 1), fatal
