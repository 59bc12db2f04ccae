"""The tree under test."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Checkout:
    path: Path
    commit: str | None
    #: Tracked files differ from the commit.
    dirty: bool = False

    @classmethod
    def around(cls, folder: Path) -> "Checkout":
        """The git work tree that holds the folder, else the folder itself."""
        root = _git(folder, "rev-parse", "--show-toplevel")
        commit = _git(folder, "rev-parse", "--verify", "HEAD")
        edits = commit and _git(folder, "status", "--porcelain", "--untracked-files=no")
        return cls(Path(root) if root else folder, commit, bool(edits))

    def relative(self, path: Path) -> str:
        """From the top of the tree, if it is inside."""
        whole = path.parent.resolve() / path.name
        return str(whole.relative_to(self.path) if whole.is_relative_to(self.path) else whole)


def _git(folder: Path, *question: str) -> str | None:
    try:
        answer = subprocess.run(
            ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *question],
            cwd=folder,
            capture_output=True,
            errors="surrogateescape",
        )
    except FileNotFoundError:
        return None
    return answer.stdout.removesuffix("\n") if answer.returncode == 0 else None
