"""Narrows a pass and a failure down to neighbours.

The aim chooses each point, but only among those from which halving could still finish within
`SLACK` launches of plain bisection, as in the ITP root finder of Oliveira and Takahashi. So a good
aim ends a search in two launches, and a bad one costs little.
"""

from dataclasses import dataclass
from itertools import pairwise

from harness.search.reading import Aim, Evaluate, Reading, blind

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
) -> Edge:
    """Adds to `readings`. With a `width` above 1, a round may hold that many points."""
    sign = 1 if failing > passing else -1
    # Plain bisection needs at least floor(log2(gap)) launches, wherever the edge is.
    launches_left = abs(failing - passing).bit_length() - 1 + SLACK
    aimed_rounds = 0
    while (gap := abs(failing - passing)) > 1:
        guess = aim(readings, passing, failing)
        offset = None if guess is None else sign * (guess - passing)
        if width > 1:
            offsets = _spread(gap, offset, width, trusted=aimed_rounds < SLACK)
            aimed_rounds += offset is not None
        else:
            offsets = [_single(gap, offset, reach=2 ** max(launches_left - 1, 0))]
            launches_left -= 1

        def inside(index: int, start: int = passing, gap: int = gap) -> bool:
            return 0 < sign * (index - start) < gap

        points = [passing + sign * offset for offset in offsets]
        if broken := sorted(filter(inside, readings)):
            points = [_around(broken, points[0], *sorted((passing, failing)))]
        readings.update(zip(points, evaluate(points), strict=True))

        seen = sorted(filter(inside, readings), key=lambda index: sign * index)
        failing = next((i for i in seen if readings[i].verdict == "fail"), failing)
        passing = next((i for i in reversed(seen) if readings[i].verdict == "pass"), passing)
        if sign * (failing - passing) < 0:
            raise Inconclusive("contradiction", failing, passing)
    return Edge(passing, failing)


def _single(gap: int, guess: int | None, reach: int) -> int:
    """An offset from the pass that leaves at most `reach` on either side."""
    if guess is None or gap > 2 * reach:
        return gap // 2
    # Both neighbours of the edge must run. Start with the one that rules out more.
    offset = guess + 1 if 2 * guess < gap else guess
    return min(max(offset, gap - reach, 1), reach, gap - 1)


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
