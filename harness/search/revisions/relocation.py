"""Points a workload at our work tree wherever it would have reached the user's."""

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from harness.injected.probe import origins
from harness.matrix import Case, Workload
from harness.packages.overrides import override_in, package_of

#: Where projects keep their packages.
_LAYOUTS = ("", "src", "python")
_LOCAL_REQUIREMENT = re.compile(r"((?:-e\s+|--editable[\s=]+|-r\s+)?)([./][^\[]*)(.*)")
#: Stands for `{python}` in a filled workload, until the node has chosen the interpreter.
PYTHON = "\0python"


@dataclass(frozen=True)
class Relocation:
    theirs: Path
    ours: Path
    #: What the commit calls a file of the user's tree, if it has it under another name.
    renamed: Callable[[str], str] = lambda name: name

    def workload(self, filled: Workload, base: Path) -> Workload:
        """What the commit lacks, such as an untracked script, still comes from the user's tree."""
        cwd = Path(filled.cwd)
        moved = cwd
        if twin := self._twin(cwd):
            twin.mkdir(parents=True, exist_ok=True)
            moved = twin
        return replace(
            filled,
            cwd=str(moved),
            run=[self._word(word, cwd, moved) for word in filled.run],
            load=[self._word(word, cwd, moved) for word in filled.load],
            env={name: self._paths(value, cwd, moved) for name, value in filled.env.items()},
            requires=[self._requirement(line, base) for line in filled.requires],
        )

    def search_path(self, filled: Workload) -> list[str]:
        """The workload's own PYTHONPATH, moved."""
        inherited = self._paths(os.environ.get("PYTHONPATH", ""), Path.cwd(), Path.cwd())
        return [p for p in filled.env.get("PYTHONPATH", inherited).split(os.pathsep) if p]

    @property
    def roots(self) -> list[Path]:
        folders = (self.ours / layout for layout in _LAYOUTS)
        return [
            folder
            for folder in folders
            if folder == self.ours or (folder.is_dir() and not (folder / "__init__.py").exists())
        ]

    def _requirement(self, line: str, base: Path) -> str:
        """An installer that is pointed at the user's tree would also build in it."""
        match = _LOCAL_REQUIREMENT.fullmatch(line)
        twin = match and self._twin(Path(os.path.abspath(base / match[2])))
        return f"{match[1]}{twin}{match[3]}" if match and twin and twin.exists() else line

    def _paths(self, value: str, cwd: Path, moved: Path) -> str:
        return os.pathsep.join(self._word(part, cwd, moved) for part in value.split(os.pathsep))

    def _word(self, word: str, cwd: Path, moved: Path) -> str:
        if word.startswith("-") and "=" in word:
            option, _, value = word.partition("=")
            return f"{option}={self._word(value, cwd, moved)}"
        if not word or not os.path.exists(cwd / word):
            return word
        path = Path(os.path.abspath(cwd / word))
        twin = self._twin(path)
        if twin and not os.path.exists(twin) and path.is_file():
            twin = self.ours / self.renamed(str(twin.relative_to(self.ours)))
        target = twin if twin and os.path.exists(twin) else path
        if Path(os.path.abspath(moved / word)) == target:
            return word
        # A bare word that happens to name a folder, such as `build`, is more likely just a word.
        return word if os.sep not in word and path.is_dir() else str(target)

    def _twin(self, path: Path) -> Path | None:
        # The last link stays: a virtual environment's python is one.
        real = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        if real.is_relative_to(self.ours) or not real.is_relative_to(self.theirs):
            return None
        return self.ours / real.relative_to(self.theirs)


def with_workload(case: Case, filled: Workload) -> Case:
    """A copy that runs this workload, whose placeholders are already filled."""

    def escape(text: str) -> str:
        return text.replace("{", "{{").replace("}", "}}").replace(PYTHON, "{python}")

    # An engine without a `cwd` runs in an empty folder.
    unplaced = filled.kind != "command" and not filled.load and case.workload.cwd == "."
    escaped = replace(
        filled,
        run=[escape(word) for word in filled.run],
        ready=filled.ready and escape(filled.ready),
        load=[escape(word) for word in filled.load],
        cwd="." if unplaced else escape(filled.cwd),
        env={name: escape(value) for name, value in filled.env.items()},
        requires=[escape(line) for line in filled.requires],
        python=filled.python and escape(filled.python),
    )
    return replace(case, plan=replace(case.plan, workload=escaped))


def pinned(requires: Sequence[str], package: str, version: str) -> list[str]:
    """The matrix's own line for the package gives way, but keeps its extras."""
    extras, others = set(), []
    for line in requires:
        if package_of(override_in(line) or "") == canonicalize_name(package):
            continue  # Every revision would run that one release.
        with suppress(InvalidRequirement):
            if canonicalize_name((given := Requirement(line)).name) == canonicalize_name(package):
                extras |= given.extras
                continue
        others.append(line)
    listed = f"[{','.join(sorted(extras))}]" if extras else ""
    return [f"{package}{listed}=={version}", *others]


def homes(folders: Sequence[Path]) -> dict[str, str]:
    """Each top-level package and module, and the first of the folders that has it."""
    return {
        path.stem: str(folder)
        for folder in reversed(folders)
        for path in folder.iterdir()
        if path.suffix == ".py" or os.path.exists(path / "__init__.py")
    }


def probe_order(
    homes: dict[str, str], watched: Iterable[Path], moved: Relocation | None = None
) -> dict[str, str]:
    """The variable that `probe/origins.py` reads."""
    order = {
        "homes": homes,
        "moved": moved and [str(moved.theirs), str(moved.ours)],
        "watched": [str(path) for path in watched],
    }
    return {origins.VARIABLE: json.dumps(order)}
