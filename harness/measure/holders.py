"""Which lines, and which parts of a training step, held the memory."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from harness.measure.events import Event
from harness.results.lifetime import HeldLine, TrainingMemory

_COLUMNS = ("file", "line", "function", "source", "bytes", "tensors", "caller")
#: The lines of a lower peak than this share of the highest are not passed off as its lines.
_NEAR_PEAK = 0.9


def held_lines(rows: Iterable[list[Any]]) -> list[HeldLine]:
    """From the probe's rows, largest first. A line is listed once for each of its callers."""
    lines = (HeldLine(**dict(zip(_COLUMNS, row, strict=False))) for row in rows)
    return _summed(lines, attrgetter("file", "line", "caller"))


def merged(lines: Iterable[HeldLine]) -> list[HeldLine]:
    """Each line once. It keeps its caller if it has only one."""
    return _summed(lines, attrgetter("file", "line"))


def _summed(lines: Iterable[HeldLine], key: Callable[[HeldLine], object]) -> list[HeldLine]:
    sums: dict[object, HeldLine] = {}
    for line in lines:
        if known := sums.get(key(line)):
            known.bytes += line.bytes
            known.tensors = known.tensors and known.tensors + (line.tensors or 0)
            known.caller = known.caller if known.caller == line.caller else None
        elif line.file:
            sums[key(line)] = line.model_copy()
    return sorted(sums.values(), key=lambda line: -line.bytes)


def of_gpu(events: Iterable[Event], kind: str, gpu: str) -> list[Event]:
    return [event for event in events if event["event"] == kind and event["gpu"] == gpu]


def peak_lines(events: list[Event], gpu: str, peak: int) -> list[HeldLine]:
    # One that is higher than the peak has counted tensors that were asleep.
    seen = [event for event in of_gpu(events, "peak", gpu) if _NEAR_PEAK * event["bytes"] <= peak]
    return held_lines(seen[-1]["rows"]) if seen and seen[-1]["bytes"] >= _NEAR_PEAK * peak else []


def training_memory(events: list[Event], gpu: str) -> TrainingMemory | None:
    splits = [event["parts"] for event in of_gpu(events, "training", gpu)]
    if not splits:
        return None
    return TrainingMemory(**{name: max(split[name] for split in splits) for name in splits[0]})
