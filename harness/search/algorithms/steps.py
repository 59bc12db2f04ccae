"""Finds every step in a history that shows between measured points, and creep between steps."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

from harness.search.algorithms.edge import Allowance
from harness.search.algorithms.levels import AGREEMENT, MAX_SAMPLES, OOM, Levels, Sample

#: Takes pairs of a point and how often it was asked for before. They may run side by side.
EvaluateAttempts = Callable[[Sequence[tuple[int, int]]], Sequence[Sample]]

#: With this many failures in one stretch, stop looking for a point inside it that runs.
_PATIENCE = 16


@dataclass(frozen=True)
class Span:
    """Two measured points. Those between the sides of a step do not run."""

    first: int
    last: int
    before: float
    after: float

    @property
    def change(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Findings:
    steps: list[Span]
    #: Stretches that change by the threshold or more, though no part of them does.
    creep: list[Span]
    levels: Levels


def find_steps(
    count: int,
    evaluate: EvaluateAttempts,
    threshold: float,
    width: int = 1,
    speculate: bool = False,
    seeds: Iterable[int] = (),
    steady: bool = False,
    suspects: Sequence[int] = (),
    on_round: Callable[[list[tuple[int, int]]], None] | None = None,
) -> Findings:
    """A round has up to `width` points. Only `speculate` adds any that may prove needless.

    `suspects` are the points most likely to bring a step. `on_round` gets the stretches left.
    """
    levels, likely = Levels(threshold, steady), _Suspects(suspects, count)
    wanted = sorted({0, count - 1, *seeds})
    while wanted:
        samples = evaluate([(point, levels.count(point)) for point in wanted])
        for point, sample in zip(wanted, samples, strict=True):
            levels.samples.setdefault(point, []).append(sample)
        wanted = _next_round(levels, width, speculate, likely)
        if on_round and (left := [(a, b) for a, b in _differing(levels) if b - a > 1]) and wanted:
            on_round(left)

    def spans(pairs: Iterable[tuple[int, int]]) -> list[Span]:
        return [Span(first, last, levels[first], levels[last]) for first, last in pairs]

    return Findings(spans(_differing(levels)), spans(_creep(levels)), levels)


class _Suspects:
    """Halves the suspects instead of the points, as far as plain bisection plus two allows."""

    def __init__(self, points: Sequence[int], count: int) -> None:
        self._points = sorted(points)
        self._allowances = {(0, count - 1): Allowance(0, count - 1)} if points else {}

    def probe(self, first: int, last: int) -> int | None:
        """None once the stretch has been cut in some other way."""
        if last - first < 2 or (first, last) not in self._allowances:
            return None
        inside = [point for point in self._points if first < point <= last]
        wanted = (first + last) // 2
        if inside:  # A suspect is guilty if it differs from the point before it.
            wanted = min(inside[(len(inside) - 1) // 2], last - 1)
        allowance = copy.copy(self._allowances[first, last])
        point = allowance.spend(wanted, first, last)
        self._allowances[first, point] = self._allowances[point, last] = allowance
        return point


def _next_round(levels: Levels, width: int, speculate: bool, suspects: _Suspects) -> list[int]:
    wanted = [p for p in levels.usable if levels.count(p) == 2 and levels.wavers(p)]
    # Largest first: settling it shows how noisy the rest is, before launches are spent on that.
    pairs = sorted(pairwise(levels.usable), key=lambda pair: -abs(levels.change(*pair)))
    share = width // max(len(_differing(levels)), 1) if speculate else 1
    repeats: list[int] = []
    for pair in pairs:
        verdict = levels.compare(*pair)
        if verdict == "unknown":
            wanted += [point for point in pair if levels.count(point) < MAX_SAMPLES]
        elif verdict == "different":
            likely = suspects.probe(*pair) if share <= 1 else None
            if likely is None or likely in levels.samples:
                inside = _inside(levels, *pair, max(share, 1))
            else:
                inside = [likely]
            # One repeat at a time: if it agrees, the others may be needless.
            if not inside and not repeats:
                repeats = _unconfirmed(levels, *pair)[:1]
                wanted += repeats
            wanted += inside
    if not wanted:
        wanted = [point for pair in _creep(levels) for point in _unconfirmed(levels, *pair)][:1]
    if not wanted and len(pairs) == 1 and levels.compare(*pairs[0]) == "same":
        near_miss = abs(levels.change(*pairs[0])) >= levels.threshold / 2
        wanted = [point for point in pairs[0] if near_miss and levels.count(point) == 1]
    return list(dict.fromkeys(wanted))[:width]


def _differing(levels: Levels) -> list[tuple[int, int]]:
    return [pair for pair in pairwise(levels.usable) if levels.compare(*pair) == "different"]


def _inside(levels: Levels, first: int, last: int, share: int) -> list[int]:
    broken = sorted(point for point in levels.samples if first < point < last)
    gaps = list(pairwise([first, *broken, last]))
    # Points that do not run tend to come in one stretch, so find its edges first.
    untried = [(low, high) for low, high in (gaps[0], gaps[-1]) if high - low > 1]
    if not untried and len(broken) < _PATIENCE:
        untried = [(low, high) for low, high in gaps if high - low > 1]
    if not untried:
        return []
    return _split(*max(untried, key=lambda gap: gap[1] - gap[0]), share)


def _split(low: int, high: int, most: int) -> list[int]:
    """The fewest points that finish in as few rounds as `most` would."""
    length, rounds, parts = high - low, 1, 2
    while (most + 1) ** rounds < length:
        rounds += 1
    while parts**rounds < length:
        parts += 1
    return [low + length * part // parts for part in range(1, parts)]


def _unconfirmed(levels: Levels, first: int, last: int) -> list[int]:
    once = [point for point in (first, last) if levels.count(point) == 1]
    if math.isinf(levels.change(first, last)):
        return [point for point in once if levels.samples[point][0].shaky]
    usable, close = levels.usable, levels.threshold * AGREEMENT
    outer = {first: usable[: usable.index(first)][-1:], last: usable[usable.index(last) + 1 :][:1]}

    def is_plausible(point: int) -> bool:
        """It agrees with its outer neighbour; or launches are steady, and it is no spike."""
        if any(abs(levels.change(point, other)) <= close for other in outer[point]):
            return True
        around = [levels[other] for other in (first + last - point, *outer[point])]
        return levels.steady and (not outer[point] or min(around) < levels[point] < max(around))

    return [point for point in once if not is_plausible(point)]


def _creep(levels: Levels) -> Iterator[tuple[int, int]]:
    starts = {last for _, last in _differing(levels)}
    runs: list[list[int]] = [[]]
    for point in levels.usable:
        if point in starts:
            runs.append([])
        if levels[point] != OOM:
            runs[-1].append(point)
    for run in runs:
        yield from _slopes(levels, run)


def _slopes(levels: Levels, run: list[int]) -> Iterator[tuple[int, int]]:
    """The shortest stretch with the largest change, and the same on either side of it."""
    if len(run) < 3:
        return
    first, last = max(combinations(run, 2), key=lambda p: (abs(levels.change(*p)), p[0] - p[1]))
    if abs(levels.change(first, last)) >= levels.threshold + 2 * levels.noise:
        yield from _slopes(levels, [point for point in run if point <= first])
        yield first, last
        yield from _slopes(levels, [point for point in run if point >= last])
