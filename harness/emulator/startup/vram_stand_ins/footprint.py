"""Records what a piece of work does to a GPU's memory, and does the same without the work.

Only work that leaves nothing behind but loaded kernels can be replayed.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any, NamedTuple

import torch

#: `Category` in native/box/box.h.
_ALLOCATIONS, _CONTEXT, _MODULES, _HANDLES, _GRAPHS, _COMMUNICATORS = range(6)


@functools.cache
def _driver() -> ctypes.CDLL:
    driver = ctypes.CDLL("libcuda.so.1")
    driver.emu_held.restype = ctypes.c_int64
    driver.emu_loaded_kernels.restype = ctypes.c_size_t
    return driver


class SinceMark(NamedTuple):
    """What has happened since a `Mark`."""

    #: How many allocations were made, their sum, and the most that they held at once.
    allocations: int
    requested: int
    peak: int
    #: What is still held in tensors, and by the driver for anything but kernels.
    tensors: int
    driver: int


class Footprint(NamedTuple):
    #: Each is a block's number and its size, or 0 where it is freed.
    steps: list[tuple[int, int]]
    #: Those of PyTorch's and other libraries' kernels that were loaded.
    kernels: list[int]
    #: What all loaded kernels took, the compiled ones included.
    code: int
    peak: int


class Mark:
    """The current GPU at one moment, from which later changes are counted."""

    def __init__(self) -> None:
        self._device = torch.cuda.current_device()
        self._stats = torch.cuda.memory_stats()
        self._kernels = self._loaded_kernels()
        self._code = self._held(_MODULES)
        self._others = self._others_now()

    @property
    def below_peak(self) -> int:
        """Inductor's autotuning copies tensors on the GPU only within this much."""
        return int(self._stats["allocated_bytes.all.peak"]) - int(
            self._stats["allocated_bytes.all.current"]
        )

    def growth(self) -> SinceMark:
        now = torch.cuda.memory_stats()
        names = ("allocation.all.allocated", "requested_bytes.all.allocated")
        names += ("requested_bytes.all.peak", "requested_bytes.all.current")  # type: ignore[assignment]
        count, requested, peak, tensors = (now[name] - self._stats[name] for name in names)
        return SinceMark(count, requested, peak, tensors, self._others_now() - self._others)

    def code(self) -> int:
        return self._held(_MODULES) - self._code

    def footprint(self) -> Footprint | None:
        """None if the work cannot be replayed. Reads the allocator's history, which must be on."""
        growth, now = self.growth(), torch.cuda.memory_stats()
        # The history does not show an emptied cache, or what the work did about a refusal.
        disturbed = ("reserved_bytes.all.freed", "num_alloc_retries", "num_ooms")
        if growth.tensors or growth.driver or any(now[n] != self._stats[n] for n in disturbed):
            return None
        steps = _last_steps(self._device, growth.allocations)
        kernels = sorted(self._loaded_kernels() - self._kernels)
        return None if steps is None else Footprint(steps, kernels, self.code(), growth.peak)

    def has_room_for(self, footprint: Footprint) -> bool:
        """By a wide margin, so that near the edge the real work decides how memory runs out."""
        return bool(torch.cuda.mem_get_info()[0] > 2 * (self.below_peak + footprint.peak))

    def replay(self, footprint: Footprint) -> None:
        for kernel in footprint.kernels:
            _driver().emu_load_kernel(ctypes.c_uint64(kernel))
        self.set_code(footprint.code)
        blocks = {}
        for number, size in footprint.steps:
            if size:
                blocks[number] = torch.UntypedStorage(size, device=self._device)
            else:
                del blocks[number]

    def set_code(self, size: int) -> None:
        """Has kernels take this much. Autotuning loads many that are never run again."""
        _driver().emu_charge(self._device, _MODULES, ctypes.c_int64(size - self.code()))

    def _held(self, category: int) -> int:
        return int(_driver().emu_held(self._device, category))

    def _others_now(self) -> int:
        others = (_ALLOCATIONS, _CONTEXT, _HANDLES, _GRAPHS, _COMMUNICATORS)
        return sum(map(self._held, others)) - torch.cuda.memory_reserved()

    def _loaded_kernels(self) -> set[int]:
        count = _driver().emu_loaded_kernels(self._device, None, ctypes.c_size_t(0))
        identities = (ctypes.c_uint64 * count)()
        _driver().emu_loaded_kernels(self._device, identities, ctypes.c_size_t(count))
        return set(identities)


def can_record() -> bool:
    enabled: Any = getattr(torch._C, "_cuda_isHistoryEnabled", bool)
    return torch.cuda.get_allocator_backend() == "native" and bool(enabled())


def _last_steps(device: int, allocations: int) -> list[tuple[int, int]] | None:
    """None unless the history has that many, all on this stream, and each with its own free."""
    entries: list[dict[str, Any]] = []
    for entry in reversed(torch.cuda.memory._snapshot()["device_traces"][device]):
        if not allocations:
            break
        if entry["action"] in ("alloc", "free_requested"):
            entries.append(entry)
            allocations -= entry["action"] == "alloc"

    stream = torch.cuda.current_stream().cuda_stream
    steps: list[tuple[int, int]] = []
    live: dict[int, int] = {}
    for entry in reversed(entries):
        if entry["stream"] != stream:
            return None
        if entry["action"] == "alloc":
            live[entry["addr"]] = len(steps)
            steps.append((len(steps), entry["size"]))
        elif entry["addr"] in live:
            steps.append((live.pop(entry["addr"]), 0))
        else:
            return None
    return None if allocations or live else steps
