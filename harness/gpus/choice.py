"""Real GPUs or emulated ones. A machine that should have GPUs never falls back quietly."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pynvml

from harness.emulator import BoxSpec
from harness.errors import MachineFault


@dataclass(frozen=True)
class GpuChoice:
    #: The box to emulate: always if `forced`, else where there is no driver. None forbids it.
    box: BoxSpec | None
    forced: bool = False
    #: Why there is no box, for the message.
    reason: str = "--real forbids emulation"

    @classmethod
    def of(cls, forced: BoxSpec | None, real: bool, fallback: BoxSpec) -> "GpuChoice":
        """What --emulate, --real and CI ask for, with `fallback` where there is no driver."""
        if forced:
            return cls(forced, forced=True)
        if real:
            return cls(None)
        if os.environ.get("CI", "").lower() not in ("", "0", "false"):
            # A container that was started without its GPUs must not turn a build green.
            return cls(None, reason=f"CI is set; pass --emulate {fallback} if that is intended")
        return cls(fallback)

    def decide(self) -> BoxSpec | None:
        """The box to emulate on this machine, or None for its own GPUs."""
        if self.forced or (real_nvml() is None and self.box):
            return self.box
        if real_nvml() is None:
            raise MachineFault(f"no NVIDIA driver is installed, and {self.reason}")
        return None


def real_nvml() -> Any | None:
    """pynvml, initialised; None where no driver is installed; a fault where it is broken."""
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError_LibraryNotFound as error:
        if Path("/dev/nvidiactl").exists():
            raise MachineFault(
                "this machine has NVIDIA devices but no libnvidia-ml.so.1. In a container, add "
                "`utility` to NVIDIA_DRIVER_CAPABILITIES."
            ) from error
        return None
    except pynvml.NVMLError as error:
        raise MachineFault(f"the NVIDIA driver is broken: {error}. Try nvidia-smi.") from error
    if not count:
        raise MachineFault("the NVIDIA driver is installed, but finds no GPU. Try nvidia-smi.")
    return pynvml
