"""Keeps track of which tensors are which engine's, to say what one leaves behind.

Every answer costs a snapshot of the allocator, so they are asked for a bounded number of times.
"""

from __future__ import annotations

import gc
import time
from collections import Counter
from typing import TYPE_CHECKING, Any

from . import stacks

if TYPE_CHECKING:
    from .recorder import Recorder

#: A device and an address, with enough of the block to tell it from a later one there.
_Key = tuple[int, int, stacks.Block]
_Live = dict[_Key, dict[str, Any]]

#: The phases that make an engine's two large parts.
_PARTS = ("load", "kv_cache")
#: For each engine: the snapshots that may go into finding its parts, and into what it left.
_PART_LOOKS, _RETAINED_LOOKS = 12, 8


def _collections() -> int:
    return int(gc.get_stats()[-1]["collections"])


class EngineLife:
    """From one `load` phase to the next that follows another phase, as in `measure/ranks.py`."""

    def __init__(self) -> None:
        self.since = 0.0
        #: If set, only what the code in this folder allocated is the engine's.
        self.folder: str | None = None
        self.loaded = self.past_loading = self.slept = self.shut_down = False
        #: How many full collections there had been when the program let go of the engine.
        self.dropped_at: int | None = None
        self.inherited: set[_Key] = set()
        #: The part that each block is, or None for those that are neither.
        self.parts: dict[_Key, str | None] = {}
        #: Fixed once the engine has ended. From then on it can only shrink.
        self.blocks: set[_Key] | None = None
        self.part_looks, self.retained_looks = _PART_LOOKS, _RETAINED_LOOKS

    def drop(self) -> None:
        self.dropped_at = _collections()

    @property
    def ended(self) -> bool:
        return self.shut_down or self.dropped_at is not None

    def among(self, live: _Live) -> set[_Key]:
        if self.blocks is not None:
            return self.blocks & live.keys()
        return {key for key in live.keys() - self.inherited if self._allocated(live[key])}

    def _allocated(self, record: dict[str, Any]) -> bool:
        frames = record.get("frames")
        if not (self.folder and frames):
            return True
        return any(frame["filename"].startswith(self.folder) for frame in frames)


def _workspaces(life: EngineLife) -> set[_Key]:
    """What a library keeps for the whole process: blocks of its sizes that are no tensor's."""
    if not life.blocks:
        return set()
    import torch

    from . import tensors

    sized = {key for key in life.blocks if tensors.is_workspace(key[2])}
    if gc.get_freeze_count():  # The tensors that an engine has frozen cannot be listed.
        sized = {key for key in sized if not life.parts.get(key)}
    if not sized:
        return sized
    found = tensors.instances(torch.Tensor, gc.get_objects())
    owned = {address for address, _ in tensors.addresses(found)}
    return {key for key in sized if key[:2] not in owned}


class EngineTracker:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.current = EngineLife()
        #: Those that still hold something.
        self._earlier: list[EngineLife] = []
        #: The engine whose leavings may yet be freed: the next one collects garbage as it starts.
        self._leaving: EngineLife | None = None

    @property
    def has_earlier(self) -> bool:
        return bool(self._earlier)

    def change_phase(self, old: str | None, new: str | None) -> None:
        life = self.current
        if old == "load":
            self._leaving = None
        if old in _PARTS or new == "kv_cache":
            self._label(old if old in _PARTS else None)
        if old == "shutdown":
            life.shut_down = True
            self._note_retained(life)
        if new == "load" and (life.past_loading or not life.loaded):
            self._begin()
        elif new not in (None, "load"):
            life.past_loading = True
            life.slept |= new == "sleep"
            if life.ended and "shutdown" not in (old, new):  # It was not the end after all.
                life.shut_down, life.dropped_at, life.blocks = False, None, None

    def cache_emptied(self) -> None:
        """The last step of a clean-up, so what is alive now is there to stay."""
        life = self._leaving or self.current
        if life.ended and life.retained_looks > 0 and self._recorder.phase != "shutdown":
            life.retained_looks -= 1
            self._note_retained(life)

    def end_program(self) -> None:
        """A program that merely returns has not tried to free its engine, whatever atexit does."""
        dropped_at = self.current.dropped_at
        if dropped_at is not None and (self.current.shut_down or _collections() > dropped_at):
            self._note_retained(self.current)
        self.current.retained_looks = 0

    def note_holdings(self) -> None:
        """At a failure: what each engine holds, where its own figures would not say."""
        if not (self._earlier or self.current.slept or self.current.ended):
            return
        live = self._live()
        for life in (*self._earlier, self.current):
            held = self._mapped(life.among(live))
            for meter in self._recorder.meters:
                sizes: Counter[str] = Counter()
                for key in (key for key in held if key[0] == meter.index):
                    sizes[life.parts.get(key) or "other"] += key[2].size
                if meter.has_context():
                    fields = {"since": life.since, "ended": life.ended, "parts": sizes}
                    self._recorder.note("holdings", gpu=meter.uuid, **fields)

    def _begin(self) -> None:
        live, last = self._live(), self.current
        if last.past_loading:
            if last.ended:
                self._note_retained(last, live)
                self._leaving = last
            last.blocks = last.among(live)
            self._earlier = [life for life in (*self._earlier, last) if life.among(live)]
            self.current = EngineLife()
        self.current.since, self.current.loaded = time.time(), True
        self.current.inherited = set(live)

    def _label(self, part: str | None) -> None:
        life = self.current
        if life.part_looks > 0 and not life.ended:
            life.part_looks -= 1
            live = self._live()
            self._forget_freed(live)
            life.parts = {key: life.parts.get(key, part) for key in life.among(live)}

    def _forget_freed(self, live: _Live) -> None:
        """The next engine's tensors may come from the same lines, and take the same addresses."""
        self.current.inherited &= live.keys()
        for life in self._earlier:
            life.blocks = life.among(live)

    def _note_retained(self, life: EngineLife, live: _Live | None = None) -> None:
        recorder = self._recorder
        live = self._live() if live is None else live
        self._forget_freed(live)
        first, life.blocks = life.blocks is None, life.among(live)
        if first:
            life.blocks -= _workspaces(life)
        held = self._mapped(life.blocks)
        for meter in (meter for meter in recorder.meters if meter.has_context()):
            reading = meter.read()
            blocks = [block for device, _, block in held if device == meter.index]
            recorder.note(
                "retained",
                gpu=meter.uuid,
                since=life.since,
                tensors=sum(block.size for block in blocks) if recorder.history else None,
                non_torch=reading["process"] - reading["reserved"],
                rows=stacks.rows_of(blocks, recorder.root),
            )

    def _mapped(self, keys: set[_Key]) -> list[_Key]:
        meters = self._recorder.meters
        return [key for key in keys if key[1] not in meters[key[0]].unmapped]

    def _live(self) -> _Live:
        recorder = self._recorder
        if not (recorder.history and any(meter.allocations() for meter in recorder.meters)):
            return {}
        taken = recorder.history.live() or {"segments": []}
        return {
            (meter.index, address, stacks.block_of(record)): record
            for meter in recorder.meters
            for address, record in stacks.live_blocks(taken, meter.index)
        }
