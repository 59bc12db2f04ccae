"""Holds a run against a baseline. Totals gate; graph rows, phases and lines explain."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from harness.compare.baseline import Baseline, BoundaryFigures, CaseFigures, RankFigures
from harness.compare.growth import grown_graphs, growth
from harness.compare.rule import Move, align, moves
from harness.metrics import METRICS, format_metric
from harness.results.changes import CaseComparison, Change, Comparison, Growth, Verdict
from harness.results.model import CaseResult, Run
from harness.units import magnitude

#: An engine's parts come first. Headroom, KV tokens and the peaks only follow from them.
ORDER = sorted(METRICS, key=lambda m: (METRICS[m].gated != "always", METRICS[m].lower_is_worse))
#: A difference in these makes figures incomparable. The others may be the change under test.
_DECISIVE = ("emulated", "gpu", "driver", "compile_cache", "box")
_NOTED = ("torch", "engine", "allocator")
_UNRUN_BASELINE = "The emulator could not run the case for the baseline. Record a new one."

_Entry = TypeVar("_Entry", CaseFigures, BoundaryFigures)


def compare(base: Baseline, new: Run, force: bool = False, strict: bool = False) -> Comparison:
    """`force` compares across GPUs or drivers. With `strict`, a new case is inconclusive."""
    figures = Baseline.of(new)
    ran = [case for case in new.cases if case.environment]
    pairs = _pair(base.cases, figures.cases, lambda case: case.id)
    whole = {(c.group or base.run.name, c.id): c for c in base.run.cases} if base.run else {}
    cases = [
        _compare_case(old, now, result, whole.get((old.group, old.id)), force)
        for (old, now), result in zip(pairs, ran, strict=True)
        if old
    ]
    comparable = force or all(not _differences(o, n, _DECISIVE) for o, n in pairs if o)
    edges = _pair(base.boundaries, figures.boundaries, lambda entry: (entry.case, entry.param))
    boundaries = [_compare_boundary(old, now) for old, now in edges if old and comparable]
    matched = {id(old) for old, _ in pairs}
    return summarise(
        Comparison(
            verdict="same",
            strict=strict,
            cases=cases,
            boundaries=boundaries,
            new_cases=[now.id for old, now in pairs if old is None],
            missing_cases=[old.id for old in base.cases if id(old) not in matched],
        )
    )


def summarise(comparison: Comparison) -> Comparison:
    """Sets the whole comparison's verdict and reasons from those of its parts."""
    parts = comparison.cases + comparison.boundaries
    lacking = comparison.strict and comparison.new_cases
    verdicts = {part.verdict for part in parts} | ({"unknown"} if lacking or not parts else set())
    order: Sequence[Verdict] = ("regressed", "unknown", "improved", "same")
    comparison.verdict = next(verdict for verdict in order if verdict in verdicts)
    reasons = (part.notes[0] for part in parts if part.verdict == "unknown")
    comparison.reasons = list(dict.fromkeys(reasons)) if parts else ["No case is in both runs."]
    if lacking and parts:
        comparison.reasons.append("The baseline lacks some cases, and --strict allows none.")
    return comparison


def _pair(old: list[_Entry], new: list[_Entry], key: Any) -> list[tuple[_Entry | None, _Entry]]:
    """By matrix and id; by id alone if each side has one matrix, which may have been renamed."""
    single = len({entry.group for entry in old}) == len({entry.group for entry in new}) == 1
    known = {(None if single else entry.group, key(entry)): entry for entry in old}
    return [(known.get((None if single else entry.group, key(entry))), entry) for entry in new]


def _differences(old: CaseFigures, new: CaseFigures, keys: Iterable[str]) -> list[str]:
    found = []
    for key in keys:
        was, now = getattr(old.setting, key), getattr(new.setting, key)
        # A case that died early has no torch or compile cache to show.
        if was != now and (key == "allocator" or None not in (was, now)):
            if key == "emulated":
                return [
                    f"{'emulated' if was else 'real'} GPUs against {'emulated' if now else 'real'}"
                ]
            found.append(f"{key.replace('_', ' ')} {was or 'unset'} against {now or 'unset'}")
    return found


