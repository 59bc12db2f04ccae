"""Tells the emulator's own failures and wrong sizes from what real GPUs would have too."""

import re
import textwrap
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from harness.cluster.outcome import Outcome
from harness.diagnosis.blame import Blame
from harness.diagnosis.dataflow import Dataflow, Stack
from harness.emulator.reads import DeviceRead
from harness.emulator.stand_ins import STAND_INS
from harness.results.failure import Failure
from harness.units import MiB

#: Errors in the program's text or its surroundings, which no GPU brings about.
_PLAIN_BUG = re.compile(
    r"(Name|Attribute|Type|Import|ModuleNotFound|Syntax|Indentation|FileNotFound|Permission)Error\b"
)
_BUILD = re.compile(r"nvcc|ninja|building extension", re.I)
#: What the stand-ins for NVIDIA's programs say when they refuse.
_REFUSAL = re.compile(r"\b(nvcc|nvidia-smi): .*This is a limit of the emulator")
_LIBRARY_ERROR = re.compile(r"cu(da|fft|solver|sparse|rand|blas|dnn)|magma|nccl|nvshmem", re.I)
_IN_TORCH = re.compile(r"-packages/torch/")
_WRONG_SIZE = re.compile(r"size 0|0 elements|numel\(\) == 0|negative dimension|overflow|by zero")
#: Where pytest says that a test failed.
_FAILED_TEST = re.compile(r"^(\S.*\.py):(\d+): (\w+)$", re.M)
_LOG_END_BYTES = 256 << 10
#: A smaller value divides too many sizes by chance.
_LARGE_VALUE = 4096
#: PyTorch rounds a large request up to this.
_ROUNDING = 2 * MiB
#: A loop that has read this often without ending is taken to wait for ever.
_MANY_READS = 1024


@dataclass(frozen=True)
class _Raised:
    #: The type and the message.
    text: str
    stack: Stack


def mark_emulator_limit(
    failure: Failure, blame: Blame | None, outcome: Outcome, logs: Path, cwd: Path | None
) -> None:
    """Sets `emulator_limit` if the emulator is the likely cause. No memory then ran out."""
    if not outcome.machine.emulated:
        return
    if blame is None:
        reason = _endless_loop(outcome.reads)
    elif blame.is_memory:
        reason = _oversized_host_tensor(failure, outcome) or _invented_size(blame, outcome)
    else:
        errors, log = _exceptions(blame), _end_of(logs / f"{blame.name}.log")
        reason = (
            _refusal(errors, log, outcome)
            or _empty_kernel(errors, outcome)
            or _invented_value(errors, blame, outcome)
            or _failed_tests(log, cwd, outcome)
            or _unknown_call(failure, outcome)
        )
    if reason:
        failure.emulator_limit = f"Likely the emulator's own failure: {reason}."
        failure.kind, failure.holders, failure.lines = "not_memory", None, []
        failure.requested_bytes = failure.free_bytes = failure.capacity_bytes = None
        failure.advice = ["Run this case on real GPUs."]


def uncomputed_size_notes(reads: list[DeviceRead]) -> list[str]:
    """For a case that passed: the first lines at which a tensor got a size that means nothing."""
    flow = Dataflow()
    lines = {_own_frames(read)[-1]: read for read in reads if not _only_printed(read)}
    sizing = (read for read in lines.values() if flow.sizes_a_tensor(_own_frames(read)))
    if places := ", ".join(map(_place, islice(sizing, 3))):
        return [
            f"A tensor's size comes from values that no kernel computed, read at {places}. "
            "It is usually empty here, so real GPUs may need more."
        ]
    return []


def _endless_loop(reads: list[DeviceRead]) -> str | None:
    flow = Dataflow()
    waiting = (read for read in reads if read.count >= _MANY_READS and flow.ends_a_loop(read.stack))
    return next((f"a loop waits for {_describe(read)}" for read in waiting), None)


def _oversized_host_tensor(failure: Failure, outcome: Outcome) -> str | None:
    killed = failure.kind == "host_oom" and failure.evidence == "exit"
    if killed and "host-tensors" in outcome.stand_ins:
        return "it wrote to a host tensor that is larger than this machine's memory"
    return None


def _invented_size(blame: Blame, outcome: Outcome) -> str | None:
    """An OOM needs more proof than an error: its request must be a multiple of the value read."""
    requested, errors = blame.failure.requested_bytes, _exceptions(blame)
    if blame.failure.kind not in ("device_oom", "host_oom") or not errors:
        return None
    flow = Dataflow()
    for read in _own_reads(blame, outcome):
        for value in (value for value in read.values if value >= _LARGE_VALUE):
            fits = requested is None or (requested >= value and requested % value <= _ROUNDING)
            if fits and flow.reaches(read.stack, errors[0].stack):
                return f"the size that it asked for comes from {_describe(read)}"
    return None


