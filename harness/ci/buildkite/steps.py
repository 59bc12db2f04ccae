"""A stage's steps: find the baselines, run the shards, gate; and a bisect, when one is wanted."""

import json

from harness.ci.buildkite.markup import literal, pipeline, shell_literal
from harness.ci.buildkite.template import Step, Template
from harness.ci.shards import (
    SETUP_MINUTES,
    ShardGroup,
    bisect_arguments,
    bisect_minutes,
    run_arguments,
    sharded,
)
from harness.ci.stage import Lane, Stage
from harness.ci.verdict import Suspect
from harness.errors import ExitCode

#: A job that timed out has the status -1 too, but with the reason `cancel`.
_RETRIED: list[Step] = [
    {"exit_status": int(ExitCode.MACHINE_FAULT)},
    {"exit_status": -1, "signal_reason": "none"},
    {"exit_status": -1, "signal_reason": "agent_stop"},
]
_OFFER = """\
if [ "$BUILDKITE_RETRY_COUNT" = 0 ]; then
  echo "Retry this job to start the bisect."
else
  buildkite-agent meta-data get {key} | buildkite-agent pipeline upload
fi"""


def definition(stage: Stage, as_json: bool) -> str:
    stage.refuse("install", "branches")
    steps = stage_steps(stage)
    return json.dumps({"steps": steps}, indent=1) if as_json else pipeline(steps)


def cautions(stage: Stage) -> list[str]:
    return Template.load(stage.step_template).cautions(stage.store)


def stage_steps(stage: Stage) -> list[Step]:
    groups = sharded(stage)
    baseline = {
        "label": "GPU memory: find baselines",
        "key": f"{stage.key}-baseline",
        "commands": [_command(stage, "baseline", *stage.arguments())],
        "artifact_paths": [f"{lane.folder}/baseline/run.json" for lane in stage.lanes],
        "timeout_in_minutes": SETUP_MINUTES,
    }
    gate = {
        "label": "GPU memory: gate",
        "key": f"{stage.key}-gate",
        "depends_on": [{"step": group.key, "allow_failure": True} for group, _ in groups],
        "commands": [_command(stage, "gate", *stage.arguments())],
        "artifact_paths": [f"{lane.folder}/result/*" for lane in stage.lanes],
        "timeout_in_minutes": SETUP_MINUTES,
    }
    shards = [_placed(stage, _shard_step(stage, g, count), g.queue) for g, count in groups]
    return [_placed(stage, baseline, None), *shards, _placed(stage, gate, None)]


def bisect_steps(stage: Stage, lane: Lane, suspect: Suspect, good: str, bad: str) -> list[Step]:
    """An offer, and the bisect that it uploads from the build's meta-data when it is retried.

    A bisect holds a machine for many launches, so it waits to be asked for. A block step would hold
    up whatever depends on the stage, since a step's uploads become dependencies too.
    """
    task = next(task for task in lane.tasks if task.case.id == suspect.case)
    arguments = bisect_arguments(stage, lane, suspect, good, bad)
    bisect: Step = {
        "label": literal(f"GPU memory: bisect {lane.title}"),
        "key": f"{lane.key}-bisect",
        "depends_on": [f"{lane.key}-offer"],
        "commands": [_command(stage, "bisect", lane.key, "--", *arguments)],
        "artifact_paths": [f"{lane.folder}/bisect/*"],
        "timeout_in_minutes": bisect_minutes([task]),
    }
    agents = _placed(stage, {}, None).get("agents")
    offer = {
        "label": literal(f"Retry to bisect {lane.title}: {good[:10]}..{bad[:10]}"),
        "key": f"{lane.key}-offer",
        "depends_on": [{"step": f"{stage.key}-gate", "allow_failure": True}],
        "commands": [literal(_OFFER.format(key=bisect["key"]))],
        **({"agents": agents} if agents else {}),
        "retry": {"manual": {"permit_on_passed": True}},
        "soft_fail": True,
        "timeout_in_minutes": SETUP_MINUTES,
    }
    return [offer, _placed(stage, bisect, None if lane.box else stage.queue_for(task))]


def _shard_step(stage: Stage, group: ShardGroup, count: int) -> Step:
    lane, arguments = group.lane, run_arguments(stage, group)
    return {
        "label": literal(f"GPU memory: {group.title}"),
        "key": group.key,
        "depends_on": [f"{stage.key}-baseline"],
        "commands": [_command(stage, "run", lane.key, group.key, "--", *arguments)],
        **({"parallelism": count} if count > 1 else {}),
        "artifact_paths": [f"{lane.folder}/shards/{group.key}-*.tar.gz"],
        "timeout_in_minutes": group.minutes(count),
    }


def _command(stage: Stage, *words: str) -> str:
    return shell_literal([stage.harness, "buildkite", *words])


def _placed(stage: Stage, step: Step, queue: tuple[int, str] | None) -> Step:
    name = queue[1] if queue else stage.cpu_queue
    step = step | {
        **({"agents": {"queue": literal(name)}} if name else {}),
        "retry": {"automatic": [rule | {"limit": 2} for rule in _RETRIED]},
        "soft_fail": [{"exit_status": int(ExitCode.INCONCLUSIVE)}],
    }
    return Template.load(stage.step_template).apply(step, on_gpu=queue is not None)
