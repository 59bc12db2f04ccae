"""Finds the edges along an axis: one, or the two of a window."""

from harness.search.algorithms.edge import Edge, Inconclusive, narrow
from harness.search.algorithms.reading import Aim, Evaluate, Reading, blind


def find_edges(
    evaluate: Evaluate, count: int, aim: Aim = blind, repeat: int = 1, width: int = 1
) -> list[Edge]:
    """The edges among points 0 to `count - 1`, lowest first. Raises `Inconclusive`."""
    ends = [0, count - 1]
    readings = dict(zip(ends, evaluate(ends), strict=True))
    if broken := [end for end in ends if readings[end].verdict == "broken"]:
        raise Inconclusive("broken", *broken)
    passing = [end for end in ends if readings[end].verdict == "pass"]
    failing = [end for end in ends if readings[end].verdict == "fail"]
    if not failing:
        raise Inconclusive("both_pass", *ends)
    if not passing:
        inside, failing = _find_window(evaluate, readings, *ends)
        passing = [inside]

    edges = [narrow(evaluate, readings, passing[0], end, aim, width) for end in failing]
    sides = sorted({index for edge in edges for index in (edge.last_pass, edge.first_fail)})
    if again := sides * (repeat - 1):
        for index, reading in zip(again, evaluate(again), strict=True):
            if reading.verdict != readings[index].verdict:
                raise Inconclusive("broken" if reading.verdict == "broken" else "flaky", index)
    return edges


def _find_window(
    evaluate: Evaluate, readings: dict[int, Reading], low: int, high: int
) -> tuple[int, list[int]]:
    """A pass, and the nearest failure on each side. A failure's cause says which side it is on."""
    if readings[low].cause == readings[high].cause:
        raise Inconclusive("both_fail", low, high)
    while high - low > 1:
        middle = (low + high) // 2
        [reading] = evaluate([middle])
        readings[middle] = reading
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
