"""One machine's GPUs, real or emulated, as NVML reports them."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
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
    #: Its number among the GPUs that CUDA can open. None beside a partitioned card.
    index: int | None = None
    #: The kernel manages its memory, as on GH200, and NVML counts the kernel's cache as used.
    numa: bool = False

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
    #: A sentence for each GPU that cannot be used.
    left_out: tuple[str, ...] = ()
    #: For an emulated box: its profile's name.
    profile: str | None = None

    @property
    def has_mig(self) -> bool:
        return any(gpu.is_mig for gpu in self.gpus)


class Inventory:
    """`nvml` is an initialised pynvml module; `visible` an outer CUDA_VISIBLE_DEVICES."""

    def __init__(self, nvml: Any, emulated: bool, visible: str | None) -> None:
        self._nvml = nvml
        self._handles: dict[str, Any] = {}
        #: By NVML's index, which nvidia-smi shows too. None for a card that cannot be used.
        self._cards: dict[int, Gpu | None] = {}
        self._left_out: list[str] = []
        self._lock = threading.Lock()
        with self._driver_errors():
            gpus = self._visible(self._enumerate(), visible)
            driver = nvml.nvmlSystemGetDriverVersion()
        self.machine = Machine(
            socket.gethostname(), driver, emulated, tuple(gpus), left_out=tuple(self._left_out)
        )

    def used(self, gpu: Gpu) -> int:
        """The bytes that all processes hold, without the driver's reserve."""
        with self._driver_errors():
            if gpu.numa:
                return sum(process.usedGpuMemory or 0 for process in self._processes(gpu))
            return gpu.total - int(self._nvml.nvmlDeviceGetMemoryInfo(self._handles[gpu.uuid]).free)

    def holders(self, gpu: Gpu) -> str:
        """Who is on a GPU, in words, as far as NVML will say."""
        described = ", ".join(map(_describe, self._processes(gpu)))
        return described or "a process that NVML does not show"

    def drop_lost(self) -> None:
        """Take the GPUs that have stopped answering out of `machine`."""
        with self._lock:
            machine, lost = self.machine, {}
            for uuid, handle in list(self._handles.items()):
                try:
                    self._nvml.nvmlDeviceGetMemoryInfo(handle)
                except self._nvml.NVMLError as error:
                    # Even one that is not ours moves the indices of the rest.
                    lost[uuid] = f"{uuid} is left out: {error}. See nvidia-smi."
            if lost:
                left = (replace(g, selector=g.uuid) for g in machine.gpus if g.uuid not in lost)
                left_out = tuple(dict.fromkeys([*machine.left_out, *lost.values()]))
                self.machine = replace(machine, gpus=tuple(left), left_out=left_out)

    def _processes(self, gpu: Gpu) -> list[Any]:
        try:
            return list(self._nvml.nvmlDeviceGetComputeRunningProcesses(self._handles[gpu.uuid]))
        except self._nvml.NVMLError:
            return []

    def _enumerate(self) -> list[Gpu]:
        nvml = self._nvml
        cards = []
        for number in range(nvml.nvmlDeviceGetCount()):
            self._cards[number] = None
            with self._leaving_out(number):
                card = nvml.nvmlDeviceGetHandleByIndex(number)
                cards.append((self._bus_address(card), number, card, self._mig_slices(card)))
        # CUDA does not count a partitioned card as one GPU, so beside one no index is safe.
        indexed = all(slices is None for *_, slices in cards)
        found = []
        # NVML's own order need not be CUDA's. Workloads get CUDA_DEVICE_ORDER=PCI_BUS_ID.
        for index, (_, number, card, slices) in enumerate(sorted(cards)):
            with self._leaving_out(number):
                for handle in [card] if slices is None else slices:
                    found.append(self._gpu(handle, index if indexed else None))
                    self._cards[number] = found[-1] if slices is None else None
        return found

    @contextmanager
    def _leaving_out(self, number: int) -> Iterator[None]:
        try:
            yield
        except self._nvml.NVMLError as error:
            self._left_out.append(f"GPU {number} is left out: {error}. See nvidia-smi.")
        except MachineFault as fault:
            self._left_out.append(f"GPU {number} is left out: {fault}.")

    def _visible(self, gpus: list[Gpu], visible: str | None) -> list[Gpu]:
        if not gpus and not self._left_out:
            raise MachineFault(
                "MIG is on, but no card has an instance. See `nvidia-smi mig --help`."
            )
        chosen = gpus if visible is None or not gpus else self._named(gpus, visible)
        if not chosen and self._left_out:
            raise MachineFault(f"no GPU can be used. {' '.join(self._left_out)}")
        if not chosen:
            raise MachineFault(f"CUDA_VISIBLE_DEVICES={visible!r} hides every GPU; unset it")
        # Past a card that it cannot open, CUDA's indices are not NVML's, and may shift again.
        return [replace(gpu, selector=gpu.uuid) for gpu in chosen] if self._left_out else chosen

    def _named(self, gpus: list[Gpu], visible: str) -> list[Gpu]:
        # CUDA stops at such an entry too.
        entries = list(takewhile(lambda e: e not in ("", "-1"), map(str.strip, visible.split(","))))
        by_index: dict[str, Gpu | None] = {gpu.selector: gpu for gpu in gpus}
        if self._left_out and any(entry.isdigit() and entry not in by_index for entry in entries):
            # CUDA has no such index, so the list was written from nvidia-smi's.
            by_index = {str(number): gpu for number, gpu in self._cards.items()}
        chosen = []
        for entry in entries:
            found = [gpu for gpu in gpus if "-" in entry and gpu.uuid.startswith(entry)]
            if entry in by_index or len(found) == 1:
                chosen.append(found[0] if found else by_index[entry])
            # A card that cannot be opened does not tell its UUID.
            elif found or not (self._left_out and entry.startswith("GPU-")):
                known = ", ".join(gpu.selector for gpu in gpus)
                raise BadInput(f"CUDA_VISIBLE_DEVICES names {entry!r}, but the GPUs are {known}")
        return list(dict.fromkeys(filter(None, chosen)))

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
        uuid, name = nvml.nvmlDeviceGetUUID(handle), nvml.nvmlDeviceGetName(handle)
        try:
            total = self._total(handle)
        except nvml.NVMLError_NotSupported:
            raise MachineFault(
                f"NVML gives no memory figures for {name}, as on GPUs that share the host's "
                "memory, such as GB10 and Jetson. Use a GPU with memory of its own, or --emulate"
            ) from None
        selector = uuid if index is None else str(index)
        gpu = Gpu(uuid, name, total, selector, index, self._is_numa_node(handle, name))
        self._handles[uuid] = handle
        return gpu

    def _total(self, handle: Any) -> int:
        nvml = self._nvml
        try:
            memory = nvml.nvmlDeviceGetMemoryInfo(handle, version=nvml.nvmlMemory_v2)
        except (nvml.NVMLError_FunctionNotFound, nvml.NVMLError_NotSupported):
            return int(nvml.nvmlDeviceGetMemoryInfo(handle).total)
        return int(memory.total - memory.reserved)

    def _is_numa_node(self, handle: Any, name: str) -> bool:
        try:
            return bool(self._nvml.nvmlDeviceGetNumaNodeId(handle) >= 0)
        except self._nvml.NVMLError_FunctionNotFound:
            return "GH200" in name  # The only such GPU that is older than this call.
        except self._nvml.NVMLError:
            return False

    @contextmanager
    def _driver_errors(self) -> Iterator[None]:
        try:
            yield
        except self._nvml.NVMLError as error:
            raise MachineFault(f"the NVIDIA driver failed a query: {error}") from error


def _describe(process: Any) -> str:
    try:
        name = f" ({psutil.Process(process.pid).name()})"
    except psutil.Error:
        name = ""  # In a container the id may be the host's.
    size = f" with {format_size(process.usedGpuMemory)}" if process.usedGpuMemory else ""
    return f"process {process.pid}{name}{size}"
