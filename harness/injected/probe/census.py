"""Counts what each line holds between rounds, so that a leak can be put down to its lines."""

from __future__ import annotations

from collections import Counter

from . import stacks, tensors
from .collector import without_collector
from .recorder import recorder

_ROW_LIMIT = 40
#: Only a rise leads to a census, and each waits for this share of the rises so far.
_SPACING = 0.3


class Census:
    """Of one GPU. A program that stops growing has only its first rounds counted."""

    def __init__(self, device: int, uuid: str) -> None:
        self._device, self._uuid = device, uuid
        self._last = (-1, -1)
        self._rises = self._due = 0
        self._sizes: Counter[stacks.Origin | None] = Counter()
        self._counts: Counter[stacks.Origin | None] = Counter()
        self._first: Counter[stacks.Origin | None] = Counter()
        #: Whether the blocks that a line piles up are garbage, once that has been looked into.
        self._garbage: dict[stacks.Origin | None, bool] = {}

    def round_ended(self, number: int, size: int, count: int) -> None:
        last, self._last = self._last, (size, count)
        if size > last[0] or count > last[1]:
            self._rises += 1
            if self._rises >= self._due:
                self._due = self._rises + round(self._rises * _SPACING)
                # A collection between the snapshot and the search would pass for a leak.
                with without_collector():
                    self._take(number)

    def _take(self, number: int) -> None:
        if not (taken := recorder.live()):
            return
        blocks = stacks.holdings_of(taken, self._device, recorder.dead_pools)
        sizes, counts = stacks.totals(blocks.values())
        if self._rises == 1:
            self._first, self._sizes, self._counts = counts, sizes, counts
        self._find_garbage(blocks, counts - self._first)
        changed = [
            origin
            for origin in sizes.keys() | self._sizes.keys()
            if (sizes[origin], counts[origin]) != (self._sizes[origin], self._counts[origin])
        ]
        changed.sort(key=lambda origin: -abs(sizes[origin] - self._sizes[origin]))

        def change(origin: stacks.Origin | None) -> list[object]:
            size, count = sizes[origin] - self._sizes[origin], counts[origin] - self._counts[origin]
            return stacks.row(origin, size, count, recorder.root)

        rows = [change(origin) for origin in changed[:_ROW_LIMIT]]
        garbage = [change(origin) for origin in changed if self._garbage.get(origin)]
        recorder.note("census", gpu=self._uuid, round=number, rows=rows, garbage=garbage)
        self._sizes, self._counts = sizes, counts

    def _find_garbage(
        self, blocks: dict[int, stacks.Block], gained: Counter[stacks.Origin | None]
    ) -> None:
        """This searches Python's heap, so each line is judged once."""
        piles = {origin for origin, count in gained.items() if count > 2} - self._garbage.keys()
        if piles:
            piled = {(self._device, at): b for at, b in blocks.items() if b.origin in piles}
            garbage = Counter(piled[address].origin for address in tensors.unheld(piled).garbage)
            self._garbage |= {origin: 2 * garbage[origin] > gained[origin] for origin in piles}
