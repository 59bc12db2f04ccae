"""Which lines, and which parts of a training step, held the memory."""

from collections.abc import Iterable
from typing import Any

from harness.measure.events import Event
from harness.results.lifetime import HeldLine, TrainingMemory

_COLUMNS = ("file", "line", "function", "source", "bytes", "tensors", "caller")
#: The lines of a lower peak than this share of the highest are not passed off as its lines.
_NEAR_PEAK = 0.9


def held_lines(rows: Iterable[list[Any]]) -> list[HeldLine]:
    """From the probe's rows, largest first. A line keeps the caller for which it holds most."""
    lines: dict[tuple[str, int], HeldLine] = {}
    for row in sorted(rows, key=lambda row: -row[_COLUMNS.index("bytes")]):
        new = HeldLine(**dict(zip(_COLUMNS, row, strict=False)))
        if known := lines.get((new.file, new.line)):
            known.bytes += new.bytes
            known.tensors = known.tensors and known.tensors + (new.tensors or 0)
        elif new.file:
            lines[new.file, new.line] = new
    return sorted(lines.values(), key=lambda line: -line.bytes)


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
