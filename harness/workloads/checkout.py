"""The tree under test."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Checkout:
    path: Path
    commit: str | None

    @classmethod
    def around(cls, folder: Path) -> "Checkout":
        """The git work tree that holds the folder, else the folder itself."""
        root = _git(folder, "--show-toplevel")
        return cls(Path(root) if root else folder, _git(folder, "--verify", "HEAD"))


def _git(folder: Path, *question: str) -> str | None:
    try:
        answer = subprocess.run(
            ["git", "rev-parse", *question],
            cwd=folder,
            capture_output=True,
            errors="surrogateescape",
        )
    except FileNotFoundError:
        return None
    return answer.stdout.removesuffix("\n") if answer.returncode == 0 else None
