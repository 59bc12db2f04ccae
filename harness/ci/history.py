"""What a job asks of its git checkout."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import MachineFault
from harness.search.revisions.repository import GitError, Repository, git, succeeds

#: A push of several commits is built once, so on the main branch the parent may have no run.
_LOOK_BACK = 50


def commits_before(branch: str | None, fetch: bool) -> list[str]:
    """The merge base with the branch. On the branch itself (None), earlier commits, newest first.

    `fetch` is for a checkout whose copy of the branch may be old.
    """
    repository = Repository.open(Path.cwd())
    root, tracking = repository.root, f"refs/remotes/origin/{branch}"
    fetch_history(repository, *[f"+refs/heads/{branch}:{tracking}"] * bool(branch and fetch))
    if branch:
        try:
            tip = repository.find(tracking) or f"refs/heads/{branch}"
            base = git(root, "merge-base", "HEAD", tip)
        except GitError:
            return []
        if base != repository.find("HEAD"):
            return [base]
    return git(root, "rev-list", "--first-parent", "--skip=1", f"-{_LOOK_BACK}", "HEAD").split()


def fetch_history(repository: Repository, *refspecs: str) -> None:
    """Fetches these, and deepens a shallow clone. Going on without would give an old merge base."""
    deepen = ["--unshallow"] if (repository.store / "shallow").exists() else []
    if (deepen or refspecs) and succeeds(repository.root, "remote", "get-url", "origin"):
        try:
            git(repository.root, "fetch", "--no-tags", *deepen, "origin", *refspecs)
        except GitError as error:
            raise MachineFault(
                f"cannot fetch the history, so the merge base is unknown. {error} "
                "A job in a container needs the agent's git credentials too."
            ) from error


@contextmanager
def trusted_checkout() -> Iterator[None]:
    """Lets git read a checkout that another user owns, as in a container. The job runs its code."""
    here, before = Path.cwd(), os.environ.get("GIT_CONFIG_GLOBAL")
    if here.stat().st_uid == os.geteuid():
        yield
        return
    xdg = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/config")
    settings = [("include.path", file) for file in ([before] if before else [xdg, "~/.gitconfig"])]
    settings += [("safe.directory", folder) for folder in (here, here / "*")]
    # A file, since a git before 2.38 takes safe.directory from nowhere else.
    with tempfile.NamedTemporaryFile(suffix=".gitconfig") as config:
        for name, value in settings:
            git(Path("/"), "config", "--file", config.name, "--add", name, str(value))
        os.environ["GIT_CONFIG_GLOBAL"] = config.name
        try:
            yield
        finally:
            del os.environ["GIT_CONFIG_GLOBAL"]
            os.environ.update({"GIT_CONFIG_GLOBAL": before} if before else {})
