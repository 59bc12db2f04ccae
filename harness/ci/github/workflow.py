"""The workflow: find the baselines, run the shards, gate; or a bisect, if it is given a range."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.ci.github.baselines import pushed_branches
from harness.ci.github.earlier_runs import artifact_name
from harness.ci.github.markup import (
    JobStep,
    action,
    expression,
    literal,
    shell_literal,
    with_versions,
)
from harness.ci.github.setup import cache_steps, install_steps, installs_itself, room_steps
from harness.ci.github.template import JobTemplate
from harness.ci.markup import to_yaml
from harness.ci.shards import (
    SETUP_MINUTES,
    ShardGroup,
    bisect_minutes,
    bisect_setting,
    run_arguments,
    sharded,
)
from harness.ci.stage import Stage
from harness.errors import BadInput, ExitCode
from harness.report.summary import printable

WorkflowJob = dict[str, Any]

_FILES = Path("vram-runs/github")
#: Where the gate leaves the runs that later commits are held against.
KEPT = _FILES / "store"

_HOSTED = "ubuntu-24.04"
#: GitHub's limits: the jobs of one matrix, and a job's minutes on a hosted runner and on any.
_MOST_SHARDS, _HOSTED_MINUTES, _MOST_MINUTES = 256, 360, 7200
#: Not the merge commit: its lines are not those of the diff, and its base may have no run yet.
_HEAD = {"ref": expression("github.event.pull_request.head.sha || github.sha")}
_NOT_A_FORK = (
    "github.event_name != 'pull_request' || "
    "github.event.pull_request.head.repo.full_name == github.repository"
)


def definition(stage: Stage, as_json: bool) -> str:
    stage.refuse("find_build")
    if re.search(r"https?://[^/\s]*@", stage.install or ""):
        raise BadInput(
            "--install holds a login, which the workflow would publish. Give a public URL, "
            "or a folder of your repository such as a submodule"
        )
    if as_json:
        return json.dumps(workflow(stage), indent=1)
    command = shlex.join(["vram-harness", "pipeline", *stage.arguments(), "--ci", "github"])
    one_line = re.sub(r"[\n\x85\u2028\u2029\ufffe\uffff]", " ", printable(command))
    header = f"# Generated. To change it, run this again:\n#   {one_line}\n"
    return header + with_versions(to_yaml(workflow(stage)))


def _pattern(branch: str) -> str:
    """To GitHub a `+` repeats, so `v1+cu128` would match anything but itself."""
    if not re.fullmatch(r"[^\s~^:]+", branch):
        raise BadInput(f"--branch {branch!r} cannot be the name of a branch")
    return branch.replace("+", r"\+")


def workflow(stage: Stage) -> dict[str, Any]:
    counts = sharded(stage)
    groups = [group for group, _ in counts]
    jobs = {f"{stage.key}-baseline": _baseline_job(stage)}
    jobs |= {g.key: _shard_job(stage, g, min(count, _MOST_SHARDS)) for g, count in counts}
    jobs[f"{stage.key}-gate"] = _gate_job(stage, list(jobs))
    jobs[f"{stage.key}-inconclusive"] = _inconclusive_job(stage)
    jobs |= {f"{group.key}-bisect": _bisect_job(stage, group) for group in groups}
    # Every push keeps its run, since it may be someone's merge base.
    turn = expression("github.event.pull_request.number || github.run_id")
    return {
        "name": _title(stage),
        "on": {
            "push": {"branches": [_pattern(name) for name in pushed_branches(stage)]},
            "pull_request": {},
            "merge_group": {},
            "workflow_dispatch": {"inputs": _inputs(groups)},
        },
        "permissions": {"contents": "read"},
        "concurrency": {
            "group": f"{expression('github.workflow')}-{turn}",
            "cancel-in-progress": True,
        },
        "defaults": {"run": {"shell": "bash"}},
        "jobs": jobs,
    }


def _inputs(groups: list[ShardGroup]) -> dict[str, Any]:
    texts = {
        "good": "The better commit. Leave it empty to measure the branch, with no bisect.",
        "bad": "The worse commit, as a full hash or a branch. By default, the branch above.",
        "case": "The case's id.",
        "metric": "The metric to follow. By default, an OOM.",
    }
    inputs: dict[str, Any] = {n: {"description": t, "type": "string"} for n, t in texts.items()}
    keys = [group.key for group in groups]
    inputs["case"]["default"] = literal(groups[0].tasks[0].case.id)
    lane = {"description": "Where to bisect.", "type": "choice", "options": keys}
    return inputs | {"lane": lane | {"default": keys[0]}}


def _baseline_job(stage: Stage) -> WorkflowJob:
    find = _command(stage, "Find the baselines", "baseline", *stage.arguments())
    find = {"id": "find"} | find | {"env": {"GITHUB_TOKEN": expression("github.token")}}
    caches = {n.key: expression(f"steps.find.outputs.{n.key}") for n in stage.lanes if n.box}
    job = {
        "name": f"{_title(stage)}: find baselines",
        "if": expression("!inputs.good"),
        "permissions": {"contents": "read", "actions": "read"},
        **({"outputs": caches} if caches else {}),
    }
    history = _HEAD | {"fetch-depth": 0, "filter": "blob:none"}
    steps = [find, _upload(f"{stage.key}-part-baselines", f"{_FILES}/*/baseline/*", days=7)]
    return _placed(stage, job, None, SETUP_MINUTES, history, steps)


def _shard_job(stage: Stage, group: ShardGroup, count: int) -> WorkflowJob:
    lane, number = group.lane, expression("matrix.shard")
    job: WorkflowJob = {
        "name": f"{_title(stage)}: {literal(group.title)} ({number}/{count})",
        "needs": [f"{stage.key}-baseline"],
        **({"if": _NOT_A_FORK} if group.queue else {}),
        "strategy": {"fail-fast": False, "matrix": {"shard": list(range(1, count + 1))}},
    }
    words = ["run", lane.key, group.key, "--", *run_arguments(stage, group)]
    steps = [
        action("download-artifact", {"name": f"{stage.key}-part-baselines", "path": str(_FILES)}),
        _command(stage, "Run the cases", *words) | {"env": {"VRAM_SHARD": f"{number}/{count}"}},
        _upload(f"{stage.key}-part-{group.key}-{number}", f"{_FILES}/*/shards/*", days=7),
    ]
    first = room_steps(stage, lane)
    if lane.box:
        restore, save = cache_steps(stage, lane)
        first, steps = [*first, restore], [*steps, save]
    return _placed(stage, job, group, group.minutes(count), _HEAD, steps, first)


def _gate_job(stage: Stage, needs: list[str]) -> WorkflowJob:
    job = {
        # A skipped check counts as passed, so a bisect must not leave one of this name.
        "name": expression(f"inputs.good && 'No gate' || '{_title(stage)} gate'"),
        "needs": needs,
        # For the same reason it also runs after a cancellation.
        "if": "always() && !inputs.good",
        "outputs": {"inconclusive": expression("steps.gate.outputs.inconclusive")},
    }
    parts = {"pattern": f"{stage.key}-part-*", "merge-multiple": True, "path": str(_FILES)}
    gate = _command(stage, "Judge the results", "gate", *stage.arguments())
    steps = [
        action("download-artifact", parts),
        {"id": "gate"} | gate | {"env": {"VRAM_NEEDS": expression("toJSON(needs)")}},
        _upload(f"{stage.key}-report", f"{_FILES}/*/result/*"),
        _upload(artifact_name(stage.key, expression("github.sha")), str(KEPT)),
    ]
    return _placed(stage, job, None, SETUP_MINUTES, _HEAD, steps)


def _inconclusive_job(stage: Stage) -> WorkflowJob:
    """The soft failure: a check that fails on the pull request, in a workflow that passes."""
    unsure = f"needs.{stage.key}-gate.outputs.inconclusive == 'true'"
    advice = "The gate could not judge this change. Its summary says why."
    return {
        "name": f"{_title(stage)}: inconclusive",
        "needs": [f"{stage.key}-gate"],
        "if": f"always() && github.event_name == 'pull_request' && {unsure}",
        "runs-on": _labels(stage, None),
        "continue-on-error": True,
        "permissions": {},
        "timeout-minutes": 5,
        "steps": [{"run": f"echo '::warning::{advice}' && exit {ExitCode.INCONCLUSIVE:d}"}],
    }


def _bisect_job(stage: Stage, group: ShardGroup) -> WorkflowJob:
    lane = group.lane
    job = {
        "name": f"{_title(stage)}: bisect {literal(group.title)}",
        "if": f"inputs.good && inputs.lane == '{group.key}'",
    }
    steps = [
        _command(stage, "Bisect", "bisect", lane.key, "--", *bisect_setting(stage, lane)),
        _upload(f"{stage.key}-bisect", f"{lane.folder}/bisect"),
    ]
    history = {"ref": expression("inputs.bad || github.sha"), "fetch-depth": 0}
    minutes = bisect_minutes(group.tasks)
    return _placed(stage, job, group, minutes, history, steps, room_steps(stage, lane))


def _placed(
    stage: Stage,
    job: WorkflowJob,
    group: ShardGroup | None,
    minutes: int,
    checkout: dict[str, Any],
    steps: list[JobStep],
    first: Sequence[JobStep] = (),
) -> WorkflowJob:
    """The job on its runner: the checkout, `first`, the harness, the user's set-up and `steps`."""
    queue = group.queue if group else None
    theirs = JobTemplate.load(stage.step_template, on_gpu=queue is not None)
    # A job that launches no case needs the user's set-up only to get the harness.
    theirs = theirs if group or not installs_itself(stage) else JobTemplate()
    labels, keys = _labels(stage, queue), dict(theirs.keys)
    if (condition := keys.pop("if", None)) and "strategy" in job:
        bare = re.sub(r"^\s*\$\{\{(.*)\}\}\s*$", r"\1", condition, flags=re.DOTALL).strip()
        keys["if"] = f"({job['if']}) && ({bare})"
    most = _HOSTED_MINUTES if labels == _HOSTED else _MOST_MINUTES
    clone = action("checkout", theirs.checkout | checkout | {"persist-credentials": False})
    install = install_steps(stage, group.lane if group else None)
    steps = [clone, *first, *install, *theirs.steps, *steps]
    return (
        job | {"runs-on": labels, "timeout-minutes": min(minutes, most)} | keys | {"steps": steps}
    )


def _labels(stage: Stage, queue: tuple[int, str] | None) -> str | list[str]:
    """A queue's name is a runner's labels, with commas between them."""
    if not (name := queue[1] if queue else stage.cpu_queue):
        return _HOSTED
    if queue and not stage.queues:
        return ["self-hosted", name]
    return [literal(label.strip()) for label in name.split(",") if label.strip()]


def _command(stage: Stage, name: str, *words: str) -> JobStep:
    return {"name": name, "run": f"{shell_literal([stage.harness, 'github', *words])} 2>&1"}


def _upload(name: str, path: str, days: int | None = None) -> JobStep:
    """It replaces an earlier attempt's. A path with a wildcard keeps its folders from there on."""
    inputs = {"name": name, "path": path, "overwrite": True, "if-no-files-found": "ignore"}
    return action(
        "upload-artifact", inputs | ({"retention-days": days} if days else {}), "always()"
    )


def _title(stage: Stage) -> str:
    """Checks are required by name, so two stages' must differ."""
    return "GPU memory" if stage.key == Stage.key else f"GPU memory ({stage.key})"
