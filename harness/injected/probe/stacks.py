"""Puts memory down to the Python lines that allocated it."""

from __future__ import annotations

import functools
import linecache
import os
import re
import sys
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple, Optional

#: Frames that say how memory was asked for, but not who asked.
_PLUMBING = re.compile(
    r"/(torch|triton|vram_probe|vram_stand_ins|_pytest|pluggy)/"
    r"|^<frozen|/(copy|contextlib|runpy)\.py$"
    r"|/(torchinductor_\w+|inductor\w*|torch_compile_cache)/|^<(?!string>|stdin>)"
)
_LINE_LIMIT = 300
#: How many lines are named as holders.
_HOLDER_LIMIT = 10
_INSTALLED = re.compile(r"/(site|dist)-packages/|/lib/python3|/vram_scripts/|/bin/[^/]+$|^<")
_SIGNS = {"alloc": 1, "free_requested": -1}

SourceLine = tuple[str, int, str]


class Origin(NamedTuple):
    """A line that allocates. One in a helper or a library says little without its caller."""

    place: SourceLine
    caller: Optional[SourceLine]  # noqa: UP045


class Block(NamedTuple):
    """One live allocation."""

    size: int
    #: None where no Python code asked for it, as in a backward pass.
    origin: Optional[Origin]  # noqa: UP045


def peaks_by_line(taken: dict[str, Any], device: int, allocations: int, root: str) -> list[Any]:
    """File, line, function, source and peak live bytes, over the last `allocations`."""
    live: Counter[SourceLine | None] = Counter()
    for _, block in live_blocks(taken, device):
        live[place_of(block)] += block["requested_size"]

    # Only lines that allocate in this stretch count, or the weights would be in every phase.
    peaks: Counter[SourceLine | None] = Counter()
    for entry in reversed(taken["device_traces"][device]):
        if allocations <= 0:
            break
        if entry["action"] == "alloc":
            place = place_of(entry)
            peaks[place] = max(peaks[place], live[place])
            live[place] -= entry["size"]
            allocations -= 1
        elif entry["action"] == "free_completed":
            live[place_of(entry)] += entry["size"]  # A free carries its allocation's stack.
    return [
        [*_describe(place, root), size] for place, size in peaks.most_common(_LINE_LIMIT) if place
    ]


def live_blocks(taken: dict[str, Any], device: int) -> Iterator[tuple[int, dict[str, Any]]]:
    """The snapshot's records of what is allocated, each after its address."""
    for segment in taken["segments"]:
        if segment["device"] == device:
            address = segment["address"]
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    yield address, block
                address += block["size"]


def blocks_of(taken: dict[str, Any], device: int) -> dict[int, Block]:
    """What is allocated, by address."""
    return {address: block_of(record) for address, record in live_blocks(taken, device)}


def holdings_of(taken: dict[str, Any], device: int, dead: Container[object]) -> dict[int, Block]:
    """Like `blocks_of`, but a private pool holds its segments whole, unless it is `dead`.

    Those are at minus their address, where no tensor is.
    """
    pooled, rest = {}, []
    for segment in taken["segments"]:
        pool = tuple(segment["segment_pool_id"])
        if segment["device"] == device and any(pool) and pool not in dead:
            pooled[-segment["address"]] = Block(segment["total_size"], _origin_of(segment))
        else:
            rest.append(segment)
    return {**blocks_of({"segments": rest}, device), **pooled}


def block_of(record: dict[str, Any]) -> Block:
    """From a snapshot's block or from an entry of its history."""
    return Block(size_of(record), _origin_of(record))


def size_of(record: dict[str, Any]) -> int:
    """The allocator deals in multiples of 512 bytes. What it adds beyond that is chance."""
    return int(-(-record.get("requested_size", record["size"]) // 512) * 512)


def blocks_at_peak(
    taken: dict[str, Any], device: int, above: int, rewind: bool
) -> tuple[int, list[Block]]:
    """The most that was allocated, now or with `rewind` during the history, and what it was.

    The list is empty unless that is more than `above`.
    """
    live = dict(live_blocks(taken, device))
    entries = [e for e in taken["device_traces"][device] if rewind and e["action"] in _SIGNS]
    total = most = sum(block["requested_size"] for block in live.values())
    end = len(entries)
    for index in reversed(range(end)):
        total -= _SIGNS[entries[index]["action"]] * entries[index]["size"]
        if total > most:
            most, end = total, index
    if most <= above:
        return most, []
    for entry in reversed(entries[end:]):
        if entry["action"] == "alloc":
            live.pop(entry["addr"], None)
        else:
            live[entry["addr"]] = entry
    return most, list(map(block_of, live.values()))


def totals(blocks: Iterable[Block]) -> tuple[Counter[Origin | None], Counter[Origin | None]]:
    """The bytes and the blocks of each line."""
    sizes: Counter[Origin | None] = Counter()
    counts: Counter[Origin | None] = Counter()
    for size, origin in blocks:
        sizes[origin] += size
        counts[origin] += 1
    return sizes, counts


def rows_of(blocks: Iterable[Block], root: str, limit: int = _HOLDER_LIMIT) -> list[Any]:
    """A `row` for each of the lines that hold the most."""
    sizes, counts = totals(block for block in blocks if block.origin)
    return [row(origin, size, counts[origin], root) for origin, size in sizes.most_common(limit)]


def row(origin: Origin | None, size: int, count: int, root: str) -> list[Any]:
    """File, line, function, source, bytes, tensors and caller. The file is empty if unknown."""
    if origin is None:
        return ["", 0, "", "", size, count, None]
    caller = origin.caller and f"{_relative(origin.caller[0], root)}:{origin.caller[1]}"
    return [*_describe(origin.place, root), size, count, caller]


def place_of(record: dict[str, Any]) -> SourceLine | None:
    """The innermost line that is not PyTorch's own."""
    return next(_places(record), None)


def _origin_of(record: dict[str, Any]) -> Origin | None:
    places = _places(record)
    if (place := next(places, None)) is None:
        return None
    return Origin(place, next((each for each in places if not _is_installed(each[0])), None))


def _places(record: dict[str, Any]) -> Iterator[SourceLine]:
    for frame in record.get("frames") or ():
        if not _is_plumbing(frame["filename"]):
            yield frame["filename"], frame["line"], frame["name"]


_is_plumbing = functools.lru_cache(4096)(_PLUMBING.search)
_is_installed = functools.lru_cache(4096)(_INSTALLED.search)


def _describe(place: SourceLine, root: str) -> list[Any]:
    return [_relative(place[0], root), *place[1:], linecache.getline(*place[:2]).strip()[:200]]


def _relative(file: str, root: str) -> str:
    """The same in two checkouts or environments."""
    if file.startswith("<"):
        return file
    file = os.path.abspath(file)
    if "/site-packages/" in file:
        return file.rpartition("/site-packages/")[2]
    for folder in (root, *sorted(filter(None, sys.path), key=len, reverse=True)):
        if file.startswith(folder.rstrip("/") + "/"):
            return os.path.relpath(file, folder)
    return file
