"""What one process printed, searchable however its lines were wrapped.

Phrases are looked for in the lines run together, in lower case and without white space, so no line
break can hide one. Only a phrase's surroundings need a guess at which breaks were wraps.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise

from harness.diagnosis.context import squash as squash
from harness.diagnosis.logs.lines import GAP, Line, split_prefix

#: The start of an exception's last line.
EXCEPTION = re.compile(
    r"\s*(?:[a-z_]\w*\.)*(?:(?:[A-Z]\w*)?(?:Error|Exception)|KeyboardInterrupt|OutOfResources"
    r"|KVCacheTooSmall|NotEnoughFreeMemory|CotenantTooLarge)"
    r"(?::(?!:)|\(|\s*$)|(?:[a-z_]\w*\.)+[A-Z][a-z]\w+: "
)
_OPENER = re.compile(
    r'\s*(?:File "|Traceback \(|During handling|The above exception|CUDA kernel errors|Killed\s*$'
    r"|Exception raised from|frame #|[=_-]{4}|FAILED |[\w./-]+\.py(?:::|:\d+: )|\+ |\$ )"
    r"|\s*(?:[\w.]+\.)?[A-Z]\w+(?:Error|Exception)(?:[:(]|$)|Exception: |\s{2,}\S|[a-z]+: error: "
    r"|\S+: line \d+: |\S+:\d+:\d+ \[\d+\] |\S+\.cuh?:\d+: "  # a shell, NCCL, a kernel
)
_UNFINISHED = re.compile(r"(?:[-:,(\['\"_]|\b(?:an?|the|of|to|by|on|with|cause|see|hit|avoid)) ?$")
#: Nobody wraps outside these widths.
_NARROWEST, _WIDEST = 16, 400
_MOST_PIECES = 60
#: Each transcript is searched for every phrase, so any further processes share one.
_MOST_WRITERS = 1024


@dataclass(frozen=True)
class Statement:
    """One line as it was printed: the rows `first` to `last` of a transcript."""

    first: int
    last: int
    prefix: str
    text: str


class Transcript:
    def __init__(self, writer: str, lines: list[Line]) -> None:
        self.writer, self.lines = writer, lines
        rows = [squash(line.text) for line in lines]
        self.text = "".join(rows)
        #: Where each row starts in the text, and where the last one ends.
        self.starts = list(accumulate(map(len, rows), initial=0))

    def row(self, position: int) -> int:
        return min(bisect_right(self.starts, position), len(self.lines)) - 1

    def line(self, position: int) -> Line:
        return self.lines[self.row(position)]

    def between(self, first: int, stop: int) -> str:
        return self.text[self.starts[max(first, 0)] : self.starts[min(stop, len(self.lines))]]

    def find(self, phrase: str) -> Iterator[int]:
        at = -1
        while (at := self.text.find(phrase, at + 1)) >= 0:
            yield at

    def is_break(self, position: int) -> bool:
        return self.starts[bisect_right(self.starts, position) - 1] == position

    def starts_word(self, start: int) -> bool:
        """False for the "killed" in "skilled"."""
        row = self.row(start)
        places = [at for at, c in enumerate(self.lines[row].text) if not c.isspace()]
        index = start - self.starts[row]
        if not 0 < index < len(places):
            return True
        text, at = self.lines[row].text, places[index]
        return not (text[at - 1].isalpha() and text[at].islower())

    @cached_property
    def exceptions(self) -> list[int]:
        """The rows that end a traceback."""
        return [
            row
            for row, line in enumerate(self.lines)
            if EXCEPTION.match(line.text) and not self._is_code(row)
        ]

    def _is_code(self, row: int) -> bool:
        above = self.lines[row - 1].text.rstrip() if row else ""
        return self.lines[row].text.startswith("    ") or above.endswith((" raise", " except"))

    def statement(self, start: int, end: int) -> Statement:
        """The printed line around the text from `start` to `end`."""
        first, last = self.row(start), self.row(end - 1)
        while last - first < _MOST_PIECES and self._continues(first):
            first -= 1
        while last - first < _MOST_PIECES and self._continues(last + 1):
            last += 1
        pieces = self.lines[first : last + 1]
        glue = "" if self._cut_at_column(first, last) else " "
        prefix, text = pieces[0].prefix, glue.join(piece.text for piece in pieces)
        if len(pieces) > 1:
            # The wrap may have fallen inside the prefix.
            prefix, text = split_prefix(f"{prefix} {text}" if prefix else text)
        return Statement(first, last, prefix, text)

    def _continues(self, row: int) -> bool:
        """Whether this row is a further piece of the one before."""
        if not 0 < row < len(self.lines):
            return False
        above, line = self.lines[row - 1], self.lines[row]
        if not _NARROWEST <= above.width <= _WIDEST or line.order - above.order >= GAP:
            return False
        if _OPENER.match(line.text) and above.text.strip():
            return False
        if not _shape(above.prefix).startswith(_shape(line.prefix)):
            return False
        near = self.lines[max(0, row - 3) : row + 2]
        # A first piece may carry a prefix that was added after wrapping.
        word = len(line.text.split(maxsplit=1)[0]) if line.text.strip() else 0
        if line.width > above.width + word and len(line.text) > len(above.text) + word:
            return False
        ended = above.text.endswith((".", ")", "!"))
        if line.text[:1].islower() and not ended:
            return above.width >= 38 or above.width + word >= max(n.width for n in near)
        # A capital may start a new message, so the break must look like its neighbours' wraps.
        slack = min(12, len(above.text) // 4 + 1)
        pairs = pairwise(self.lines[max(0, row - 3) : row + 2])
        full = sum(
            abs(one.width - above.width) <= slack and len(after.prefix) <= len(line.prefix)
            for one, after in pairs
        )
        widest = above.width + word >= max(other.width for other in near)
        if full > 1 and (widest or not line.prefix):
            return True
        if line.text[:1].isupper() and word < _NARROWEST and not _UNFINISHED.search(above.text):
            return widest and above.width % 10 == 0
        return widest and not ended

    def _cut_at_column(self, first: int, last: int) -> bool:
        """Whether the pieces were cut at a fixed column, rather than between words."""
        if last - first > 2:
            return len({line.width for line in self.lines[first + 1 : last]}) == 1
        width = self.lines[first].width
        alike = sum(line.width == width for line in self.lines[max(0, first - 20) : last + 20])
        return self.lines[last].width <= width and (alike > 1 or width % 10 == 0)


@lru_cache(maxsize=1024)
def _shape(prefix: str) -> str:
    return re.sub(r"[\d\s]+", "", prefix)


def transcripts(lines: Iterable[Line]) -> list[Transcript]:
    """The lines sorted by the process that wrote them."""
    by_writer: dict[str, list[Line]] = {}
    writer, above = "", None
    for line in lines:
        if above is None or not _carries_on(above, line, writer):
            writer = line.writer
        if len(by_writer) >= _MOST_WRITERS and writer not in by_writer:
            writer = ""
        by_writer.setdefault(writer, []).append(line)
        above = line
    return [Transcript(writer, lines) for writer, lines in by_writer.items()]


def _carries_on(above: Line, line: Line, writer: str) -> bool:
    """The rest of a wrapped line has no prefix, or only the outer part that was added later."""
    if line.writer and not writer.startswith(f"{line.writer} "):
        return False
    if above.text.strip() and line.text.lstrip().startswith(("Traceback (", 'File "')):
        return False
    return _shape(above.prefix).startswith(_shape(line.prefix))
