"""Tells a GPU that someone else is using from one that is fit to measure on."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.errors import MachineFault
from harness.gpus.inventory import Gpu, Inventory
from harness.units import MiB, format_size

_STEADY_BYTES = 32 * MiB
#: Two looks this far apart show whether a small use is steady.
_SETTLE_SECONDS = 0.5
#: The driver may need a moment to take back a dead process's memory.
_RELEASE_SECONDS = 5.0


@dataclass
class Inspection:
    """One case's successive looks at the GPUs that it has leased."""

    started: float = field(default_factory=time.monotonic)
    used: dict[Gpu, int] = field(default_factory=dict)


class OccupancyMonitor:
    """Patience is spent once per GPU, not once per case, so that a whole run's wait is bounded."""

    def __init__(self, inventory: Inventory, patience: float) -> None:
        self._inventory = inventory
        self._patience = patience
        self._since: dict[Gpu, float] = {}
        #: Occupied GPUs that a case has already failed on.
        self.reported: set[Gpu] = set()

    def dirty(self, gpus: Sequence[Gpu], inspection: Inspection) -> list[Gpu]:
        """A desktop's small steady use does not count. A job that is starting or dying is."""
        found = []
        for gpu in gpus:
            used, before = self._inventory.used(gpu), inspection.used.get(gpu, 0)
            inspection.used[gpu] = used
            if used > gpu.small_use or abs(used - before) >= _STEADY_BYTES:
                self._since.setdefault(gpu, time.monotonic())
                found.append(gpu)
            else:
                self._since.pop(gpu, None)
                self.reported.discard(gpu)
        return found

    def is_hopeless(self, gpu: Gpu, inspection: Inspection) -> bool:
        """Whether the wait for this occupied GPU is over."""
        now = time.monotonic()
        return (
            now - inspection.started > _SETTLE_SECONDS and now - self._since[gpu] > self._patience
        )

    def check_after_failure(self, gpus: Sequence[Gpu]) -> None:
        """Raises if a GPU broke, or someone else moved in, while a case that failed was on it."""
        deadline = time.monotonic() + _RELEASE_SECONDS
        for gpu in gpus:
            while (used := self._inventory.used(gpu)) > gpu.small_use:
                if time.monotonic() > deadline:
                    raise MachineFault(
                        f"the case failed after {format_size(used)} of GPU {gpu.selector} was "
                        f"taken by {self._inventory.holders(gpu)}"
                    )
                time.sleep(0.1)

    def report(self, gpu: Gpu, inspection: Inspection) -> str:
        """Say who holds the GPU, and remember that a case has failed on it."""
        self.reported.add(gpu)
        return (
            f"GPU {gpu.selector} still has {format_size(inspection.used[gpu])} in use after "
            f"{self._patience:g} s, held by {self._inventory.holders(gpu)}"
        )
