"""What a bisect over commits or releases found. Before and after are in the order of history."""

from typing import Any

from pydantic import BaseModel

from harness.results.changes import Growth, LineRow
from harness.results.failure import Failure


class Revision(BaseModel):
    #: A full hash, or a version.
    revision: str
    subject: str | None = None
    author: str | None = None
    date: str | None = None
    #: Its place on the line between the ends, from 0. None inside a merge.
    position: int | None = None


class Shift(BaseModel):
    """The metric at two revisions. None where the revision ran out of memory."""

    previous: str
    before: int | None
    after: int | None
    delta: int | None
    #: Whether the later one is the worse.
    worse: bool
    #: The rank whose figures these are. None is the worst rank.
    rank: int | None = None
    #: Set where the figures are one phase's.
    phase: str | None = None
    #: What was changed in the case, so that both sides would fit.
    setting: dict[str, Any] = {}


class Culprit(Revision, Shift):
    #: The merge on the line that brought it in.
    merge: str | None = None
    #: The case fits on one side of it and not on the other.
    changes_status: bool = False
    #: No other culprit was measured to change the metric more.
    largest: bool = False
    failure: Failure | None = None
    #: The line that asked for the memory that was not there.
    failed_at: LineRow | None = None
    #: If the search cut the model with `layers`: the same step, measured on the whole model.
    full_size: Shift | None = None
    #: From the better side to the worse.
    growth: Growth | None = None


class Creep(Shift):
    """A change that counts, spread over steps that each do not."""

    last: str
    #: How many revisions share it.
    count: int


class HiddenStep(Shift):
    """A step among revisions that do not run, or inside what they borrow."""

    changes_status: bool
    #: Set if the step is the change from one borrowed release to the other. The candidates are
    #: then the commits that touch native code or dependencies.
    wheels: list[str] = []
    candidates: list[Revision]