def _refusal(errors: list[_Raised], log: str, outcome: Outcome) -> str | None:
    """A refusal that the workload got over does not explain a later error."""
    text = "\n".join(error.text for error in errors) or "\n".join(log.splitlines()[-20:])
    found = _REFUSAL.search(text)
    if (found and found[1] == "nvcc") or ("nvcc" in outcome.stand_ins and _BUILD.search(text)):
        return "it refused a build with nvcc. Set VRAM_EMULATOR_NVCC=real to allow that"
    if found or re.search(r"CalledProcessError: .*nvidia-smi.* status 2\b", text):
        return "its nvidia-smi lacks an option that the workload used"
    return None


def _empty_kernel(errors: list[_Raised], outcome: Outcome) -> str | None:
    """Compiled code that should have returned something."""
    if not errors or not errors[0].stack or "NoneType" not in errors[0].text:
        return None
    folders = Path(errors[0].stack[-1][0]).parts
    for row in STAND_INS:
        used = row.name in outcome.stand_ins and row.name.endswith(("-kernels", "-gemm"))
        if used and row.module.partition(".")[0] in folders:
            return f"an empty kernel of the stand-in {row.name} returned nothing"
    return None


def _invented_value(errors: list[_Raised], blame: Blame, outcome: Outcome) -> str | None:
    read = _read_behind(errors[0], _own_reads(blame, outcome), Dataflow()) if errors else None
    return f"the failing line depends on {_describe(read)}" if read else None


def _failed_tests(log: str, cwd: Path | None, outcome: Outcome) -> str | None:
    """pytest catches its tests' exceptions, so only its output has them."""
    flow, reads = Dataflow(), list(reversed(outcome.reads))
    causes = [
        _read_behind(_Raised(kind, [(str(Path(cwd or "", file)), int(line))]), reads, flow)
        for file, line, kind in _FAILED_TEST.findall(log)
    ]
    if causes and causes[0] and all(causes):
        return f"each failed test checks what the GPU holds, the first {_describe(causes[0])}"
    return None


def _unknown_call(failure: Failure, outcome: Outcome) -> str | None:
    """Most succeed and do nothing, so any error may follow. A library that cannot start says so."""
    loud = failure.evidence == "exit" or _LIBRARY_ERROR.search(failure.message)
    suspects = [call for call in outcome.unknown_calls if loud or "ExportTable" not in call]
    if not suspects or _PLAIN_BUG.match(failure.message):
        return None
    calls = textwrap.shorten(", ".join(suspects), 200, placeholder=" ...")
    return f"it came after a call that the emulator does not model ({calls})"


def _read_behind(error: _Raised, reads: list[DeviceRead], flow: Dataflow) -> DeviceRead | None:
    if _PLAIN_BUG.match(error.text):
        return None
    unseen = {file for file, _ in error.stack if not flow.has_source(file)}
    for read in {read.stack: read for read in reads}.values():
        if _only_printed(read):
            continue
        # A program that was given with -c has no source to follow.
        nearby = _WRONG_SIZE.search(error.text) and any(file in unseen for file, _ in read.stack)
        if nearby or flow.reaches(read.stack, error.stack):
            return read
    return None


def _own_reads(blame: Blame, outcome: Outcome) -> list[DeviceRead]:
    """The latest first."""
    return [read for read in reversed(outcome.reads) if blame.trace and read.pid == blame.trace.pid]


def _exceptions(blame: Blame) -> list[_Raised]:
    """The one that is blamed and its causes, root cause first."""
    return [
        _Raised(f"{each['type']}: {each['message']}", [frame[:2] for frame in each["frames"]])
        for each in blame.chain
    ]


def _only_printed(read: DeviceRead) -> bool:
    """As pytest does with the operands of a failed assertion."""
    return any(file.endswith("/torch/_tensor_str.py") for file, _ in read.stack)


def _own_frames(read: DeviceRead) -> Stack:
    return [frame for frame in read.stack if not _IN_TORCH.search(frame[0])] or read.stack


def _place(read: DeviceRead) -> str:
    file, line = _own_frames(read)[-1]
    return f"{Path(file).name}:{line}"


def _describe(read: DeviceRead) -> str:
    return f"a value that no kernel computed, read from the GPU at {_place(read)}"


def _end_of(log: Path) -> str:
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _LOG_END_BYTES, 0))
        return file.read().decode(errors="replace")
