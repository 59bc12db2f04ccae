"""Tells growth that goes on from growth that stops, and from noise."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

#: A round's number, and what was held when it ended.
RoundSize = tuple[int, int]
MIN_ROUNDS = 5
_MIN_RISES = 3
#: Fewer rises than this count only if they are regular, as a largest request so far is not.
_MANY_RISES = 6


def growth_rate(points: Sequence[RoundSize], strict: bool = True) -> float:
    """Per round, or 0 unless it was still growing at the end.

    Without `strict`, a few irregular rises count too, and so do those under an earlier high.
    """
    if len(points) < MIN_ROUNDS:
        return 0
    late = [point for point in points if 2 * point[0] >= points[0][0] + points[-1][0]]
    # The later half is free of warm-up. Growth that comes in rare steps needs the whole run.
    windows = [late, points]
    if not strict:
        falls = [n for n, (a, b) in enumerate(pairwise(points), 1) if b[1] < a[1]]
        windows.append(points[max(falls, default=0) :])
    elif max(size for _, size in points[2 : -len(late)] or [(0, -1)]) >= points[-1][1]:
        return 0
    for window in windows:
        if len(window) >= MIN_ROUNDS:
            rises = all(a[1] <= b[1] for a, b in pairwise(window))
            rate = _stepwise(window, strict) if rises else _through_noise(window)
            if rate > 0:
                return rate
    return 0


def _stepwise(points: Sequence[RoundSize], strict: bool) -> float:
    rises = [b for a, b in pairwise(points) if b[1] > a[1]]
    if len(rises) < _MIN_RISES:
        return 0
    gaps = [b[0] - a[0] for a, b in pairwise(rises)]
    spacing = points[-1][0] - points[-2][0]
    if points[-1][0] - rises[-1][0] > 1.5 * max(spacing, *gaps):
        return 0
    if len(rises) < _MANY_RISES and strict and max(gaps) > min(gaps) + 1:
        return 0
    # The median of three stretches passes over a single jump.
    ends = sorted({rises[(len(rises) - 1) * n // 3] for n in range(4)})
    slopes = [_slope(a, b) for a, b in pairwise(ends)]
    rate = median_low(slopes)
    if (
        strict
        and len(rises) < _MANY_RISES
        and not rate / 2 <= min(slopes) <= max(slopes) <= 2 * rate
    ):
        return 0
    return rate if slopes[-1] >= rate / 2 or not strict else 0


def _through_noise(points: Sequence[RoundSize]) -> float:
    """The lows of each quarter must rise, until they have left the first quarter's highs behind."""
    if len(points) < 2 * MIN_ROUNDS:
        return 0
    cuts = [len(points) * n // 4 for n in range(5)]
    quarters = [points[a:b] for a, b in pairwise(cuts)]
    lows = [min(quarter, key=lambda point: (point[1], point[0])) for quarter in quarters]
    slopes = [_slope(a, b) for a, b in pairwise(lows)]
    rate = _slope(lows[0], lows[-1])
    clear = lows[-1][1] > max(size for _, size in quarters[0])
    return rate if clear and min(slopes) > 0 and slopes[-1] >= rate / 3 else 0


def _slope(first: RoundSize, last: RoundSize) -> float:
    return (last[1] - first[1]) / (last[0] - first[0])
