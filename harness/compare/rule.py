"""The one rule for "worse", which the gate, pytest, `compare` and every search use.

Each rank is held against the same rank. A change counts if it is larger than the tolerance.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness.compare.baseline import RankFigures
from harness.metrics import METRICS, Metrics
from harness.results.model import CaseResult, Tolerance

#: A few repeats understate the spread.
_NOISE_FACTOR = 2


class Place(NamedTuple):
    """Where a figure was measured."""

    engine: int
    rank: int


class Move(NamedTuple):
    """A change that counts."""

    place: Place
    before: int
    after: int
    #: Positive for the worse.
    harm: int
    tolerance: int


def ranks_of(result: CaseResult) -> list[RankFigures]:
    """A result's figures as they are judged."""
    return [RankFigures.of(rank) for rank in result.ranks]


def figures(ranks: Iterable[RankFigures], metric: str) -> dict[Place, int]:
    """The metric wherever it was measured."""
    found = {Place(rank.engine, rank.rank): getattr(rank.metrics, metric) for rank in ranks}
    zero = METRICS[metric].absent_is_zero
    return {place: value or 0 for place, value in found.items() if zero or value is not None}


def moves(
    metric: str,
    before: Sequence[RankFigures],
    after: Sequence[RankFigures],
    tolerances: dict[str, Tolerance],
    noise: int = 0,
    slack: int = 0,
) -> list[Move]:
    """Where the metric changed by more than its tolerance: the worse first, and the largest."""
    now, found = figures(after, metric), []
    for rank in before:
        allowed = allowance(tolerances, metric, rank.metrics, noise, slack)
        for place, was in figures([rank], metric).items():
            if place in now and abs(harm := METRICS[metric].sign * (now[place] - was)) > allowed:
                found.append(Move(place, was, now[place], harm, allowed))
    return sorted(found, key=lambda move: (move.harm < 0, -abs(move.harm)))


def threshold(result: CaseResult, metric: str) -> int:
    """The tolerance for a case's worst rank."""
    return allowance(result.tolerances, metric, result.metrics, result.noise.get(metric, 0))


def allowance(
    tolerances: dict[str, Tolerance], metric: str, base: Metrics, noise: int, slack: int = 0
) -> int:
    """The largest of the absolute and relative tolerances and the noise, plus `slack` bytes."""
    own, shared = (tolerances.get(name, Tolerance()) for name in (metric, "default"))
    per_byte = 1.0
    if METRICS[metric].unit == "tokens":
        per_byte = (base.kv_tokens or 0) / (base.kv_cache_bytes or float("inf"))
    absolute = per_byte * (
        METRICS[metric].tolerance if shared.absolute is None else shared.absolute
    )
    if own.absolute is not None:
        absolute = own.absolute
    relative = (shared.relative or 0) if own.relative is None else own.relative
    largest = max(absolute, relative * abs(getattr(base, metric) or 0), _NOISE_FACTOR * noise)
    return int(largest + slack * per_byte)
