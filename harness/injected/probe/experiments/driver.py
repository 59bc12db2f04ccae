"""The few things that PyTorch cannot be asked for, from libcuda and from NVRTC."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

import torch

_NON_BLOCKING, _NO_TIMING, _EXTERNAL, _RECOMMENDED = 1, 2, 1, 1
_MULTICAST_SUPPORTED = 132
_KERNEL = """
struct Padding { char bytes[%d]; };
extern "C" __global__ void padded(int *out, Padding padding) {
    if (out) *out = padding.bytes[threadIdx.x];
}
"""


class _Multicast(ctypes.Structure):
    _fields_ = (("devices", c_uint), ("size", c_size_t), ("types", c_uint64), ("flags", c_uint64))


@functools.cache
def _libcuda() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


@functools.cache
def _nvrtc() -> ctypes.CDLL:
    major = str(torch.version.cuda).partition(".")[0]
    soname = f"libnvrtc.so.{major}"
    for entry in sys.path:
        for path in Path(entry).glob(f"nvidia/*/lib/{soname}"):
            # NVRTC opens this by name, and a wheel's folder is on no search path.
            for builtins in path.parent.glob(f"libnvrtc-builtins.so.{major}*"):
                ctypes.CDLL(str(builtins))
            return ctypes.CDLL(str(path))
    return ctypes.CDLL(soname)


def _call(name: str, *arguments: object) -> None:
    library = _nvrtc() if name.startswith("nvrtc") else _libcuda()
    if status := getattr(library, name)(*arguments):
        raise RuntimeError(f"{name} failed with status {status}")


def attribute(number: int, index: int) -> int:
    device, value = c_int(), c_int()
    _call("cuInit", 0)
    _call("cuDeviceGet", byref(device), index)
    _call("cuDeviceGetAttribute", byref(value), number, device)
    return value.value


def multicast_page(index: int) -> int:
    version, size = c_int(), c_size_t()
    _call("cuDriverGetVersion", byref(version))
    if version.value >= 12010 and attribute(_MULTICAST_SUPPORTED, index):
        wish = _Multicast(devices=2, size=2 << 20)
        _call("cuMulticastGetGranularity", byref(size), byref(wish), _RECOMMENDED)
    return size.value


def allocate(size: int) -> None:
    """Exactly this much, which PyTorch would round. It is held until the process ends."""
    _call("cuMemAlloc_v2", byref(c_uint64()), c_size_t(size))


def create_stream() -> None:
    """One stream. PyTorch makes a pool of them, whose size depends on its version."""
    _call("cuStreamCreate", byref(c_void_p()), _NON_BLOCKING)


def memset(tensor: torch.Tensor, stream: int) -> Callable[[], None]:
    target, size = c_uint64(tensor.data_ptr()), c_size_t(tensor.nbytes)
    return functools.partial(_call, "cuMemsetD8Async", target, 0, size, c_void_p(stream))


def event_record(stream: int) -> Callable[[], None]:
    """For use in a capture, where only an external event becomes a node."""
    event = c_void_p()
    _call("cuEventCreate", byref(event), _NO_TIMING)
    return functools.partial(_call, "cuEventRecordWithFlags", event, c_void_p(stream), _EXTERNAL)


def kernel(argument_bytes: int, stream: int) -> Callable[[], None]:
    """Launches a kernel that does nothing with arguments of this size."""
    module, function = c_void_p(), c_void_p()
    padding = argument_bytes - ctypes.sizeof(c_void_p)
    _call("cuModuleLoadData", byref(module), _compile(_KERNEL % padding))
    _call("cuModuleGetFunction", byref(function), module, b"padded")
    zeros = ctypes.create_string_buffer(argument_bytes)
    grid, block = (1, 1, 1), (1, 1, 1)

    def launch() -> None:
        arguments = (c_void_p * 2)(ctypes.addressof(zeros), ctypes.addressof(zeros))
        _call("cuLaunchKernel", function, *grid, *block, 0, c_void_p(stream), arguments, None)

    return launch


def _compile(source: str) -> bytes:
    """To machine code, since a driver that is older than the wheel would refuse its PTX."""
    major, minor = torch.cuda.get_device_capability()
    options = (c_char_p * 1)(f"--gpu-architecture=sm_{major}{minor}".encode())
    program, size = c_void_p(), c_size_t()
    _call("nvrtcCreateProgram", byref(program), source.encode(), b"padded.cu", 0, None, None)
    _call("nvrtcCompileProgram", program, len(options), options)
    _call("nvrtcGetCUBINSize", program, byref(size))
    cubin = ctypes.create_string_buffer(size.value)
    _call("nvrtcGetCUBIN", program, cubin)
    _call("nvrtcDestroyProgram", byref(program))
    return cubin.raw
