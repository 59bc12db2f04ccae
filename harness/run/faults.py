"""Tells a fault of the machine from a failure of the workload."""

import re
from pathlib import Path

from harness.cluster.outcome import Outcome
from harness.errors import MachineFault
from harness.results.model import CaseResult

#: CUDA's and NVML's words for faults that no workload can cause.
_BROKEN = re.compile(
    r"uncorrectable (ECC|NVLink) error|system not yet initialized|busy or unavailable|GPU is lost"
    r"|fallen off the bus|Driver/library version mismatch|unsupported display driver"
    r"|driver is a stub library|Found no NVIDIA driver",
    re.IGNORECASE,
)
#: PyTorch's words, the runtime's, the errors' names, and the loader's for a call that is too new.
_OLD_DRIVER = re.compile(
    r"NVIDIA driver on your system is too old( \(found version \d+\))?"
    r"|CUDA driver version is insufficient for CUDA runtime version"
    r"|forward compatibility was attempted on non supported HW"
    r"|call is not supported in the installed CUDA driver"
    r"|PTX was compiled with an unsupported toolchain"
    r"|cudaError(InsufficientDriver|CallRequiresNewerDriver|UnsupportedPtxVersion)"
    r"|CUDA_ERROR_(CALL_REQUIRES_NEWER_DRIVER|UNSUPPORTED_PTX_VERSION|COMPAT_NOT_SUPPORTED\w*)"
    r"|undefined symbol: cu(?!File)[A-Z]\w+"
)
_LOG_START_BYTES = 1 << 20
_NUMA = (
    "The kernel manages this GPU's memory, and NVML counts the kernel's cache there as used. "
    "So headroom may read low, neighbours high, and an engine may size its KV cache smaller."
)


def check_machine(result: CaseResult, outcome: Outcome, logs: Path) -> None:
    """Raises if the machine is why the case failed, or why it never reached a GPU."""
    message = result.failure.message if result.status == "error" and result.failure else ""
    if _BROKEN.search(message):
        raise MachineFault(f"the GPU or its driver failed: {message}")
    words = _OLD_DRIVER.search(message)
    if not words and not result.ranks:
        words = _OLD_DRIVER.search(_warnings_at_start(logs))
    if words:
        raise MachineFault(
            f"driver {outcome.machine.driver} is too old for the workload's CUDA ({words[0]}). "
            "Upgrade the driver, or install wheels that were built for an older CUDA."
        )


def machine_notes(outcome: Outcome) -> list[str]:
    """What a reader of the case's figures should know about the machine."""
    return [*outcome.machine.left_out, *([_NUMA] if any(g.numa for g in outcome.gpus) else [])]


def _warnings_at_start(logs: Path) -> str:
    """`torch.cuda.is_available()` only warns. The program then fails elsewhere, or uses the CPU."""
    found = []
    for log in sorted(logs.glob("*.log")):
        with log.open("rb") as file:
            found += re.findall(rb"CUDA initialization: .*", file.read(_LOG_START_BYTES))
    return b"\n".join(found).decode(errors="replace")
