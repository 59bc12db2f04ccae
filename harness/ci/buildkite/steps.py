"""A stage's steps: find the baselines, run the shards, gate; and a bisect, when one is wanted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from harness.ci.buildkite.markup import literal, shell_literal
from harness.ci.buildkite.template import Step, Template
from harness.ci.stage import Lane, Stage
from harness.ci.verdict import Suspect
from harness.errors import BadInput, ExitCode
from harness.run.sharding import Shard, Task, share

_LOST_AGENT = -1
#: For the checkout, an image and a workload's environment.
_SETUP_MINUTES = 30
#: Both ends, a few culprits among some hundred commits, and the reruns that find their lines.
_BISECT_LAUNCHES = 24


@dataclass(frozen=True)
class ShardGroup:
    """The tasks of one lane that go to one queue."""

    lane: Lane
    tasks: list[Task]
    #: With its machines' GPU count. None for CPU agents.
    queue: tuple[int, str] | None

    @property
    def key(self) -> str:
        return f"{self.lane.key}-{self.queue[0]}gpu" if self.queue else self.lane.key

    def shards(self, size: int) -> int:
        return math.ceil(len(self.tasks) / size)


def stage_steps(stage: Stage) -> list[Step]:
    batches = [batch for lane in stage.lanes for batch in _batches(stage, lane)]
    size = _shard_size(stage, batches)
    baseline = {
        "label": "GPU memory: find baselines",
        "key": f"{stage.key}-baseline",
        "commands": [_command(stage, "baseline", *stage.arguments())],
        "artifact_paths": [f"{lane.folder}/baseline/run.json" for lane in stage.lanes],
        "timeout_in_minutes": _SETUP_MINUTES,
    }
    gate = {
        "label": "GPU memory: gate",
        "key": f"{stage.key}-gate",
        "depends_on": [{"step": batch.key, "allow_failure": True} for batch in batches],
        "commands": [_command(stage, "gate", *stage.arguments())],
        "artifact_paths": [f"{lane.folder}/result/*" for lane in stage.lanes],
        "timeout_in_minutes": _SETUP_MINUTES,
    }
    shards = [_placed(stage, _shard_step(stage, b, b.shards(size)), b.queue) for b in batches]
    return [_placed(stage, baseline, None), *shards, _placed(stage, gate, None)]


def bisect_arguments(stage: Stage, lane: Lane, suspect: Suspect, good: str, bad: str) -> list[str]:
    """For `bisect commits`."""
    return [
        stage.in_checkout(lane.matrix.path),
        *("--good", good, "--bad", bad, "-k", f"id:{suspect.case}"),
        *(("--metric", suspect.metric) if suspect.metric else ()),
        *_hardware(lane),
        *stage.arguments("python", "settings", "build"),
    ]


def bisect_steps(stage: Stage, lane: Lane, suspect: Suspect, good: str, bad: str) -> list[Step]:
    """Behind a button, because a bisect holds a machine for many launches."""
    task = next(task for task in lane.tasks if task.case.id == suspect.case)
    arguments = bisect_arguments(stage, lane, suspect, good, bad)
    offer = {
        "block": literal(f"Bisect {lane.title}: {good[:10]}..{bad[:10]}"),
        "key": f"{lane.key}-offer",
        "depends_on": [{"step": f"{stage.key}-gate", "allow_failure": True}],
        # By default a build that waits at a block step counts as passed.
        "blocked_state": "failed",
    }
    bisect = {
        "label": literal(f"GPU memory: bisect {lane.title}"),
        "key": f"{lane.key}-bisect",
        "depends_on": [offer["key"]],
        "commands": [_command(stage, "bisect", lane.key, "--", *arguments)],
        "artifact_paths": [f"{lane.folder}/bisect/*"],
        "timeout_in_minutes": _minutes((task.case.timeout or 0) * _BISECT_LAUNCHES),
    }
    return [offer, _placed(stage, bisect, None if lane.box else stage.queue_for(task))]


def _batches(stage: Stage, lane: Lane) -> list[ShardGroup]:
    if lane.box:
        return [ShardGroup(lane, lane.tasks, None)]
    queues: dict[tuple[int, str], list[Task]] = {}
    for task in lane.tasks:
        queues.setdefault(stage.queue_for(task), []).append(task)
    return [ShardGroup(lane, queues[queue], queue) for queue in sorted(queues)]


def _shard_size(stage: Stage, batches: Sequence[ShardGroup]) -> int:
    """As asked, or as much larger as keeps the upload within its quota."""
    room = stage.max_jobs - 2
    if len(batches) > room:
        raise BadInput(
            f"these matrices need at least {len(batches) + 2} jobs, and the limit is "
            f"{stage.max_jobs}. Split them into stages, each with its own --key."
        )
    size = stage.cases_per_shard
    while sum(batch.shards(size) for batch in batches) > room:
        size += 1
    return size


def _shard_step(stage: Stage, batch: ShardGroup, count: int) -> Step:
    lane = batch.lane
    arguments = [stage.in_checkout(lane.matrix.path), *_hardware(lane)]
    if len(batch.tasks) < len(lane.tasks):
        widths = sorted({task.gpus for task in batch.tasks})
        arguments += ["--gpus", "-".join(dict.fromkeys(map(str, (widths[0], widths[-1]))))]
    arguments += stage.arguments("python", "keyword", "settings", "strict")
    # The first shard is dealt the costliest tasks, and the most.
    seconds = sum(_seconds(task, lane) for task in share(batch.tasks, Shard(1, count)))
    where = f" on {batch.queue[1]}" if batch.queue else ""
    return {
        "label": literal(f"GPU memory: {lane.title}{where}"),
        "key": batch.key,
        "depends_on": [f"{stage.key}-baseline"],
        "commands": [_command(stage, "run", lane.key, batch.key, "--", *arguments)],
        **({"parallelism": count} if count > 1 else {}),
        "artifact_paths": [f"{lane.folder}/shards/{batch.key}-*.tar.gz"],
        "timeout_in_minutes": _minutes(seconds),
    }


def _seconds(task: Task, lane: Lane) -> float:
    """At worst, so that a hang ends as its case's timeout, with stacks, and not as a killed job."""
    launches = 1 if lane.box else 2  # Real GPUs confirm a regression.
    for question in task.questions:
        launches += 2 * (question.axis.count.bit_length() + 1 + 2 * question.repeat)
    return launches * (task.case.timeout or 0)


def _minutes(seconds: float) -> int:
    return _SETUP_MINUTES + math.ceil(seconds / 60)


def _hardware(lane: Lane) -> list[str]:
    return ["--emulate", lane.box] if lane.box else ["--real"]


def _command(stage: Stage, *words: str) -> str:
    return shell_literal([stage.harness, "buildkite", *words])


def _placed(stage: Stage, step: Step, queue: tuple[int, str] | None) -> Step:
    name = queue[1] if queue else stage.cpu_queue
    retried = (int(ExitCode.MACHINE_FAULT), _LOST_AGENT)
    step = step | {
        **({"agents": {"queue": literal(name)}} if name else {}),
        "retry": {"automatic": [{"exit_status": code, "limit": 2} for code in retried]},
        "soft_fail": [{"exit_status": int(ExitCode.INCONCLUSIVE)}],
    }
    return Template.load(stage.step_template).apply(step, on_gpu=queue is not None)
