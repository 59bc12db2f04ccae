"""Turns results into the readings that a search steers by."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from harness.matrix import Case
from harness.matrix.axis import GRAPH_CUT, Axis, capture_sizes
from harness.results.failure import Failure
from harness.results.model import CaseResult, RankResult
from harness.search.algorithms.aim import Extrapolation
from harness.search.algorithms.graphs import GraphAim
from harness.search.algorithms.reading import Reading

#: The gauges are each phase's headroom, and these two.
_CACHE = "kv_cache_too_small"
_STARTUP = "startup_free_memory"
_FROM_CAPTURE = ("capture", "warmup", "serve", "unknown")
_FROM_CACHE = ("kv_cache", *_FROM_CAPTURE)


def aim_for(case: Case, axis: Axis, capacity: int) -> GraphAim | Extrapolation:
    """Some parameters have a known price, so that one launch is enough to aim by."""
    slopes: dict[str, float] = {}
    if axis.param == GRAPH_CUT:
        cuts = [axis.value(index) for index in range(axis.count)]
        return GraphAim(capture_sizes(case), cuts, _FROM_CAPTURE)
    if axis.param == "cotenant":
        slopes = dict.fromkeys((_STARTUP, "load", "profile", *_FROM_CACHE), -1)
    elif axis.param == "gpu_memory_utilization":
        slopes = {_CACHE: capacity, **dict.fromkeys((_STARTUP, *_FROM_CACHE), -capacity)}
    elif axis.param == "engine_args.kv_cache_memory_bytes":
        slopes = {_CACHE: 1, **dict.fromkeys(_FROM_CACHE, -1)}
    return Extrapolation(axis.position, slopes)


class Signals:
    """Reads the results along one axis, where one may explain another."""

    def __init__(self, margin: int = 0, param: str | None = None) -> None:
        self._margin = margin
        self._param = param
        self._cache_needed = 0
        self._token_bytes = 0.0
        self._rows_per_size = 1

    def read(self, runs: Sequence[tuple[Case, CaseResult]]) -> list[Reading]:
        for case, result in runs:
            if result.failure and result.failure.kind == _CACHE:
                self._cache_needed = result.failure.requested_bytes or self._cache_needed
            elif result.status == "pass" and result.ranks and (sizes := _sizes(case)):
                self._rows_per_size = max(len(_tightest(result).graphs) // len(sizes), 1)
            self._token_bytes = _token_bytes(result) or self._token_bytes
        return [self._read(case, result) for case, result in runs]

    def _read(self, case: Case, result: CaseResult) -> Reading:
        captured = self._captured(case, result)
        if result.status == "oom" and (failure := result.failure):
            if failure.kind == _CACHE and (lacking := self._cache_shortfall(case, result)):
                return Reading("fail", _CACHE, {_CACHE: -lacking}, exact=True)
            gauge: str = failure.kind if failure.kind in (_CACHE, _STARTUP) else failure.phase
            short = max((failure.requested_bytes or 0) - (failure.free_bytes or 0), 0)
            spare = {gauge: -short - self._margin * (gauge == failure.phase)}
            # Without sizes, the cache's message says nothing about how far off it is.
            known = gauge == failure.phase or (failure.requested_bytes and failure.free_bytes)
            return Reading("fail", _cause(failure), spare if known else {}, captured=captured)
        if result.status != "pass":
            return Reading("broken")

        room: dict[str, float] = {}
        for row in (row for rank in result.ranks for row in rank.phases):
            if row.min_headroom_bytes is not None:
                left = row.min_headroom_bytes - self._margin
                room[row.phase] = min(room.get(row.phase, left), left)
        if not has_margin(result, self._margin):
            return Reading("fail", "margin", {g: left for g, left in room.items() if left < 0})
        if cache := result.metrics.kv_cache_bytes:
            room[_CACHE] = cache - self._needed(case, _token_bytes(result))
        if unrequested := list(_unrequested(result)):
            room[_STARTUP] = min(unrequested)
        used = result.metrics.peak_allocated_bytes
        return Reading("pass", None, room, used, captured, slopes=self._slopes(result))

    def _slopes(self, result: CaseResult) -> dict[str, float]:
        """The prices that one launch's KV cache shows."""
        if self._param == "max_model_len":
            return {_CACHE: -_token_bytes(result)}
        if self._param == "engine_args.num_gpu_blocks_override" and result.ranks:
            rank = _tightest(result)
            if blocks := rank.engine_figures.get("kv_blocks"):
                price = (rank.metrics.kv_cache_bytes or 0) / blocks
                return {_CACHE: price, **dict.fromkeys(_FROM_CACHE, -price)}
        return {}

    def _needed(self, case: Case, token_bytes: float) -> float:
        """The cache of one request, or 0 if no launch has told."""
        longest = case.params.get("max_model_len")
        return (isinstance(longest, int) and longest * token_bytes) or self._cache_needed

    def _cache_shortfall(self, case: Case, result: CaseResult) -> float:
        """0 if it is not known. vLLM's message has no sizes once its budget is below zero."""
        budgets = [rank.engine_figures.get("vllm_kv_budget_bytes") for rank in result.ranks]
        budget = min(filter(None, budgets), default=None)
        needed = self._needed(case, self._token_bytes)
        return max(needed - budget, 0) if needed and budget else 0

    def _captured(self, case: Case, result: CaseResult) -> dict[int, float]:
        if not result.ranks:
            return {}
        rows = _tightest(result).graphs
        if result.failure and result.failure.phase == "capture":
            rows = rows[:-1]  # The one that failed shows only a part of its cost.
        costs: dict[int, float] = {}
        for row in rows:
            if row.size and row.phase in ("capture", "unknown"):
                costs[row.size] = costs.get(row.size, 0) + row.pool_bytes + row.driver_bytes
        if any(row.size for row in rows):
            return costs

        # A plain script names no sizes. If its graphs get cheaper, it began with the largest.
        each, group = [row.pool_bytes + row.driver_bytes for row in rows], self._rows_per_size
        sums = [sum(each[at : at + group]) for at in range(0, len(each) - group + 1, group)]
        half = len(sums) // 2
        falling = not half or fmean(sums[:half]) > fmean(sums[half:])
        return dict(zip(sorted(_sizes(case), reverse=falling), sums, strict=False))


