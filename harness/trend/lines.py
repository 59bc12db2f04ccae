"""One case over the commits: a series for each metric, its breaks, and its changes of status."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from harness.compare.rule import Place
from harness.metrics import METRICS
from harness.results.model import Limits
from harness.results.trend import BudgetChange, Detail, Series, SeriesBreak, TrendPoint
from harness.trend.judging import judge_history
from harness.trend.samples import CaseSample, Footing, table, typical
from harness.trend.shapes import Values

_NO_BUDGET = Limits()
_HEADROOM = "min_headroom_bytes"


@dataclass(frozen=True)
class CaseLine:
    matrix: str
    case: str
    #: One for each commit at which the case ran, in order.
    samples: list[CaseSample]

    @property
    def hardware(self) -> str:
        return self.samples[-1].footing.hardware

    @cached_property
    def at(self) -> dict[str, CaseSample]:
        return {sample.commit: sample for sample in self.samples}

    @cached_property
    def comparable(self) -> list[list[CaseSample]]:
        """By footing. Where a fleet has two drivers, each commit is held against its own kind."""
        found = defaultdict(list)
        for sample in self.samples:
            if not sample.inconclusive:
                found[sample.footing].append(sample)
        return list(found.values())

    @cached_property
    def breaks(self) -> list[SeriesBreak]:
        return [
            SeriesBreak(new.commit, old.commit, _difference(old.footing, new.footing))
            for old, new in pairwise(self.samples)
            if old.footing != new.footing
        ]

    def series(self) -> Iterator[Series]:
        """One for each metric that was ever measured."""
        passes = ([s for s in alike if s.status == "pass"] for alike in self.comparable)
        judged = [judge_history(each) for each in passes if len(each) > 1]
        order = {commit: number for number, commit in enumerate(self.at)}
        shown = np.array([sample.shown for sample in self.samples])
        shown[[sample.status != "pass" for sample in self.samples]] = np.nan
        never_ran = np.isnan(shown).all()
        for metric, values in zip(METRICS, shown.T, strict=True):
            parts = [each[metric] for each in judged if metric in each]
            # A case that never passed keeps one series, which holds its statuses.
            wanted = any(p.steps or p.creep for p in parts) or (never_ran and metric == _HEADROOM)
            if np.isnan(values).all() and not wanted:
                continue
            series = Series(
                case=self.case,
                metric=metric,
                matrix=self.matrix,
                hardware=self.hardware,
                points=self._points(metric, values),
                steps=sorted((s for p in parts for s in p.steps), key=lambda s: order[s.commit]),
                creep=[creep for part in parts for creep in part.creep],
                breaks=self.breaks,
                budgets=list(self._budgets(metric)),
                noise=max((part.noise for part in parts), default=0),
                noise_hides=max((part.hides for part in parts), default=0),
            )
            series.over_budget_since = self._over_budget_since(series)
            series.details = self._details(series, values)
            yield series

    def _points(self, metric: str, values: Values) -> list[TrendPoint]:
        headroom = metric == _HEADROOM
        return [
            TrendPoint(
                s.commit, value, s.status, headroom and any(s.bounds.values()), s.inconclusive
            )
            for s, value in zip(self.samples, _integers(values), strict=True)
        ]

    def _budgets(self, metric: str) -> Iterator[BudgetChange]:
        last: tuple[int | None, int | None] = (None, None)
        for sample in self.samples:
            limits = sample.budgets.get(metric, _NO_BUDGET)
            if (limits.min, limits.max) != last:
                last = (limits.min, limits.max)
                yield BudgetChange(sample.commit, *last)

    def _over_budget_since(self, series: Series) -> str | None:
        since = None
        for point in reversed(series.points if series.budgets else []):
            if point.value is not None:
                limits = self.at[point.commit].budgets.get(series.metric, _NO_BUDGET)
                if limits.broken_by(point.value) is None:
                    break
                since = point.commit
        return since

    @cached_property
    def _table(self) -> dict[tuple[str, Place], Values]:
        return table(self.samples)

    def _details(self, series: Series, shown: Values) -> list[Detail]:
        """The places whose changes the worst rank's line does not show."""
        values = dict(zip(self.at, shown.tolist(), strict=True))
        hidden = {
            Place(shift.engine, shift.rank, shift.phase): None
            for shift in (*series.steps, *series.creep)
            if not (values[shift.commit] - values[shift.previous]) / shift.delta > 0.5
        }
        failed = [sample.status != "pass" for sample in self.samples]
        return [
            Detail(
                f"rank {place.rank}"
                + f" of engine {place.engine + 1}" * bool(place.engine)
                + f", during {place.phase}" * bool(place.phase),
                _integers(np.where(failed, np.nan, self._table[series.metric, place])),
            )
            for place in hidden
        ]


