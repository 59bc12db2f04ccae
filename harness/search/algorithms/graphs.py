"""Aims along a list of capture sizes, by what each size was seen to cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, linear_regression

from harness.search.algorithms.aim import Extrapolation
from harness.search.algorithms.reading import Reading


@dataclass(frozen=True)
class GraphAim:
    #: The whole list, rising.
    sizes: Sequence[int]
    #: The largest size kept at each point of the axis.
    cuts: Sequence[int]
    #: The gauges that lose a byte for each byte of graphs.
    gauges: Sequence[str]

    @property
    def opening(self) -> int:
        """Fewer graphs never need more, and half of the list prices the rest."""
        return (len(self.cuts) - 1) // 2

    def __call__(self, readings: Mapping[int, Reading], passing: int, failing: int) -> int | None:
        # Even a launch that failed has priced every size that it got through.
        captures = [reading.captured for reading in readings.values() if reading.captured]
        if not captures:
            return Extrapolation()(readings, passing, failing)
        totals = _totals(self.sizes, captures)

        def position(index: int) -> float:
            return totals.get(self.cuts[index], 0.0)

        def completed(index: int, reading: Reading) -> Reading:
            """A failure is also short of all the sizes that it never reached."""
            if reading.verdict != "fail" or not reading.captured:
                return reading
            missing = [size for size in self.sizes if size <= self.cuts[index]]
            if len(reading.captured) >= len(missing):
                return reading
            short = sum(reading.captured.values()) - position(index)
            return replace(reading, spare={g: min(s, short) for g, s in reading.spare.items()})

        known = {index: completed(index, reading) for index, reading in readings.items()}
        return Extrapolation(position, dict.fromkeys(self.gauges, -1.0))(known, passing, failing)


def _totals(sizes: Sequence[int], captures: Sequence[Mapping[int, float]]) -> dict[int, float]:
    """For each size, the cost of the list that ends with it."""
    firsts = dict(next(iter(captured.items())) for captured in captures)
    later = dict(pair for each in sorted(captures, key=len) for pair in list(each.items())[1:])
    base, rate = _price(later or firsts)

    # A launch's first capture also pays for set-up, and for a shared pool if it is the largest.
    small, large = min(firsts), max(firsts)
    least, most = (max(firsts[size] - base - rate * size, 0) for size in (small, large))
    growth = max(most - least, 0) / max(large - small, 1)
    if small == large > max(later, default=large):
        growth = most / large  # One launch cannot tell the two apart, and the pool is the larger.

    totals, total = {}, 0.0
    for size in sizes:
        total += max(later.get(size, base + rate * size), 1)
        totals[size] = total + most + growth * (size - large)
    return totals


def _price(costs: Mapping[int, float]) -> tuple[float, float]:
    """A fixed cost and one per token, between a flat price and a proportional one."""
    size, cost = fmean(costs), max(fmean(costs.values()), 0)
    rate = linear_regression(list(costs), list(costs.values())).slope if len(costs) > 1 else 0
    rate = min(max(rate, 0), cost / size)
    return cost - rate * size, rate
