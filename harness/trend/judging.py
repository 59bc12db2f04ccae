"""Holds the shapes in a case's figures against the one rule for "worse"."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.compare.comparison import change_of, is_gated
from harness.compare.rule import align, allowance, moves
from harness.metrics import METRICS
from harness.results.trend import SeriesShift
from harness.trend.samples import Column, Sample, Values, table
from harness.trend.shapes import Span, shapes


@dataclass
class Judged:
    """What was found in one metric."""

    steps: list[SeriesShift] = field(default_factory=list)
    creep: list[SeriesShift] = field(default_factory=list)
    noise: int = 0


def judge_history(samples: Sequence[Sample]) -> dict[str, Judged]:
    """`samples` all passed on one footing, and are in order."""
    found: dict[str, Judged] = defaultdict(Judged)
    ends = [(sample, sample.ranks()) for sample in (samples[0], samples[-1])]
    gated = {m for m in METRICS for _, ranks in ends for rank in ranks if is_gated(m, rank)}
    # The rule is slow, so it sees only what passes the lowest tolerance that there has been.
    rules = [s.tolerances for n, s in enumerate(samples) if _changes_rule(samples, n)]
    bases = [rank.metrics for _, ranks in ends for rank in ranks]
    floors = {
        metric: min(allowance(rule, metric, base, 0) for rule in rules for base in bases)
        for metric in METRICS
    }
    for column, values in table(samples).items():
        metric, place = column
        rows = np.flatnonzero(~np.isnan(values))
        if (place.phase or metric in gated) and len(rows) and np.ptp(values[rows]) > floors[metric]:
            own = [samples[row] for row in rows.tolist()]
            _judge_column(own, column, values[rows], floors[metric], found[metric])
    for judged in found.values():
        judged.steps = _largest(judged.steps, lambda shift: (shift.commit, shift.worse))
        judged.creep = _largest(judged.creep, lambda shift: None)
    return found


def _changes_rule(samples: Sequence[Sample], at: int) -> bool:
    return at == 0 or samples[at].tolerances != samples[at - 1].tolerances


def _judge_column(
    samples: Sequence[Sample], column: Column, values: Values, floor: int, into: Judged
) -> None:
    sign = METRICS[column[0]].sign
    seen = shapes(sign * values, floor)
    into.noise = max(into.noise, round(seen.scatter))

    def counted(spans: Sequence[Span]) -> Iterator[SeriesShift]:
        for start, end, before, after in spans:
            figures = sign * before, sign * after
            if shift := _shift(samples[start], samples[end], column, figures, round(seen.scatter)):
                yield shift

    for spike in counted(seen.spikes):
        spike.spike = True
        into.steps.append(spike)
    steps = list(counted(seen.jumps))
    for number, step in enumerate(steps):
        later = steps[number + 1 :] if step.worse else []
        back = (each for each in later if sign * (each.after - step.before) <= step.tolerance)
        step.undone_by = next((each.commit for each in back if not each.worse), None)
    into.steps += steps
    if ramp := seen.ramp:
        # The ramp was found with the jumps taken out, and starts where the figure really stood.
        level = ramp.before + sum(j.after - j.before for j in seen.jumps if j.end <= ramp.start)
        into.creep += counted([ramp._replace(before=level, after=level + ramp.after - ramp.before)])


def _shift(
    old: Sample, new: Sample, column: Column, figures: tuple[float, float], scatter: int
) -> SeriesShift | None:
    """The change between two samples that had these figures, if the gate would count it."""
    metric, place = column
    before = old.ranks(column, figures[0])
    after = align(before, new.ranks(column, figures[1]))
    noise = max(scatter, old.noise.get(metric, 0), new.noise.get(metric, 0))
    slack = abs(old.gpu_bytes - new.gpu_bytes) * METRICS[metric].lower_is_worse
    was, now = ([r for r in side if (r.engine, r.rank) == place[:2]] for side in (before, after))
    if not was or not now or not (place.phase or is_gated(metric, was[0])):
        return None
    found = moves(metric, was, now, new.tolerances, noise, slack)
    move = next((each for each in found if each.place == place), None)
    if move is None:
        return None
    return SeriesShift(
        commit=new.commit,
        previous=old.commit,
        before=move.before,
        after=move.after,
        delta=move.after - move.before,
        worse=move.harm > 0,
        tolerance=move.tolerance,
        engine=place.engine,
        rank=place.rank,
        phase=place.phase,
        message=change_of(metric, move, several=len(after) > 1).message,
    )


def _largest(shifts: list[SeriesShift], key: Callable[[SeriesShift], object]) -> list[SeriesShift]:
    """One for each key. As in the gate, whole ranks come before phases."""
    chosen: dict[object, SeriesShift] = {}
    for shift in sorted(shifts, key=lambda s: (s.spike, bool(s.phase), -abs(s.delta))):
        chosen.setdefault(key(shift), shift)
    return list(chosen.values())
