"""A neighbour that holds a given amount of each visible GPU, its CUDA context included."""

from __future__ import annotations

import ctypes
import sys
import uuid

import vram_probe
import vram_pynvml as nvml

_STEP = 2 << 20
_OUT_OF_MEMORY = 2


class CotenantTooLarge(Exception):
    pass


def occupy(cuda: ctypes.CDLL, ordinal: int, size: int) -> None:
    device, context, identity = ctypes.c_int(), ctypes.c_void_p(), ctypes.create_string_buffer(16)
    _check(cuda.cuDeviceGet(ctypes.byref(device), ordinal))
    _check(cuda.cuDeviceGetUuid_v2(identity, device))
    handle = _nvml_handle(uuid.UUID(bytes=identity.raw))
    before = nvml.nvmlDeviceGetMemoryInfo(handle).free
    _check(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device))
    _check(cuda.cuCtxSetCurrent(context))
    missing = size - (before - nvml.nvmlDeviceGetMemoryInfo(handle).free)
    if missing < 0:
        print(f"GPU {ordinal}: the neighbour's context alone is {-missing} bytes above {size}")
    elif missing >= _STEP:
        pointer = ctypes.c_uint64()
        _check(
            cuda.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(missing - missing % _STEP))
        )


def _nvml_handle(identity: uuid.UUID) -> object:
    try:
        return nvml.nvmlDeviceGetHandleByUUID(f"GPU-{identity}")
    except nvml.NVMLError_NotFound:
        return nvml.nvmlDeviceGetHandleByUUID(f"MIG-{identity}")


def _check(code: int) -> None:
    if code == _OUT_OF_MEMORY:
        raise CotenantTooLarge("the cotenant alone does not fit on the GPU")
    if code:
        raise RuntimeError(f"the cotenant's CUDA call failed with error {code}")


def main() -> None:
    nvml.nvmlInit()
    cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    _check(cuda.cuInit(0))
    _check(cuda.cuDeviceGetCount(ctypes.byref(count)))
    for ordinal in range(count.value):
        occupy(cuda, ordinal, int(sys.argv[1]))
    vram_probe.hold()


if __name__ == "__main__":
    main()
