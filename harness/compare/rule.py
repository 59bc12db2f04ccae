"""The one rule for "worse", which the gate, pytest, `compare` and every search use.

Each rank is held against the same rank, and each of its phases against the same phase.
A change counts if it is larger than the tolerance.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness.compare.baseline import RankFigures
from harness.metrics import DEFAULT_BYTES, METRICS, Metrics
from harness.results.model import CaseResult, Tolerance

_HEADROOM, _FINAL = "min_headroom_bytes", "final_allocated_bytes"
#: A few repeats understate the spread.
_NOISE_FACTOR = 2
#: A rate is fitted to memory that grows in steps, so it is not exact.
_RATE_SHARE = 0.1


class Place(NamedTuple):
    """Where a figure was measured."""

    engine: int
    rank: int
    #: None is the rank's whole life.
    phase: str | None = None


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
    found = {}
    for rank in ranks:
        if (value := getattr(rank.metrics, metric)) is not None or METRICS[metric].absent_is_zero:
            found[Place(rank.engine, rank.rank)] = value or 0
        for phase, own in rank.phases.items():
            if (value := getattr(own, metric)) is not None:
                found[Place(rank.engine, rank.rank, phase)] = value
    return found


def figure_at(ranks: Sequence[RankFigures], metric: str, place: Place) -> int | None:
    """A rank that is not there holds no memory."""
    if ranks and all((rank.engine, rank.rank) != place[:2] for rank in ranks):
        return None if place.phase or METRICS[metric].lower_is_worse else 0
    return figures(ranks, metric).get(place)


def align(before: Sequence[RankFigures], after: Sequence[RankFigures]) -> list[RankFigures]:
    """`after`, numbered as `before` if only the numbers differ.

    Processes that share a GPU are numbered by whether they overlap, which may be a race.
    """
    numbers = [{(rank.engine, rank.rank) for rank in side} for side in (before, after)]
    if len(before) != len(after) or numbers[0] == numbers[1]:
        return list(after)
    by_size = (
        sorted(side, key=lambda r: r.metrics.peak_device_bytes or 0) for side in (before, after)
    )
    pairs = zip(*by_size, strict=True)
    return [now.model_copy(update={"engine": was.engine, "rank": was.rank}) for was, now in pairs]


def moves(
    metric: str,
    before: Sequence[RankFigures],
    after: Sequence[RankFigures],
    tolerances: dict[str, Tolerance],
    noise: int = 0,
    slack: int = 0,
) -> list[Move]:
    """Where the metric changed by more than its tolerance.

    The worse come first, then whole ranks before phases, then the largest.
    """
    earlier, later = ({(r.engine, r.rank): r for r in side} for side in (before, after))
    found = []
    for key, rank in (later | earlier).items():
        allowed = allowance(tolerances, metric, rank.metrics, noise, slack)
        for place in figures([rank], metric):
            was, now = (figure_at(side, metric, place) for side in (before, after))
            if was is None or now is None or abs(now - was) <= allowed:
                continue
            if metric == _FINAL and not place.phase and _changed_scope(rank, was, now):
                continue
            harm = METRICS[metric].sign * (now - was)
            if metric != _HEADROOM or _headroom_tells(
                earlier[key], later[key], place, harm, allowed
            ):
                found.append(Move(place, was, now, harm, allowed))
    return sorted(found, key=lambda move: (move.harm < 0, bool(move.place.phase), -abs(move.harm)))


def _changed_scope(rank: RankFigures, was: int, now: int) -> bool:
    """A `main()` frees its tensors on return, and the same code at the top level does not."""
    peak = rank.metrics.peak_allocated_bytes or 0
    return min(was, now) < peak / 10 and max(was, now) > peak / 2 > 4 * DEFAULT_BYTES


def _headroom_tells(
    was: RankFigures, now: RankFigures, place: Place, harm: int, allowed: int
) -> bool:
    if was.headroom_bound != now.headroom_bound and now.headroom_bound == (harm > 0):
        return False  # The lower figure is only a bound, so the true one may be the same.
    # An engine that saves memory in one phase grows its cache, and so has less room in the rest.
    cache = (now.metrics.kv_cache_bytes or 0) - (was.metrics.kv_cache_bytes or 0)
    return not place.phase or abs(harm) - abs(cache) > allowed


def threshold(result: CaseResult, metric: str) -> int:
    """The tolerance for a case's worst rank."""
    return allowance(result.tolerances, metric, result.metrics, result.noise.get(metric, 0))


def allowance(
    tolerances: dict[str, Tolerance], metric: str, base: Metrics, noise: int, slack: int = 0
) -> int:
    """The largest of the absolute and relative tolerances and the noise, plus `slack` bytes."""
    own, shared = (tolerances.get(name, Tolerance()) for name in (metric, "default"))
    per_byte = 1.0
    if METRICS[metric].unit == "count":
        per_byte, shared = 0, Tolerance()
    if METRICS[metric].per_round:
        slack, shared = 0, Tolerance(relative=_RATE_SHARE)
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
