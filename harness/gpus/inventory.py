"""One machine's GPUs, real or emulated, as NVML reports them."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psutil

from harness.errors import BadInput, MachineFault
from harness.units import GiB, format_size


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    #: What CUDA calls total: the card less the driver's reserve.
    total: int
    #: Its entry in CUDA_VISIBLE_DEVICES. An index where possible, since vLLM 0.9 refuses UUIDs.
    selector: str

    @property
    def is_mig(self) -> bool:
        return self.uuid.startswith("MIG-")

    @property
    def small_use(self) -> int:
        """The most that a desktop or the like may hold, on a GPU that still counts as free."""
        return min(GiB, self.total // 10)


@dataclass(frozen=True)
class Machine:
    host: str
    driver: str
    emulated: bool
    gpus: tuple[Gpu, ...]
    #: For an emulated box: whether its profile has been held against real figures.
    checked: bool = False
    error_share: float = 0.0

    @property
    def has_mig(self) -> bool:
        return any(gpu.is_mig for gpu in self.gpus)


class Inventory:
    """`nvml` is an initialised pynvml module; `visible` an outer CUDA_VISIBLE_DEVICES."""

    def __init__(self, nvml: Any, emulated: bool, visible: str | None) -> None:
        self._nvml = nvml
        self._handles: dict[str, Any] = {}
        with self._driver_errors():
            gpus = _visible(list(self._enumerate()), visible)
            driver = nvml.nvmlSystemGetDriverVersion()
        self.machine = Machine(socket.gethostname(), driver, emulated, tuple(gpus))

    def used(self, gpu: Gpu) -> int:
        """The bytes that all processes hold, without the driver's reserve."""
        with self._driver_errors():
            return gpu.total - int(self._nvml.nvmlDeviceGetMemoryInfo(self._handles[gpu.uuid]).free)

    def holders(self, gpu: Gpu) -> str:
        """Who is on a GPU, in words, as far as NVML will say."""
        try:
            processes = self._nvml.nvmlDeviceGetComputeRunningProcesses(self._handles[gpu.uuid])
        except self._nvml.NVMLError:
            processes = []
        return ", ".join(map(_describe, processes)) or "a process that NVML does not show"

    def _enumerate(self) -> Iterator[Gpu]:
        nvml = self._nvml
        cards = [nvml.nvmlDeviceGetHandleByIndex(i) for i in range(nvml.nvmlDeviceGetCount())]
        # NVML's own order need not be CUDA's. Workloads get CUDA_DEVICE_ORDER=PCI_BUS_ID.
        cards.sort(key=self._bus_address)
        partitions = [self._mig_slices(card) for card in cards]
        # CUDA does not count a partitioned card as one GPU, so beside one no index is safe.
        indexed = all(slices is None for slices in partitions)
        for index, (card, slices) in enumerate(zip(cards, partitions, strict=True)):
            for handle in [card] if slices is None else slices:
                yield self._gpu(handle, index if indexed else None)

    def _bus_address(self, card: Any) -> tuple[int, ...]:
        try:
            pci = self._nvml.nvmlDeviceGetPciInfo(card)
        except self._nvml.NVMLError_NotSupported:
            return ()
        return (pci.domain, pci.bus, pci.device)

    def _mig_slices(self, card: Any) -> list[Any] | None:
        """None for a whole card."""
        nvml = self._nvml
        try:
            if nvml.nvmlDeviceGetMigMode(card)[0] != nvml.NVML_DEVICE_MIG_ENABLE:
                return None
        except (nvml.NVMLError_NotSupported, nvml.NVMLError_FunctionNotFound):
            return None
        slices = []
        for index in range(nvml.nvmlDeviceGetMaxMigDeviceCount(card)):
            try:
                slices.append(nvml.nvmlDeviceGetMigDeviceHandleByIndex(card, index))
            except nvml.NVMLError_NotFound:
                continue
        return slices

    def _gpu(self, handle: Any, index: int | None) -> Gpu:
        nvml = self._nvml
        try:
            memory = nvml.nvmlDeviceGetMemoryInfo(handle, version=nvml.nvmlMemory_v2)
            total = memory.total - memory.reserved
        except (nvml.NVMLError_FunctionNotFound, nvml.NVMLError_NotSupported):
            total = nvml.nvmlDeviceGetMemoryInfo(handle).total
        uuid = nvml.nvmlDeviceGetUUID(handle)
        self._handles[uuid] = handle
        selector = uuid if index is None else str(index)
        return Gpu(uuid, nvml.nvmlDeviceGetName(handle), total, selector)

    @contextmanager
    def _driver_errors(self) -> Iterator[None]:
        try:
            yield
        except self._nvml.NVMLError as error:
            raise MachineFault(f"the NVIDIA driver failed a query: {error}") from error


def _visible(gpus: list[Gpu], visible: str | None) -> list[Gpu]:
    if not gpus:
        raise MachineFault("MIG is on, but no card has an instance. See `nvidia-smi mig --help`.")
    if visible is None:
        return gpus
    chosen: dict[Gpu, None] = {}
    for entry in (entry.strip() for entry in visible.split(",")):
        if entry in ("", "-1"):
            break  # CUDA stops at such an entry too.
        found = [gpu for gpu in gpus if gpu.selector == entry]
        found = found or [gpu for gpu in gpus if "-" in entry and gpu.uuid.startswith(entry)]
        if len(found) != 1:
            known = ", ".join(gpu.selector for gpu in gpus)
            raise BadInput(f"CUDA_VISIBLE_DEVICES names {entry!r}, but the GPUs are {known}")
        chosen[found[0]] = None
    if not chosen:
        raise MachineFault(f"CUDA_VISIBLE_DEVICES={visible!r} hides every GPU; unset it")
    return list(chosen)


def _describe(process: Any) -> str:
    try:
        name = f" ({psutil.Process(process.pid).name()})"
    except psutil.Error:
        name = ""  # In a container the id may be the host's.
    size = f" with {format_size(process.usedGpuMemory)}" if process.usedGpuMemory else ""
    return f"process {process.pid}{name}{size}"
