"""A package's releases as a history, each run from a `requires:` environment."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from harness.errors import BadInput
from harness.matrix import Case, Workload
from harness.matrix.document import read_document
from harness.matrix.location import sample
from harness.matrix.parameters import NAME, Setting
from harness.packages.environments import interpreter_for
from harness.packages.index import Release, releases
from harness.results.culprits import Revision
from harness.search.revisions.borrowing import Borrowing
from harness.search.revisions.history import Prepared, Unusable, labelled
from harness.search.revisions.relocation import PYTHON, homes, pinned, probe_order, with_workload
from harness.workloads.checkout import Checkout
from harness.workloads.planner import Planner

_PIN = re.compile(rf"\s*([\w.-]+)\s*(?:\[.*\])?\s*===?\s*\{{({NAME})\}}\s*(?:;.*)?")


def version_parameter(matrix: Path, package: str) -> str | None:
    """The `v` of `package=={v}`. Read before the matrix loads, since it need not have a value."""
    document = read_document(matrix)
    workload = document.get("workload") if isinstance(document, Mapping) else None
    requires = workload.get("requires") if isinstance(workload, Mapping) else None
    return pinning_parameter(requires if isinstance(requires, list) else [requires], package)


def pinning_parameter(requires: Iterable[object], package: str) -> str | None:
    """The `v` of the line `package=={v}`, if there is one."""
    for line in requires:
        match = _PIN.fullmatch(str(line))
        if match and canonicalize_name(match[1]) == canonicalize_name(package):
            return match[2]
    return None


class Releases:
    kind: Literal["commits", "releases"] = "releases"
    borrowing: Borrowing | None = None
    unseen_advice = "Start it with {python}, and check that it imports the package."

    def __init__(
        self, package: str, good: str, bad: str, case: Case, parameter: str | None, local: bool
    ) -> None:
        """`local` is whether launches run on this machine, where environments can be looked at."""
        if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", package):
            raise BadInput(f"--package takes a package's name alone, not {package!r}")
        if case.workload.python:
            raise case.plan.at.error(
                "each release gets an environment of its own; replace `python` with `requires`"
            )
        self._package = str(canonicalize_name(package))
        self.identity = self._package
        self._parameter = parameter
        self._local = local
        self._checkout = Checkout.around(Path.cwd())

        known = releases(package, self._resolve(case).requires, case.base)
        if not known:
            raise BadInput(f"the package index has no releases of {package}; check its spelling")
        ends = [_find(known, package, *end) for end in ((good, "--good"), (bad, "--bad"))]
        self.good, self.bad = (str(end.version) for end in ends)
        if self.good == self.bad:
            raise BadInput(f"--good and --bad are the same release, {self.good}; give a range")
        first, last = sorted(end.version for end in ends)
        self._releases = {
            str(each.version): each
            for each in known
            if each in ends or (first < each.version < last and _is_ordinary(each))
        }
        self.line = list(self._releases)

    def describe(self, revision: str) -> Revision:
        date = self._releases[revision].date
        return Revision(revision=revision, date=date.isoformat() if date else None)

    def follows(self, earlier: str, later: str) -> bool:
        return True

    def branches(self, revision: str, known: Sequence[str]) -> None:
        return None

    def suspects(self, files: Collection[str]) -> list[int]:
        return []

    @contextmanager
    def prepare(
        self,
        revision: str,
        case: Case,
        log: Path,
        cancelled: Callable[[], bool],
        wheel: str | None = None,
    ) -> Iterator[Prepared]:
        if self._parameter:
            setting = Setting(revision, revision, case.plan.at)
            case = replace(case, settings=case.settings | {self._parameter: setting})
        filled = self._resolve(case)
        filled = replace(filled, requires=pinned(filled.requires, self._package, revision))
        if self._local:
            try:
                python = interpreter_for(tuple(filled.requires), case.base)
            except BadInput as error:
                raise Unusable(str(error)) from error
            filled = replace(filled, env=filled.env | self._probe_order(Path(python)))
        ready = labelled(with_workload(case, filled), self._parameter or self._package, revision)
        yield Prepared(ready, Planner(self._checkout, stacks=True), handed_over=not self._local)

    def _resolve(self, case: Case) -> Workload:
        return case.resolve(PYTHON, self._checkout.path, self._checkout.commit)

    def _probe_order(self, python: Path) -> dict[str, str]:
        [site] = python.parent.parent.glob("lib/python*/site-packages")
        names = {self._package.replace("-", "_")}
        for record in site.glob("*.dist-info/RECORD"):
            if canonicalize_name(record.parent.name.partition("-")[0]) == self._package:
                names |= set(re.findall(r"^\w+", record.read_text(errors="replace"), re.M))
        own = {name: home for name, home in homes([site]).items() if name in names}
        watched = [folder / name for name in own for folder in (site, site / "__pycache__")]
        return probe_order(own, watched or [site])


def _is_ordinary(release: Release) -> bool:
    return not (release.yanked or release.version.is_prerelease or release.version.local)


def _find(known: Sequence[Release], package: str, text: str, option: str) -> Release:
    try:
        version = Version(text)
    except InvalidVersion:
        raise BadInput(f"{option} {text} is not a version; write one such as 0.19.0") from None
    for release in known:
        if release.version == version:
            return release
    split = sum(release.version < version for release in known)
    near = [str(release.version) for release in known[max(split - 3, 0) : split + 3]]
    raise BadInput(f"{option}: {package} has no release {text}. The nearest are {sample(near)}.")
