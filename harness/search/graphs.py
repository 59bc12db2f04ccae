"""Aims along a list of capture sizes, by what each size was seen to cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, linear_regression

from harness.search.aim import Extrapolation
from harness.search.reading import Reading


@dataclass(frozen=True)
class GraphAim:
    #: The whole list, rising.
    sizes: Sequence[int]
    #: The largest size kept at each point of the axis.
    cuts: Sequence[int]
    #: The gauges that lose a byte for each byte of graphs.
    gauges: Sequence[str]

    def __call__(self, readings: Mapping[int, Reading], passing: int, failing: int) -> int | None:
        # Even a launch that failed has priced every size that it got through.
        fullest = max((reading.captured for reading in readings.values()), key=len)
        if not fullest:
            return Extrapolation()(readings, passing, failing)
        totals = _totals(self.sizes, fullest)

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


def _totals(sizes: Sequence[int], captured: Mapping[int, float]) -> dict[int, float]:
    """For each size, the cost of the list that ends with it."""
    (first, first_cost), *rest = captured.items()
    base, rate = _price(dict(rest)) if rest else (0.0, first_cost / first)
    # The first capture also pays for a shared pool, which the largest size fills.
    pool = max(first_cost - base - rate * first, 0)
    largest_first = first == max(captured)
    totals, total = {}, 0.0
    for size in sizes:
        cost = captured[size] if size in captured and size != first else base + rate * size
        total += max(cost, 1)
        totals[size] = total + pool * (size / first if largest_first else 1)
    return totals


def _price(costs: Mapping[int, float]) -> tuple[float, float]:
    """A fixed cost and one per token, between a flat price and a proportional one."""
    size, cost = fmean(costs), max(fmean(costs.values()), 0)
    rate = linear_regression(list(costs), list(costs.values())).slope if len(costs) > 1 else 0
    rate = min(max(rate, 0), cost / size)
    return cost - rate * size, rate
