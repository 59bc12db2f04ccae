"""What a card says about itself, and what a process pays for starting to use it."""

from __future__ import annotations

import functools
from contextlib import suppress
from typing import Any

import torch
import vram_pynvml as nvml

from . import driver
from .card import Card

#: Numbers of CUdevice_attribute. PyTorch's properties have only some of these.
_ATTRIBUTES = {
    "major": 75,
    "minor": 76,
    "multiprocessors": 16,
    "threads_per_multiprocessor": 39,
    "blocks_per_multiprocessor": 106,
    "shared_memory_per_multiprocessor": 81,
    "l2_cache": 38,
    "clock_mhz": 13,
    "memory_clock_mhz": 36,
    "memory_bus_bits": 37,
}
#: Each is one kernel of the wheel's for each real type. Some others are compiled at run time.
_OPERATIONS = """
    acos asin atan ceil cos cosh erf exp expm1 floor frac log log10 log1p log2 neg reciprocal round
    rsqrt sigmoid sign sin sinh sqrt tan tanh trunc
"""
_WHOLE_PAGES = 64 << 20


def context(card: Card) -> int:
    """Comes first, since even initialising CUDA takes a few MiB."""
    nvml.nvmlInit()
    before = {}
    for index in range(nvml.nvmlDeviceGetCount()):
        with suppress(nvml.NVMLError):  # A container may list cards that it cannot read.
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
            before[nvml.nvmlDeviceGetUUID(handle)] = nvml.nvmlDeviceGetMemoryInfo(handle).free
    free = before.get(card.meter.uuid) or card.free()
    card.open()
    return int(free) - card.free()


def identity(card: Card) -> dict[str, Any]:
    return {
        "name": torch.cuda.get_device_name(card.index),
        "cuda_total": card.meter.total,
        "total": nvml.nvmlDeviceGetMemoryInfo(card.handle).total,
        "driver": nvml.nvmlSystemGetDriverVersion(),
        "cuda": nvml.nvmlSystemGetCudaDriverVersion(),
        "torch": str(torch.__version__),
    }


def chip(card: Card) -> dict[str, int]:
    facts = {name: driver.attribute(number, card.index) for name, number in _ATTRIBUTES.items()}
    # CUDA gives clocks in kHz.
    return {name: value // 1000 if "mhz" in name else value for name, value in facts.items()}


def page(card: Card) -> int:
    card.open()
    return card.growth(lambda: driver.allocate(_WHOLE_PAGES + 1)) - _WHOLE_PAGES


def first_kernel(card: Card) -> int:
    card.open()
    return card.growth(card.warm)


def kernels(card: Card) -> list[int]:
    card.warm()
    types = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
    tensors = [torch.empty(1024, dtype=dtype, device="cuda") for dtype in types]
    launches = [
        functools.partial(getattr(torch, name), tensor, out=tensor)
        for name in _OPERATIONS.split()
        for tensor in tensors
    ]
    return card.series(lambda: launches.pop()(), len(launches))


def cublas(card: Card) -> int:
    card.warm()
    return card.growth(torch.cuda.current_blas_handle)


def streams(card: Card) -> list[int]:
    card.warm()
    return card.series(driver.create_stream, 256)


def links(card: Card) -> dict[str, int]:
    card.open()
    active = 0
    for link in range(nvml.NVML_NVLINK_MAX_LINKS):
        with suppress(nvml.NVMLError):  # A link that the card does not have.
            active += nvml.nvmlDeviceGetNvLinkState(card.handle, link) == nvml.NVML_FEATURE_ENABLED
    return {
        "peer_access": torch.cuda.can_device_access_peer(0, 1),
        "nvlinks": active,
        "multicast_page": driver.multicast_page(card.index),
    }


EXPERIMENTS = (context, identity, chip, page, first_kernel, kernels, cublas, streams)
