"""Stands in for nvidia-smi, and answers from the emulated NVML."""

import argparse
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import pynvml as nvml
from vram_stand_ins import report_use

#: A field's unit, and how to read it from a GPU's handle or from a handle and a process.
Fields = dict[str, tuple[str, Callable[..., object]]]


def _memory(part: str) -> tuple[str, Callable[[Any], int]]:
    def read(gpu: Any) -> int:
        size: int = getattr(nvml.nvmlDeviceGetMemoryInfo(gpu, nvml.nvmlMemory_v2), part)
        return round(size / 2**20)

    return "MiB", read


def _process_memory(gpu: Any, process: Any) -> object:
    if process.usedGpuMemory is None:
        raise nvml.NVMLError(nvml.NVML_ERROR_NOT_SUPPORTED)
    return round(process.usedGpuMemory / 2**20)


def _process_name(gpu: Any, process: Any) -> str:
    try:
        with open(f"/proc/{process.pid}/cmdline", errors="replace") as file:
            return file.read().partition("\0")[0]
    except OSError:
        return "[Not Found]"


def _bus_id(gpu: Any, *_: object) -> object:
    return nvml.nvmlDeviceGetPciInfo(gpu).busId


_GPU: Fields = {
    "index": ("", nvml.nvmlDeviceGetIndex),
    "count": ("", lambda gpu: nvml.nvmlDeviceGetCount()),
    "name": ("", nvml.nvmlDeviceGetName),
    "uuid": ("", nvml.nvmlDeviceGetUUID),
    "pci.bus_id": ("", _bus_id),
    "driver_version": ("", lambda gpu: nvml.nvmlSystemGetDriverVersion()),
    "compute_cap": ("", lambda gpu: "{}.{}".format(*nvml.nvmlDeviceGetCudaComputeCapability(gpu))),
    "compute_mode": ("", lambda gpu: "Default"),
    "mig.mode.current": (
        "",
        lambda gpu: ("Disabled", "Enabled")[nvml.nvmlDeviceGetMigMode(gpu)[0]],
    ),
    "clocks.max.sm": ("MHz", lambda gpu: nvml.nvmlDeviceGetMaxClockInfo(gpu, nvml.NVML_CLOCK_SM)),
    "clocks.max.memory": (
        "MHz",
        lambda gpu: nvml.nvmlDeviceGetMaxClockInfo(gpu, nvml.NVML_CLOCK_MEM),
    ),
    **{f"memory.{part}": _memory(part) for part in ("total", "reserved", "used", "free")},
}
_GPU |= {"gpu_name": _GPU["name"], "gpu_uuid": _GPU["uuid"], "gpu_bus_id": _GPU["pci.bus_id"]}
_PROCESS: Fields = {
    "pid": ("", lambda gpu, process: process.pid),
    "gpu_name": ("", lambda gpu, process: nvml.nvmlDeviceGetName(gpu)),
    "gpu_uuid": ("", lambda gpu, process: nvml.nvmlDeviceGetUUID(gpu)),
    "gpu_bus_id": ("", _bus_id),
    **dict.fromkeys(("name", "process_name"), ("", _process_name)),
    **dict.fromkeys(("used_memory", "used_gpu_memory"), ("MiB", _process_memory)),
}


class _SmiParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        report_use("nvidia-smi")
        self.exit(2, f"nvidia-smi: {message}. This is a limit of the emulator.\n")


def main() -> int:
    parser = _SmiParser(prog="nvidia-smi", description=__doc__, allow_abbrev=False)
    parser.add_argument("view", nargs="?", choices=["topo"])
    parser.add_argument("-m", "--matrix", action="store_true")
    parser.add_argument("-L", "--list-gpus", action="store_true")
    parser.add_argument("-i", "--id")
    parser.add_argument("--query-gpu")
    parser.add_argument("--query-compute-apps")
    parser.add_argument("--format", default="csv")
    options = parser.parse_args()
    report_use("nvidia-smi")
    try:
        nvml.nvmlInit()
        gpus = [nvml.nvmlDeviceGetHandleByIndex(i) for i in range(nvml.nvmlDeviceGetCount())]
        if options.id:
            gpus = [gpu for gpu in gpus if _names(gpu) & set(options.id.split(","))]
        print(*(_answer(options, gpus) if gpus else ["No devices were found"]), sep="\n")
    except nvml.NVMLError as error:
        print(f"NVIDIA-SMI has failed: {error}")
        return 9
    return 0 if gpus else 6


def _names(gpu: Any) -> set[str]:
    return {str(_GPU[field][1](gpu)) for field in ("index", "uuid", "pci.bus_id")}


def _answer(options: argparse.Namespace, gpus: list[Any]) -> Iterator[str]:
    each_gpu = [(gpu,) for gpu in gpus]
    if options.view:
        yield from _topology(gpus)
    elif options.list_gpus:
        for gpu in gpus:
            index, name, uuid = (_GPU[field][1](gpu) for field in ("index", "name", "uuid"))
            yield f"GPU {index}: {name} (UUID: {uuid})"
    elif options.query_gpu:
        yield from _csv(_GPU, options.query_gpu, options.format, each_gpu)
    elif options.query_compute_apps:
        rows = [(gpu, p) for gpu in gpus for p in nvml.nvmlDeviceGetComputeRunningProcesses(gpu)]
        yield from _csv(_PROCESS, options.query_compute_apps, options.format, rows)
    else:
        driver, cuda = nvml.nvmlSystemGetDriverVersion(), nvml.nvmlSystemGetCudaDriverVersion()
        yield (
            f"NVIDIA-SMI {driver} (emulated)    Driver Version: {driver}    "
            f"CUDA Version: {cuda // 1000}.{cuda % 1000 // 10}"
        )
        yield from _csv(_GPU, "index,name,memory.used,memory.total", "csv", each_gpu)


def _csv(fields: Fields, query: str, style: str, rows: list[Any]) -> Iterator[str]:
    """Sensors, and whatever else the emulator lacks, read as they do on a card without them."""
    names = [name.strip() for name in query.split(",")]
    columns = [fields.get(name, ("", lambda *_: "[N/A]")) for name in names]

    def cell(unit: str, read: Callable[..., object], row: Any) -> str:
        try:
            return f"{read(*row)} {unit}" if unit and "nounits" not in style else str(read(*row))
        except nvml.NVMLError:
            return "[N/A]"

    if "noheader" not in style:
        pairs = zip(names, columns, strict=True)
        yield ", ".join(f"{name} [{unit}]" if unit else name for name, (unit, _) in pairs)
    for row in rows:
        yield ", ".join(cell(unit, read, row) for unit, read in columns)


def _topology(gpus: list[Any]) -> Iterator[str]:
    links = 0
    try:
        while nvml.nvmlDeviceGetNvLinkState(gpus[0], links):
            links += 1
    except nvml.NVMLError:  # Past the last link.
        pass
    names = [f"GPU{nvml.nvmlDeviceGetIndex(gpu)}" for gpu in gpus]
    link = f"NV{links}" if links else "PHB"
    yield "\t".join(["", *names])
    for name in names:
        yield "\t".join([name, *(" X " if other == name else link for other in names)])


if __name__ == "__main__":
    sys.exit(main())
