"""Questions to the user's git repository. Nothing here writes to it."""

import functools
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.errors import BadInput, MachineFault
from harness.results.culprits import Revision
from harness.text import decode

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "log.showSignature=false",
    "submodule.recurse=false",
)
#: Set inside hooks and `git rebase --exec`, where they would point our commands at the user's tree.
_LOCATORS = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
)


class GitError(BadInput):
    pass


def unlocated(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables, less those that point git at the user's tree."""
    return {name: value for name, value in environ.items() if name not in _LOCATORS}


def git_bytes(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    options = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        done = subprocess.run(
            ["git", *options, "-C", folder, *arguments],
            input=stdin,
            capture_output=True,
            env=unlocated(os.environ) | {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"},
            # Ctrl-C would otherwise pass for a commit that cannot be checked out.
            start_new_session=True,
        )
    except FileNotFoundError as error:
        raise MachineFault("bisecting commits needs git; install it, or put it on PATH") from error
    if done.returncode:
        message = " ".join(decode(done.stderr).strip().splitlines()[-4:])
        raise (MachineFault if "No space left" in message else GitError)(f"git: {message}")
    return done.stdout


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> str:
    return os.fsdecode(git_bytes(folder, *arguments, stdin=stdin)).removesuffix("\n")


def succeeds(folder: Path, *arguments: str, stdin: bytes = b"") -> bool:
    try:
        git_bytes(folder, *arguments, stdin=stdin)
    except GitError:
        return False
    return True


@dataclass(frozen=True)
class Repository:
    #: The top of the work tree, or the folder of a bare repository.
    root: Path

    @classmethod
    def open(cls, folder: Path) -> "Repository":
        try:
            inside = git(folder, "rev-parse", "--is-inside-work-tree") == "true"
            top = git(folder, "rev-parse", "--show-toplevel" if inside else "--absolute-git-dir")
        except GitError as error:
            raise BadInput(f"cannot use {folder} as a git repository. {error}") from error
        return cls(Path(top).resolve())

    @functools.cached_property
    def store(self) -> Path:
        """The git folder that all its work trees share."""
        return (self.root / git(self.root, "rev-parse", "--git-common-dir")).resolve()

    @property
    def is_shallow(self) -> bool:
        return (self.store / "shallow").exists()

    def find(self, name: str) -> str | None:
        try:
            found = git(self.root, "rev-parse", "--verify", "--end-of-options", name)
            return git(self.root, "rev-parse", "--verify", f"{found}^{{commit}}")
        except GitError:
            return None

    def resolve(self, name: str, option: str) -> str:
        commit = self.find(name)
        if commit is None or commit.startswith("^"):
            raise BadInput(f"{option} {name} is not a commit in {self.root}.{self._if_shallow()}")
        return commit

    def is_ancestor(self, earlier: str, later: str) -> bool:
        return succeeds(self.root, "merge-base", "--is-ancestor", earlier, later)

    def parents(self, commit: str) -> list[str]:
        return git(self.root, "rev-parse", f"{commit}^@").split()

    def line(self, old: str, new: str) -> list[str]:
        """From `old` to `new` by first parents, by way of the fork if `old` is not among them."""
        commits = self.branch(new, [old])
        if not commits:
            raise BadInput(
                f"{old[:10]} and {new[:10]} have no history in common.{self._if_shallow()}"
            )
        return commits if commits[0] == old else [old, *commits]

    def branch(self, tip: str, known: Sequence[str]) -> list[str]:
        """The first parents of `tip` that `known` lack, after the commit that they start from."""
        own = git(self.root, "rev-list", "--first-parent", "--reverse", tip, "--not", *known, "--")
        commits = own.split()
        fork = self.parents(commits[0])[:1] if commits else []
        return fork + commits if fork else []

    def name_at(self, commit: str, name: str) -> str:
        """What a commit calls a file of the work tree, following renames both ways in time."""
        if not succeeds(self.root, "ls-files", "--error-unmatch", "--", f":(literal){name}"):
            return name
        log = ("log", "--format=", "--topo-order")
        for command, backwards in (
            (("diff", "--cached"), True),
            ((*log, f"{commit}..HEAD"), True),
            ((*log, "--reverse", f"HEAD..{commit}"), False),
        ):
            fields = git(self.root, *command, "-M", "--diff-filter=R", "--name-status", "-z").split(
                "\0"
            )
            for old, new in zip(fields[1::3], fields[2::3], strict=True):
                if name == (new if backwards else old):
                    name = old if backwards else new
        return name

    def touched(self, commits: str) -> dict[str, list[str]]:
        """The files that each commit of a range changes, oldest first. It reads no blobs."""
        options = ("--reverse", "--first-parent", "-m", "--no-renames", "--name-only", "-z")
        log = git(self.root, "log", *options, "--format=%x01%H", commits, "--")
        entries = (entry.replace("\0\n", "\0").split("\0") for entry in log.split("\1")[1:])
        return {commit: list(filter(None, names)) for commit, *names in entries}

    @functools.cached_property
    def promisor(self) -> str | None:
        """For a partial clone, the address that has the files which it lacks."""
        with suppress(GitError):
            key = git(
                self.root, "config", "--get-regexp", r"^remote\..*\.promisor$", "true"
            ).split()[0]
            url = git(
                self.root,
                "remote",
                "get-url",
                key.removeprefix("remote.").removesuffix(".promisor"),
            )
            return url if ":" in url else str(self.root / url)
        return None

    def describe(self, commit: str) -> Revision:
        shown = git_bytes(
            self.root, "log", "-1", "--encoding=UTF-8", "--format=%cI%n%an%n%s", commit, "--"
        )
        date, author, subject = decode(shown).split("\n", 2)
        return Revision(revision=commit, subject=subject.strip(), author=author, date=date)

    def _if_shallow(self) -> str:
        if not self.is_shallow:
            return ""
        return " This is a shallow clone: get its history with `git fetch --unshallow`."
