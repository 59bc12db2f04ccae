"""Cuts a log of any length down to its two ends and the surroundings of known phrases.

No Python code runs per line. Each block is reduced to its letters, which makes most lines of a log
equal, and only the distinct ones are searched. For each phrase the first and the last few distinct
lines are kept, so a warning that repeats a million times costs no more than one that does not.
"""

import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, compress, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.diagnosis.logs import outcome, progress, settings, signatures
from harness.diagnosis.logs.source import Excerpt
from harness.units import KiB

#: Kept whole at each end of the log.
_ENDS = 512 * KiB
#: Kept before and after a failure: room for its traceback among those of its peers.
_BEFORE, _AFTER = 48 * KiB, 8 * KiB
#: Kept on both sides of any other phrase.
_NEARBY = 1 * KiB
_LINES_PER_PHRASE = 3
_LONGEST_LINE = 1 * KiB
#: Half a phrase with fewer letters than this would be found everywhere.
_SHORTEST = 7
_HASH_BITS = 22

_FOLD = bytes.maketrans(
    string.ascii_uppercase.encode() + b"\r", string.ascii_lowercase.encode() + b"\n"
)
_NOT_LETTERS = bytes(set(range(256)) - set(string.ascii_letters.encode() + b"\r\n"))


class _Place(NamedTuple):
    """An excerpt whose line is counted only if it is still wanted at the end."""

    offset: int
    data: bytes
    #: The line number at `known_at` bytes into the data.
    known_line: int
    known_at: int

    def excerpt(self) -> Excerpt:
        line = self.known_line - self.data.count(b"\n", 0, self.known_at)
        return Excerpt(self.offset, line, self.data)


@dataclass
class _Needle:
    text: bytes
    before: int
    after: int
    first: dict[bytes, _Place] = field(default_factory=dict)
    last: dict[bytes, _Place] = field(default_factory=dict)


def select_excerpts(blocks: Iterable[bytes]) -> list[Excerpt]:
    """Parts of the log, in order and without overlap. A short log comes back whole."""
    blocks = iter(blocks)
    head = b""
    for block in blocks:
        head += block
        if len(head) > 2 * _ENDS:
            break
    else:
        return [Excerpt(0, 1, head)]
    phrases = _PhraseFilter()
    window, searched = Excerpt(0, 1, head), _ENDS - _AFTER
    for block in chain([b""], blocks):
        window = window._replace(data=window.data + block)
        # What follows the last bytes is not here yet, so they wait for the next block.
        stop = _line_start(window.data, len(window.data) - 2 * _AFTER)
        phrases.search(window, searched - window.offset, stop)
        searched = window.offset + stop
        window = _tail(window)
    return _merge([Excerpt(0, 1, head[:_ENDS]), *phrases.excerpts(), window])


def _tail(excerpt: Excerpt) -> Excerpt:
    drop = _line_start(excerpt.data, len(excerpt.data) - _ENDS)
    line = excerpt.line + excerpt.data.count(b"\n", 0, drop)
    return Excerpt(excerpt.offset + drop, line, excerpt.data[drop:])


def _line_start(data: bytes, position: int) -> int:
    return data.rfind(b"\n", max(0, position - _LONGEST_LINE), position) + 1 or position


