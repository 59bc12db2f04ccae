"""A work tree of our own that borrows the user's objects. `git worktree` would write to theirs."""

import os
import shutil
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.cache import cache_dir, key_of
from harness.errors import BadInput
from harness.search.revisions.history import Unusable
from harness.search.revisions.repository import GitError, Repository, git, git_bytes, succeeds
from harness.text import decode

_GITLINK = "160000"
_APPLY = ("apply", "--ignore-whitespace", "--whitespace=nowarn")


class PatchFailed(Unusable):
    pass


@dataclass(frozen=True)
class Patch:
    name: str
    diff: bytes

    @classmethod
    def read(cls, name: str, repository: Repository) -> "Patch":
        """A file, or else a commit of the repository."""
        try:
            diff = Path(name).read_bytes()
        except OSError as error:
            if (commit := repository.find(name)) is None:
                raise BadInput(f"cannot read the patch {name}: {error.strerror}") from error
            diff = git_bytes(repository.root, "diff-tree", "-p", "--binary", f"{commit}^", commit)
        # Carriage returns on every line are the editor's. On only some, they are the content's.
        resaved = diff.count(b"\r\n") == diff.count(b"\n") or b"\0" in diff[:4]
        diff = decode(diff).encode() if resaved else diff.removeprefix(b"\xef\xbb\xbf")
        diff += b"" if diff.endswith(b"\n") else b"\n"
        try:
            git(repository.root, "apply", "--numstat", stdin=diff)
        except GitError as error:
            raise BadInput(f"{name} is not a patch. {error}") from error
        return cls(name, diff)


class Worktree:
    """Moves from commit to commit, so that only the files that differ are written."""

    def __init__(self, repository: Repository, path: Path) -> None:
        self.path = path
        self._repository = repository
        self._written = 0.0

    def switch(self, commit: str, patches: Sequence[Patch] = ()) -> None:
        # Python trusts bytecode if its source has the same size and whole second.
        time.sleep(min(max(self._written + 1.1 - time.time(), 0), 1.1))
        try:
            if not (self.path / ".git").exists():
                self._create()
            git(self.path, "checkout", "--quiet", "--force", "--detach", commit)
            self._clean()
            self._switch_submodules()
            for patch in patches:
                self._apply(patch)
        except GitError as error:
            raise Unusable(f"it cannot be checked out. {error}") from error
        finally:
            self._written = time.time()

    def _create(self) -> None:
        source, own = self._repository, self.path / ".git"
        self.path.mkdir(parents=True, exist_ok=True)
        hashes = git(source.root, "rev-parse", "--show-object-format")
        git(self.path, "init", "--quiet", "--template=", f"--object-format={hashes}")
        if source.promisor:
            # What a partial clone lacks is fetched once, into the cache and not into the clone.
            shutil.rmtree(own / "objects")
            (own / "objects").symlink_to(cache_dir("objects", key_of(source.store), "info").parent)
            git(self.path, "remote", "add", "promisor", source.promisor)
            git(self.path, "config", "remote.promisor.promisor", "true")
        # Other work trees may be reading the cached one.
        draft = own / f"objects/info/{uuid.uuid4().hex}"
        draft.write_bytes(bytes(source.store / "objects") + b"\n")
        draft.replace(draft.with_name("alternates"))
        if (source.store / "shallow").exists():
            shutil.copyfile(source.store / "shallow", own / "shallow")
        git(self.path, "remote", "add", "origin", str(source.root))
        # Builds derive their version from tags.
        tags = git_bytes(
            source.root, "for-each-ref", "--format=create %(refname) %(objectname)", "refs/tags"
        )
        git(self.path, "update-ref", "--stdin", stdin=tags)

    def _clean(self) -> None:
        """Bytecode stays, unless its whole package is gone: a large one takes long to compile."""
        for name in git(self.path, "ls-files", "-z", "--others", "--directory").split("\0"):
            if name and not name.endswith("__pycache__/"):
                path = self.path / name
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()

    def _switch_submodules(self) -> None:
        """From the user's copies. One that they have not initialised stays empty."""
        for entry in git(self.path, "ls-files", "-z", "--stage").split("\0"):
            if entry.startswith(_GITLINK):
                details, _, name = entry.partition("\t")
                theirs = self._repository.root / name
                if os.path.exists(theirs / ".git"):
                    Worktree(Repository(theirs), self.path / name).switch(details.split()[1])

    def _apply(self, patch: Patch) -> None:
        """A commit that already has the change needs nothing."""
        for way in ((), ("--reverse", "--check"), ("--3way",)):
            if succeeds(self.path, *_APPLY, *way, stdin=patch.diff):
                return
        raise PatchFailed(f"{patch.name} does not apply")
