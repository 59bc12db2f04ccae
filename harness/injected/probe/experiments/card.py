"""The GPU under test, and how much of it is used outside PyTorch's allocator."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
import vram_pynvml as nvml

from ..meter import Meter

#: Drivers grow in steps, so a series goes on until it has seen this many of them.
_STEPS = 24
#: No series takes more than this share of what is free.
_SHARE = 1 / 8


class Card:
    """Does nothing until it is used, so that experiments see each cost arise."""

    def __init__(self, index: int) -> None:
        self.index = index
        #: A driver gives what was destroyed to the next experiment for free, so nothing is.
        self.kept: list[object] = []

    @cached_property
    def meter(self) -> Meter:
        nvml.nvmlInit()
        return Meter(self.index)

    @cached_property
    def handle(self) -> Any:
        return nvml.nvmlDeviceGetHandleByUUID(self.meter.uuid)

    def free(self) -> int:
        return int(nvml.nvmlDeviceGetMemoryInfo(self.handle).free)

    def open(self) -> None:
        torch.cuda.set_device(self.index)
        torch.cuda.synchronize()

    def warm(self) -> None:
        """Pay for the context and the first kernel."""
        self.open()
        torch.ones(1024, device="cuda")
        torch.cuda.synchronize()

    def level(self) -> int:
        """Rises with what the driver takes. It is the whole device's, as NVML may hide our id."""
        torch.cuda.synchronize()
        reading = self.meter.read()
        return -int(reading["free"] + reading["reserved"])

    def growth(self, action: Callable[[], object]) -> int:
        before = self.level()
        self.kept.append(action())
        return self.level() - before

    def series(self, action: Callable[[], object], most: int) -> list[int]:
        """The growth so far, after each of up to `most` repeats."""
        start, budget = self.level(), self.free() * _SHARE
        growths = [0]
        steps = 0
        while len(growths) <= most and steps < _STEPS and growths[-1] < budget:
            self.kept.append(action())
            growths.append(self.level() - start)
            steps += growths[-1] > growths[-2]
        return growths[1:]
