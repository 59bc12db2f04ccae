"""Narrows a pass and a failure down to neighbours.

The aim chooses each point, but only among those from which halving could still finish within
`SLACK` launches of plain bisection, as in the ITP root finder of Oliveira and Takahashi. So a good
aim ends a search in two launches, and a bad one costs little.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

from harness.search.algorithms.reading import Aim, Evaluate, Reading, blind

SLACK = 2
#: Crashes to step around before giving up.
_BROKEN_LIMIT = 4


@dataclass(frozen=True)
class Edge:
    last_pass: int
    first_fail: int


class Inconclusive(Exception):
    """`reason` is a short code, and `points` are the evidence."""

    def __init__(self, reason: str, *points: int) -> None:
        super().__init__(reason)
        self.reason = reason
        self.points = points


def narrow(
    evaluate: Evaluate,
    readings: dict[int, Reading],
    passing: int,
    failing: int,
    aim: Aim = blind,
    width: int = 1,
    allowance: "Allowance | None" = None,
) -> Edge:
    """Adds to `readings`. With a `width` above 1, a round may hold that many points."""
    sign = 1 if failing > passing else -1
    allowance = allowance or Allowance(min(passing, failing), max(passing, failing))
    aimed_rounds = 0
    passing, failing = _nearest(readings, passing, failing)
    while (gap := abs(failing - passing)) > 1:
        guess = aim(readings, passing, failing)
        offset = None if guess is None else sign * (guess - passing)
        low, high = sorted((passing, failing))
        if width > 1:
            offsets = _spread(gap, offset, width, trusted=aimed_rounds < SLACK)
            points = [passing + sign * offset for offset in offsets]
            aimed_rounds += offset is not None
        elif offset is None:
            points = [allowance.spend((low + high) // 2, low, high)]
        else:
            # Both neighbours of the edge must run. Start with the one that rules out more.
            points = [allowance.spend(passing + sign * (offset + (2 * offset < gap)), low, high)]
        if broken := sorted(index for index in readings if low < index < high):
            points = [_around(broken, points[0], low, high)]
        readings.update(zip(points, evaluate(points), strict=True))
        passing, failing = _nearest(readings, passing, failing)
    return Edge(passing, failing)


def _nearest(readings: dict[int, Reading], passing: int, failing: int) -> tuple[int, int]:
    """The pass and the failure that lie closest together, from these two inwards."""
    sign = 1 if failing > passing else -1
    seen = sorted((i for i in readings if i in range(passing, failing, sign)), reverse=sign < 0)
    failing = next((i for i in seen if readings[i].verdict == "fail"), failing)
    passing = next(i for i in reversed(seen) if readings[i].verdict == "pass")
    if sign * (failing - passing) < 0:
        raise Inconclusive("contradiction", failing, passing)
    return passing, failing


class Allowance:
    """Keeps each launch to points from which the search is sure to end in time.

    Plain bisection is a binary tree whose leaves are the possible edges. On the tree's last level
    each takes one slot, or two if it is found a launch sooner. With n launches left, 2**n slots
    can be told apart. Plain bisection also launches both ends, so each that is still `unread` is
    one more launch to spend, but one is kept back for as long as the edge may lie beside it.
    """

    def __init__(self, low: int, high: int, unread: Collection[int] = ()) -> None:
        self._ends = low, high
        self._unread = set(unread)
        self._slots = 1 << (high - low - 1).bit_length()
        self._reach = self._slots << (SLACK + len(unread))

    def spend(self, wanted: int, low: int, high: int) -> int:
        """The allowed point between `low` and `high` that is nearest to `wanted`."""
        self._reach //= 2
        if wanted in self._unread:
            self._unread.remove(wanted)
            return wanted
        below, above = (self._reach >> (end in self._unread) for end in (low, high))
        inside = range(low + 1, high)
        start, end = self._slot(low) & ~1, self._slot(high)
        first = bisect_left(inside, end - above, key=lambda index: self._slot(index) & ~1)
        last = bisect_right(inside, start + below, key=self._slot) - 1
        if first > last:
            return (low + high) // 2  # Crashes have used the allowance up.
        return min(max(wanted, inside[first]), inside[last])

    def _slot(self, index: int) -> int:
        (low, high), slot, size = self._ends, 0, self._slots
        while low < index < high:
            middle, size = (low + high) // 2, size // 2
            low, high, slot = (low, middle, slot) if index < middle else (middle, high, slot + size)
        return slot if index == low else slot + size


def _spread(gap: int, guess: int | None, width: int, trusted: bool) -> list[int]:
    """Offsets for one round on several GPUs."""
    if guess is not None and trusted:
        return [offset for offset in (guess, guess + 1) if 0 < offset < gap]
    rounds = 1
    while (width + 1) ** rounds < gap:
        rounds += 1
    # No more points than it takes to finish in that many rounds.
    parts = next(parts for parts in range(2, width + 2) if parts**rounds >= gap)
    return sorted({gap * part // parts for part in range(1, parts)} - {0})


def _around(broken: list[int], wanted: int, low: int, high: int) -> int:
    """Crashes come in runs, so stay out of the stretch that they span."""
    if len(broken) < _BROKEN_LIMIT:
        if not broken[0] <= wanted <= broken[-1]:
            return wanted
        start, end = max(pairwise([low, *broken, high]), key=lambda pair: pair[1] - pair[0])
        if end - start > 1:
            return (start + end) // 2
    raise Inconclusive("broken", *broken)
