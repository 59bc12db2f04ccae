"""Keeps the record of an endless series short."""

from __future__ import annotations

from typing import Any

#: What a loop may do in every round. The other samples come in pairs, or seldom.
_REPEATED = ("tick", "phase", "reset", "reset_pinned", "empty_cache", "fraction")
_LOOKS_IN_FULL = 1024
_PEAKS = ("peak_allocated", "peak_reserved")


class Thinning:
    """Passes the `first` items, and then half as many each time that their number doubles."""

    def __init__(self, first: int) -> None:
        self._first = first
        self._count = 0

    def due(self) -> bool:
        stride = 1 << (self._count // self._first).bit_length()
        self._count += 1
        return self._count % stride == 0


class Repeats:
    """Thins the looks of each kind that a long run repeats, and loses no extreme by it."""

    def __init__(self) -> None:
        self._thinnings = {why: Thinning(_LOOKS_IN_FULL) for why in _REPEATED}
        self._most_non_torch: dict[str, int] = {}
        #: The peaks of skipped samples, which a reset may have cleared since.
        self._carried: dict[tuple[str, str], int] = {}

    def skips(self, why: str, gpus: dict[str, dict[str, Any]]) -> bool:
        """If not, the readings are raised to the peaks that were skipped."""
        due = why not in self._thinnings or self._thinnings[why].due()
        for uuid, reading in gpus.items():
            non_torch = reading["process"] - reading["reserved"]
            # By a share, or a leak would make every look an extreme.
            if non_torch > 1.005 * self._most_non_torch.get(uuid, 0):
                self._most_non_torch[uuid], due = non_torch, True
        for uuid, reading in gpus.items():
            for name in _PEAKS:
                reading[name] = max(reading[name], self._carried.get((uuid, name), 0))
                if not due:
                    self._carried[uuid, name] = reading[name]
                elif why != "tick":
                    self._carried.pop((uuid, name), None)
        return not due
