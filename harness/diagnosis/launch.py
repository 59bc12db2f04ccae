"""Says what ran out in a failed launch: the rank, the graph, and who held the card."""

from pathlib import Path

from harness.cluster.outcome import Outcome
from harness.diagnosis.advice import advise
from harness.diagnosis.blame import Blame, fatal_memory_error, first_failure, locate
from harness.measure.events import Trace
from harness.measure.graphs import alive_bytes
from harness.measure.intervals import Interval
from harness.measure.ranks import Rank
from harness.results.failure import Failure, Holders
from harness.units import GiB, format_size
from harness.workloads.launch import Launch

#: A context, a module or a graph never asks the driver for this much at once.
_PLENTY_FREE = GiB


def diagnose(
    launch: Launch, outcome: Outcome, traces: list[Trace], ranks: list[Rank], logs: Path
) -> Blame | None:
    """None for a timeout that no OOM led to."""
    if outcome.timed_out:
        # A parent may wait for ever on a child that ran out of memory.
        if (blame := fatal_memory_error(traces)) is None:
            return None
    else:
        blame = first_failure(outcome, traces, logs)
    failure = blame.failure
    suspects = [r for r in ranks if r.trace is blame.trace and r.intervals[0].start <= blame.time]
    suspects = suspects or [r for r in ranks if r.process.name == blame.name and r.ooms]

    ooms = [(oom, rank) for rank in suspects for oom in rank.ooms if oom["time"] <= blame.time]
    if failure.kind == "device_oom" and ooms:
        blame.oom, rank = max(ooms, key=lambda pair: pair[0]["time"])
        failure.requested_bytes = blame.oom["requested"]
        locate(failure, blame.oom["where"])
        _describe_card(failure, rank, blame.oom["time"])
    elif suspects:
        # Of one process's GPUs, the fullest.
        rank = min(suspects, key=lambda r: (-r.engine, _at(r, blame.time).after.free))
        _describe_card(failure, rank, blame.time)
    else:
        process = next(process for process in launch.processes if process.name == blame.name)
        own = [rank.number for rank in ranks if rank.process is process]
        if process.rank is not None:
            failure.rank = process.rank + process.instance * launch.gpus
        elif len(own) == 1 or launch.gpus == 1:
            failure.rank = own[0] if own else process.instance
    if failure.kind == "driver_oom" and blame.least_free is not None:
        _tell_pinned_from_device(failure, blame.least_free)
    failure.advice = advise(failure)
    return blame


def where_it_hung(ranks: list[Rank], seconds: float) -> Failure:
    """The failure for a timeout, with the rank and phase that stalled."""
    failure = Failure(kind="not_memory", evidence="exit", message=f"timed out after {seconds:g} s")
    if ranks:
        # Ranks that wait in a collective have got further than the one that they wait for.
        rank = min(ranks, key=lambda rank: (-rank.engine, len(rank.intervals)))
        last = rank.intervals[-1]
        failure.rank = rank.number
        failure.doubt = "The rank is the one that had got least far." if ranks[1:] else None
        locate(failure, {"phase": last.closing.get("phase", last.phase)})
    failure.advice = ["Each PyTorch process's stacks are at the end of its log."]
    return failure


def _at(rank: Rank, time: float) -> Interval:
    return next((i for i in rank.intervals if i.end >= time), rank.intervals[-1])


def _describe_card(failure: Failure, rank: Rank, time: float) -> None:
    interval = _at(rank, time)
    failure.rank, failure.device = rank.number, rank.device
    if failure.phase == "unknown":
        locate(failure, {"phase": interval.phase})
    if failure.kind in ("not_memory", "host_oom", "shm_exhausted"):
        return
    failure.capacity_bytes = rank.capacity
    failure.holders = _holders(rank, interval)
    if failure.kind in ("device_oom", "driver_oom"):
        failure.free_bytes = interval.after.free


def _tell_pinned_from_device(failure: Failure, least_free: int) -> None:
    """PyTorch words a refusal of pinned host memory just like one of device memory."""
    if "CUDA error: out of memory" not in failure.message:
        return
    if least_free < _PLENTY_FREE:
        failure.doubt = None
    else:
        failure.kind, failure.free_bytes = "pinned_host_oom", None
        failure.doubt = f"Inferred: every GPU had at least {format_size(least_free)} free."


def _holders(rank: Rank, interval: Interval) -> Holders:
    reading = interval.after
    pools, driver = alive_bytes(rank.graphs, rank.trace.all("graph_freed"), interval.end)
    cached = reading.reserved - reading.allocated
    cached_in_pools = min(cached, pools)
    tensors = max(reading.allocated - (pools - cached_in_pools), 0)
    non_torch = max(reading.non_torch - driver, 0)

    weights = tensors if interval.phase == "load" else rank.figures.get("weights_bytes")
    if weights is not None:
        weights = min(weights, tensors)
        tensors -= weights
    if (cache := rank.figures.get("kv_cache_bytes")) is not None:
        # An extensible cache is mapped through the driver, outside PyTorch's allocator.
        in_torch = min(cache, tensors)
        mapped = min(cache - in_torch, non_torch)
        tensors, non_torch, cache = tensors - in_torch, non_torch - mapped, in_torch + mapped
    neighbours = rank.neighbours(reading)
    non_torch += max(rank.capacity - reading.free - reading.process, 0) - neighbours
    return Holders(
        weights_bytes=weights,
        kv_cache_bytes=cache,
        graph_bytes=pools + driver,
        tensor_bytes=tensors,
        fragmentation_bytes=cached - cached_in_pools,
        non_torch_bytes=non_torch,
        neighbour_bytes=neighbours,
    )