def lines_of(
    matrix: str, case: str, samples: Iterable[CaseSample], places: Mapping[str, int]
) -> Iterator[CaseLine]:
    """One line, or one for each card and each way that the matrix was run at the same commit."""
    placed = sorted((s for s in samples if s.commit in places), key=lambda s: places[s.commit])
    for name, alike in _by_invocation(matrix, placed).items():
        yield from _by_card(name, case, alike)


def _by_invocation(matrix: str, samples: Sequence[CaseSample]) -> dict[str, list[CaseSample]]:
    """Two stages may run one matrix with other options. Those runs are no repeats of each other."""
    ways = [_way(sample) for sample in samples]
    runs = {
        (s.commit, s.footing.hardware, way) for s, way in zip(samples, ways, strict=True) if way
    }
    if len(runs) == len({run[:2] for run in runs}):
        return {matrix: list(samples)} if samples else {}
    shared = set.intersection(*(set(way) for way in ways if way))
    found = defaultdict(list)
    for sample, way in zip(samples, ways, strict=True):
        found[" ".join([matrix, *(word for word in way if word not in shared)])].append(sample)
    return found


def _way(sample: CaseSample) -> tuple[str, ...]:
    if not (given := sample.origin.invocation):
        return ()
    python = [f"--python {given.python}"] if given.python else []
    return (f"in {given.matrix}", *python, *sorted(f"--set {each}" for each in given.settings))


def _by_card(matrix: str, case: str, placed: Sequence[CaseSample]) -> Iterator[CaseLine]:
    cards = {(sample.commit, sample.footing.hardware) for sample in placed}
    side_by_side = len(cards) > len({commit for commit, _ in cards})
    runs: dict[str, dict[str, list[CaseSample]]] = defaultdict(lambda: defaultdict(list))
    for sample in placed:
        runs[sample.footing.hardware if side_by_side else ""][sample.commit].append(sample)
    for _, by_commit in sorted(runs.items()):
        yield CaseLine(matrix, case, _filled([typical(each) for each in by_commit.values()]))


def _filled(samples: Sequence[CaseSample]) -> list[CaseSample]:
    """A case that died early has no PyTorch or compile cache to show, which is no break."""
    found = list(samples)
    for indexes in (range(len(found)), range(len(found))[::-1]):
        for known, at in pairwise(indexes):
            was, now = found[known].footing, found[at].footing
            if was != now and None in (now.torch, now.compile_cache):
                footing = now._replace(
                    torch=now.torch or was.torch,
                    compile_cache=now.compile_cache or was.compile_cache,
                )
                found[at] = replace(found[at], footing=footing)
    return found


def _difference(old: Footing, new: Footing) -> str:
    if old.hardware != new.hardware:
        return f"from {old.hardware} to {new.hardware}"
    names = {"torch": "PyTorch", "compile_cache": "compile cache"}
    return ", ".join(
        f"{names.get(key, key)} from {was or 'unset'} to {now or 'unset'}"
        for key, was, now in zip(Footing._fields, old, new, strict=True)
        if was != now
    )


def _integers(values: Values) -> list[int | None]:
    return [int(value) if value == value else None for value in values.tolist()]
