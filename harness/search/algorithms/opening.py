"""Starts a search from one launch, since the ends of a range tell little about its edge."""

from harness.search.algorithms.edge import Allowance
from harness.search.algorithms.reading import Aim, Evaluate, Reading


def approach(
    evaluate: Evaluate, readings: dict[int, Reading], count: int, aim: Aim, opening: int
) -> Allowance:
    """Adds to `readings` until a pass lies below a failure, or a launch shows that none may.

    An end is launched only once the aim leads there, or has nothing to go by.
    """
    low, high = 0, count - 1
    allowance, wanted = Allowance(low, high, unread=(low, high)), opening
    while True:
        point = allowance.spend(wanted, low, high)
        [readings[point]] = evaluate([point])
        verdict = readings[point].verdict
        low, high = (point, high) if verdict == "pass" else (low, point)
        if verdict == "broken" or low == high or (low in readings and high in readings):
            return allowance
        guess = aim(readings, low, high)
        if guess is None:
            wanted = high if low in readings else low
        elif low in readings:
            # Of the edge's two neighbours, the one that rules out more; or the end, if it is one.
            wanted = guess + (2 * (guess - low) < high - low or guess + 1 == high)
        else:
            # Failures give only a least room, so the edge is at the guess or just above it.
            wanted = min(guess + 1, high - 1)
