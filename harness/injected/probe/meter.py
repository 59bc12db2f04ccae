"""Reads one GPU through PyTorch's counters and NVML. No call here needs a CUDA context."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from typing import Any

import torch
import vram_pynvml as nvml

from .unmapped import UnmappedSegments

_C: Any = torch._C  # Its stubs lack much of what it has.
# The same counters. CUDA's own call also lists every private pool, which with thousands of them is
# a hundred times slower, and the public memory_stats() is slower still.
_counters = getattr(_C, "_accelerator_getDeviceStats", None) or _C._cuda_memoryStats

_READ_ATTEMPTS = 5
_NO_CACHING = "PYTORCH_NO_CUDA_MEMORY_CACHING"
#: A pluggable allocator has no counters, and raises when asked.
_NO_STATS: dict[str, Any] = defaultdict(lambda: {"all": Counter()}, num_alloc_retries=0)


def allocator_kind() -> str:
    """`native`, `uncached`, `cudaMallocAsync` or `pluggable`."""
    backend: str = torch.cuda.get_allocator_backend()
    if backend != "native":
        return backend
    enabled = getattr(_C, "_cuda_cudaCachingAllocator_is_enabled", lambda: True)()
    return backend if enabled and os.environ.get(_NO_CACHING, "0") == "0" else "uncached"


def configured_fraction() -> float:
    """PyTorch's own getter may call CUDA, so read the setting as it does."""
    settings = os.environ.get("PYTORCH_CUDA_ALLOC_CONF") or os.environ.get("PYTORCH_ALLOC_CONF")
    found = re.search(r"per_process_memory_fraction\s*:\s*([\d.e-]+)", settings or "")
    return float(found[1]) if found else 1.0


def visible_meters() -> list[Meter]:
    nvml.nvmlInit()
    return [Meter(index) for index in range(_C._cuda_getDeviceCount())]


def pinned_peak() -> int | None:
    read = getattr(_C, "_cuda_hostMemoryStats", None)
    if read is None:
        return None
    stats = read()
    # Before 2.9, `reserved_bytes` was what the allocator held and `allocated_bytes` its live part.
    return max(stats.get(key, {}).get("peak", 0) for key in ("allocated_bytes", "reserved_bytes"))  # type: ignore[no-any-return]


def pinned_in_use() -> int | None:
    """Before 2.9 there was no `active_bytes`, and `allocated_bytes` had its meaning."""
    stats: dict[str, Any] = getattr(_C, "_cuda_hostMemoryStats", dict)()
    sizes = (stats[key]["current"] for key in ("active_bytes", "allocated_bytes") if key in stats)
    return min(sizes, default=None)


def _mig_instance(index: int) -> str | None:
    """CUDA may give the whole card's UUID for an instance, and NVML refuses to read that card."""
    entries = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return next((e for e in entries[index : index + 1] if e.startswith("MIG-")), None)


class Meter:
    def __init__(self, index: int) -> None:
        properties = torch.cuda.get_device_properties(index)
        self.index = index
        self.total: int = properties.total_memory
        # NVML numbers GPUs its own way and ignores CUDA_VISIBLE_DEVICES, so join on the UUID.
        self.uuid = _mig_instance(index) or f"GPU-{properties.uuid}"
        try:
            self._handle = nvml.nvmlDeviceGetHandleByUUID(self.uuid)
        except nvml.NVMLError_NotFound:
            self.uuid = f"MIG-{properties.uuid}"
            self._handle = nvml.nvmlDeviceGetHandleByUUID(self.uuid)
        self.free_before_context = self.free()
        #: The share of the card that PyTorch may reserve.
        self.fraction = configured_fraction()
        self._counted = torch.cuda.get_allocator_backend() != "pluggable"
        #: What the running totals had reached when the workload reset them.
        self._carried = (0, 0, 0, 0)
        self.unmapped = UnmappedSegments(index)

    def has_context(self) -> bool:
        return bool(_C._cuda_hasPrimaryContext(self.index))

    def read(self) -> dict[str, Any]:
        """`allocated` and `reserved` leave out what is unmapped. The peaks are PyTorch's own."""
        stats, unmapped = self._stats(), self.unmapped
        allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        allocations, frees, grown, retries = self._totals(stats)
        free, own = self.free(), self._own()
        process = own or self.free_before_context - free
        unmapped.update(process - reserved["current"], grown - reserved["current"])
        reading = {
            "allocated": max(allocated["current"] - unmapped.allocated, 0),
            "peak_allocated": allocated["peak"],
            "reserved": reserved["current"] - unmapped.reserved,
            "peak_reserved": reserved["peak"],
            "split": stats["inactive_split_bytes"]["all"]["current"],
            "allocations": allocations,
            "frees": frees,
            "grown": grown,
            "retries": retries,
            "free": free,
            "process": process,
        }
        if unmapped.reserved:
            reading["unmapped"] = unmapped.reserved
            reading["unmapped_allocated"] = min(unmapped.allocated, allocated["current"])
        if not own:
            reading["whole_device"] = True
        if self.fraction < 1:
            reading["limit"] = int(self.fraction * self.total)
        return reading

    def in_use(self) -> tuple[int, int]:
        """Live bytes and blocks, without the slack that a large block has by chance."""
        stats = self._stats()
        small, large = stats["allocated_bytes"], stats["requested_bytes"]
        size = small.get("small_pool", {}).get("current", 0)
        size += large.get("large_pool", {}).get("current", 0)
        # cudaMallocAsync has only the total.
        return size or small["all"]["current"], stats["allocation"]["all"]["current"]

    def allocations(self) -> int:
        return self._totals(self._stats())[0]

    def position(self) -> int:
        """Allocations and frees so far, which is a place in the allocator's history."""
        return sum(self._totals(self._stats())[:2])

    def carry_totals(self) -> None:
        """To be called just before PyTorch's running totals are reset."""
        self._carried = self._totals(self._stats())

    def _totals(self, stats: dict[str, Any]) -> tuple[int, int, int, int]:
        allocations, frees, grown, retries = self._carried
        return (
            allocations + stats["allocation"]["all"]["allocated"],
            frees + stats["allocation"]["all"]["freed"],
            grown + stats["reserved_bytes"]["all"]["allocated"],
            retries + stats["num_alloc_retries"],
        )

    def _stats(self) -> dict[str, Any]:
        return _counters(self.index) if self._counted else _NO_STATS

    def read_if_still(self) -> dict[str, Any] | None:
        """Another thread's cudaMalloc between the two sources would pass for non-torch."""
        for _ in range(_READ_ATTEMPTS):
            reading, stats = self.read(), self._stats()
            now = stats["reserved_bytes"]["all"]["current"], self._totals(stats)[2]
            if now == (reading["reserved"] + self.unmapped.reserved, reading["grown"]):
                return reading
        return None

    def glance(self) -> dict[str, Any] | None:
        """For a timed look, which may fall in the middle of going to sleep or waking."""
        if self.unmapped.suspected:
            process = self._own() or self.free_before_context - self.free()
            if self.unmapped.is_moving(process - self._stats()["reserved_bytes"]["all"]["current"]):
                return None
        return self.read_if_still()

    def free(self) -> int:
        return int(nvml.nvmlDeviceGetMemoryInfo(self._handle).free)

    def _own(self) -> int | None:
        """In a container NVML may list no process, the host's ids, or None or 0 for the bytes."""
        try:
            processes = nvml.nvmlDeviceGetComputeRunningProcesses(self._handle)
        except nvml.NVMLError:
            return None
        return next((p.usedGpuMemory for p in processes if p.pid == os.getpid()), None)
