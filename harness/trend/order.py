"""Puts the measured commits in git's order: along the first parents of one branch."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harness.errors import BadInput, HarnessError
from harness.report.wording import plural
from harness.results.trend import MeasuredCommit
from harness.search.revisions.repository import Repository, git, git_bytes


@dataclass(frozen=True)
class Ordering:
    by: Literal["git", "time"]
    commits: list[MeasuredCommit]
    notes: list[str] = field(default_factory=list)


def repository_of(commits: Sequence[str], places: Iterable[Path]) -> Repository | None:
    """Of the repositories around these places, the first that has any of the commits."""
    found = []
    for place in places:
        with suppress(HarnessError):
            found.append(Repository.open(place if place.is_dir() else place.parent))
    return max(found, key=lambda each: bool(known_commits(each, commits)), default=None)


def in_order(
    started: Mapping[str, float], repository: Repository | None, branch: str | None
) -> Ordering:
    """`started` has the time of each commit's first run, which places those that git cannot."""
    by_time = sorted(started, key=lambda commit: (started[commit], commit))
    known = known_commits(repository, by_time) if repository else set()
    if repository is None or not known:
        why = f"{repository.root} has none of them" if repository else "this is no git repository"
        note = f"The commits are in the order of their runs, as {why}. Name theirs with --repo."
        return Ordering("time", [MeasuredCommit(c, n) for n, c in enumerate(by_time)], [note])

    tip = repository.resolve(branch, "--branch") if branch else repository.find("HEAD")
    main = main_branch(repository)
    parents = first_parents(repository, [*known, *filter(None, [tip, main])])
    if not branch or not tip:
        tip = _furthest(parents, [c for c in by_time if c in known], tip, main)
    line = list(ancestry(parents, tip))[::-1]
    if known.isdisjoint(line):
        raise BadInput(f"no run is of a commit among the first parents of --branch {branch}")

    notes, early = [], []
    unknown = [commit for commit in by_time if commit not in known]
    if unknown and repository.is_shallow:
        first = started[next(commit for commit in line if commit in known)]
        early = [commit for commit in unknown if started[commit] <= first]
        unknown = unknown[len(early) :]
    if early:
        notes.append(
            f"This shallow clone lacks {plural(len(early), 'commit')}, which are in the order of "
            "their runs. Get them with `git fetch --unshallow`."
        )
    if unknown:
        notes.append(_left_out(unknown, "that git lacks, as after a rebase or before a fetch"))
    if aside := sorted(known.difference(line), key=started.__getitem__):
        notes.append(_left_out(aside, "on other branches, which --branch can follow"))
    places = {commit: n for n, commit in enumerate([*early, *line]) if commit in started}
    start = min(places.values())
    described = _describe(repository, {c: n - start for c, n in places.items() if c in known})
    return Ordering("git", [*(MeasuredCommit(c, places[c]) for c in early), *described], notes)


def known_commits(repository: Repository, commits: Sequence[str]) -> set[str]:
    """Those that the repository has. A partial clone is not made to fetch the rest."""
    stdin = _lines(commit for commit in commits if commit.isalnum())
    options = ("--no-walk", "--ignore-missing", "--missing=allow-any", "--stdin")
    return set(git(repository.root, "rev-list", *options, stdin=stdin).split()) & set(commits)


def first_parents(repository: Repository, tips: Iterable[str]) -> dict[str, str | None]:
    """Of the tips and all their first parents, oldest first."""
    options = ("--first-parent", "--parents", "--topo-order", "--reverse", "--stdin")
    rows = git(repository.root, "rev-list", *options, stdin=_lines(tips)).splitlines()
    return {commit: next(iter(rest), None) for commit, *rest in map(str.split, rows)}


def ancestry(parents: Mapping[str, str | None], commit: str | None) -> Iterator[str]:
    """The commit and its first parents, newest first."""
    while commit:
        yield commit
        commit = parents[commit]


def main_branch(repository: Repository) -> str | None:
    """Its last commit, if it has one of the usual names."""
    usual = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
    return next(filter(None, map(repository.find, usual)), None)


def _furthest(
    parents: Mapping[str, str | None], measured: Sequence[str], head: str | None, main: str | None
) -> str:
    """The end of the line with the most runs, of those that pass through the end of `main`.

    If the last run on `head` is off that branch, the line passes through that run instead.
    """
    have, on_main = set(measured), set(ancestry(parents, main))
    anchor = next((commit for commit in ancestry(parents, head) if commit in have), None)
    if have & on_main and (anchor is None or anchor in on_main):
        anchor = main
    score: dict[str | None, tuple[bool, int]] = {None: (False, 0)}
    for commit, parent in parents.items():
        through, count = score[parent]
        score[commit] = (through or commit == anchor, count + (commit in have))
    return max([*reversed(measured), *filter(None, [anchor])], key=score.__getitem__)


def _describe(repository: Repository, places: Mapping[str, int]) -> Iterator[MeasuredCommit]:
    options = ("--no-walk=unsorted", "--stdin", "-z", "--encoding=UTF-8")
    shown = git_bytes(
        repository.root, "log", *options, "--format=%H%n%P%n%cI%n%an%n%s", stdin=_lines(places)
    )
    for entry in filter(None, shown.decode(errors="replace").split("\0")):
        commit, parents, date, author, subject = entry.split("\n", 4)
        yield MeasuredCommit(commit, places[commit], subject, author, date, " " in parents)


def _left_out(commits: Collection[str], which: str) -> str:
    names = ", ".join(commit[:10] for commit in list(commits)[:3]) + ", ..." * (len(commits) > 3)
    return f"Left out: {plural(len(commits), 'commit')} {which} ({names})."


def _lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()
