"""Chooses what each lane is held against: a committed file, or else an earlier commit's run."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from harness.ci.stage import Lane, Stage
from harness.compare.baseline import Baseline
from harness.errors import BadInput, MachineFault
from harness.results.folder import open_run, replace_file
from harness.results.model import Run


class BaselineChoice(BaseModel):
    """The baseline step's answer, which the service carries to the later steps."""

    #: Where the baseline came from, or why there is none.
    note: str = "The baseline step did not run."
    path: Path | None = None
    committed: bool = False
    #: Where a bisect starts.
    good: str | None = None
    #: There is no baseline yet, but one will come without anyone committing a file.
    awaited: bool = False


class EarlierBuilds(Protocol):
    """A service's own record of runs."""

    def runs(self, lane: Lane, commit: str) -> Iterable[Path]:
        """The lane's `run.json` files of that commit, best first."""

    def why_none(self, commit: str) -> str:
        """A sentence to add, or nothing."""


def choose_baselines(
    stage: Stage, history: Callable[[], list[str]], builds: EarlierBuilds | None
) -> list[BaselineChoice]:
    """For each lane. `history` gives the commits whose run will do, best first."""
    try:
        commits = history()
    except MachineFault as fault:
        committed = all(committed_file(stage, lane).exists() for lane in stage.lanes)
        if (stage.store or builds) and not committed:
            raise
        print(f"No bisect can be offered: {fault}")
        commits = []
    choices = [_choose(stage, lane, commits, builds) for lane in stage.lanes]
    for lane, choice in zip(stage.lanes, choices, strict=True):
        print(f"{lane.key}: {choice.note}")
    return choices


def committed_file(stage: Stage, lane: Lane) -> Path:
    return stage.baselines / f"{lane.key}.yaml"


def stored_file(store: Path, lane: Lane, commit: str) -> Path:
    return store / commit / lane.key / "run.json"


def store_run(store: Path, lane: Lane, run: Run, commit: str) -> None:
    """Only a whole run will do as a baseline."""
    if _is_whole(run):
        replace_file(stored_file(store, lane, commit), run.to_json())


def _choose(
    stage: Stage, lane: Lane, commits: Sequence[str], builds: EarlierBuilds | None
) -> BaselineChoice:
    file, base = committed_file(stage, lane), next(iter(commits), None)
    if file.exists():
        Baseline.load(file)  # A damaged one fails here, before any GPU is taken.
        return BaselineChoice(note=f"The baseline is {file}.", path=file, committed=True, good=base)
    target = lane.folder / "baseline" / "run.json"
    target.parent.mkdir(parents=True, exist_ok=True)
    for commit in commits:
        for run in filter(_is_usable, _runs(stage, lane, commit, builds)):
            shutil.copyfile(run, target)
            note = f"The baseline is the run of {commit[:10]}."
            return BaselineChoice(note=note, path=target, good=commit)
    if not (stage.store or builds):
        why = "neither --store nor --find-build says where earlier runs are."
    elif not base:
        why = "this commit has no merge base."
    else:
        why = f"no run of {base[:10]} was found. {builds.why_none(base) if builds else ''}".strip()
    if stage.store and not stage.store.is_dir():
        why += f" The store {stage.store} does not exist here; in a container, mount it."
    return BaselineChoice(
        note=f"There is no {file}, and {why}", awaited=bool(stage.store or builds)
    )


def _runs(stage: Stage, lane: Lane, commit: str, builds: EarlierBuilds | None) -> Iterator[Path]:
    if stage.store and (stored := stored_file(stage.store, lane, commit)).is_file():
        yield stored
    if builds:
        yield from builds.runs(lane, commit)


def _is_usable(file: Path) -> bool:
    try:
        return _is_whole(open_run(file))
    except BadInput as error:
        print(f"Passing over an earlier run: {error}")
        return False


def _is_whole(run: Run) -> bool:
    return bool(run.cases) and all(case.status != "skipped" for case in run.cases)
