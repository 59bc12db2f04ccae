"""What a search learns from one launch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

#: `broken` is a crash or a hang that says nothing about memory.
PointStatus = Literal["pass", "fail", "broken"]


@dataclass(frozen=True)
class Reading:
    verdict: PointStatus
    #: Failures with different causes may have a window of passes between them.
    cause: str | None = None
    #: Room left in each thing that can run out, by any name. A failure's is negative, and only a
    #: bound: the launch stopped at the first request that it could not meet.
    spare: Mapping[str, float] = field(default_factory=dict)
    #: The peak of a pass's tensors.
    used: float | None = None
    #: Each capture size and its cost, in capture order.
    captured: Mapping[int, float] = field(default_factory=dict)
    #: Whether a failure's `spare` is its whole shortfall, as when an engine sizes its cache.
    exact: bool = False
    #: Change in a gauge per unit of the axis, where this one launch shows it.
    slopes: Mapping[str, float] = field(default_factory=dict)


#: Launches these points of an axis, perhaps side by side. To ask for one again is to repeat it.
Evaluate = Callable[[Sequence[int]], Sequence[Reading]]
#: From the readings so far, the nearest pass and the nearest failure, guesses the last pass.
Aim = Callable[[Mapping[int, Reading], int, int], int | None]


def blind(readings: Mapping[int, Reading], passing: int, failing: int) -> None:
    """The aim of plain bisection."""
