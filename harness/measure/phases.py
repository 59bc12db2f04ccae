"""A row for each stretch of one phase."""

from itertools import groupby

from harness.measure.intervals import Interval
from harness.results.model import PhaseRow


def phase_rows(intervals: list[Interval], launched: float, has_headroom: bool) -> list[PhaseRow]:
    """A program that marks no phases has one row, `unknown`."""
    if any(interval.phase for interval in intervals):
        spans = [list(group) for phase, group in groupby(intervals, _phase) if phase]
    else:
        spans = [intervals]
    return [_row(span, launched, has_headroom) for span in spans]


def _phase(interval: Interval) -> str | None:
    return interval.phase


def _row(span: list[Interval], launched: float, has_headroom: bool) -> PhaseRow:
    left = _before_teardown(span).after
    non_torch = left.non_torch
    if span[0].phase and span[-1].why != "phase":
        # Serving ends with the process, and an engine may free its own memory unannounced.
        non_torch = max(non_torch, span[0].before.non_torch)
    return PhaseRow(
        phase=span[0].phase or "unknown",
        start_seconds=round(span[0].start - launched, 3),
        seconds=round(span[-1].end - span[0].start, 3),
        allocated_bytes=left.allocated,
        reserved_bytes=left.reserved,
        non_torch_bytes=non_torch,
        peak_allocated_bytes=_peak(span),
        min_headroom_bytes=min(i.headroom for i in span) if has_headroom else None,
        fragmentation_bytes=_fragmentation(span),
    )


def _before_teardown(span: list[Interval]) -> Interval:
    """The first teardown after which nothing was allocated, or else the end."""
    final = span[-1].after.allocations
    ends = (i for i in span if i.why == "teardown" and i.after.allocations == final)
    return next(ends, span[-1])


def _peak(span: list[Interval]) -> int | None:
    """None if an interval that hides under PyTorch's counter could have gone higher."""
    peak = max(interval.peak_allocated for interval in span)
    unseen = (interval for interval in span if interval.own_peak_allocated is None)
    hidden = (i.after.peak_allocated - i.unmapped_allocated for i in unseen)
    return peak if max(hidden, default=0) <= peak else None


def _fragmentation(span: list[Interval]) -> int | None:
    points = [(i.held, i.fragmentation) for i in span if i.held is not None]
    return max(points)[1] if len(points) == len(span) else None
