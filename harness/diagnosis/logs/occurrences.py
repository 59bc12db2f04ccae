"""Finds the signatures in a transcript, and leaves out text that merely quotes one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.diagnosis.logs.lines import Line
from harness.diagnosis.logs.signatures import SIGNATURES, Signature
from harness.diagnosis.logs.transcript import Statement, Transcript, squash

#: Of one phrase in one transcript, this many are read at each end.
_MOST = 200
_REACH = 1000

# These patterns see text in lower case and without white space.
_CODE = re.compile(
    r"^[>+$\d❱│|]*(?:raise[\w.]+\(|raise[\w.]*$|assert(?!ion)|(?:el)?if(?:not)?[\"'(]|except(?!ion)"
    r"|with[\w.]+\(|return(?!code|ed)|class[\w.]*\(?[\w.]*$|deftest"
    r"|#(?!#)|//|f?[\"'`]$|f[\"']|@pytest)"
    r"|pytest\.raises|side_effect|match=|isinstance\(|(?:print|log\w*\.\w+)\(f?[\"']"
    r"|^[\w.]+=[\w.]*[(\[]?f?[\"'](?<!(?:.msg|.err|rror|time|evel)=[\"'])(?<!^msg=[\"'])"
    r"|grep.{0,30}[\"'|]|^[+$]*echo|::test\w*\[?[^\]]*$(?<!-)(?<!error:)|prompt[\"']?[:=][\"']"
)
_TEST_NAME = re.compile(r"test_\w*$|test\w*\[[^\]]*$")
_ADVICE_BEFORE = re.compile(
    r"(?:if(?:you|it|there|the|an?|this|we)|if$|incase|avoid|prevent"
    r"|(?:may|might|can|could|will)"
    r"(?:also)?(?:cause|lead|result|see|get|hit|run|trigger|fail|raise|occur)|riskof|whenyou|shouldyou"
    r"|tip:|hint:|troubleshoot|checkingfor|watchingfor|lookingfor|howto|knownissue"
    r"|(?<!pre|suf)fix(?:es|ed)?:?)"
    r"(?:[^.!?:]|\.(?=\w*error)){0,60}$|(?:no|not|without|never)(?:an?y?)?[\"']?(?:cuda)?$"
)
_ADVICE_AFTER = re.compile(
    r"[\"'`](?:not)?in(?:str|e\b|err|msg|mess|exc|out)|(?:errors?)?(?:may|can)"
)
_EXPECTATION = re.compile(r"didnotraise|regex|pattern[\"']?[:=]|^export")
_GUESS = re.compile(
    r"(?:possibly|perhaps|(?:may|might|could)be(?:because|dueto|causedby))\w{0,12}$"
)
_MEASURED = re.compile(r"triedtoallocate[\d.]+")


@dataclass(frozen=True)
class Occurrence:
    signature: Signature
    transcript: Transcript
    statement: Statement
    #: Where the phrase starts in the transcript's text.
    position: int

    @property
    def line(self) -> Line:
        return self.transcript.lines[self.statement.first]

    @property
    def order(self) -> int:
        return self.transcript.line(self.position).order

    @property
    def lead(self) -> str:
        """The statement up to the phrase."""
        start = self.transcript.starts[self.statement.first]
        return self.transcript.text[max(start, self.position - _REACH) : self.position]


def occurrences(transcript: Transcript) -> Iterator[Occurrence]:
    """Each place where the process reports one of the signatures."""
    claimed: set[int] = set()
    for signature in SIGNATURES:
        for phrase in map(squash, signature.phrases.split("|")):
            places = list(transcript.find(phrase))
            for at in places[:_MOST] + places[_MOST:][-_MOST:]:
                row, end = transcript.row(at), at + len(phrase)
                if row in claimed or transcript.lines[row].at_edge:
                    continue
                statement = transcript.statement(at, end)
                occurrence = Occurrence(signature, transcript, statement, at)
                if not _fits(occurrence, end):
                    continue
                if _is_mention(occurrence, end):
                    claimed.update(range(row, transcript.row(end - 1) + 1))
                else:
                    claimed.update(range(statement.first, statement.last + 1))
                    yield occurrence


def _fits(occurrence: Occurrence, end: int) -> bool:
    transcript, needs = occurrence.transcript, occurrence.signature.needs
    if not transcript.starts_word(occurrence.position):
        return False
    # The rows of the phrase alone, in case they were taken for a piece of a longer line.
    own = transcript.between(transcript.row(occurrence.position), transcript.row(end - 1) + 1)
    whole = squash(occurrence.statement.text)
    if occurrence.signature.in_frames:
        whole += transcript.between(occurrence.statement.first - 4, occurrence.statement.first)
    if needs.startswith("^(?!"):
        return bool(re.search(needs, whole + transcript.text[end : end + 24]))
    return any(
        re.search(needs, text) for text in (whole, own, squash(occurrence.statement.prefix) + whole)
    )


def _is_mention(occurrence: Occurrence, end: int) -> bool:
    """Whether the phrase is in source code, a test's name or advice."""
    transcript, statement = occurrence.transcript, occurrence.statement
    lead = occurrence.lead
    # A wrap inside the prefix leaves a part of it in the rows' text.
    extra = len(transcript.between(statement.first, statement.last + 1)) - len(
        squash(statement.text)
    )
    lead = lead[max(extra, 0) :]
    measured = _MEASURED.search(transcript.text, occurrence.position, end + 40)
    if _TEST_NAME.search(lead):
        return True
    if measured and re.fullmatch(r"[^\"']*error:(?:cuda|hip)?", lead):
        return False
    if _is_source_line(transcript, statement) or _EXPECTATION.search(lead):
        return True
    if _GUESS.search(lead) and not measured:
        return True
    if re.match(r"[\w.]*(?:error|exception)(?::|\(['\"])|failed\S*-[\w.]*(?:error)?", lead):
        return bool(re.search(r"assert(?!ion).*[\"']$", lead))
    trail = transcript.text[end : transcript.starts[statement.last + 1]]
    if _CODE.search(lead) and not trail.startswith('":'):
        return True
    if measured:
        return False
    return bool(_ADVICE_BEFORE.search(lead[-120:]) or _ADVICE_AFTER.match(trail))


def _is_source_line(transcript: Transcript, statement: Statement) -> bool:
    if not statement.text.startswith("    "):
        return False
    # A frame's own line, or a string on a line of its own within a call.
    above = transcript.between(statement.first - 3, statement.first)
    if re.search(r"(?:line\d+,|\.py:\d+:)in[\w<>]{1,60}$", above):
        return True
    return above.endswith(("(", '"')) and statement.text.lstrip().startswith(('"', 'f"'))
