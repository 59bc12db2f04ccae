"""Finds the segments that PyTorch counts as reserved, but that have no memory behind them.

An allocator for sleep mode gives a segment's memory back and keeps its addresses, and PyTorch is
never told. The driver knows, so it is asked, and nothing here depends on which allocator it is.
"""

from __future__ import annotations

import ctypes
import functools
from bisect import bisect_right
from typing import Any, NamedTuple

from . import history

_ATTRIBUTE_MAPPED = 13
_INVALID_VALUE = 1


class _Range(NamedTuple):
    address: int
    reserved: int
    allocated: int


@functools.cache
def _get_attribute() -> Any:
    function = ctypes.CDLL("libcuda.so.1").cuPointerGetAttribute
    function.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_uint64]
    return function


def is_unmapped(address: int) -> bool:
    """The question needs no context, waits for no stream, and is allowed during a capture."""
    mapped = ctypes.c_uint64(0)
    status = _get_attribute()(ctypes.byref(mapped), _ATTRIBUTE_MAPPED, address)
    return bool(status == _INVALID_VALUE or not (status or mapped.value))


class UnmappedSegments:
    """Those of one device. Listing segments takes a snapshot, so it is done only on a sign."""

    #: Whether the process has given any sign of such an allocator.
    suspected = False

    def __init__(self, device: int) -> None:
        self._device = device
        self._ranges: list[_Range] = []
        #: The process's memory less PyTorch's count, at the last update and at the last glance.
        self._outside = self._glanced = 0
        self._released = 0
        self._stale = False
        self.reserved = self.allocated = 0

    def __contains__(self, address: int) -> bool:
        before = bisect_right(self._ranges, (address + 1,))
        return any(address < r.address + r.reserved for r in self._ranges[:before][-1:])

    def expect_change(self) -> None:
        """Have the next update list the segments, whatever the figures say."""
        UnmappedSegments.suspected = self._stale = True

    def is_moving(self, outside: int) -> bool:
        """Memory is unmapped before it is released, so a reading in mid-change would be wrong."""
        last, self._glanced = self._glanced, outside
        return outside != last

    def update(self, outside: int, released: int) -> None:
        """`released` is the running total of what PyTorch has given back."""
        was, self._outside, self._glanced = self._outside, outside, outside
        gone, self._released = released != self._released, released
        # Only unmapping can take the process's memory below PyTorch's count.
        fell = outside < was and (self.suspected or outside < 0)
        # PyTorch may also stop counting a segment that was unmapped already.
        if fell or self._stale or (gone and outside > was and self._ranges):
            UnmappedSegments.suspected, self._stale = True, False
            self._keep_unmapped(self._segments())
        elif outside != was:
            self._keep_unmapped(self._ranges)

    def _keep_unmapped(self, ranges: list[_Range]) -> None:
        self._ranges = sorted(each for each in ranges if is_unmapped(each.address))
        self.reserved = sum(each.reserved for each in self._ranges)
        self.allocated = sum(each.allocated for each in self._ranges)

    def _segments(self) -> list[_Range]:
        taken = history.segments() or history.snapshot() or {"segments": []}
        return [
            _Range(found["address"], found["total_size"], found["allocated_size"])
            for found in taken["segments"]
            if found["device"] == self._device and not found["is_expandable"]
        ]
