"""Finds the edges along an axis: one, or the two of a window."""

from harness.search.algorithms.edge import Edge, Inconclusive, narrow
from harness.search.algorithms.opening import approach
from harness.search.algorithms.reading import Aim, Evaluate, Reading, blind


def find_edges(
    evaluate: Evaluate,
    count: int,
    aim: Aim = blind,
    repeat: int = 1,
    width: int = 1,
    opening: int | None = None,
) -> list[Edge]:
    """The edges among points 0 to `count - 1`, lowest first. Raises `Inconclusive`.

    One launch at a time, it starts at `opening` in place of both ends. That may lie above 0 only
    where a lower point never needs more memory.
    """
    readings: dict[int, Reading] = {}
    allowance = None
    if opening is not None and width == 1:
        allowance = approach(evaluate, readings, count, aim, opening)
    sides = {readings[index].verdict: index for index in readings}
    if "pass" in sides and "fail" in sides:
        edges = [narrow(evaluate, readings, sides["pass"], sides["fail"], aim, width, allowance)]
    else:
        edges = _from_ends(evaluate, readings, [0, count - 1], aim, width)

    if again := sorted({i for e in edges for i in (e.last_pass, e.first_fail)}) * (repeat - 1):
        for index, reading in zip(again, evaluate(again), strict=True):
            if reading.verdict != readings[index].verdict:
                raise Inconclusive("broken" if reading.verdict == "broken" else "flaky", index)
    return edges


def _from_ends(
    evaluate: Evaluate, readings: dict[int, Reading], ends: list[int], aim: Aim, width: int
) -> list[Edge]:
    if unread := [end for end in ends if end not in readings]:
        readings.update(zip(unread, evaluate(unread), strict=True))
    if broken := [end for end in ends if readings[end].verdict == "broken"]:
        raise Inconclusive("broken", *broken)
    passing = [end for end in ends if readings[end].verdict == "pass"]
    failing = [end for end in ends if readings[end].verdict == "fail"]
    if not failing:
        raise Inconclusive("both_pass", *ends)
    if not passing:
        inside, failing = _find_window(evaluate, readings, *ends)
        passing = [inside]
    return [narrow(evaluate, readings, passing[0], end, aim, width) for end in failing]


def _find_window(
    evaluate: Evaluate, readings: dict[int, Reading], low: int, high: int
) -> tuple[int, list[int]]:
    """A pass, and the nearest failure on each side. A failure's cause says which side it is on."""
    if readings[low].cause == readings[high].cause:
        raise Inconclusive("both_fail", low, high)
    while high - low > 1:
        middle = (low + high) // 2
        if middle not in readings:
            [readings[middle]] = evaluate([middle])
        reading = readings[middle]
        if reading.verdict == "pass":
            return middle, [low, high]
        if reading.verdict == "broken":
            raise Inconclusive("broken", middle)
        if reading.cause == readings[low].cause:
            low = middle
        elif reading.cause == readings[high].cause:
            high = middle
        else:
            raise Inconclusive("third_cause", middle)
    raise Inconclusive("no_window", low, high)
