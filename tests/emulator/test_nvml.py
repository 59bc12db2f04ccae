"""The emulated NVML, through the real pynvml and without a preload."""

import ctypes

import pytest

from harness.units import GiB

pytestmark = pytest.mark.slow


def processes(box):
    nvml = box.nvml()
    found = nvml.nvmlDeviceGetComputeRunningProcesses(nvml.nvmlDeviceGetHandleByUUID(box.uuids[0]))
    return [(process.pid, process.usedGpuMemory) for process in found]


def test_describes_the_card(make_box):
    box = make_box("2xH100")
    nvml = box.nvml()
    handle = nvml.nvmlDeviceGetHandleByIndex(1)
    assert nvml.nvmlDeviceGetName(handle) == "NVIDIA H100 80GB HBM3"
    assert nvml.nvmlDeviceGetUUID(handle) == box.uuids[1]
    assert nvml.nvmlDeviceGetCudaComputeCapability(handle) == (9, 0)
    assert nvml.nvmlDeviceGetMigMode(handle) == [0, 0]
    assert nvml.nvmlSystemGetDriverVersion() == box.spec.profile.driver.version
    assert nvml.nvmlSystemGetCudaDriverVersion() == 13000
    same = nvml.nvmlDeviceGetHandleByPciBusId(nvml.nvmlDeviceGetPciInfo(handle).busId)
    assert nvml.nvmlDeviceGetIndex(same) == 1
    with pytest.raises(nvml.NVMLError_InvalidArgument):
        nvml.nvmlDeviceGetHandleByIndex(2)
    with pytest.raises(nvml.NVMLError_NotSupported):
        nvml.nvmlDeviceGetFanSpeed(handle)


def test_memory_and_processes(box, cuda):
    memory, nvml = box.spec.profile.memory, box.nvml()
    cuda.cudaMalloc(..., GiB)
    used = GiB + memory.context
    handle = nvml.nvmlDeviceGetHandleByIndex(0)
    old = nvml.nvmlDeviceGetMemoryInfo(handle)
    new = nvml.nvmlDeviceGetMemoryInfo(handle, version=nvml.nvmlMemory_v2)
    assert (old.total, old.used) == (memory.total, memory.reserved + used)
    assert (new.total, new.used, new.reserved) == (memory.total, used, memory.reserved)
    assert old.free == new.free == cuda.cudaMemGetInfo(..., ...)[0]
    assert processes(box) == [(cuda.process.pid, used)]


def test_boxes_keep_apart_and_do_not_pose_as_the_real_library(make_box):
    small, large = make_box("1xT4").nvml(), make_box("8xH100").nvml()
    assert (small.nvmlDeviceGetCount(), large.nvmlDeviceGetCount()) == (1, 8)
    try:
        real = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        real = None
    assert not hasattr(real, "emu_nvml_attach")


def test_quirks_of_the_process_list(make_box, start):
    seen = {}
    for quirk in ("hide_processes", "host_pids", "hide_process_memory"):
        box = make_box("1xL4", f"nvml: {{{quirk}: true}}")
        cuda = start(box)
        cuda.cudaSetDevice(0)
        seen[quirk] = [(pid == cuda.process.pid, used) for pid, used in processes(box)]
    assert seen == {
        "hide_processes": [],
        "host_pids": [(False, box.spec.profile.memory.context)],
        "hide_process_memory": [(True, None)],
    }


def test_quirks_of_the_devices(make_box):
    box = make_box("2xA100-80", "nvml: {reverse_order: true}")
    nvml = box.nvml()
    first = nvml.nvmlDeviceGetHandleByIndex(0)
    assert (nvml.nvmlDeviceGetUUID(first), nvml.nvmlDeviceGetIndex(first)) == (box.uuids[1], 0)


def test_a_partitioned_card_is_read_through_its_instances(make_box, start):
    box = make_box("3xA100-80", "nvml: {mig: true}")
    nvml = box.nvml()
    card = nvml.nvmlDeviceGetHandleByIndex(0)
    assert (nvml.nvmlDeviceGetCount(), nvml.nvmlDeviceGetMigMode(card)) == (2, [1, 1])
    with pytest.raises(nvml.NVMLError_NoPermission):
        nvml.nvmlDeviceGetMemoryInfo(card)
    with pytest.raises(nvml.NVMLError_NotFound):
        nvml.nvmlDeviceGetMigDeviceHandleByIndex(card, 1)
    instance = nvml.nvmlDeviceGetMigDeviceHandleByIndex(card, 2)
    assert nvml.nvmlDeviceGetUUID(instance) == box.uuids[1]
    assert box.uuids[1].startswith("MIG-")

    cuda = start(box, CUDA_VISIBLE_DEVICES=f"{box.uuids[1]},{box.uuids[2]}")
    assert cuda.cudaGetDeviceCount(...) == 1
    cuda.cudaMalloc(..., GiB)
    assert nvml.nvmlDeviceGetMemoryInfo(instance, version=nvml.nvmlMemory_v2).used > GiB
