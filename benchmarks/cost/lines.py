"""Times, in CPU microseconds, what the probe does so that it can name lines and leaks."""

import time
from collections.abc import Callable

import torch
import vram_probe
from vram_probe.recorder import recorder

COUNT, DEPTH = 5000, 40
kept = [torch.empty(1, device="cuda")]


def timed(work: Callable[[], object], count: int = 1) -> float:
    started = time.thread_time()
    work()
    return (time.thread_time() - started) / count * 1e6


def allocate(depth: int = DEPTH) -> None:
    if depth:
        return allocate(depth - 1)
    for _ in range(COUNT):
        torch.empty(1, device="cuda")
    return None


def rounds(count: int, leak: bool) -> None:
    for _ in range(count):
        with vram_probe.round():
            if leak:
                kept.append(torch.empty(1, device="cuda"))


with_stacks, reading = timed(allocate, COUNT), timed(recorder.drain, COUNT)
torch.cuda.memory._record_memory_history("all", context=None)
without = timed(allocate, COUNT)
torch.cuda.memory._record_memory_history(None)
search = timed(lambda: rounds(40, leak=True))
print(
    "measured", with_stacks - without, reading, timed(lambda: rounds(COUNT, False), COUNT), search
)
