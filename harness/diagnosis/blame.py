"""Finds the failure that came first, among those that it set off.

The probe's evidence outranks the logs, and the logs outrank the exit status.
"""

import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from harness.cluster.outcome import Exit, Outcome
from harness.diagnosis.logs import explain_file, explain_text
from harness.measure.events import Event, Trace
from harness.results.failure import Failure, Phase
from harness.units import format_size

#: What a rank says when another has gone.
_LOST_PEER = re.compile(
    r"Connection (closed|reset) by peer|remote process exit|Broken pipe|DistNetworkError", re.I
)
#: torchrun's report of the first worker that died of a signal.
_KILLED_WORKER = re.compile(rb"failed \(exitcode: (-\d+)\) local_rank: (\d+) \(pid: (\d+)\)")


@dataclass
class Blame:
    failure: Failure
    time: float
    #: The launched process under which it happened.
    name: str
    trace: Trace | None = None
    #: No exception ended the process; it only never allocated again.
    inferred: bool = False
    #: The allocator's refusal that caused it.
    oom: Event | None = None
    #: On the fullest GPU that the process could see.
    least_free: int | None = None
    #: The exception and its causes as the probe saw them, root cause first.
    chain: Sequence[Event] = ()

    @property
    def is_memory(self) -> bool:
        return self.failure.kind != "not_memory"

    @property
    def is_echo(self) -> bool:
        return not self.is_memory and bool(_LOST_PEER.search(self.failure.message))


def first_failure(outcome: Outcome, traces: list[Trace], logs: Path) -> Blame:
    blames = [
        _within(exit, [trace for trace in traces if trace.name == exit.name], outcome, logs)
        for exit in outcome.exits
        if exit.code != 0 and not exit.stopped
    ]
    # A process that we stopped may have failed first, and been slow to leave.
    stopped = {exit.name for exit in outcome.exits if exit.stopped}
    late = [blame for trace in traces if trace.name in stopped and (blame := last_words(trace))]
    sure = blames + [blame for blame in late if not blame.inferred]
    causes = [blame for blame in sure if not blame.is_echo]
    return min(causes or [b for b in late if not b.is_echo] or sure, key=lambda blame: blame.time)


def fatal_memory_error(traces: list[Trace]) -> Blame | None:
    """The first memory error that ended a process, if any did."""
    blames = filter(None, map(last_words, traces))
    fatal = [blame for blame in blames if blame.is_memory and not blame.inferred]
    return min(fatal, key=lambda blame: blame.time, default=None)


def locate(failure: Failure, where: Event) -> None:
    """Set the failure's phase and graph from the probe's record."""
    if where["phase"] in get_args(Phase):
        failure.phase = where["phase"]
    failure.graph_size = where.get("size") or failure.graph_size
    failure.graph_mode = where.get("mode") or failure.graph_mode


def _within(exit: Exit, traces: list[Trace], outcome: Outcome, logs: Path) -> Blame:
    """The cause of one launched process's failure, which may lie in a child."""
    blames = sorted(filter(None, map(last_words, traces)), key=lambda blame: blame.time)
    own = next((trace for trace in traces if trace.pid == exit.pid), None)
    if exit.code < 0 and not any(blame.trace is own and not blame.inferred for blame in blames):
        blames = []  # It crashed, whatever it had survived before.
    # A parent that never used the GPU only knows that its child died.
    witnesses = [b for b in blames if b.trace and b.trace.totals and not (b.inferred or b.is_echo)]
    if witnesses:
        return next((b for b in blames if _was_passed_on(b, witnesses[0])), witnesses[0])

    log = logs / f"{exit.name}.log"
    if log.exists() and (worker := _KILLED_WORKER.search(log.read_bytes())):
        exit = replace(exit, code=int(worker[1]), pid=int(worker[3]))
        own, blames = next((trace for trace in traces if trace.pid == exit.pid), None), []
    if memory := next((blame for blame in blames if blame.is_memory), None):
        return memory
    failure = explain_file(log) if log.exists() else Failure(kind="not_memory")
    if failure.kind == "host_oom" and exit.code == -signal.SIGKILL:
        failure = _from_exit(exit, outcome)  # A log can only guess at who sent the signal.
    elif failure.kind == "not_memory":
        if blames:
            return blames[0]
        if exit.code < 0 or not failure.message:
            failure = _from_exit(exit, outcome)
    leaving = own and own.events[-1].get("why", own.events[-1]["event"]) == "exit"
    return Blame(failure, own.events[-1]["time"] if own and leaving else exit.time, exit.name, own)


