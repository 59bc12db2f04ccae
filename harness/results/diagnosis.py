"""Finds the first failure of a launch, and says what ran out.

The probe's evidence outranks the logs, and the logs outrank the exit status.
"""

import signal
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from harness.cluster.outcome import Exit, Outcome
from harness.results.advice import advise
from harness.results.events import Event, Trace
from harness.results.failure import Failure, Holders, Phase
from harness.results.graphs import alive_bytes
from harness.results.intervals import Interval
from harness.results.logs import explain_file, explain_text
from harness.results.ranks import Rank
from harness.units import GiB, format_size
from harness.workloads.launch import Launch

#: A context, a module or a graph never asks the driver for this much at once.
_PLENTY_FREE = GiB


@dataclass
class Blame:
    failure: Failure
    time: float
    #: The launched process under which it happened.
    name: str
    trace: Trace | None = None
    #: The allocator's refusal that caused it.
    oom: Event | None = None


def diagnose(
    launch: Launch, outcome: Outcome, traces: list[Trace], ranks: list[Rank], logs: Path
) -> Blame:
    blame = _first_failure(outcome, traces, logs)
    failure = blame.failure
    suspects = [r for r in ranks if r.trace is blame.trace and r.intervals[0].start <= blame.time]
    suspects = suspects or [r for r in ranks if r.process.name == blame.name and r.ooms]

    ooms = [(oom, rank) for rank in suspects for oom in rank.ooms if oom["time"] <= blame.time]
    if failure.kind == "device_oom" and ooms:
        blame.oom, rank = max(ooms, key=lambda pair: pair[0]["time"])
        failure.requested_bytes = blame.oom["requested"]
        _locate(failure, blame.oom["where"])
        _describe_card(failure, rank, blame.oom["time"])
    elif suspects:
        rank = max(suspects, key=lambda rank: (rank.engine, -rank.number))
        _describe_card(failure, rank, blame.time)
    else:
        process = next(process for process in launch.processes if process.name == blame.name)
        own = [rank.number for rank in ranks if rank.process is process]
        if process.rank is not None:
            failure.rank = process.rank + process.instance * launch.gpus
        elif len(own) == 1 or launch.gpus == 1:
            failure.rank = own[0] if own else process.instance
    failure.advice = advise(failure)
    return blame


def where_it_hung(ranks: list[Rank], seconds: float) -> Failure:
    failure = Failure(kind="not_memory", evidence="exit", message=f"timed out after {seconds:g} s")
    if ranks:
        # Ranks that wait in a collective have got further than the one that they wait for.
        rank = min(ranks, key=lambda rank: (-rank.engine, len(rank.intervals)))
        closing = rank.intervals[-1].closing
        _locate(failure, {"phase": closing.get("phase", rank.intervals[-1].phase)})
    failure.advice = ["Each process's stacks are at the end of its log."]
    return failure


def _first_failure(outcome: Outcome, traces: list[Trace], logs: Path) -> Blame:
    blames = [
        _blame_within(exit, [trace for trace in traces if trace.name == exit.name], outcome, logs)
        for exit in outcome.exits
        if exit.code != 0 and not exit.stopped
    ]
    # A process that we stopped may have failed first, and been slow to leave.
    stopped = {exit.name for exit in outcome.exits if exit.stopped}
    blames += [blame for t in traces if t.name in stopped and (blame := _last_words(t))]
    return min(blames, key=lambda blame: blame.time)


def _blame_within(exit: Exit, traces: list[Trace], outcome: Outcome, logs: Path) -> Blame:
    """The cause of one launched process's failure, which may lie in a child."""
    own = next((trace for trace in traces if trace.pid == exit.pid), None)
    blames = sorted(filter(None, map(_last_words, traces)), key=lambda blame: blame.time)
    crashed = exit.code < 0 and not any(b.trace is own and b.oom is None for b in blames)
    if not crashed:
        if memory := next((b for b in blames if b.failure.kind != "not_memory"), None):
            return memory
        # A parent that never used the GPU only knows that its child died.
        if witness := next((b for b in blames if b.trace and b.trace.totals), None):
            return witness

    log = logs / f"{exit.name}.log"
    failure = explain_file(log) if log.exists() else Failure(kind="not_memory")
    if failure.kind == "not_memory":
        if blames and not crashed:
            return blames[0]
        if crashed or not failure.message:
            failure = _from_exit(exit, outcome)
    # Peers notice a closed socket before we notice the death, so take the last sign of life.
    time = own.events[-1]["time"] if own else exit.time
    return Blame(failure, min(time, exit.time) if own else exit.time, exit.name, own)