def has_margin(result: CaseResult, margin: int) -> bool:
    """Whether the result has at least this much headroom."""
    return not margin or (result.metrics.min_headroom_bytes or 0) >= margin


def _unrequested(result: CaseResult) -> Iterator[int]:
    """What each rank found free beyond vLLM's share of the card, without which it would refuse."""
    for figures in (rank.engine_figures for rank in result.ranks):
        free, share = figures.get("vllm_free_at_startup_bytes"), figures.get("vllm_requested_bytes")
        if free and share and free >= share:
            yield free - share


def _token_bytes(result: CaseResult) -> float:
    """What a token takes in the KV cache, or 0 if the launch did not get that far."""
    cache, tokens = result.metrics.kv_cache_bytes, result.metrics.kv_tokens
    return cache / tokens if cache and tokens else 0


def _sizes(case: Case) -> list[int]:
    sizes = capture_sizes(case)
    return [size for size in sizes if size <= case.params.get(GRAPH_CUT, sizes[-1])]


def _tightest(result: CaseResult) -> RankResult:
    failed = result.failure.rank if result.failure else None
    return min(result.ranks, key=lambda r: (r.rank != failed, r.metrics.min_headroom_bytes or 0))


def _cause(failure: Failure) -> str:
    """An engine fails in two opposite ways: it leaves too little for its cache, or too much."""
    if failure.kind in ("device_oom", "driver_oom", _STARTUP):
        return _CACHE if failure.phase == "profile" else "device"
    return failure.kind
