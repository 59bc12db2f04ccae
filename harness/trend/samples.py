"""One case of one run, as a row of the figures that the gate judges."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np

from harness.compare.baseline import PHASE_METRICS, RankFigures, phase_figures
from harness.compare.rule import Place
from harness.metrics import METRICS, Metrics
from harness.results.model import Invocation, Limits, RankResult, Tolerance
from harness.search.revisions.runner import REV
from harness.status import Status
from harness.trend.shapes import Values
from harness.trend.stored import StoredCase, StoredRank, StoredRun, stored_commit

#: NaN is a figure that was not measured.
Column = tuple[str, Place]
_NON_TORCH = list(METRICS).index("non_torch_bytes")
_ZEROED = [place for place, metric in enumerate(METRICS.values()) if metric.absent_is_zero]


class Footing(NamedTuple):
    """What must be the same for two commits to be compared."""

    emulated: bool
    gpu: str
    driver: str
    box: str | None
    torch: str | None
    compile_cache: str | None

    @property
    def hardware(self) -> str:
        return f"{'emulated' if self.emulated else 'real'} {self.gpu}"


class RunOrigin(NamedTuple):
    """The run that a sample is from."""

    file: Path
    started: float
    box: str
    invocation: Invocation | None

    @classmethod
    def of(cls, run: StoredRun, file: Path) -> "RunOrigin":
        return cls(file, run.started.timestamp(), run.box, run.invocation)


@dataclass(frozen=True, slots=True)
class CaseSample:
    commit: str
    origin: RunOrigin
    params: dict[str, Any]
    status: Status
    expected: Status
    #: It failed, likely by the emulator's fault, and so says nothing about the commit.
    inconclusive: bool
    dirty: bool
    footing: Footing
    gpu_bytes: int
    #: The case's metrics as reports show them, in the order of `METRICS`.
    shown: Values
    columns: tuple[Column, ...]
    values: Values
    #: By engine and rank, whether the headroom is only a bound.
    bounds: dict[tuple[int, int], bool]
    noise: dict[str, int]
    tolerances: dict[str, Tolerance]
    budgets: dict[str, Limits]

    def ranks(
        self, column: Column | None = None, value: float = 0, only: Place | None = None
    ) -> list[RankFigures]:
        """The figures as the rule takes them, with `value` in place of the column's.

        `only` leaves out the other ranks and phases, which are most of the cost.
        """
        wanted = only and {only, only._replace(phase=None)}
        found: dict[Place, dict[str, int]] = defaultdict(dict)
        for each, own in zip(self.columns, self.values.tolist(), strict=True):
            if own == own and (not wanted or each[1] in wanted):  # NaN is not equal to itself.
                found[each[1]][each[0]] = round(value if each == column else own)
        return [
            RankFigures(
                engine=engine,
                rank=rank,
                headroom_bound=bound,
                metrics=Metrics(**found.get(Place(engine, rank), {})),
                phases={
                    place.phase: Metrics(**figures)
                    for place, figures in found.items()
                    if place.phase and place[:2] == (engine, rank)
                },
            )
            for (engine, rank), bound in self.bounds.items()
            if not wanted or Place(engine, rank) in wanted
        ]


def samples_of(run: StoredRun, file: Path) -> Iterator[tuple[tuple[str, str], CaseSample]]:
    """Each case that ran at a known commit, under its matrix and its id."""
    origin, kept_under = RunOrigin.of(run, file), stored_commit(file)
    for case in run.cases:
        where = case.environment
        if case.status == "skipped" or where is None:
            continue
        name, commit = case.id, kept_under or where.commit
        if REV in case.params and not kept_under:
            name = re.sub(rf"(^|,){REV}=[^,]*", "", name).lstrip(",") or "default"
        if commit:
            sample = CaseSample(
                commit,
                origin,
                case.params,
                case.status,
                case.expected,
                bool(case.failure and case.failure.emulator_limit),
                where.dirty,
                Footing(*(getattr(where, key) for key in Footing._fields)),
                where.gpu_bytes,
                np.array(_row(case.metrics), float),
                *_figures(case),
                case.noise,
                case.tolerances,
                case.budgets,
            )
            yield (case.group or run.name, name), sample


def _row(metrics: Any) -> tuple[int | None, ...]:
    return msgspec.structs.astuple(metrics)


def _figures(case: StoredCase) -> tuple[tuple[Column, ...], Values, dict[tuple[int, int], bool]]:
    ranks = case.ranks or [StoredRank(0, case.metrics, headroom_bound=case.headroom_bound)]
    shape, values = [], []
    for rank in ranks:
        row, phases = list(_row(rank.metrics)), phase_figures(cast(RankResult, rank))
        for place in _ZEROED:
            row[place] = row[place] or 0
        if (non_torch := row[_NON_TORCH]) is not None:
            row[_NON_TORCH] = non_torch - (rank.engine_figures.get("kv_cache_mapped_bytes") or 0)
        shape.append((rank.engine, rank.rank, tuple(phases)))
        values += row
        for figures in phases.values():
            values += figures
    bounds = {(rank.engine, rank.rank): rank.headroom_bound for rank in ranks}
    return _columns(tuple(shape)), np.array(values, float), bounds


@functools.lru_cache(maxsize=4096)
def _columns(shape: tuple[tuple[int, int, tuple[str, ...]], ...]) -> tuple[Column, ...]:
    """Samples of one shape share one tuple."""
    return tuple(
        (metric, Place(engine, rank, phase))
        for engine, rank, phases in shape
        for phase in (None, *phases)
        for metric in (PHASE_METRICS if phase else METRICS)
    )


def table(samples: Sequence[CaseSample]) -> dict[Column, Values]:
    """Each figure over the samples."""
    rows: dict[int, list[int]] = defaultdict(list)
    for row, sample in enumerate(samples):
        rows[id(sample.columns)].append(row)
    found: dict[Column, Values] = defaultdict(lambda: np.full(len(samples), np.nan))
    for alike in rows.values():
        block, at = np.array([samples[row].values for row in alike]), np.array(alike)
        for column, values in zip(samples[alike[0]].columns, block.T, strict=True):
            found[column][at] = values
    return dict(found)


def typical(runs: Sequence[CaseSample]) -> CaseSample:
    """Of the runs of one commit, the one nearest their median. Their spread is its noise.

    A clean tree comes before a dirty one, a pass before a failure, the workload's failure before
    the emulator's, and then the latest machine.
    """
    if len(runs) == 1:
        return runs[0]
    runs = sorted(
        runs, key=lambda s: (s.dirty, s.status != "pass", s.inconclusive, -s.origin.started)
    )
    best = runs[0]
    alike = [
        each
        for each in runs
        if (each.status, each.footing, each.columns) == (best.status, best.footing, best.columns)
        and not each.dirty
    ]
    if len(alike) < 2:
        return best
    block = np.nan_to_num(np.array([each.values for each in alike]))
    chosen = alike[int(np.abs(block - np.median(block, axis=0)).sum(axis=1).argmin())]
    noise = dict(chosen.noise)
    for (metric, _), spread in zip(best.columns, np.ptp(block, axis=0), strict=True):
        noise[metric] = max(noise.get(metric, 0), int(spread))
    return replace(chosen, noise=noise)
