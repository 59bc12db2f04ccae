"""Lines as their process printed them, less what terminals, launchers and loggers added."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from harness.diagnosis.logs.source import Excerpt

#: What `Line.order` skips where a part of the log was left out.
GAP = 64
#: Longer lines are read in pieces.
_LONGEST = 4000
_EDGE = 2000

_ESCAPES = re.compile(
    r"""(?:\x1b|\u241b|\^\[|\#033|\\(?:u001[bB]|x1[bB]|033|e))
        (?: \[[0-?]*[@-~] | [\]_][^\x07\x1b]{0,200}(?:\x07|\x1b\\) | \(B )
      | \x1b?_bk;t=\d+(?:\x07|\^G)?     # Buildkite's timestamp, also once pasted
      | \[\d{1,2}(?:;\d{1,3}){0,4}m(?![\w/]*\])     # a colour that lost its escape character
      | [\x00-\x08\x0b-\x1f\x7f\ufeff\u200b]""",
    re.X,
)
_LEVEL = r"(?:DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL|FATAL)"
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_PREFIX = re.compile(
    rf"""(?:[ ]{{0,2}}(?:
        \d{{4}}[-/]\d\d[-/]\d\d[T ]{_TIME}(?:Z|[+-]\d\d:?\d\d)?(?:[ ]std(?:out|err)[ ][FP])?:?
      | [A-Z][a-z]{{2}}[ ]+\d+[ ]{_TIME}[ ]\S+[ ][^\s:]+:                     # syslog
      | (?:\d\d-\d\d[ ])?{_TIME}
      | [IWEF]\d{{4}}[ ]{_TIME}[ ]+\d+[ ][^\s\]]+\]                           # glog
      | (?:-[ ][\w.]+[ ])?(?:[-|][ ])?{_LEVEL}(?::[\w.]+:|:|[ ]+[-|]|(?=[ ]))
      | [\w/]+\.py:\d+\]
      | \[(?!CUDA\]|HIP\]|Errno)[^\[\]]{{1,100}}\](?:<std(?:out|err)>)?:?     # [rank0]: and more
      | \((?:[^()]{{0,80}}pid=\d+[^()]{{0,40}}|raylet[^()]{{0,30}}|[A-Z][a-z]\w+)\)     # Ray, vLLM
      | [\w.-]{{1,40}}[ ]+\|(?=[ ])                                           # docker compose
      | \d{{1,4}}:(?=[ ])                                                     # srun --label
      | (?:[a-z][\w.-]*\d):(?=[ ])                                            # pdsh
      | \#\d+[ ]\d+\.\d+(?=[ ])                                               # docker build
      | E(?=[ ]{{3}}) | [|\u2502](?=[ ]) | >(?=[ ]\S)                         # pytest, boxes
    ))*""",
    re.X,
)
_WRITER = re.compile(
    r"pid=\d+|\[(?:rank|default) ?\d+\]|\b(?:[DTPE]P|RANK |rank[ =])\d+|\[\d+,\d+\]<"
    r"|^ *[\w.-]+(?: +\||(?<=\d):(?= ))"
)
# A progress bar leaves its line open, so the next message starts right after it.
_BREAK = re.compile(r"[\r\n]+|(?<=it/s\]|s/it\])(?=\S)")
_RESTART = re.compile(
    r"(?=\[rank\d+\]:|\(\w+ (?:rank=\d+ )?pid=|Traceback \(most)"
    r"|(?<![\]):] )(?=(?:INFO|WARNING|ERROR) \d\d-|torch\.[\w.]{1,30}Error: |RuntimeError: )"
)
_JSON_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|[nrt"\\/])')
# One escaped line break may be source code, so it takes a sign of a dumped string.
_DUMPED = re.compile(r'^"|\{\\?"|\\n(?: +File|Traceback|[\w.]+Error\b|[\[(])|\\n.*\\n')
_TEXT_KEYS = ("log", "message", "msg", "text", "line", "event", "textpayload")


@dataclass(slots=True)
class Line:
    #: Counted by line feeds, as `grep -n` does.
    number: int
    #: The place among the lines read.
    order: int
    prefix: str
    text: str
    #: The length as saved, which shows where lines were wrapped.
    width: int
    #: Next to a part that was left out, which may hold the retry that makes an error harmless.
    at_edge: bool = False

    @property
    def writer(self) -> str:
        """What the prefix says about the process, if anything."""
        return " ".join(_WRITER.findall(self.prefix))


def read_lines(excerpts: Sequence[Excerpt]) -> Iterator[Line]:
    order = 0
    for excerpt in excerpts:
        lines = [
            Line(number, order + index, *parts)
            for index, (number, parts) in enumerate(_rows(excerpt), 1)
        ]
        if excerpt.offset:
            _mark_edge(lines, _EDGE // 4)
        if excerpt is not excerpts[-1]:
            _mark_edge(reversed(lines), _EDGE)
        order += len(lines) + GAP
        yield from lines


def _rows(excerpt: Excerpt) -> Iterator[tuple[int, tuple[str, str, int]]]:
    data = excerpt.data
    for number, saved in enumerate(data.split(b"\n" if b"\n" in data else b"\r"), excerpt.line):
        for row in _unpack(saved.decode(errors="replace")):
            for piece in (row,) if len(row) <= _LONGEST else _pieces(row):
                prefix, text = split_prefix(piece)
                if prefix or text.strip():
                    yield number, (prefix, text, len(piece))


def _mark_edge(lines: Iterable[Line], reach: int) -> None:
    for line in lines:
        line.at_edge = True
        if (reach := reach - line.width) <= 0:
            break


def _pieces(row: str) -> Iterator[str]:
    """An endless line is often many that lost their line ends."""
    for part in _RESTART.split(_ESCAPES.sub("", row)):
        for start in range(0, len(part), _LONGEST):
            yield part[start : start + _LONGEST]


@lru_cache(maxsize=256)
def split_prefix(row: str) -> tuple[str, str]:
    row = _ESCAPES.sub("", row)
    prefix = _PREFIX.match(row)
    assert prefix
    text = row[prefix.end() :]
    return prefix[0], text.removeprefix(" ") if prefix[0] else text


def _unpack(saved: str) -> list[str]:
    """The lines within one saved line: those of a JSON record, or a progress bar's redraws."""
    saved = saved.rstrip("\r")
    if "{" in saved and (record := _record(saved)) is not None:
        return record
    if ("\\" in saved or saved[:1] == saved[-1:] == '"') and _DUMPED.search(saved):
        saved = _JSON_ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), saved)
        # Each half of an escaped emoji has become a lone surrogate.
        saved = saved.encode(errors="ignore").decode()
        if saved.startswith('"'):
            saved = saved[1:].removesuffix(",").removesuffix('"')
    return _BREAK.split(saved)


def _record(saved: str) -> list[str] | None:
    start = saved.index("{")
    prefix, rest = split_prefix(saved[:start])
    if rest.strip():
        return None
    try:
        fields = {
            key.lower(): value for key, value in json.loads(saved[start:].rstrip(", ")).items()
        }
    except (ValueError, RecursionError):
        return None
    if level := fields.get("level") or fields.get("levelname") or fields.get("severity"):
        prefix += f"[{str(level).upper()}] "
    if isinstance(fields.get("rank"), int):
        prefix += f"[rank{fields['rank']}]: "
    # Time, stream and the like would come between the pieces of a wrapped line.
    texts = [
        value if isinstance(value, str) else json.dumps(value)
        for key, value in fields.items()
        if key in _TEXT_KEYS
        or isinstance(value, dict | list)
        or re.search("err|exc|trace|stack|reason|detail", key)
        or (isinstance(value, str) and value.count(" ") > 2)
    ]
    text = "\n".join(texts).encode(errors="ignore").decode()
    return [prefix + row for part in text.split("\n") for row in _unpack_nested(part)]


def _unpack_nested(part: str) -> list[str]:
    if _DUMPED.search(part):
        part = part.replace("\\n", "\n").replace('\\"', '"')
    return _BREAK.split(part)
