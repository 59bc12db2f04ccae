"""`--borrow`: which release's compiled parts and dependencies suit each commit."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from harness.errors import BadInput
from harness.matrix import Case
from harness.packages.borrowed import known_releases
from harness.packages.index import Release
from harness.search.revisions.repository import GitError, Repository, git

#: What a borrowed wheel does not follow: native sources, and whatever says how to build or install.
_NATIVE = re.compile(
    r"\.(c|cc|cpp|cxx|cu|cuh|h|hpp|inl|pyx|rs|cmake)$"
    r"|(^|/)(CMakeLists\.txt|setup\.py|setup\.cfg|pyproject\.toml|Cargo\.toml|meson\.build)$"
    r"|^requirements(?!.*(test|dev|doc|lint|cpu|rocm|tpu|xpu|hpu|neuron))"
)
_SPEC = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:==\s*(\S+))?\s*")


@dataclass(frozen=True)
class _Source:
    """A project's own repository."""

    #: The paths by which it is known.
    marks: tuple[str, ...] = ()
    #: The files that a borrowed wheel does not follow.
    native: re.Pattern[str] = _NATIVE
    #: The file whose pins choose the kernels, where they come in wheels of their own.
    pins: str | None = None
    #: What makes a checkout use the compiled parts that it is lent.
    variables: dict[str, str] = field(default_factory=dict)


_ENGINES = {
    "vllm": _Source(("vllm/__init__.py", "csrc")),
    # Its CUDA sources are either compiled as it runs, or take effect only when a pin moves.
    "sglang": _Source(
        ("python/sglang",),
        re.compile(r"^python/(pyproject\.toml|setup\.py)$|^rust/.*\.(rs|toml|lock)$"),
        "python/pyproject.toml",
        {"SGLANG_RUST_BUILD_MODE": "never"},  # A checkout would otherwise run Cargo.
    ),
}


def engine_of(repository: Repository, commit: str) -> str | None:
    """The engine whose own source this is, if any."""
    for package, source in _ENGINES.items():
        paths = source.marks
        listed = git(repository.root, "ls-tree", "--name-only", "--full-tree", commit, "--", *paths)
        if len(listed.splitlines()) == len(paths):
            return package
    return None


@dataclass(frozen=True)
class Wheel:
    #: Such as `vllm==0.9.0`.
    requirement: str
    #: The commit that it was built from, as nearly as a tag or its date tells.
    commit: str | None


class Borrowing:
    def __init__(self, given: str, repository: Repository, case: Case, tips: Sequence[str]) -> None:
        """`tips` are the commits whose history is searched or run."""
        if not (match := _SPEC.fullmatch(given)):
            raise BadInput(
                f"--borrow {given}: write PACKAGE or PACKAGE==VERSION, as in vllm==0.9.0"
            )
        self.package, self._repository, self._tips = match[1], repository, tips
        self._source = _ENGINES.get(canonicalize_name(self.package), _Source())
        self.variables = self._source.variables
        tags = git(repository.root, "tag", "--list").split()
        self._tags = {_version(tag.removeprefix(f"{self.package}-")): tag for tag in tags}
        # Releases after the tips are placed too, if the clone's own branch reaches them.
        later = ["HEAD"] if all(repository.is_ancestor(tip, "HEAD") for tip in tips) else tips
        self._newest = git(repository.root, "rev-list", "-1", "--topo-order", *later, "--")
        log = git(repository.root, "log", "--first-parent", "--format=%H %ct", self._newest, "--")
        self._dates = {commit: int(time) for commit, time in map(str.split, log.splitlines())}
        known = known_releases(self.package, case.workload.requires, case.base)
        if match[2]:
            known = [each for each in known if each.version == _version(match[2])]
            if not known:
                raise BadInput(f"--borrow: the package index has no {self.package} {match[2]}")
        else:
            # Without its tag, a patch release would pass for a commit of the main line.
            usual = [r for r in known if not r.yanked and not r.version.is_prerelease]
            main = [
                r
                for r in usual
                if r.version in self._tags or not (r.version.post or r.version.release[3:])
            ]
            known = main or usual or known
        self.wheels = [Wheel(f"{self.package}=={r.version}", self._built_from(r)) for r in known]
        # Releases that are newer than the whole clone would all seem to come from its last commit.
        for wheel in [wheel for wheel in self.wheels if wheel.commit == self._newest][1:]:
            self.wheels.remove(wheel)

    def choices(self, commit: str) -> list[str]:
        """The releases on either side of the commit, the one with closer native code first."""
        placed = [wheel for wheel in self.wheels if wheel.commit]
        if not placed:
            return [wheel.requirement for wheel in self.wheels[::-1][:2]]
        ancestors = set(git(self._repository.root, "rev-list", commit, "--").split())
        before = [wheel for wheel in placed if wheel.commit in ancestors]
        after = [wheel for wheel in placed if wheel.commit not in ancestors]
        nearest = before[-1:] + after[:1]
        nearest.sort(key=lambda wheel: self._distance(str(wheel.commit), commit))
        return [wheel.requirement for wheel in nearest]

    def tracked(self, requirement: str, checkout: Path) -> set[Path]:
        """Source files. One that a commit has deleted, or not yet added, must not come back."""
        commits = filter(None, [self._wheel(requirement).commit, *self._tips])
        trees = (
            git(self._repository.root, "ls-tree", "-r", "-z", "--name-only", "--full-tree", c)
            for c in commits
        )
        return {checkout / name for tree in trees for name in tree.split("\0")}

    def native_commits(self, first: str, second: str) -> list[str]:
        """Those between two releases that touch native code or dependencies, oldest first."""
        ends = [self._wheel(each).commit for each in (first, second)]
        old, new = ends if all(ends) else (self._tips[0], self._tips[-1])
        touched = self._repository.touched(f"{old}...{new}")
        is_native = self._source.native.search
        return [commit for commit, names in touched.items() if any(map(is_native, names))]

    def _wheel(self, requirement: str) -> Wheel:
        return next(wheel for wheel in self.wheels if wheel.requirement == requirement)

    def _distance(self, *commits: str) -> tuple[bool, int]:
        names = git(self._repository.root, "diff-tree", "-r", "-z", "--name-only", *commits)
        native = list(filter(self._source.native.search, names.split("\0")))
        return self._source.pins in native, len(native)

    def _built_from(self, release: Release) -> str | None:
        """A release that was cut on a branch counts from where that left the line."""
        if tag := self._tags.get(release.version):
            commit = self._repository.find(f"refs/tags/{tag}")
            with suppress(GitError):  # It may have no history in common.
                fork = git(self._repository.root, "merge-base", str(commit), self._newest)
                return commit if fork == self._newest else fork
        dates = self._dates.items()
        return next(
            (c for c, time in dates if release.date and time <= release.date.timestamp()), None
        )


def _version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None