class _PhraseFilter:
    def __init__(self) -> None:
        others = chain(progress.PHRASES, outcome.PHRASES, settings.PHRASES)
        reach = dict.fromkeys(_needles(others), (_NEARBY,) * 2)
        reach |= dict.fromkeys(_needles(signatures.PHRASES), (_BEFORE, _AFTER))
        self._needles = [_Needle(text, *around) for text, around in reach.items()]
        # A needle starts at an even offset or at an odd one, and so has two sets of hashes.
        grams = [_grams(needle.text[shift:]) for needle in self._needles for shift in (0, 1)]
        # Each set is led by the hash 0, which always counts as present, so that none is empty.
        self._grams = np.concatenate([np.append(0, each) for each in grams])
        self._sets = np.cumsum([0] + [len(each) + 1 for each in grams[:-1]])

    def search(self, window: Excerpt, start: int, stop: int) -> None:
        region = _break_long_lines(window.data[start:stop])
        shapes = region.translate(_FOLD, _NOT_LETTERS).split(b"\n")
        last_row = dict(zip(shapes, range(len(shapes)), strict=True))
        text = b"\n".join(last_row)
        codes = np.frombuffer(region, np.uint8)
        starts = np.append(0, np.flatnonzero((codes == 10) | (codes == 13)) + 1) + start
        line_ends = np.flatnonzero(np.frombuffer(window.data, np.uint8) == 10)

        def place(needle: _Needle, row: int) -> _Place:
            at = int(starts[row])
            begin = _line_start(window.data, max(0, at - needle.before))
            data = window.data[begin : at + 2 * _LONGEST_LINE + needle.after]
            line = window.line + int(line_ends.searchsorted(at))
            return _Place(window.offset + begin, data, line, at - begin)

        for needle in self._candidates(text):
            if len(needle.first) < _LINES_PER_PHRASE:
                new = (s for s in _lines_with(needle.text, text) if s not in needle.first)
                for shape in islice(new, _LINES_PER_PHRASE - len(needle.first)):
                    needle.first[shape] = place(needle, shapes.index(shape))
            latest = islice(_lines_with(needle.text, text, backwards=True), _LINES_PER_PHRASE)
            for shape in reversed(list(latest)):
                needle.last.pop(shape, None)
                needle.last[shape] = place(needle, last_row[shape])
                if len(needle.last) > _LINES_PER_PHRASE:
                    del needle.last[next(iter(needle.last))]

    def _candidates(self, text: bytes) -> list[_Needle]:
        """One pass rules out most needles, where searching for each would take hundreds."""
        present = np.zeros(1 << _HASH_BITS, bool)
        present[0] = present[_grams(text)] = True
        complete = np.logical_and.reduceat(present[self._grams], self._sets)
        likely = complete[0::2] | complete[1::2]
        return [needle for needle in compress(self._needles, likely) if needle.text in text]

    def excerpts(self) -> Iterator[Excerpt]:
        for needle in self._needles:
            for place in chain(needle.first.values(), needle.last.values()):
                yield place.excerpt()


def _needles(phrases: Iterable[str]) -> Iterator[bytes]:
    for phrase in phrases:
        letters = phrase.encode().translate(_FOLD, _NOT_LETTERS)
        yield letters
        # Wherever a line is wrapped, one half of the phrase stays in one piece.
        if (half := len(letters) // 2) >= _SHORTEST:
            yield from (letters[:half], letters[half:])


def _grams(text: bytes) -> NDArray[np.int64]:
    """A hash of the six bytes at each even offset."""
    words = np.ndarray((max(0, len(text) - 4) // 2,), "<u8", text + bytes(8), strides=(2,))
    # The multiplier's low 16 bits are zero, which shifts the word's last two bytes out.
    hashes: NDArray[np.uint64] = words * np.uint64(0x9E3779B97F4B0000)
    hashes >>= np.uint64(64 - _HASH_BITS)
    return hashes.view(np.int64)


def _break_long_lines(data: bytes) -> bytes:
    """The same bytes at the same offsets, but for a line end in every long stretch without one."""
    broken = bytearray(data)
    for start in range(0, len(data) - _LONGEST_LINE, _LONGEST_LINE):
        if data.find(b"\n", start, start + _LONGEST_LINE) < 0:
            broken[max(start, data.find(b". ", start, start + _LONGEST_LINE))] = 10
    return bytes(broken)


def _lines_with(needle: bytes, text: bytes, backwards: bool = False) -> Iterator[bytes]:
    low, high = 0, len(text)
    while (at := (text.rfind if backwards else text.find)(needle, low, high)) >= 0:
        start, end = text.rfind(b"\n", 0, at) + 1, text.find(b"\n", at)
        end = len(text) if end < 0 else end
        yield text[start:end]
        low, high = (low, start) if backwards else (end, high)


def _merge(excerpts: list[Excerpt]) -> list[Excerpt]:
    runs: list[tuple[int, int, bytearray]] = []
    for offset, line, data in sorted(excerpts):
        overlap = runs[-1][0] + len(runs[-1][2]) - offset if runs else -1
        if overlap < 0:
            runs.append((offset, line, bytearray(data)))
        else:
            runs[-1][2].extend(data[overlap:])
    return [Excerpt(offset, line, bytes(data)) for offset, line, data in runs]
