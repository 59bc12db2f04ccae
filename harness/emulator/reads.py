"""Where a workload read device values that were never computed. native/cuda/reads.c notes them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

_LINE = re.compile(rb"^(\d+) (\d+) (\d+) (\d+)((?:\t\d+ [^\t\n]*)+)\n", re.M)


@dataclass(frozen=True)
class DeviceRead:
    pid: int
    #: At least this many reads came from the same stack.
    count: int
    #: The largest that it had returned, taken as integers of 32 and of 64 bits.
    values: tuple[int, int]
    #: Each frame's file and line, outermost first.
    stack: tuple[tuple[str, int], ...]


def device_reads(report: Path | str) -> list[DeviceRead]:
    """Those of the processes that had this report, oldest first."""
    try:
        notes = Path(f"{report}.reads").read_bytes()
    except FileNotFoundError:
        return []
    reads = []
    for pid, count, narrow, wide, frames in _LINE.findall(notes):
        parts = (frame.partition(b" ") for frame in frames.split(b"\t")[1:])
        stack = tuple((os.fsdecode(file), int(line)) for line, _, file in parts)
        reads.append(DeviceRead(int(pid), int(count), (int(narrow), int(wide)), stack))
    return reads
