"""With `--stacks`: how much each Python line had allocated at its most."""

from __future__ import annotations

import linecache
import os
import re
import sys
from collections import Counter
from typing import Any

#: Frames that say how memory was asked for, but not who asked.
_PLUMBING = re.compile(
    r"/(torch|triton|vram_probe)/|^<|/(torchinductor_\w+|inductor\w*|torch_compile_cache)/"
)
_LINE_LIMIT = 300

SourceLine = tuple[str, int, str]


def peaks_by_line(taken: dict[str, Any], device: int, allocations: int, root: str) -> list[Any]:
    """File, line, function, source and peak live bytes, over the last `allocations`."""
    live: Counter[SourceLine | None] = Counter()
    for segment in taken["segments"]:
        if segment["device"] == device:
            for block in segment["blocks"]:
                if block["state"] != "inactive":
                    live[_place(block)] += block["requested_size"]

    # Only lines that allocate in this stretch count, or the weights would be in every phase.
    peaks: Counter[SourceLine | None] = Counter()
    for entry in reversed(taken["device_traces"][device]):
        if allocations <= 0:
            break
        if entry["action"] == "alloc":
            place = _place(entry)
            peaks[place] = max(peaks[place], live[place])
            live[place] -= entry["size"]
            allocations -= 1
        elif entry["action"] == "free_completed":
            live[_place(entry)] += entry["size"]  # A free carries its allocation's stack.
    return [
        [_relative(place[0], root), *place[1:], linecache.getline(*place[:2]).strip()[:200], size]
        for place, size in peaks.most_common(_LINE_LIMIT)
        if place
    ]


def _place(record: dict[str, Any]) -> SourceLine | None:
    frames = record.get("frames") or []
    frame = next((f for f in frames if not _PLUMBING.search(f["filename"])), None)
    return frame and (frame["filename"], frame["line"], frame["name"])


def _relative(file: str, root: str) -> str:
    """The same in two checkouts or environments."""
    file = os.path.abspath(file)
    if "/site-packages/" in file:
        return file.rpartition("/site-packages/")[2]
    for folder in (root, *sorted(filter(None, sys.path), key=len, reverse=True)):
        if file.startswith(folder.rstrip("/") + "/"):
            return os.path.relpath(file, folder)
    return file
