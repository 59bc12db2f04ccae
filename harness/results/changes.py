"""What a comparison found."""

from typing import Any, Literal

from pydantic import BaseModel

from harness.errors import ExitCode

Verdict = Literal["regressed", "improved", "same", "unknown"]


class LineRow(BaseModel):
    """The most that one Python line had allocated at a time."""

    file: str
    line: int
    function: str
    source: str
    bytes: int


class PhaseGrowth(BaseModel):
    phase: str
    #: The growth in what this phase added, at its peak, to what it found.
    bytes: int


class GraphGrowth(BaseModel):
    size: int | None
    mode: str | None
    bytes: int


class Growth(BaseModel):
    """On the rank that grew most. Each list has the largest first."""

    rank: int | None = None
    phases: list[PhaseGrowth] = []
    graphs: list[GraphGrowth] = []
    #: Here `bytes` is the growth. Needs both results to have been made with `--stacks`.
    lines: list[LineRow] = []

    def __bool__(self) -> bool:
        return bool(self.phases or self.graphs or self.lines)


class Change(BaseModel):
    #: `status`, `ranks`, a metric, or a boundary's parameter.
    what: str
    rank: int | None = None
    #: Set where only a phase changed. Its peak is then given without the KV cache.
    phase: str | None = None
    base: Any
    new: Any
    #: The largest change that would not have counted.
    tolerance: int | None = None
    worse: bool
    message: str


class CaseComparison(BaseModel):
    id: str
    group: str | None = None
    verdict: Verdict
    #: It failed in both runs, so its figures say nothing.
    status_only: bool = False
    #: For each metric, the rank on which it changed most.
    changes: list[Change] = []
    growth: Growth | None = None
    #: What else differs, or why the verdict is unknown.
    notes: list[str] = []


class Comparison(BaseModel):
    verdict: Verdict
    #: Why the verdict is unknown.
    reasons: list[str] = []
    cases: list[CaseComparison] = []
    boundaries: list[CaseComparison] = []
    new_cases: list[str] = []
    missing_cases: list[str] = []
    #: A new case makes the verdict unknown.
    strict: bool = False

    @property
    def exit_code(self) -> ExitCode:
        codes = {"regressed": ExitCode.FINDING, "unknown": ExitCode.INCONCLUSIVE}
        return codes.get(self.verdict, ExitCode.OK)
