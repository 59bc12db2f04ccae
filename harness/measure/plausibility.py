"""Holds the figures that an engine reported against what is possible, and against its own account.

A figure that cannot be true becomes None. Where two disagree and either may be right, both stay.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.measure.engine_log import LoggedFigures, read_logged_figures
from harness.measure.headroom import KILLED
from harness.measure.ranks import Rank
from harness.metrics import METRICS, format_metric
from harness.results.model import RankResult
from harness.units import GiB, MiB, format_size

#: Rounding by the allocator and the driver, and small tensors made along the way.
_SLACK = 64 * MiB
#: The engines that the probe has hooks for.
_TITLES = {"vllm": "vLLM", "sglang": "SGLang"}
#: They also make input buffers, tables and workspaces in the phases that they report on.
_ENGINE_BUFFERS = 2 * GiB
#: The least share of its phase's growth that each figure should explain.
_SHARES = {"weights_bytes": 0.5, "kv_cache_bytes": 0.8}
_REPORTED = [name for name, metric in METRICS.items() if metric.reported_in]


@dataclass(frozen=True)
class _Reporter:
    """One engine in one process. What it reports is for all the GPUs that it uses."""

    ranks: list[Rank]
    results: list[RankResult]
    finished: bool

    @property
    def engine(self) -> str | None:
        """Its key in `_TITLES`."""
        name = str((self.ranks[0].trace.last("engine") or {}).get("name")).split()[0]
        return name if name in _TITLES else None

    @property
    def held(self) -> int:
        return sum(result.metrics.peak_device_bytes or 0 for result in self.results)

    def figure(self, name: str) -> int | None:
        return max(
            (value for r in self.results if (value := getattr(r.metrics, name)) is not None),
            default=None,
        )

    def settled(self, name: str) -> int | None:
        """The figure, if the memory that it names had to be there by the end, and was counted."""
        if any(result.metrics.peak_device_bytes is None for result in self.results):
            return None
        phase = METRICS[name].reported_in
        went_on = any(
            phase in rank.phases and result.phases[-1].phase != phase
            for rank, result in zip(self.ranks, self.results, strict=True)
        )
        died = any(rank.unknown == KILLED or rank.ooms for rank in self.ranks)
        return self.figure(name) if went_on or (self.finished and not died) else None

    def added(self, phase: str | None) -> tuple[int, int] | None:
        """What the phase added in tensors, and at most, counting memory outside PyTorch."""
        spans = [[i for i in rank.intervals if i.phase == phase] for rank in self.ranks]
        if not any(spans):
            return None
        tensors = sum(i.after.allocated - i.before.allocated for span in spans for i in span)
        # A phase may also free what an earlier one left, so take each stretch's growth alone.
        most = sum(
            max(i.peak_allocated - i.before.allocated, 0) + max(i.non_torch - i.before.non_torch, 0)
            for span in spans
            for i in span
        )
        return tensors, most


def check_figures(
    ranks: Sequence[Rank], results: Sequence[RankResult], logs: Path, finished: bool
) -> list[str]:
    """Sets the impossible figures in `results` to None, and returns a note for each doubt."""
    engines: dict[object, _Reporter] = {}
    for rank, result in zip(ranks, results, strict=True):
        reporter = engines.setdefault((rank.trace, rank.engine), _Reporter([], [], finished))
        reporter.ranks.append(rank)
        reporter.results.append(result)

    doubts: dict[str, list[int]] = defaultdict(list)
    launched: dict[tuple[str, str], list[_Reporter]] = defaultdict(list)
    for reporter in engines.values():
        for doubt in (*_drop_impossible(reporter), *_against_memory(reporter)):
            doubts[doubt].append(reporter.results[0].rank)
        if reporter.engine:
            launched[reporter.results[0].process, reporter.engine].append(reporter)
    notes = [
        f"Rank{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}: {doubt}"
        for doubt, numbers in doubts.items()
    ]
    for (process, engine), reporters in launched.items():
        measured = [result for reporter in reporters for result in reporter.results]
        logged = read_logged_figures(logs / f"{process}.log")
        for note in (
            _against_budget(measured),
            _against_graphs(measured, engine),
            _against_logged_weights(measured, logged, engine),
            _against_logged_tokens(measured, logged, engine),
        ):
            if note and note not in notes:
                notes.append(note)
    return notes


def _drop_impossible(reporter: _Reporter) -> Iterator[str]:
    capacity = sum(result.capacity_bytes for result in reporter.results)
    for name in _REPORTED:
        value, is_size = reporter.figure(name), METRICS[name].unit == "bytes"
        if value is None:
            continue
        if value < 0:
            reason = "is negative"
        elif is_size and value > capacity:
            reason = f"exceeds the card's {format_size(capacity)}"
        elif is_size and reporter.settled(name) and value > reporter.held + _SLACK:
            reason = f"exceeds the {format_size(reporter.held)} that the process held at its peak"
        else:
            continue
        for result in reporter.results:
            setattr(result.metrics, name, None)
        yield f"{name} is left out: the reported {format_metric(name, value)} {reason}."


def _against_memory(reporter: _Reporter) -> Iterator[str]:
    slack = _ENGINE_BUFFERS if reporter.engine else _SLACK
    for name, share in _SHARES.items():
        phase = METRICS[name].reported_in
        value, added = reporter.settled(name), reporter.added(phase)
        if value is None or added is None:
            continue
        if name == "kv_cache_bytes" and reporter.ranks[0].figures.get("kv_cache_mapped_bytes"):
            continue  # An extensible cache also grows while the engine warms up.
        tensors, most = added
        if value > most + _SLACK:
            growth = f"at most {format_size(most)}"
        elif value < min(tensors * share, tensors - slack):
            growth = format_size(tensors)
        else:
            continue
        yield f"{name} is reported as {format_size(value)}, but the {phase} phase added {growth}."

    # The activation peak is left out: it is measured before the cache exists.
    parts = {name: size for name in _SHARES if (size := reporter.settled(name))}
    if parts and (graphs := reporter.figure("graph_bytes")):
        parts["graph_bytes"] = graphs
    if (total := sum(parts.values())) > reporter.held + _SLACK:
        terms = " and ".join(f"{name} ({format_size(size)})" for name, size in parts.items())
        yield (
            f"{terms} add up to {format_size(total)}, but the process held at most "
            f"{format_size(reporter.held)}, so one of them is too high."
        )


def _against_budget(results: list[RankResult]) -> str | None:
    """All ranks take as many blocks as the tightest can, so one of them fills its budget."""
    pairs = []
    for result in results:
        size, own = result.metrics.kv_cache_bytes, result.engine_figures
        budget, blocks = own.get("vllm_kv_budget_bytes"), own.get("kv_blocks")
        if size and budget and blocks:
            if abs(size - budget) <= size // blocks + max(_SLACK, budget // 50):
                return None
            pairs.append((size, budget))
    return _disagreement("kv_cache_bytes", pairs, "vllm", "set aside")


def _against_graphs(results: list[RankResult], engine: str) -> str | None:
    """Engines take the fall in free memory, which PyTorch's cache and neighbours move."""
    pairs = []
    for result in results:
        size, own = result.metrics.graph_bytes, result.engine_figures.get(f"{engine}_graph_bytes")
        if size is not None and own and not result.neighbour_bytes:
            if abs(size - own) <= max(2 * _SLACK, own // 4):
                return None
            pairs.append((size, own))
    return _disagreement("graph_bytes", pairs, engine, "measured")


def _against_logged_weights(
    results: list[RankResult], logged: LoggedFigures, engine: str
) -> str | None:
    """Only some ranks log, so one rank that agrees with one line is enough."""
    sizes = [size for result in results if (size := result.metrics.weights_bytes) is not None]
    pairs = [(size, own) for size in sizes for own in logged.weights_bytes]
    if any(abs(size - own) <= _SLACK for size, own in pairs):
        return None
    return _disagreement("weights_bytes", pairs, engine, "logged")


def _against_logged_tokens(
    results: list[RankResult], logged: LoggedFigures, engine: str
) -> str | None:
    shortest = min((length for length, _ in logged.concurrency), default=None)
    pairs = []
    for result in results:
        if tokens := result.metrics.kv_tokens:
            # vLLM may leave out the unused end of each request's last block.
            block = tokens / (result.engine_figures.get("kv_blocks") or tokens)
            least = tokens * shortest / (shortest + block) if shortest else tokens
            if any(least - 1 <= own <= tokens + 1 for own in logged.kv_tokens):
                return None
            pairs += [(tokens, own) for own in logged.kv_tokens]
    note = _disagreement("kv_tokens", pairs, engine, "logged")
    if note and any(abs(pairs[0][0] / size - times) < 0.01 for size, times in logged.concurrency):
        note += (
            " Ours follows the maximum concurrency that vLLM logged. Before 0.20, its count of "
            "tokens does not allow for sliding windows or Mamba layers."
        )
    return note


def _disagreement(name: str, pairs: list[tuple[int, int]], engine: str, verb: str) -> str | None:
    if not pairs:
        return None
    ours, own = (format_metric(name, value) for value in pairs[0])
    return f"{name} is {ours}, but {_TITLES[engine]} {verb} {own}."
