"""Keeps PyTorch's record of every allocation, from which the harness works out headroom.

Recording is cheap, but reading costs microseconds an entry, and more with its stack. So it is read
as late as possible: when the process ends, when it is full, or before the workload replaces it.
"""

from __future__ import annotations

import base64
import threading
import zlib
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import torch

from . import stacks as lines
from .collector import without_collector
from .heap import Heap
from .protocol import HISTORY_ALLOCATIONS, HISTORY_COLUMNS, STACK_ALLOCATIONS

if TYPE_CHECKING:
    from .journal import Journal
    from .meter import Meter

__all__ = ["Heap", "HistoryRecorder", "segments", "snapshot", "start"]

#: Three entries an allocation, and room for those that come before the limit is noticed.
RING_ENTRIES = 5 * HISTORY_ALLOCATIONS
#: This one is read at each phase.
RING_ENTRIES_WITH_STACKS = 60_000
_C: Any = torch._C


def start(stacks: bool) -> None:
    # The cudaMallocAsync backend and pluggable allocators keep no history.
    if torch.cuda.get_allocator_backend() == "native" and not _C._cuda_isHistoryEnabled():
        _record(stacks)


def _record(
    stacks: bool, entries: int = RING_ENTRIES, context: str = "alloc", **options: bool
) -> None:
    record: Any = torch.cuda.memory._record_memory_history
    if stacks:
        entries, context = RING_ENTRIES_WITH_STACKS, "alloc"
    record("all", context=context, stacks="python", max_entries=entries, **options)


def snapshot() -> dict[str, Any] | None:
    """The allocator's segments and history, or None from one that keeps neither."""
    if torch.cuda.get_allocator_backend() != "native":
        return None
    with without_collector(), _without_inductor():
        return dict(torch.cuda.memory._snapshot())


def segments() -> dict[str, Any] | None:
    """A snapshot without the history, from the versions that can leave it out."""
    with suppress(RuntimeError, TypeError), without_collector(), _without_inductor():
        return dict(_C._cuda_memorySnapshot((0, 0, False)))
    return None


def only_mapped(taken: dict[str, Any], meters: list[Meter]) -> dict[str, Any]:
    """The snapshot without the segments that are asleep."""
    segments = taken["segments"]
    kept = [each for each in segments if each["address"] not in meters[each["device"]].unmapped]
    return {**taken, "segments": kept}


@contextmanager
def _without_inductor() -> Iterator[None]:
    """To name frames PyTorch asks for `torch._inductor`, and the asking imports 900 modules."""
    lazy, thread = vars(torch)["__getattr__"], threading.get_ident()

    def only_if_imported(name: str) -> Any:
        if name == "_inductor" and threading.get_ident() == thread:
            raise AttributeError(name)
        return lazy(name)

    vars(torch)["__getattr__"] = only_if_imported
    try:
        yield
    finally:
        vars(torch)["__getattr__"] = lazy


