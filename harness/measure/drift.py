"""Notices steady growth in a program that marks no rounds."""

from itertools import pairwise

from harness.measure.intervals import Interval
from harness.measure.timeline import Moment
from harness.units import MiB

_STRETCHES = 6
_LEAST_BYTES = 4 * MiB


def steady_growth(intervals: list[Interval]) -> int:
    """By how much the lows rose over the later part of the work, if they rose all through it."""
    working = [i for i in intervals if i.phase in (None, "serve")]
    if any(interval.phase for interval in intervals):
        working = [interval for interval in working if interval.phase]
    moments = [Moment(*moment) for interval in working for moment in interval.moments]
    # Only what follows a free shows what is held between pieces of work, and only if work goes on.
    changes = [b for a, b in pairwise(moments) if a.allocated != b.allocated]
    lows = [
        b.allocated
        for a, b, c in zip(changes, changes[1:], changes[2:], strict=False)
        if a.allocated > b.allocated < c.allocated
    ]
    outside = [b.non_torch for a, b in pairwise(moments) if a.non_torch != b.non_torch]
    if working and working[-1].after.non_torch < max(outside, default=0):
        outside = []
    return _rise(lows) + _rise(outside)


def _rise(sizes: list[int]) -> int:
    late = sizes[len(sizes) // 3 :]
    if len(late) < _STRETCHES:
        return 0
    cuts = [len(late) * n // _STRETCHES for n in range(_STRETCHES + 1)]
    lows = [min(late[a:b]) for a, b in pairwise(cuts)]
    steps = [b - a for a, b in pairwise(lows)]
    steady = min(steps) > 0 and max(steps) <= 4 * min(steps)
    grew = min(late[cuts[-2] :][-3:]) - lows[0]
    still = late[-1] > lows[-1] or cuts[-1] - cuts[-2] == 1
    return max(grew, sum(steps)) if steady and still and sum(steps) >= _LEAST_BYTES else 0
