"""Finds what each lane is held against: a committed file, or else the merge base's run."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from harness.ci.buildkite import agent
from harness.ci.stage import Lane, Stage, workspace
from harness.compare.baseline import Baseline
from harness.errors import ExitCode, MachineFault
from harness.results.folder import open_run, replace_file
from harness.results.model import Run
from harness.search.revisions.repository import GitError, Repository, git, succeeds

#: A push of several commits is built once, so on the main branch the parent may have no run.
_LOOK_BACK = 50


class Reference(BaseModel):
    """The baseline step's answer, which the build's meta-data carries to the later steps."""

    #: Where the baseline came from, or why there is none.
    note: str
    path: Path | None = None
    committed: bool = False
    #: Where a bisect starts.
    good: str | None = None

    @classmethod
    def recall(cls, key: str) -> "Reference":
        text = agent.recall(f"{key}-reference")
        return cls.model_validate_json(text) if text else cls(note="The baseline step did not run.")

    def fetch(self) -> Path | None:
        """Brings the baseline to this agent, and returns its path."""
        if self.path and not self.committed and not agent.download(str(self.path), Path()):
            raise MachineFault(f"the baseline step left no {self.path}; retry that step")
        return self.path


def find_baselines(stage: Stage) -> ExitCode:
    commits = earlier_commits()
    references = [_find(stage, lane, commits) for lane in stage.lanes]
    for lane, reference in zip(stage.lanes, references, strict=True):
        agent.remember(f"{lane.key}-reference", reference.model_dump_json())
        print(f"{lane.key}: {reference.note}")
    return ExitCode.OK if all(each.path for each in references) else ExitCode.INCONCLUSIVE


def committed_file(stage: Stage, lane: Lane) -> Path:
    return stage.baselines / f"{lane.key}.yaml"


def keep(stage: Stage, lane: Lane, run: Run, commit: str) -> None:
    """A pull request's code is not yet trusted, so it leaves nothing for other builds."""
    if stage.store and not _is_pull_request() and _is_whole(run):
        replace_file(stage.store / commit / lane.key / "run.json", run.to_json())


def earlier_commits() -> list[str]:
    """The merge base. On the base branch itself, the commits before this one, newest first."""
    branch = (
        os.environ.get("BUILDKITE_PULL_REQUEST_BASE_BRANCH")
        or os.environ.get("BUILDKITE_PIPELINE_DEFAULT_BRANCH")
        or "main"
    )
    repository = Repository.open(Path.cwd())
    root, tracking = repository.root, f"refs/remotes/origin/{branch}"
    # An agent fetches only the commit that it builds, so what it knows of the branch may be old.
    fetch_history(repository, f"+refs/heads/{branch}:{tracking}")
    try:
        base = git(root, "merge-base", "HEAD", repository.find(tracking) or f"refs/heads/{branch}")
    except GitError:
        return []
    if base != repository.find("HEAD"):
        return [base]
    return git(root, "rev-list", "--first-parent", "--skip=1", f"-{_LOOK_BACK}", "HEAD").split()


def fetch_history(repository: Repository, *refspecs: str) -> None:
    """If the fetch fails, what the clone already has may do."""
    deepen = ["--unshallow"] if (repository.store / "shallow").exists() else []
    if deepen or refspecs:
        succeeds(repository.root, "fetch", "--no-tags", *deepen, "origin", *refspecs)


def _find(stage: Stage, lane: Lane, commits: Sequence[str]) -> Reference:
    file, base = committed_file(stage, lane), next(iter(commits), None)
    if file.exists():
        Baseline.load(file)  # A damaged one fails here, before any GPU is taken.
        return Reference(note=f"The baseline is {file}.", path=file, committed=True, good=base)
    target = workspace(lane.key) / "baseline" / "run.json"
    target.parent.mkdir(parents=True, exist_ok=True)
    for commit in commits:
        if _copy_run(stage, lane, commit, target):
            note = f"The baseline is the run of {commit[:10]}."
            return Reference(note=note, path=target, good=commit)
    if not (stage.store or stage.find_build):
        other = "neither --store nor --find-build says where earlier runs are"
    else:
        other = f"no run of {base[:10]} was found" if base else "this commit has no merge base"
    return Reference(note=f"There is no {file}, and {other}.")


def _copy_run(stage: Stage, lane: Lane, commit: str, target: Path) -> bool:
    if stage.store and (stored := stage.store / commit / lane.key / "run.json").is_file():
        shutil.copyfile(stored, target)
        return True
    if stage.find_build and (build := _build_of(stage.find_build, commit)):
        with tempfile.TemporaryDirectory() as scratch:
            for file in agent.download(f"{lane.folder}/result/run.json", Path(scratch), build):
                if _is_whole(open_run(file)):
                    shutil.copyfile(file, target)
                    return True
    return False


def _build_of(command: str, commit: str) -> str:
    env = os.environ | {"VRAM_COMMIT": commit}
    done = subprocess.run(command, shell=True, env=env, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise MachineFault(
            f"--find-build exited with {done.returncode}, not 0, for commit {commit}"
        )
    return next(iter(done.stdout.split()), "")


def _is_whole(run: Run) -> bool:
    return all(case.status != "skipped" for case in run.cases)


def _is_pull_request() -> bool:
    return os.environ.get("BUILDKITE_PULL_REQUEST", "false") not in ("", "false")
