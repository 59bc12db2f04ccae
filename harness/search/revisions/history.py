"""What a bisect needs from the commits or releases that it searches."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Protocol

from harness.matrix import Case
from harness.matrix.parameters import Setting
from harness.results.culprits import Revision
from harness.search.revisions.borrowing import Borrowing
from harness.workloads.planner import Planner


class Unusable(Exception):
    """A revision cannot be built, patched or installed. The search steps round it."""


@dataclass(frozen=True)
class Prepared:
    case: Case
    planner: Planner
    #: The command is handed the revision outright, so the probe need not see it being read.
    handed_over: bool = False


class History(Protocol):
    kind: Literal["commits", "releases"]
    good: str
    bad: str
    #: Oldest first, with both ends.
    line: list[str]
    #: Says what is searched. A result is reused only for the same.
    identity: str
    #: What to do about a workload that never reads the revision.
    unseen_advice: str
    borrowing: Borrowing | None

    def describe(self, revision: str) -> Revision: ...

    def follows(self, earlier: str, later: str) -> bool:
        """False where the line jumps back to the fork of two branches."""

    def branches(self, revision: str, known: Sequence[str]) -> list[list[str]] | None:
        """The lines that a merge brings in beyond `known`, each from its fork. None if no merge."""

    def suspects(self, files: Collection[str]) -> list[int]:
        """The places on the line of the revisions that change any of these files."""

    def prepare(
        self,
        revision: str,
        case: Case,
        log: Path,
        cancelled: Callable[[], bool],
        wheel: str | None = None,
    ) -> AbstractContextManager[Prepared]: ...


def labelled(case: Case, name: str, label: str) -> Case:
    """A copy whose id shows the revision, for progress lines and folder names."""
    shown = replace(case.settings.get(name) or Setting(None, label, case.plan.at), label=label)
    return replace(case, settings=case.settings | {name: shown}, named=case.named | {name})
