"""Keeps track of which test or fixture allocated each block that is still alive."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .. import stacks
from ..recorder import recorder

if TYPE_CHECKING:
    from ..tensors import Address

#: Where pytest keeps the last failure for a debugger, and with it that test's locals.
_LAST_FAILURE = ("last_value", "last_exc", "last_traceback")


@dataclass(eq=False)
class Owner:
    """One test, or one set-up of a fixture."""

    name: str
    blocks: dict[Address, stacks.Block] = field(default_factory=dict)
    #: Those that the next collection would free. They take room until then.
    garbage: set[Address] = field(default_factory=set)
    failed: bool = False

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks.values())

    @property
    def kept(self) -> list[stacks.Block]:
        return [block for address, block in self.blocks.items() if address not in self.garbage]

    def left_behind(self) -> dict[str, Any]:
        kept = self.kept
        return {
            "retained": sum(block.size for block in kept),
            "rows": stacks.rows_of(kept, recorder.root),
        }


class Owners:
    def __init__(self) -> None:
        self._known: dict[Address, tuple[stacks.Block, Owner | None]] = {}
        self._positions: list[int] = []

    def settle(self, owner: Owner | None) -> None:
        """Gives this owner what was allocated since the last call. Free if nothing has changed."""
        positions = [len(recorder.dead_pools), *(meter.position() for meter in recorder.meters)]
        if positions == self._positions or not (taken := recorder.live()):
            return
        self._positions = positions
        live = {
            (meter.index, start): block
            for meter in recorder.meters
            for start, block in stacks.holdings_of(taken, meter.index, recorder.dead_pools).items()
        }
        for address, (block, former) in list(self._known.items()):
            if live.get(address) != block:
                del self._known[address]
                if former:
                    former.blocks.pop(address, None)
                    former.garbage.discard(address)
        for address in live.keys() - self._known.keys():
            self._known[address] = (live[address], owner)
            if owner:
                owner.blocks[address] = live[address]

    def sort_out(self, owners: list[Owner]) -> dict[Address, int]:
        """Marks their garbage, and takes libraries' workspaces from them. Returns those."""
        blocks = {address: block for owner in owners for address, block in owner.blocks.items()}
        if not blocks:
            return {}
        from .. import tensors

        failure = [vars(sys)[name] for name in _LAST_FAILURE if vars(sys).get(name)]
        unheld = tensors.unheld(blocks, failure)
        for owner in owners:
            owner.garbage = unheld.garbage & owner.blocks.keys()
            for address in unheld.workspaces & owner.blocks.keys():
                self._known[address] = (owner.blocks.pop(address), None)
        self.settle(None)  # A collection may have come between the snapshot and the search.
        return {address: blocks[address].size for address in unheld.workspaces}

    def holders(self) -> list[Owner]:
        """Largest first."""
        owners = {owner for _, owner in self._known.values() if owner}
        return sorted(owners, key=lambda owner: -owner.size)
