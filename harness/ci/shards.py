"""How a stage's cases are split into jobs, what each job is told, and how long it may take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from harness.ci.stage import Lane, Stage
from harness.ci.verdict import Suspect
from harness.errors import BadInput
from harness.run.sharding import Shard, Task, share

#: For the checkout, an image and a workload's environment.
SETUP_MINUTES = 30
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

    @property
    def title(self) -> str:
        return f"{self.lane.title} on {self.queue[1]}" if self.queue else self.lane.title

    def shards(self, size: int) -> int:
        return math.ceil(len(self.tasks) / size)

    def minutes(self, shards: int) -> int:
        """At worst, so that a hang ends as its case's timeout, with stacks, not as a killed job."""
        # The first shard is dealt the costliest tasks, and the most.
        return _minutes(sum(map(self._seconds, share(self.tasks, Shard(1, shards)))))

    def _seconds(self, task: Task) -> float:
        launches = 1 if self.lane.box else 2  # Real GPUs confirm a regression.
        for question in task.questions:
            launches += 2 * (question.axis.count.bit_length() + 1 + 2 * question.repeat)
        return launches * (task.case.timeout or 0)


def groups_of(stage: Stage, lane: Lane) -> list[ShardGroup]:
    if lane.box:
        return [ShardGroup(lane, lane.tasks, None)]
    queues: dict[tuple[int, str], list[Task]] = {}
    for task in lane.tasks:
        queues.setdefault(stage.queue_for(task), []).append(task)
    return [ShardGroup(lane, queues[queue], queue) for queue in sorted(queues)]


def group_of(stage: Stage, lane: Lane, case: str) -> ShardGroup:
    """The one that runs this case."""
    return next(g for g in groups_of(stage, lane) if any(t.case.id == case for t in g.tasks))


def sharded(stage: Stage) -> list[tuple[ShardGroup, int]]:
    """Each group and its number of shards, which grow as needed to stay within the quota."""
    groups = [group for lane in stage.lanes for group in groups_of(stage, lane)]
    room = stage.max_jobs - 2
    if len(groups) > room:
        raise BadInput(
            f"these matrices need at least {len(groups) + 2} jobs, and the limit is "
            f"{stage.max_jobs}. Split them into stages, each with its own --key."
        )
    size = stage.cases_per_shard
    while sum(group.shards(size) for group in groups) > room:
        size += 1
    return [(group, group.shards(size)) for group in groups]


def run_arguments(stage: Stage, group: ShardGroup) -> list[str]:
    """For `run`."""
    lane = group.lane
    arguments = [stage.in_checkout(lane.matrix.path), *_hardware(lane)]
    if len(group.tasks) < len(lane.tasks):
        widths = sorted({task.gpus for task in group.tasks})
        arguments += ["--gpus", "-".join(dict.fromkeys(map(str, (widths[0], widths[-1]))))]
    return arguments + stage.arguments("python", "keyword", "settings", "strict")


def bisect_arguments(stage: Stage, lane: Lane, suspect: Suspect, good: str, bad: str) -> list[str]:
    """For `bisect commits`."""
    matrix, *options = bisect_setting(stage, lane)
    return [matrix, *bisect_question(suspect, good, bad), *options]


def bisect_setting(stage: Stage, lane: Lane) -> list[str]:
    """The arguments that every bisect of the lane has."""
    options = stage.arguments("python", "settings", "build")
    return [stage.in_checkout(lane.matrix.path), *_hardware(lane), *options]


def bisect_question(suspect: Suspect, good: str, bad: str) -> list[str]:
    metric = ["--metric", suspect.metric] if suspect.metric else []
    return ["--good", good, "--bad", bad, "-k", f"id:{suspect.case}", *metric]


def bisect_minutes(tasks: Sequence[Task]) -> int:
    """For a bisect of any one of these."""
    return _minutes(max(task.case.timeout or 0 for task in tasks) * _BISECT_LAUNCHES)


def _minutes(seconds: float) -> int:
    return SETUP_MINUTES + math.ceil(seconds / 60)


def _hardware(lane: Lane) -> list[str]:
    return ["--emulate", lane.box] if lane.box else ["--real"]
