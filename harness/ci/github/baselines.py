"""The first job: finds each lane's baseline, and leaves it for the others in an artifact."""

import tempfile
from pathlib import Path

from harness.ci.baselines import BaselineChoice, choose_baselines
from harness.ci.github import runner
from harness.ci.github.earlier_runs import EarlierRuns
from harness.ci.github.setup import cache_key
from harness.ci.history import commits_before
from harness.ci.stage import Stage
from harness.errors import BadInput, ExitCode
from harness.results.folder import replace_file

_CHOICE = "baseline/choice.json"
#: Both, so that a workflow does not depend on the clone in which it was generated.
_BRANCHES = ("main", "master")


def find_baselines(stage: Stage) -> ExitCode:
    """A lane without one is for the gate to report."""
    with runner.commands_stopped(), tempfile.TemporaryDirectory() as scratch:
        check_matrices(stage)
        branch, builds = _base_branch(stage), EarlierRuns(stage.key, Path(scratch))
        choices = choose_baselines(stage, lambda: commits_before(branch, fetch=False), builds)
        for lane, choice in zip(stage.lanes, choices, strict=True):
            replace_file(lane.folder / _CHOICE, choice.model_dump_json())
            if lane.box:
                runner.set_output(lane.key, cache_key(stage, lane))
    return ExitCode.OK


def chosen(home: Path) -> BaselineChoice:
    """What the first job chose for the lane with this folder."""
    file = home / _CHOICE
    if not file.exists():
        return BaselineChoice(note="The baseline job left nothing. Re-run all jobs.")
    return BaselineChoice.model_validate_json(file.read_bytes())


def pushed_branches(stage: Stage) -> list[str]:
    return list(stage.branches or _BRANCHES)


def check_matrices(stage: Stage) -> None:
    """A pull request's workflow comes from its merge with the base, and its files from its head."""
    for path in stage.matrices:
        if not path.exists():
            raise BadInput(
                f"this commit has no {path}. If the base branch added it, merge or rebase. If it "
                "was removed, generate the workflow again."
            )


def _base_branch(stage: Stage) -> str | None:
    """None where the commit is on a branch that is measured at every push."""
    trigger = runner.Trigger.read()
    if request := trigger.payload.get("pull_request"):
        return str(request["base"]["ref"])
    if group := trigger.payload.get("merge_group"):
        return str(group["base_ref"]).removeprefix("refs/heads/")
    if trigger.name == "push" or runner.variable("GITHUB_REF_NAME") in pushed_branches(stage):
        return None
    return trigger.payload.get("repository", {}).get("default_branch") or None