class HistoryRecorder:
    """Shares PyTorch's one ring with a workload that records its own history."""

    def __init__(self, meters: list[Meter], journal: Journal, stacks: bool, root: str = "") -> None:
        self._meters = meters
        self._journal = journal
        self._stacks = stacks
        self._root = root
        self._drained = False
        #: Whether the ring's entries have their stacks, and the highest peak that they have shown.
        self.has_stacks = True
        self._peaks = [0] * len(meters)
        #: Set during the probe's own calls to PyTorch's switch.
        self.switching = False
        #: Each device's position when the ring was last empty.
        self._origins = [0] * len(meters)
        self.full = False
        #: Whether the ring is the probe's, and not one that the workload asked for.
        self.ours = not _C._cuda_isHistoryEnabled()
        start(stacks)

    @without_collector()
    def save(self, last: bool = False) -> dict[str, Any] | None:
        """Write the ring to the journal, and return the snapshot that it came from."""
        before = self._positions()
        taken = snapshot()
        after = self._positions()
        origins, was_full = self._origins, self.full
        self.full = self.has_passed(HISTORY_ALLOCATIONS)
        had_stacks = self.has_stacks
        self.has_stacks &= self._stacks or not self.has_passed(STACK_ALLOCATIONS)
        if self.ours and not self._stacks and not last:
            # While another thread allocates, emptying the ring would lose what it added.
            # The end of the stacks is mostly noticed by the probe's thread, beside a busy program.
            if had_stacks != self.has_stacks and not self.full:
                self._configure()
            elif self.full or before == after:
                self._restart()
        if taken:
            self._note_peaks(only_mapped(taken, self._meters), had_stacks)
        if taken and not was_full:
            for meter, *positions in zip(self._meters, origins, before, after):  # noqa: B905
                if entries := taken["device_traces"][meter.index]:
                    self._journal.write(
                        "history",
                        gpu=meter.uuid,
                        settings=taken.get("allocator_settings", {}),
                        **_encode(entries, *positions),
                    )
        return taken

    def live(self) -> dict[str, Any] | None:
        """A snapshot for its blocks. Where it must bring the ring along, that is saved too."""
        return segments() or self.save()

    def drain(self) -> dict[str, Any] | None:
        """For a caller that reads the ring often, and still needs it once the history is full."""
        self._drained = True
        return self.save() if self.ours and not self._stacks else None

    def start_new_peaks(self) -> None:
        """Another engine is starting, whose lines must not be mixed up with the last one's."""
        self.save()
        self._peaks = [0] * len(self._meters)

    def has_passed(self, allocations: int) -> bool:
        return any(meter.allocations() > allocations for meter in self._meters)

    def _note_peaks(self, taken: dict[str, Any], rewind: bool) -> None:
        """Without stacks in the ring, only the present moment can be put down to lines."""
        for meter in self._meters:
            above = self._peaks[meter.index]
            most, blocks = lines.blocks_at_peak(taken, meter.index, above, rewind)
            if blocks:
                self._peaks[meter.index] = most
                size = sum(block.size for block in blocks)
                rows = lines.rows_of(blocks, self._root)
                self._journal.write("peak", gpu=meter.uuid, bytes=size, rows=rows)

    def hand_over(self) -> None:
        """The workload is about to start or stop its own history."""
        if not self.full:
            self.save()
        if self.ours:
            self._restart()

    def take_back(self) -> None:
        """If the workload has stopped its history, the probe's goes on."""
        self.ours = not _C._cuda_isHistoryEnabled()
        if self.ours:
            self._restart()

    def _restart(self) -> None:
        """Begin an empty ring, which once the history is full needs to hold nothing."""
        try:
            self._configure(clear_history=True)
        except TypeError:  # Older versions clear it only when it stops.
            with self._switch():
                torch.cuda.memory._record_memory_history(None)
            self._configure()
        self._origins = self._positions()

    def _configure(self, **options: bool) -> None:
        entries = 1 if self.full and not self._drained else RING_ENTRIES
        with self._switch():
            _record(self._stacks, entries, "alloc" if self.has_stacks else "state", **options)

    @contextmanager
    def _switch(self) -> Iterator[None]:
        self.switching = True
        try:
            yield
        finally:
            self.switching = False

    def _positions(self) -> list[int]:
        return [meter.position() for meter in self._meters]


def _encode(entries: list[dict[str, Any]], origin: int, before: int, after: int) -> dict[str, Any]:
    """Columns of 64-bit numbers. Actions and pools are indexes into a list of their values."""
    numbers = array("q")
    values: dict[str, list[Any]] = {}
    counted = 0
    for name in HISTORY_COLUMNS:
        try:
            column = list(map(itemgetter(name), entries))
        except KeyError:  # An OOM has no address, and older versions give no pool.
            column = [entry.get(name, None if name == "pool_id" else 0) for entry in entries]
        if name == "action":
            counted = column.count("alloc") + column.count("free_requested")
        if name in ("action", "pool_id"):
            values[name] = list(dict.fromkeys(column))
            column = list(map({v: i for i, v in enumerate(values[name])}.__getitem__, column))
        numbers.fromlist(column)
    return {
        "first": origin if counted >= before - origin else after - counted,
        "values": values,
        "columns": base64.b64encode(zlib.compress(numbers.tobytes(), 1)).decode(),
    }
