"""A repository's commits as a history, each run from a work tree of our own."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from harness.errors import BadInput
from harness.results.culprits import Revision
from harness.search.revisions.borrowing import Borrowing
from harness.search.revisions.build import Build
from harness.search.revisions.checkouts import Checkouts
from harness.search.revisions.repository import Repository
from harness.search.revisions.worktree import Patch


class Commits(Checkouts):
    kind: Literal["commits", "releases"] = "commits"

    def __init__(
        self,
        repository: Repository,
        good: str,
        bad: str,
        scratch: Path,
        python: str | None,
        build: Build | None,
        patches: Sequence[Patch],
        borrowing: Borrowing | None = None,
    ) -> None:
        super().__init__(repository, scratch, python, build, patches, borrowing)
        self.good = repository.resolve(good, "--good")
        self.bad = repository.resolve(bad, "--bad")
        if self.good == self.bad:
            raise BadInput(f"--good and --bad are the same commit, {self.good[:10]}; give a range")
        ends = [self.good, self.bad]
        self.line = repository.line(*(ends[::-1] if repository.is_ancestor(*ends[::-1]) else ends))

    def describe(self, revision: str) -> Revision:
        return self._repository.describe(revision)

    def follows(self, earlier: str, later: str) -> bool:
        return self._repository.is_ancestor(earlier, later)

    def branches(self, revision: str, known: Sequence[str]) -> list[list[str]] | None:
        parents = self._repository.parents(revision)
        if len(parents) < 2:
            return None
        return [self._repository.branch(tip, [parents[0], *known]) for tip in parents[1:]]

    def suspects(self, files: Collection[str]) -> list[int]:
        touched = self._repository.touched(f"{self.line[0]}..{self.line[-1]}")
        # A stack's paths start at the checkout, or else at the package.
        endings = tuple(f"/{file}" for file in files)
        guilty = {
            c for c, names in touched.items() if any(f"/{n}".endswith(endings) for n in names)
        }
        return [place for place, commit in enumerate(self.line) if commit in guilty]