def _compare_case(
    old: CaseFigures,
    new: CaseFigures,
    result: CaseResult,
    old_result: CaseResult | None,
    force: bool,
) -> CaseComparison:
    found = CaseComparison(id=new.id, group=result.group, verdict="same")
    if decisive := _differences(old, new, _DECISIVE):
        found.notes.append(f"The runs differ: {'; '.join(decisive)}.")
        if not force:
            found.verdict = "unknown"
            return found

    known_limit = old.status == new.status == result.expected
    if (old.inconclusive or new.inconclusive) and not known_limit:
        found.verdict = "unknown"
        found.notes.insert(0, result.emulator_limit or _UNRUN_BASELINE)
        return found
    if old.status != new.status:
        message = f"status went from {old.status} to {new.status}"
        worse = new.status != "pass"
        found.changes.append(
            Change(what="status", base=old.status, new=new.status, worse=worse, message=message)
        )
    new = new.model_copy(update={"ranks": align(old.ranks, new.ranks)})
    earlier = {(rank.engine, rank.rank): rank for rank in old.ranks}
    ranks = [(earlier[r.engine, r.rank], r) for r in new.ranks if (r.engine, r.rank) in earlier]
    if old.status == new.status != "pass":
        found.status_only = True
    elif old.status == new.status and new.ranks and len(old.ranks) != len(new.ranks):
        found.changes.append(_rank_change(old, new))
    # Figures that were cut short are lower bounds, and nothing can be held against those.
    if old.status == "pass":
        found.changes += _metric_changes(old, new, result)
    gap = _gap(ranks) if old.status == new.status == "pass" else None

    if any(change.worse for change in found.changes):
        found.verdict = "regressed"
        found.growth = growth(old_result, result) if old_result else _graph_growth(ranks)
    elif gap:
        found.verdict = "unknown"
        found.notes.insert(0, gap)
    elif found.changes:
        found.verdict = "improved"
    if old.status == new.status == "pass":
        found.notes += _unjudged(ranks, result)
    if noted := _differences(old, new, _NOTED):
        found.notes.append(f"Also changed: {'; '.join(noted)}.")
    return found


def is_gated(metric: str, rank: RankFigures) -> bool:
    """Whether the figure for the rank's whole life is judged."""
    cached = rank.metrics.kv_cache_bytes is not None
    return METRICS[metric].gated in (("always",) if cached else ("always", "without_kv_cache"))


def _rank_change(old: CaseFigures, new: CaseFigures) -> Change:
    """One that is gone is no saving: its work was not done, or was not measured."""
    fewer, more = sorted((old.ranks, new.ranks), key=len)
    known = {(rank.engine, rank.rank) for rank in fewer}
    odd = [rank for rank in more if (rank.engine, rank.rank) not in known]
    names = ", ".join(_where(rank.engine, rank.rank) for rank in odd)
    fate = f"{'is' if len(odd) == 1 else 'are'} {'new' if more is new.ranks else 'gone'}"
    message = f"{names} {fate}: the baseline has {len(old.ranks)}, and this run {len(new.ranks)}"
    was, now = len(old.ranks), len(new.ranks)
    return Change(what="ranks", rank=odd[0].rank, base=was, new=now, worse=True, message=message)


def _where(engine: int, rank: int) -> str:
    return f"rank {rank}" + f" of engine {engine + 1}" * bool(engine)


def _metric_changes(old: CaseFigures, new: CaseFigures, result: CaseResult) -> Iterator[Change]:
    # The same card differs by about 0.1 GiB between hosts.
    card = abs(old.setting.gpu_bytes - new.setting.gpu_bytes)
    ranks = {(rank.engine, rank.rank): rank for rank in (*new.ranks, *old.ranks)}
    # What was cut short, or is gone, is never an improvement.
    whole = new.status == "pass" and len(new.ranks) >= len(old.ranks)
    for metric in ORDER:
        noise = max(old.noise.get(metric, 0), new.noise.get(metric, 0))
        slack = card * METRICS[metric].lower_is_worse
        for move in moves(metric, old.ranks, new.ranks, result.tolerances, noise, slack):
            gated = move.place.phase or is_gated(metric, ranks[move.place[:2]])
            if gated and (whole or move.harm > 0):
                yield change_of(metric, move, several=len(ranks) > 1)
                break


