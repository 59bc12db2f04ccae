"""Guesses where an edge is, from the room that launches had left.

Each gauge is followed on its own, and the first to reach zero is the edge. So a phase that grows
is seen even while another, flat one has the least headroom.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from harness.search.algorithms.reading import Reading

#: Distance from the nearest pass towards the failure, and the room left there.
Point = tuple[float, float]
#: The share of a range that lies between the first two launches, at the least.
_SCOUT = 1 / 8


@dataclass(frozen=True)
class Extrapolation:
    #: Rises with the index; the more linear memory is in it, the better.
    position: Callable[[int], float] = float
    #: Change in a gauge per unit of position, where that is known before anything has run.
    slopes: Mapping[str, float] = field(default_factory=dict)
    #: The point to launch first. Only the lowest shows whether there may be two edges.
    opening: ClassVar[int] = 0

    def __call__(self, readings: Mapping[int, Reading], passing: int, failing: int) -> int | None:
        sign = 1 if failing > passing else -1
        origin = self.position(passing)

        def distance(index: int) -> float:
            return sign * (self.position(index) - origin)

        passes: dict[str, list[Point]] = {}
        failures: dict[str, list[Point]] = {}
        for index in sorted(readings, key=lambda index: abs(index - passing)):
            reading, ahead = readings[index], sign * (index - passing) > 0
            if reading.verdict == ("fail" if ahead else "pass"):
                for gauge, spare in reading.spare.items():
                    side = failures if ahead else passes
                    side.setdefault(gauge, []).append((distance(index), spare))

        width = distance(failing)
        nearest = readings.get(passing, Reading("pass"))
        used, slopes = nearest.used, {**nearest.slopes, **self.slopes}
        # No slope is steeper than if every tensor grew in proportion to the value.
        steepest = -used / origin if used and sign > 0 and origin > 0 else None
        exact = readings[failing].spare if failing in readings and readings[failing].exact else {}
        roots = (
            # An engine's peak is the highest of a few straight lines, so far points would mislead.
            _crossing(passes[gauge][0], failures[gauge][0])
            if gauge in exact and gauge in passes
            else _root(
                passes.get(gauge, []),
                failures.get(gauge, []),
                sign * slopes.get(gauge, 0),
                steepest,
                width,
            )
            for gauge in {*passes, *failures}
        )
        root = min((root for root in roots if root is not None), default=math.inf)
        if root == math.inf and list(readings) == [passing] and passes:
            # A slope takes a second pass: far enough on that rounding does not spoil it.
            least = min(points[0][1] for points in passes.values())
            root = min(max(-least / steepest if steepest else 0, width * _SCOUT), width)
        elif failing not in readings and len(readings) == 2 and width < root < math.inf:
            root = width / 2  # Two points cannot show a bend that brings the edge into the range.
        if root > 2 * width:
            return None  # The failure is not one that the gauges foresaw.
        inside = range(passing + sign, failing, sign)
        return passing + sign * bisect_right(inside, root, key=distance)


def _root(
    passes: list[Point], failures: list[Point], slope: float, steepest: float | None, width: float
) -> float | None:
    """Where one gauge reaches zero. Points are nearest first."""
    if not passes:
        if len(failures) > 1 and failures[1][1] < failures[0][1]:
            return _crossing(*failures[:2])
        return failures[0][0] - failures[0][1] / slope if failures and slope < 0 else None

    near = passes[0]
    # Allocators round, so a slope needs two readings that are well apart.
    apart = [point for point in passes[1:] if point[1] - near[1] > near[1] / 4]
    far = apart[0] if apart else passes[-1]
    if far[1] > near[1]:
        root = _crossing(far, near)
        # A failure that lies below the line shows a bend, since its shortfall is a lower bound.
        if failures and _crossing(near, failures[0]) < root:
            return _bent_crossing(far, near, failures[0])
        return _bent_crossing(apart[1], far, near) if len(apart) > 1 else root
    if len(passes) == 1 and slope < 0:
        return min(at - spare / slope for at, spare in (near, *failures[:1]))
    if not failures or len(passes) > 1:  # A flat gauge says nothing about where it will drop.
        return None

    # One request's shortfall is the whole of it only if that request was the last. Believe it
    # if it is large and nothing refutes it. Otherwise aim short, for a pass that gives a slope.
    bound = _crossing(near, failures[0])
    if len(failures) == 1:
        believed = bound < 2 * width / 3
    else:
        believed = abs(_crossing(near, failures[1]) - bound) < bound / 20 and bound < 0.99 * width
    if believed:
        return bound
    safe = -near[1] / steepest if steepest else 0
    return safe if bound / 8 < safe < bound else bound / 2


def _crossing(first: Point, second: Point) -> float:
    (x0, y0), (x1, y1) = first, second
    return math.inf if y0 <= y1 else x0 + y0 * (x1 - x0) / (y0 - y1)


def _bent_crossing(first: Point, second: Point, third: Point) -> float:
    """Where the parabola through three points falls through zero."""
    (x0, y0), (x1, y1), (x2, y2) = first, second, third
    if x0 < x1 < x2:
        bend = ((y2 - y1) / (x2 - x1) - (y1 - y0) / (x1 - x0)) / (x2 - x0)
        slope = (y2 - y1) / (x2 - x1) - bend * (x2 - x1)
        square = slope**2 - 4 * bend * y1
        if square >= 0 and math.sqrt(square) > slope:
            return x1 + 2 * y1 / (math.sqrt(square) - slope)
    return _crossing(second, third)
