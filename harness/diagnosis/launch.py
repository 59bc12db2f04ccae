"""Says what ran out in a failed launch: the rank, the graph, and who held the card."""

import re
from pathlib import Path
from typing import Any

from harness.cluster.outcome import Outcome
from harness.diagnosis.advice import advise
from harness.diagnosis.blame import Blame, fatal_memory_error, first_failure, locate
from harness.diagnosis.context import Context, squash
from harness.diagnosis.engines import ENGINES, MATRIX, SCRIPT, UNKNOWN, in_a_matrix
from harness.diagnosis.holders import CardAtFailure, interval_at
from harness.diagnosis.logs import read_context
from harness.matrix import Case
from harness.measure.events import Trace
from harness.measure.ranks import Rank
from harness.results.failure import Failure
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

    card = None
    ooms = [(oom, rank) for rank in suspects for oom in rank.ooms if oom["time"] <= blame.time]
    if failure.kind == "device_oom" and ooms:
        blame.oom, rank = max(ooms, key=lambda pair: pair[0]["time"])
        failure.requested_bytes = blame.oom["requested"]
        locate(failure, blame.oom["where"])
        card = CardAtFailure(rank, blame.oom["time"], ranks)
    elif suspects:
        # Of one process's GPUs, the fullest.
        rank = min(suspects, key=lambda r: (-r.engine, interval_at(r, blame.time).after.free))
        card = CardAtFailure(rank, blame.time, ranks)
    else:
        process = next(process for process in launch.processes if process.name == blame.name)
        own = [rank.number for rank in ranks if rank.process is process]
        if process.rank is not None:
            failure.rank = process.rank + process.instance * launch.gpus
        elif len(own) == 1 or launch.gpus == 1:
            failure.rank = own[0] if own else process.instance
    context = _context(blame, traces, logs, case)
    if card:
        _describe_card(failure, card)
        card.describe(context)
    if failure.kind == "driver_oom" and blame.least_free is not None:
        _tell_pinned_from_device(failure, blame.least_free)
    failure.advice = advise(failure, context)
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
    context.sleep_mode |= bool(params.get("sleep") or params.get("engine_args.enable_sleep_mode"))
    return context


def _describe_card(failure: Failure, card: CardAtFailure) -> None:
    rank, interval = card.rank, card.interval
    failure.rank, failure.engine, failure.device = rank.number, rank.engine, rank.device
    if failure.phase == "unknown":
        locate(failure, {"phase": card.phase})
    if card.phase == "sleep":
        failure.phase = "sleep"
    if failure.kind in ("not_memory", "host_oom", "shm_exhausted"):
        return
    failure.capacity_bytes = rank.capacity
    failure.holders = card.holders()
    failure.earlier_engine_bytes = sum(card.earlier.sizes) or None
    if failure.kind in ("device_oom", "driver_oom"):
        failure.free_bytes = interval.after.free
    if (failure.kind, failure.phase) == ("driver_oom", "wake"):
        failure.requested_bytes = failure.requested_bytes or card.to_take_back or None


def _tell_pinned_from_device(failure: Failure, least_free: int) -> None:
    """PyTorch words a refusal of pinned host memory just like one of device memory."""
    if "CUDA error: out of memory" not in failure.message:
        return
    if least_free < max(_PLENTY_FREE, failure.requested_bytes or 0):
        failure.doubt = None
    else:
        failure.kind, failure.free_bytes = "pinned_host_oom", None
        failure.doubt = f"Inferred: every GPU had at least {format_size(least_free)} free."
