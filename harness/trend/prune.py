"""Removes old runs from a store, and never one that a branch's gate would be held against."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from harness.errors import BadInput, cannot_write
from harness.results.trend import SkippedRun
from harness.search.revisions.repository import GitError, Repository, git
from harness.trend.order import ancestry, first_parents, known_commits, main_branch
from harness.trend.samples import RunOrigin
from harness.trend.stored import HASH, read_run

_DAY = 86400


@dataclass
class Pruning:
    """What was removed, or with `dry_run` would have been."""

    dry_run: bool
    removed: list[str] = field(default_factory=list)
    freed_bytes: int = 0
    kept: int = 0
    #: The runs that were kept only as a baseline, each with a branch that needs it.
    baselines: dict[str, str] = field(default_factory=dict)
    #: These are left where they are.
    skipped: list[SkippedRun] = field(default_factory=list)


def prune_store(
    store: Path | str,
    repo: Path | str = ".",
    *,
    keep: int | None = None,
    days: float | None = None,
    branch: str | None = None,
    dry_run: bool = False,
) -> Pruning:
    """Keeps each lane's newest `keep` runs, those of the last `days`, and every baseline."""
    if keep is None and days is None:
        raise BadInput("say what to keep, with --keep N or --days D")
    if not all(number >= 0 for number in (keep or 0, days or 0)):
        raise BadInput("--keep and --days must be numbers from 0 up")
    done, repository = Pruning(dry_run), Repository.open(Path(repo).expanduser())
    lanes = _lanes(Path(store), done.skipped)
    commits = list({commit for runs in lanes.values() for commit in runs})
    if repository.is_shallow:
        raise BadInput("a shallow clone cannot tell which runs are needed: `git fetch --unshallow`")
    if commits and not known_commits(repository, commits):
        raise BadInput(
            f"{repository.root} has none of the store's commits; name theirs with --repo"
        )
    main = _main_branch(repository, branch)
    starts = list(_starts(repository, main))
    parents = first_parents(repository, (start for start, _, _ in starts))
    on_main = list(ancestry(parents, main))

    for runs in lanes.values():
        recent = _recent(runs, on_main, keep, days)
        needed = {
            commit: name
            for start, name, count in starts
            for commit in islice((c for c in ancestry(parents, start) if c in runs), count)
        }
        for commit, run in runs.items():
            if commit not in recent and commit not in needed:
                _remove(run.file, done)
                continue
            done.kept += 1
            if commit not in recent:
                done.baselines[str(run.file)] = needed[commit]
    return done


def _lanes(store: Path, skipped: list[SkippedRun]) -> dict[str, dict[str, RunOrigin]]:
    """The runs that can be read, by lane and commit."""
    files = sorted(f for f in store.glob("*/*/run.json") if HASH.fullmatch(f.parents[1].name))
    if not files:
        raise BadInput(f"{store} is not a store: it holds no COMMIT/LANE/run.json")
    lanes: dict[str, dict[str, RunOrigin]] = defaultdict(dict)
    for file in files:
        if run := read_run(file, skipped):
            lanes[file.parent.name][file.parents[1].name] = RunOrigin.of(run, file)
    return lanes


def _main_branch(repository: Repository, name: str | None) -> str:
    if name:
        return repository.resolve(name, "--branch")
    if found := main_branch(repository):
        return found
    raise BadInput("say which branch pull requests are merged into, with --branch")


def _starts(repository: Repository, main: str) -> Iterator[tuple[str, str, int]]:
    """Where a gate starts to look for its baseline, with the branch and how many runs it needs."""
    shown = git(repository.root, "for-each-ref", "--format=%(objectname) %(refname)")
    tips = {repository.find("HEAD") or main: "HEAD"}
    for commit, ref in (row.split(" ", 1) for row in shown.splitlines()):
        if not ref.startswith(("refs/tags/", "refs/notes/", "refs/stash")):
            tips[commit] = ref
    tips.setdefault(main, "the main branch")
    for tip in sorted(known_commits(repository, list(tips))):
        base = tip
        with suppress(GitError):  # It has no history in common.
            base = git(repository.root, "merge-base", tip, main)
        yield base, _short(tips[tip]), 1
        # The next commit needs the tip's run. On the main branch, a rebuild needs the one before.
        yield tip, _short(tips[tip]), 2 if base == tip else 1


def _short(ref: str) -> str:
    return ref.removeprefix("refs/").removeprefix("heads/").removeprefix("remotes/")


def _recent(
    runs: Mapping[str, RunOrigin], on_main: Collection[str], keep: int | None, days: float | None
) -> set[str]:
    stored = {commit: run.started for commit, run in runs.items()}
    newest = [commit for commit in on_main if commit in runs]
    recent = set(newest[: keep or 0])
    # The clone may be behind the store, so what lies off its main branch goes by age.
    since = min((stored[commit] for commit in newest[: keep or 1]), default=0)
    recent |= {commit for commit in stored.keys() - newest if stored[commit] >= since}
    if days is not None:
        recent |= {commit for commit in stored if stored[commit] > time.time() - days * _DAY}
    return recent


def _remove(file: Path, done: Pruning) -> None:
    """Only what a gate wrote goes, so a folder that holds anything else stays."""
    done.removed.append(str(file))
    done.freed_bytes += file.stat().st_size
    if done.dry_run:
        return
    try:
        file.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(str(file), error) from error
    with suppress(OSError):
        file.parent.rmdir()
        file.parents[1].rmdir()
