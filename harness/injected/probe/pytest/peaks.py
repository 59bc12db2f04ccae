"""The most that a test had allocated at once."""

from __future__ import annotations

from collections.abc import Container
from typing import TYPE_CHECKING, Any

from .. import stacks
from ..recorder import recorder

if TYPE_CHECKING:
    from ..tensors import Address

_COUNTED = ("alloc", "free_requested")


class Peak:
    """From the allocator's history, in which what earlier tests left may go without hiding it.

    Where that history is incomplete, it is the rise of PyTorch's peak counter.
    """

    def __init__(self) -> None:
        #: By device: each block's address, and its size or 0 for a free. None if incomplete.
        self._steps: dict[int, list[tuple[int, int]] | None] = {}
        self._rises: dict[int, int] = {}
        self._starts: dict[int, dict[str, Any]] = {}

    def resume(self) -> None:
        """The test's own code takes over, at its start or from a fixture."""
        self._starts = _readings()
        for device, reading in self._starts.items():
            if reading["peak_allocated"] > reading["allocated"]:
                import torch

                torch.cuda.reset_peak_memory_stats(device)
        recorder.peaks.clear()

    def pause(self, held: int) -> None:
        """`held` is what the test had kept when it resumed."""
        taken = None
        for device, reading in _readings().items():
            start = self._starts.get(device, {"allocated": 0, "allocations": 0, "frees": 0})
            count = sum(reading[name] - start[name] for name in ("allocations", "frees"))
            if not count:
                continue
            highest = max(recorder.peaks.get(device, 0), reading["peak_allocated"])
            rise = held + highest - start["allocated"] - start.get("unmapped_allocated", 0)
            self._rises[device] = max(self._rises.get(device, 0), rise)
            taken = taken or recorder.drain()
            entries = taken["device_traces"][device] if taken else []
            entries = [entry for entry in entries if entry["action"] in _COUNTED][-count:]
            steps = self._steps.setdefault(device, [])
            if steps is None or len(entries) < count:
                self._steps[device] = None
            else:
                steps += [
                    (e["addr"], stacks.size_of(e) * (e["action"] == "alloc")) for e in entries
                ]

    def highest(self, workspaces: dict[Address, int]) -> int:
        """On the GPU where it is largest, without the libraries' workspaces."""
        peaks = [0]
        for device, steps in self._steps.items():
            own = {start: size for (n, start), size in workspaces.items() if n == device}
            peaks.append(_replay(steps, own) if steps else self._rises[device] - sum(own.values()))
        return max(peaks)


def _replay(steps: list[tuple[int, int]], workspaces: Container[int]) -> int:
    # An address is a workspace from its last allocation on.
    last = {address: n for n, (address, _) in enumerate(steps) if address in workspaces}
    live: dict[int, int] = {}
    total = peak = 0
    for n, (address, size) in enumerate(steps):
        if last.get(address) != n:
            total += size - live.pop(address, 0)
            live[address] = size
            peak = max(peak, total)
    return peak


def _readings() -> dict[int, dict[str, Any]]:
    return {meter.index: meter.read() for meter in recorder.meters if meter.has_context()}
