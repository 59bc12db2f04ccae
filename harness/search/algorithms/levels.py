"""What repeated launches say about points: two are the same, different, or not yet known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high, median_low
from typing import Literal

#: The level of a point that ran out of memory: worse than any figure.
OOM = math.inf
MAX_SAMPLES = 5
#: Launches within this share of the threshold vouch for each other.
AGREEMENT = 1 / 16

Relation = Literal["same", "different", "unknown"]


@dataclass(frozen=True)
class Sample:
    #: More is worse. None if the point does not run.
    level: float | None
    #: Another launch might fall on the other side of an OOM.
    shaky: bool = False


class Levels:
    def __init__(self, threshold: float, steady: bool = False) -> None:
        #: The smallest change that counts.
        self.threshold = max(threshold, 1)
        self._steady = steady
        self.samples: dict[int, list[Sample]] = {}

    def __getitem__(self, point: int) -> float:
        return median_low(self._values(point))

    @property
    def usable(self) -> list[int]:
        """The points that ran, in order."""
        return sorted(point for point in self.samples if self._values(point))

    @property
    def noise(self) -> float:
        """How far apart launches of one point typically lie. 0 until one has been repeated."""
        spreads = [_spread(each) for point in self.samples if len(each := self._finite(point)) > 1]
        return median_high(spreads) if spreads else 0

    @property
    def steady(self) -> bool:
        """Whether launches have been repeated, here or in an earlier search, and all agreed."""
        repeated = [each for point in self.samples if len(each := self._values(point)) > 1]
        close = self.threshold * AGREEMENT
        agree = all(len(set(each)) == 1 or _spread(each) <= close for each in repeated)
        return agree and (self._steady or any(OOM not in each for each in repeated))

    def count(self, point: int) -> int:
        return len(self.samples.get(point, ()))

    def change(self, first: int, second: int) -> float:
        return 0 if self[first] == self[second] else self[second] - self[first]

    def wavers(self, point: int) -> bool:
        """Whether its own launches disagree by enough to look like a step."""
        values = self._values(point)
        return len(set(values)) > 1 and _spread(values) >= self.threshold

    def compare(self, first: int, second: int) -> Relation:
        """Whether two points differ by the threshold, as far as their launches show."""
        gap, noise = abs(self.change(first, second)), self.noise
        if gap >= self.threshold + 2 * noise:
            return "different"
        if gap < self.threshold - min(noise, self.threshold / 2):
            return "same"
        low, high = (sorted(self._finite(p)) for p in sorted((first, second), key=self.__getitem__))
        steady = all(len(side) > 1 and not _spread(side) for side in (low, high))
        if not steady and min(self.count(first), self.count(second)) < MAX_SAMPLES:
            return "unknown"
        # One wild launch must not hide a step that the others agree on.
        usual = max(_spread(side[1:-1] or side) for side in (low, high))
        apart = low[-1] < high[0] or gap >= self.threshold + 2 * usual
        return "different" if gap >= self.threshold and apart else "same"

    def _values(self, point: int) -> list[float]:
        return [sample.level for sample in self.samples[point] if sample.level is not None]

    def _finite(self, point: int) -> list[float]:
        return [value for value in self._values(point) if value != OOM]


def _spread(values: Sequence[float]) -> float:
    return max(values) - min(values)
