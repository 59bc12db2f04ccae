"""Many runs in the order of their commits, and what changed along them.

A long history has a million points, so these are msgspec's structs and not pydantic's models.
"""

from typing import Literal

import msgspec

from harness.status import Status


class MeasuredCommit(msgspec.Struct):
    commit: str
    #: Counts along the first parents, so a gap is commits that have no run.
    position: int
    #: None where git does not know the commit, which is then placed by the time of its run.
    subject: str | None = None
    author: str | None = None
    date: str | None = None
    merge: bool = False


class TrendPoint(msgspec.Struct, omit_defaults=True, gc=False):
    commit: str
    #: Of the worst rank. None if the case failed, or the metric was not measured.
    value: int | None
    status: Status = "pass"
    #: The true headroom is at least this.
    bound: bool = False
    #: The failure is likely the emulator's own, so the commit counts as one with no run.
    inconclusive: bool = False


class SeriesShift(msgspec.Struct, kw_only=True):
    """A change that counts, from the commit `previous` to `commit`, as the gate reads it."""

    commit: str
    previous: str
    before: int
    after: int
    delta: int
    worse: bool
    tolerance: int
    #: Where it was largest. A phase of None is the rank's whole life.
    engine: int
    rank: int
    phase: str | None
    message: str
    #: It lasted for one measured commit, or is the way back from such a change.
    spike: bool = False
    #: The commit whose step took the figure back.
    undone_by: str | None = None
    #: For a step to the worse, as a shell takes it.
    bisect: str | None = None


class SeriesBreak(msgspec.Struct):
    """The first commit on another card, driver or PyTorch. Nothing is compared across it."""

    commit: str
    previous: str
    reason: str


class BudgetChange(msgspec.Struct):
    """The budget from this commit on."""

    commit: str
    min: int | None
    max: int | None


class Detail(msgspec.Struct):
    """The rank or phase in which a change was found, if the worst rank's figures hide it."""

    label: str
    #: One for each of the series' points.
    values: list[int | None]


class Series(msgspec.Struct, kw_only=True):
    """One metric of one case."""

    case: str
    metric: str
    matrix: str
    #: The latest, such as `emulated NVIDIA L4`.
    hardware: str
    points: list[TrendPoint]
    steps: list[SeriesShift]
    creep: list[SeriesShift]
    breaks: list[SeriesBreak]
    budgets: list[BudgetChange]
    #: The commit since which the figure has been beyond its budget.
    over_budget_since: str | None = None
    #: By how much the figure goes to and fro between commits, or between runs of one.
    noise: int = 0
    #: Where that noise raised the tolerance, the largest step that it may hide.
    noise_hides: int = 0
    details: list[Detail] = []


class Effect(msgspec.Struct):
    """What a change did to one case."""

    case: str
    matrix: str
    hardware: str
    #: None for a change of status, of ranks or of machine.
    metric: str | None
    message: str


ChangeKind = Literal["failure", "step", "creep", "budget", "spike", "break", "improvement"]


class HistoryChange(msgspec.Struct, kw_only=True):
    """What happened between two commits, over all cases and metrics."""

    kind: ChangeKind
    commit: str
    previous: str
    #: How many commits follow `previous`, up to `commit`. None where git does not know.
    count: int | None
    #: The one that tells most comes first.
    effects: list[Effect]
    #: Why no single commit can be named for a step or a failure, if none can.
    unexplained: str | None = None
    undone_by: str | None = None
    bisect: str | None = None


class SkippedRun(msgspec.Struct):
    path: str
    reason: str


class Trend(msgspec.Struct, kw_only=True):
    """`trend --json` prints this."""

    #: `time` if git could not place the commits.
    order: Literal["git", "time"]
    commits: list[MeasuredCommit]
    series: list[Series]
    changes: list[HistoryChange]
    skipped: list[SkippedRun]
    notes: list[str]
    #: The cases that fail unexpectedly in their latest run, where no change says so.
    unmeasured: list[Effect] = []

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()
