"""Holds the shapes in a case's figures against the one rule for "worse"."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.compare.comparison import change_of, is_gated
from harness.compare.rule import align, allowance, moves
from harness.metrics import METRICS, Metrics, format_metric
from harness.results.trend import SeriesShift
from harness.trend.samples import CaseSample, Column, table
from harness.trend.shapes import Swing, Values, shapes


@dataclass
class Judged:
    """What was found in one metric."""

    steps: list[SeriesShift] = field(default_factory=list)
    creep: list[SeriesShift] = field(default_factory=list)
    noise: int = 0
    #: What the noise raised the tolerance to, if it did.
    hides: int = 0


def judge_history(samples: Sequence[CaseSample]) -> dict[str, Judged]:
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


def _changes_rule(samples: Sequence[CaseSample], at: int) -> bool:
    return at == 0 or samples[at].tolerances != samples[at - 1].tolerances


def _judge_column(
    samples: Sequence[CaseSample], column: Column, values: Values, floor: int, into: Judged
) -> None:
    metric = column[0]
    sign = METRICS[metric].sign
    seen = shapes(sign * values, floor)
    into.noise = max(into.noise, round(seen.scatter))
    plain, raised = (
        allowance(samples[-1].tolerances, metric, Metrics(), n) for n in (0, into.noise)
    )
    if raised > max(plain, floor):
        into.hides = raised

    def counted(spans: Sequence[Swing]) -> Iterator[tuple[Swing, SeriesShift]]:
        for span in spans:
            old, new = samples[span.start], samples[span.end]
            figures = sign * span.before, sign * span.after
            if shift := _shift(old, new, column, figures, round(seen.scatter)):
                yield span, shift

    for _, spike in counted(seen.spikes):
        spike.spike = True
        into.steps.append(spike)
    steps = list(counted(seen.jumps))
    creep = list(counted([_standing(seen.ramp, seen.jumps)] if seen.ramp else []))
    for span, shift in creep:
        if any(span.start < jump.end <= span.end for jump in seen.jumps):
            # The figure never stood at the start plus the creep, so that is not said.
            was, now = (format_metric(metric, n) for n in (shift.before, shift.after))
            shift.message = shift.message.replace(f", from {was} to {now}", " apart from its steps")
    for span, shift in (*steps, *creep):
        later = (step for at, step in steps if at.end > span.end and shift.worse and not step.worse)
        back = (step for step in later if sign * (step.after - shift.before) <= shift.tolerance)
        shift.undone_by = next((step.commit for step in back), None)
    into.steps += (step for _, step in steps)
    into.creep += (shift for _, shift in creep)


def _standing(ramp: Swing, jumps: Sequence[Swing]) -> Swing:
    """A ramp is found with the jumps taken out. This one starts where the figure really stood."""
    jumped = sum(jump.after - jump.before for jump in jumps if jump.end <= ramp.start)
    return ramp._replace(before=ramp.before + jumped, after=ramp.after + jumped)


def _shift(
    old: CaseSample, new: CaseSample, column: Column, figures: tuple[float, float], scatter: int
) -> SeriesShift | None:
    """The change between two samples that had these figures, if the gate would count it."""
    metric, place = column
    only = place if old.bounds.keys() == new.bounds.keys() else None
    before = old.ranks(column, figures[0], only)
    after = align(before, new.ranks(column, figures[1], only))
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
        message=change_of(metric, move, several=len(new.bounds) > 1).message,
    )


def _largest(shifts: list[SeriesShift], key: Callable[[SeriesShift], object]) -> list[SeriesShift]:
    """One for each key. As in the gate, whole ranks come before phases."""
    chosen: dict[object, SeriesShift] = {}
    for shift in sorted(shifts, key=lambda s: (s.spike, bool(s.phase), -abs(s.delta))):
        chosen.setdefault(key(shift), shift)
    return list(chosen.values())
