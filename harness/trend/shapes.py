"""Spikes, jumps and ramps in one row of figures, where more is worse.

These only propose. The project's rule decides what counts.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Values = NDArray[np.float64]
Knots = NDArray[np.intp]

#: How many figures on each side make a level, where there is noise.
_WINDOW = 7
#: In scatters. Of normal noise, one difference in 100,000 is larger.
_LOUD = 3.5
#: In scatters, the same for the difference between two levels.
_QUIET = 2
#: A change this many times below the scatter is none. Of normal noise, one in 15 is so small.
_STILL = 16
#: The ratio within which two changes are of one size.
_ALIKE = 1.125
#: How many places are tried for each end of a ramp, before a closer look.
_KNOTS = 48


class Swing(NamedTuple):
    """From one index and figure to another."""

    start: int
    end: int
    before: float
    after: float


class Shapes(NamedTuple):
    scatter: float
    #: The way out and the way back of each.
    spikes: list[Swing]
    jumps: list[Swing]
    #: The rise that is left without those.
    ramp: Swing | None


def shapes(figures: Values, tolerance: float) -> Shapes:
    """What may be a change of more than `tolerance`."""
    noise = scatter(figures)
    loud = max(tolerance, _LOUD * noise)
    level, spikes = _without_spikes(figures, loud)
    edges = (np.flatnonzero(np.abs(np.diff(level)) > loud) + 1).tolist()
    jumps = [Swing(edge - 1, edge, level[edge - 1], level[edge]) for edge in edges]
    if noise:
        for start, end in pairwise([0, *edges, len(level)]):
            jumps += _quiet_jumps(level[start:end], start, tolerance, noise)
        jumps.sort()
    rest = _without_jumps(level, [jump.end for jump in jumps], _WINDOW if noise else 1)
    return Shapes(noise, spikes, jumps, _ramp(rest, max(tolerance, _QUIET * noise), noise))


def scatter(figures: Values) -> float:
    """The change that a tenth of the commits exceed upwards and a tenth downwards.

    Growth goes one way, so however uneven it is, it is not taken for noise. Nor are regressions
    that last until their fixes: noise also has figures that stand out from both neighbours.
    """
    if len(figures) < 10:
        return 0
    changes, share = np.diff(figures), max(3, len(figures) // 10)
    into, out, ranked = changes[:-1], changes[1:], np.sort(changes)
    both_ways = max(0, min(ranked[-share], -ranked[share - 1]))
    turns = np.sort(np.minimum(np.abs(into), np.abs(out)) * (into * out < 0))
    count = max(3, share // 2)
    if np.sort(np.abs(changes))[len(changes) // 4] > both_ways / _STILL:
        return float(min(both_ways, 2 * turns[-count]))
    # Many commits leave the figure still. Then noise flips by one size, where reverts are of any.
    alike = turns[:-count][turns[count:] <= _ALIKE * turns[:-count]]
    return float(min(both_ways, 2 * alike.max(initial=0)))


def _without_spikes(figures: Values, loud: float) -> tuple[Values, list[Swing]]:
    level, spikes = figures.copy(), []
    for at in (np.flatnonzero(np.abs(np.diff(figures[:-1])) > loud) + 1).tolist():
        before, now, after = level[at - 1 : at + 2]
        if abs(now - before) > loud and abs(after - before) <= min(loud, abs(now - before) / 2):
            spikes += [Swing(at - 1, at, before, now), Swing(at, at + 1, now, after)]
            level[at] = before
    return level, spikes


def _quiet_jumps(figures: Values, offset: int, tolerance: float, noise: float) -> list[Swing]:
    """Jumps that noise hides from two neighbours, and not from the levels on either side."""
    if len(figures) < 2 * _WINDOW:
        return []
    windows = sliding_window_view(figures, _WINDOW)
    medians, means = np.sort(windows)[:, _WINDOW // 2], windows.mean(axis=1)
    shifts = medians[_WINDOW:] - medians[:-_WINDOW]
    sharpness = np.abs(means[_WINDOW:] - means[:-_WINDOW])
    found: list[Swing] = []
    raised = np.flatnonzero(np.abs(shifts) > max(tolerance, _QUIET * noise)).tolist()
    for at in sorted(raised, key=lambda at: -sharpness[at]):
        edge = at + _WINDOW
        own = (figures[edge] - figures[edge - 1]) * np.sign(shifts[at])
        # Fast creep moves the levels too, but no one commit has most of it.
        sudden = own > max(abs(shifts[at]) / 2, tolerance - noise)
        if sudden and all(abs(offset + edge - other.end) >= _WINDOW for other in found):
            found.append(Swing(offset + edge - 1, offset + edge, medians[at], medians[edge]))
    return found


def _without_jumps(figures: Values, edges: list[int], window: int) -> Values:
    rest = figures.copy()
    for (start, edge), (_, end) in pairwise(pairwise([0, *edges, len(figures)])):
        before, after = figures[start:edge][-window:], figures[edge:end][:window]
        rest[edge:] -= np.median(after) - np.median(before)
    return rest


def _ramp(figures: Values, least: float, noise: float) -> Swing | None:
    """The largest rise, if it is over `least` and has lasted."""
    if len(figures) < 3 or np.ptp(figures) <= least:
        return None
    smooth = np.sort(sliding_window_view(np.pad(figures, 1, "edge"), 3))[:, 1]
    if noise:
        found, last = _since_lowest(smooth, least), np.median(figures[-_WINDOW:])
    else:
        found, last = _exact(smooth, least), smooth[-1]
    lasted = min(found.after, last + noise) - found.before > least
    return found if lasted and found.end - found.start > 1 else None


def _exact(figures: Values, least: float) -> Swing:
    """From the lowest figure to the highest after it, less far-off changes that add little."""
    end = int((figures - np.minimum.accumulate(figures)).argmax())
    start = end - int(figures[: end + 1][::-1].argmin())
    rise, close = figures[end] - figures[start], _fitted(figures)
    if figures[close.end] - figures[close.start] > max(least, 0.9 * rise):
        moves = np.flatnonzero(np.diff(figures[close.start : close.end + 1])) + close.start
        start, end = int(moves[0]), int(moves[-1]) + 1
    return Swing(start, end, figures[start], figures[end])


def _since_lowest(figures: Values, least: float) -> Swing:
    """The fitted rise, which a fall before it would flatten."""
    levels = sliding_window_view(figures, _WINDOW).mean(axis=1)
    low = int(levels.argmin())
    whole = _fitted(figures)
    if levels[: low + 1].max() - levels[low] <= least:
        return whole
    start, end, before, after = _fitted(figures[low:])
    return max(
        whole, Swing(low + start, low + end, before, after), key=lambda s: s.after - s.before
    )


def _fitted(figures: Values) -> Swing:
    """The level, rising, level line that fits best, by least squares."""
    count = len(figures)
    stride = -(-count // _KNOTS)
    knots = np.append(np.arange(0, count - 1, stride), count - 1)
    rough, near = _best(figures, knots, knots), np.arange(-stride, stride + 1)
    return _best(figures, *(np.clip(knot + near, 0, count - 1) for knot in rough[:2]))


def _best(figures: Values, starts: Knots, ends: Knots) -> Swing:
    start, end = (grid.ravel() for grid in np.meshgrid(starts, ends))
    start, end = start[start < end], end[start < end]
    count, mean, width = len(figures), figures.mean(), end - start
    sums, moments = np.cumsum(figures - mean), np.cumsum((figures - mean) * np.arange(count))
    # The sums of x, x * x and x * y, where x goes from 0 at the start to 1 at the end.
    beyond = count - 1 - end
    x = (width + 1) / 2 + beyond
    xx = (width + 1) * (2 * width + 1) / (6 * width) + beyond
    xy = (moments[end] - moments[start] - start * (sums[end] - sums[start])) / width - sums[end]
    variance = xx - x * x / count
    best = int((xy / np.sqrt(variance)).argmax())
    rise = xy[best] / variance[best]
    before = mean - rise * x[best] / count
    return Swing(int(start[best]), int(end[best]), before, before + rise)