def change_of(metric: str, move: Move, several: bool) -> Change:
    """A move in words, which name its rank if there are `several`."""
    size, was, now = (format_metric(metric, n) for n in (abs(move.harm), move.before, move.after))
    message = (
        f"{metric} {'rose' if move.after > move.before else 'fell'} by {size}, from {was} to {now}"
    )
    engine, rank, phase = move.place
    return Change(
        what=metric,
        rank=rank,
        phase=phase,
        base=move.before,
        new=move.after,
        tolerance=move.tolerance,
        worse=move.harm > 0,
        message=message
        + f", on {_where(engine, rank)}" * several
        + f", during {phase}" * bool(phase),
    )


def _gap(ranks: list[tuple[RankFigures, RankFigures]]) -> str | None:
    """A gate that could not look does not pass."""
    if not ranks:
        return "No rank was measured in both runs."
    if any(rank.unmeasured for pair in ranks for rank in pair):
        return "PyTorch's memory could not be measured. The case's notes say why."
    lost = {
        metric
        for was, now in ranks
        for metric, value in was.metrics
        if METRICS[metric].unit != "count"
        and is_gated(metric, was)
        and value is not None
        and getattr(now.metrics, metric) is None
    }
    return f"No longer measured: {', '.join(sorted(lost))}." if lost else None


def _unjudged(ranks: list[tuple[RankFigures, RankFigures]], result: CaseResult) -> list[str]:
    """What changed, though no rule can call it worse."""
    notes = []
    for was, now in ranks:
        if was.phases and (added := [name for name in now.phases if name not in was.phases]):
            notes.append(f"The baseline has no figures to judge these by: {'; '.join(added)}.")
        if now.metrics.kv_tokens is None and moves(
            "kv_cache_bytes", [was], [now], result.tolerances
        ):
            notes.append("The KV cache changed size. To have that judged, report kv_tokens too.")
    return list(dict.fromkeys(notes))


def _graph_growth(ranks: list[tuple[RankFigures, RankFigures]]) -> Growth:
    found = (
        Growth(rank=now.rank, graphs=grown_graphs(was.graph_costs, now.graph_costs))
        for was, now in ranks
    )
    return max(found, key=lambda each: sum(row.bytes for row in each.graphs), default=Growth())


def _compare_boundary(old: BoundaryFigures, new: BoundaryFigures) -> CaseComparison:
    found = CaseComparison(id=new.case, verdict="same")
    if old.inconclusive or new.inconclusive:
        found.verdict = "unknown"
        found.notes.append(f"A failure that is likely the emulator's hides {new.param}'s boundary.")
        return found
    if not new.edges and not new.all_pass and not old.edges:
        return found
    was, now = _passing_range(old), _passing_range(new)
    if was is None or now is None:
        found.verdict = "regressed" if now is None and was else "improved"
    elif was != now:
        found.verdict = "regressed" if now[0] > was[0] or now[1] < was[1] else "improved"
    if found.verdict != "same":
        base, last = ([edge.last_pass for edge in side.edges] for side in (old, new))
        message = f"the last passing {new.param} went from {_words(old)} to {_words(new)}"
        worse = found.verdict == "regressed"
        found.changes = [Change(what=new.param, base=base, new=last, worse=worse, message=message)]
    return found


def _passing_range(figures: BoundaryFigures) -> tuple[float, float] | None:
    if not figures.edges and not figures.all_pass:
        return None
    edges = [(magnitude(edge.last_pass), magnitude(edge.first_fail)) for edge in figures.edges]
    lower = [passes for passes, fails in edges if passes > fails]
    upper = [passes for passes, fails in edges if passes < fails]
    return max(lower, default=float("-inf")), min(upper, default=float("inf"))


def _words(figures: BoundaryFigures) -> str:
    values = " and ".join(str(edge.last_pass) for edge in figures.edges)
    return values or ("beyond the range" if figures.all_pass else "none")
