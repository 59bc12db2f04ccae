"""The bisect that finds the commit behind a step."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath

from harness.emulator import parse_box
from harness.errors import BadInput
from harness.search.revisions.repository import Repository, git
from harness.trend.lines import CaseLine
from harness.trend.samples import CaseSample


@dataclass(frozen=True)
class BisectCommands:
    """Writes commands that run in the current folder."""

    repository: Repository | None
    #: In place of the one that the runs name.
    matrix: Path | None
    #: The matrices whose file had to be guessed.
    guessed: set[str] = field(default_factory=set)

    def between(self, line: CaseLine, good: str, bad: str, metric: str | None) -> str:
        """With no metric, it follows the OOM."""
        words = [
            *("vram-harness", "bisect", "commits", self._matrix(line)),
            *(("--repo", self._path("")) if self._path("") != "." else ()),
            *("--good", good, "--bad", bad, "-k", f"id:{line.case}"),
            *(("--metric", metric) if metric else ()),
            *self._options(line.at[bad]),
        ]
        return shlex.join(words)

    def _matrix(self, line: CaseLine) -> str:
        """As the latest run has it, since a bisect reads the file from the checkout."""
        origin = line.samples[-1].origin
        if self.matrix:
            return _plain(str(self.matrix))
        if origin.invocation:
            return self._path(origin.invocation.matrix)
        if (recorded := origin.file.with_name("matrix.yaml")).is_file():
            return _plain(str(recorded))
        named = [name for name in self._yaml_files if PurePath(name).stem == line.matrix]
        if len(named) != 1:
            self.guessed.add(line.matrix)
        return self._path(named[0] if named else f"{line.matrix}.yaml")

    @cached_property
    def _yaml_files(self) -> list[str]:
        if not self.repository:
            return []
        return git(self.repository.root, "ls-files", "-z", "*.yaml", "*.yml").split("\0")

    def _path(self, inside: str) -> str:
        root = self.repository.root if self.repository else Path.cwd()
        near = Path.cwd().is_relative_to(root) and (root / inside).is_relative_to(root)
        return _plain(os.path.relpath(root / inside) if near else str(root / inside))

    def _options(self, sample: CaseSample) -> Iterator[str]:
        given = sample.origin.invocation
        if not sample.footing.emulated:
            yield "--real"
        elif box := (given and given.emulate) or _shipped(sample):
            yield from ("--emulate", box)
        if given and given.python:
            yield from ("--python", given.python)
        for setting in given.settings if given else ():
            yield from ("--set", setting)


def _shipped(sample: CaseSample) -> str | None:
    """The run's box, unless the case or a profile of the matrix's own settles that."""
    try:
        parse_box(sample.origin.box, Path.cwd())
    except BadInput:
        return None
    return None if sample.footing.box else sample.origin.box


def _plain(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path
