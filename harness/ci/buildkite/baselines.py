"""The first step: finds each lane's baseline, and leaves the answer in the build's meta-data."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from harness.ci.baselines import BaselineChoice, choose_baselines, store_run
from harness.ci.buildkite import agent
from harness.ci.history import commits_before
from harness.ci.stage import Lane, Stage
from harness.errors import ExitCode, MachineFault
from harness.results.model import Run

#: The API allows a user 50 requests a minute. So many at once, and then this pace, make 40.
_BURST, _PAUSE_SECONDS = 10, 2


class Reference(BaselineChoice):
    @classmethod
    def recall(cls, key: str) -> "Reference":
        text = agent.recall(f"{key}-reference")
        return cls.model_validate_json(text) if text else cls()

    def fetch(self) -> Path | None:
        """Brings the baseline to this agent, and returns its path."""
        if self.path and not self.committed and not agent.download(str(self.path), Path()):
            raise MachineFault(f"the baseline step left no {self.path}; retry that step")
        return self.path


class _FoundBuilds:
    """The artifacts of the builds that `--find-build` names. It is asked once for each commit."""

    def __init__(self, command: str, scratch: Path) -> None:
        self._command, self._scratch = command, scratch
        self._builds: dict[str, str] = {}

    def runs(self, lane: Lane, commit: str) -> list[Path]:
        if commit not in self._builds:
            self._builds[commit] = self._ask(commit)
        if not (build := self._builds[commit]):
            return []
        return agent.download(f"{lane.folder}/result/run.json", self._scratch / commit, build)

    def why_none(self, commit: str) -> str:
        return "" if self._builds.get(commit) else "--find-build named no build of it."

    def _ask(self, commit: str) -> str:
        if len(self._builds) >= _BURST:
            time.sleep(_PAUSE_SECONDS)
        env = os.environ | {"VRAM_COMMIT": commit}
        done = subprocess.run(self._command, shell=True, env=env, stdout=subprocess.PIPE, text=True)
        if done.returncode:
            raise MachineFault(
                f"--find-build exited with {done.returncode}, not 0, for commit {commit}"
            )
        return next(iter(done.stdout.split()), "")


def find_baselines(stage: Stage) -> ExitCode:
    with tempfile.TemporaryDirectory() as scratch:
        builds = _FoundBuilds(stage.find_build, Path(scratch)) if stage.find_build else None
        choices = choose_baselines(stage, earlier_commits, builds)
    for lane, choice in zip(stage.lanes, choices, strict=True):
        agent.remember(f"{lane.key}-reference", choice.model_dump_json())
    return ExitCode.OK if all(choice.path for choice in choices) else ExitCode.INCONCLUSIVE


def keep(stage: Stage, lane: Lane, run: Run, commit: str) -> None:
    """A pull request's code is not yet trusted, so it leaves nothing for other builds."""
    if stage.store and not _is_pull_request():
        store_run(stage.store, lane, run, commit)


def earlier_commits() -> list[str]:
    """The merge base. On the base branch itself, the commits before this one, newest first."""
    branch = (
        os.environ.get("BUILDKITE_PULL_REQUEST_BASE_BRANCH")
        or os.environ.get("BUILDKITE_PIPELINE_DEFAULT_BRANCH")
        or "main"
    )
    on_it = not _is_pull_request() and os.environ.get("BUILDKITE_BRANCH") == branch
    # An agent fetches only the commit that it builds, so what it knows of the branch may be old.
    return commits_before(None if on_it else branch, fetch=True)


def _is_pull_request() -> bool:
    return os.environ.get("BUILDKITE_PULL_REQUEST", "false") not in ("", "false")