def _last_words(trace: Trace) -> Blame | None:
    """The exception that ended a process, or one after which it never allocated again."""
    errors = trace.all("error")
    error = next((event for event in errors if event["fatal"]), None)
    if error is None and errors and _did_nothing_after(trace, errors[-1]):
        error = errors[-1]
    if error:
        failure = _from_exception(error)
        return Blame(failure, error["where"]["time"], trace.name, trace)
    ooms = [event for event in trace.all("sample") if event["why"] == "oom"]
    if ooms and _did_nothing_after(trace, ooms[-1]):
        message = f"CUDA out of memory. Tried to allocate {format_size(ooms[-1]['requested'])}."
        failure = Failure(kind="device_oom", evidence="probe", message=message)
        return Blame(failure, ooms[-1]["time"], trace.name, trace, ooms[-1])
    return None


def _did_nothing_after(trace: Trace, event: Event) -> bool:
    def allocations(until: float) -> int:
        samples = [sample for sample in trace.all("sample") if sample["time"] <= until]
        return sum(gpu["allocations"] for gpu in samples[-1]["gpus"].values()) if samples else 0

    return allocations(event["time"]) == allocations(float("inf"))


def _from_exception(error: Event) -> Failure:
    failure = explain_text("\n".join(_traceback(exception) for exception in error["chain"]))
    failure.evidence, failure.line = "probe", None
    if failure.kind == "not_memory":
        last = error["chain"][-1]
        failure.message = " ".join(f"{last['type']}: {last['message']}".split())[:500]
    for exception in error["chain"]:
        failure.requested_bytes = exception.get("requested_bytes", failure.requested_bytes)
        failure.free_bytes = exception.get("free_bytes", failure.free_bytes)
    _locate(failure, error["where"])
    return failure


def _traceback(exception: Event) -> str:
    frames = "".join(
        f'  File "{file}", line {line}, in {function}\n    {source}\n'
        for file, line, function, source in exception["frames"]
    )
    return (
        f"Traceback (most recent call last):\n{frames}{exception['type']}: {exception['message']}\n"
    )


def _from_exit(exit: Exit, outcome: Outcome) -> Failure:
    if exit.code >= 0:
        message = exit.error or f"{exit.name} exited with code {exit.code}"
    else:
        message = f"{exit.name} was killed by {_signal_name(-exit.code)}"
    failure = Failure(kind="not_memory", evidence="exit", message=message)
    if exit.code in (-signal.SIGKILL, 128 + signal.SIGKILL) and outcome.host_oom_kills:
        failure.kind = "host_oom"
        failure.message += ", while the kernel's OOM killer was at work"
    return failure


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def _locate(failure: Failure, where: Event) -> None:
    if where["phase"] in get_args(Phase):
        failure.phase = where["phase"]
    failure.graph_size = where.get("size") or failure.graph_size
    failure.graph_mode = where.get("mode") or failure.graph_mode


def _describe_card(failure: Failure, rank: Rank, time: float) -> None:
    interval = next((i for i in rank.intervals if i.end >= time), rank.intervals[-1])
    failure.rank, failure.device = rank.number, rank.device
    if failure.phase == "unknown":
        _locate(failure, {"phase": interval.phase})
    if failure.kind in ("not_memory", "host_oom", "shm_exhausted"):
        return
    failure.capacity_bytes = rank.capacity
    failure.holders = _holders(rank, interval)
    if failure.kind in ("device_oom", "driver_oom"):
        failure.free_bytes = interval.after.free
    if failure.kind == "driver_oom" and "CUDA error: out of memory" in failure.message:
        # PyTorch words a refusal of pinned host memory just like one of device memory.
        if interval.after.free < _PLENTY_FREE:
            failure.doubt = None
        else:
            failure.kind, failure.free_bytes = "pinned_host_oom", None
            failure.doubt = f"Inferred: the GPU had {format_size(interval.after.free)} free."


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
    return Holders(
        weights_bytes=weights,
        kv_cache_bytes=cache,
        graph_bytes=pools + driver,
        tensor_bytes=tensors,
        fragmentation_bytes=cached - cached_in_pools,
        non_torch_bytes=non_torch,
        neighbour_bytes=max(rank.capacity - reading.free - reading.process, 0),
    )
