"""Says what ran out in a failed launch: the rank, the graph, and who held the card."""

import re
from pathlib import Path
from typing import Any

from harness.cluster.outcome import Outcome
from harness.diagnosis.advice import advise
from harness.diagnosis.blame import Blame, fatal_memory_error, first_failure, locate
from harness.diagnosis.context import Context, squash
from harness.diagnosis.engines import ENGINES, MATRIX, SCRIPT, UNKNOWN, in_a_matrix
from harness.diagnosis.logs import read_context
from harness.matrix import Case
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
    launch: Launch,
    outcome: Outcome,
    traces: list[Trace],
    ranks: list[Rank],
    logs: Path,
    case: Case | None = None,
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
    failure.advice = advise(failure, _context(blame, traces, logs, case))
    return blame


def where_it_hung(ranks: list[Rank], seconds: float) -> Failure:
    """The failure for a timeout, with the rank and phase that stalled."""
    failure = Failure(kind="not_memory", evidence="exit", message=f"timed out after {seconds:g} s")
    if ranks:
        # Ranks that wait in a collective have got further than the one that they wait for.
        rank = min(ranks, key=lambda rank: (-rank.engine, len(rank.intervals)))
        last = rank.intervals[-1]
        failure.rank, failure.engine = rank.number, rank.engine
        failure.doubt = "The rank is the one that had got least far." if ranks[1:] else None
        locate(failure, {"phase": last.closing.get("phase", last.phase)})
    failure.advice = ["Each PyTorch process's stacks are at the end of its log."]
    return failure


def _context(blame: Blame, traces: list[Trace], logs: Path, case: Case | None) -> Context:
    """What the log shows, overruled by the case's parameters and by what the probe saw."""
    log = logs / f"{blame.name}.log"
    context = read_context(log) if log.exists() else Context(UNKNOWN)
    own = [trace for trace in traces if trace.name == blame.name]
    params: dict[str, Any] = {}
    if case is None or case.workload.kind != "command":
        engine = ENGINES.get(case.workload.kind) if case else None
        context.engine = in_a_matrix(engine) if engine else MATRIX
        if case:
            params = case.params | ({"cuda_graph_sizes": "eager"} if case.graph_sizes == [] else {})
    elif context.engine is UNKNOWN:
        named = (event["name"].split()[0] for trace in own for event in trace.all("engine"))
        context.engine = ENGINES.get(next(named, ""), SCRIPT)
    for trace in own:
        params |= (trace.last("arguments") or {}).get("params", {})
        allocator = squash((trace.last("cuda") or {}).get("allocator") or "")
        # That back end has no segments.
        context.expandable_segments |= bool(re.search("segments:true|mallocasync", allocator))
    context.share = params.get("gpu_memory_utilization", context.share)
    context.max_seqs = params.get("max_num_seqs", context.max_seqs)
    context.eager |= params.get("cuda_graph_sizes") in ("eager", [])
    context.fixed_cache |= bool(params.get("engine_args.kv_cache_memory_bytes"))
    return context


def _at(rank: Rank, time: float) -> Interval:
    return next((i for i in rank.intervals if i.end >= time), rank.intervals[-1])


def _describe_card(failure: Failure, rank: Rank, time: float) -> None:
    interval = _at(rank, time)
    failure.rank, failure.engine, failure.device = rank.number, rank.engine, rank.device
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
