"""How far a headroom and an emulated verdict can be trusted: see docs/explanation/accuracy.md."""

from harness.results.failure import Failure
from harness.results.model import CaseResult, RankResult
from harness.units import MiB, format_size

#: PyTorch's allocator is the real one. Only memory outside it is modelled, and so can be wrong.
_ERROR_FLOOR = 64 * MiB


def mark_headroom(result: CaseResult) -> None:
    """Carry the ranks' doubts over to their case, with a note for each reason."""
    unknown = [rank for rank in result.ranks if rank.metrics.min_headroom_bytes is None]
    least = result.metrics.min_headroom_bytes
    tightest = [rank for rank in result.ranks if rank.metrics.min_headroom_bytes == least]
    if unknown:
        result.metrics.min_headroom_bytes = None
        notes = [f"Headroom is not known: {rank.headroom_note}." for rank in unknown]
    elif result.status == "pass" and tightest and all(rank.headroom_bound for rank in tightest):
        result.headroom_bound = True
        notes = [f"Headroom is a lower bound: {rank.headroom_note}." for rank in tightest]
    else:
        return
    result.notes += dict.fromkeys(notes)


def mark_marginal(result: CaseResult, checked: bool, share: float) -> None:
    """Mark an emulated result whose verdict the emulator's error could turn round."""
    result.profile_checked = checked
    if not result.ranks:
        return
    if result.status == "pass":
        rank = min(result.ranks, key=lambda r: _headroom(r) - _error(r, share))
        distance = rank.metrics.min_headroom_bytes
    elif result.status == "oom" and result.failure:
        rank = next(
            (r for r in result.ranks if result.failure.is_on(r.rank, r.engine)), result.ranks[0]
        )
        distance = _shortfall(result.failure, rank)
    else:
        return
    error = result.emulator_error_bytes = _error(rank, share)
    if distance is not None and distance < error:
        result.marginal = True
        side = "to spare" if result.status == "pass" else "short"
        if result.status == "pass" and rank.headroom_bound:
            side = "or more to spare"
        result.notes.append(
            f"Marginal: {format_size(distance)} {side}, and the emulator may be off by "
            f"{format_size(error)}. Confirm it on a real GPU."
        )


def _headroom(rank: RankResult) -> int:
    return rank.metrics.min_headroom_bytes or 0


def _error(rank: RankResult, share: float) -> int:
    mapped_cache = rank.engine_figures.get("kv_cache_mapped_bytes") or 0
    modelled = max((rank.metrics.non_torch_bytes or 0) - mapped_cache, 0)
    return _ERROR_FLOOR + int(modelled * share)


def _shortfall(failure: Failure, rank: RankResult) -> int | None:
    """The least that was missing. None where the edge is far, or is not the card's."""
    if failure.kind in ("device_oom", "driver_oom"):
        if failure.phase in ("load", "profile"):
            return None  # The whole KV cache is yet to come.
        missing = (failure.requested_bytes or 0) - (failure.free_bytes or 0)
        return max(missing, 0) + _graphs_to_come(failure, rank)
    if failure.kind in ("kv_cache_too_small", "startup_free_memory") and failure.requested_bytes:
        return None if failure.free_bytes is None else failure.requested_bytes - failure.free_bytes
    return None


def _graphs_to_come(failure: Failure, rank: RankResult) -> int:
    """Sizes are captured largest first, so carry on down at the last step and the mean cost."""
    rows = [row for row in rank.graphs if row.phase == "capture" and row.size]
    if failure.phase != "capture" or len(rows) < 2:
        return 0
    previous, last = rows[-2].size or 0, rows[-1].size or 0
    remaining = last // (previous - last) if previous > last else 0
    return remaining * sum(row.driver_bytes for row in rows) // len(rows)