def _was_passed_on(caught: Blame, fatal: Blame) -> bool:
    """A worker hands a failed call's error to its caller, who raises it."""
    text = caught.failure.message.partition(": ")[2]
    repeated = bool(text) and text in fatal.failure.message
    earlier = caught.is_memory and caught.time < fatal.time
    return earlier and (repeated or caught.failure.phase == "wake")


def last_words(trace: Trace) -> Blame | None:
    """The exception that ended a process, or one after which it never allocated again."""
    errors = trace.all("error")
    ooms = [event for event in trace.all("sample") if event["why"] == "oom"]
    error = next((event for event in errors if event["fatal"]), None)
    if error is None and errors and _did_nothing_after(trace, errors[-1]):
        error = errors[-1]
    if error:
        failure, time = _from_exception(error), error["where"]["time"]
        if failure.kind == "device_oom":
            # Clean-up may have let the peers fail before the exception was seen.
            time = max((oom["time"] for oom in ooms if oom["time"] <= time), default=time)
        free = error["where"].get("least_free")
        inferred = not error["fatal"]
        return Blame(failure, time, trace.name, trace, inferred, None, free, error["chain"])
    if ooms and _did_nothing_after(trace, ooms[-1]):
        message = f"CUDA out of memory. Tried to allocate {format_size(ooms[-1]['requested'])}."
        failure = Failure(kind="device_oom", evidence="probe", message=message)
        return Blame(failure, ooms[-1]["time"], trace.name, trace, inferred=True)
    return None


def allocations_until(trace: Trace, time: float) -> int:
    """How many allocations had succeeded, on all of the process's GPUs."""
    counts: dict[str, int] = {}
    for look in trace.events:
        if look["time"] <= time:
            counts |= {uuid: gpu["allocations"] for uuid, gpu in look.get("gpus", {}).items()}
    return sum(counts.values())


def _did_nothing_after(trace: Trace, event: Event) -> bool:
    later = (sample for sample in trace.all("sample") if sample["time"] > event["time"])
    if any((sample["why"], sample["phase"]) == ("phase", "wake") for sample in later):
        return False  # Waking takes memory, though PyTorch counts no allocation.
    return allocations_until(trace, event["time"]) == allocations_until(trace, float("inf"))


def _from_exception(error: Event) -> Failure:
    failure = explain_text("\n".join(_traceback(exception) for exception in error["chain"]))
    failure.evidence, failure.line = "probe", None
    if failure.kind == "not_memory":
        last = error["chain"][-1]
        failure.message = " ".join(f"{last['type']}: {last['message']}".split())[:500]
    for exception in error["chain"]:
        failure.requested_bytes = exception.get("requested_bytes", failure.requested_bytes)
        failure.free_bytes = exception.get("free_bytes", failure.free_bytes)
    locate(failure, error["where"])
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
        message = f"process {exit.pid} was killed by {_signal_name(-exit.code)}"
    failure = Failure(kind="not_memory", evidence="exit", message=message)
    if exit.code in (-signal.SIGKILL, 128 + signal.SIGKILL) and outcome.host_oom_kills:
        failure.kind = "host_oom"
        failure.message += ", while the kernel's OOM killer was at work"
    return failure


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")
