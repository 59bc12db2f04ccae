"""The steps that launch cases: a shard and a bisect."""

from collections.abc import Sequence

from harness.ci.buildkite import agent
from harness.ci.buildkite.baselines import Reference
from harness.ci.buildkite.markup import annotation, style
from harness.ci.jobs import bisect_job, shard_job
from harness.ci.stage import workspace
from harness.errors import ExitCode
from harness.run.sharding import Shard


def run_shard(lane: str, step: str, arguments: Sequence[str]) -> int:
    home, shard = workspace(lane), Shard.parse("auto")
    return shard_job(home, step, shard, Reference.recall(lane).fetch(), arguments)


def run_bisect(lane: str, arguments: Sequence[str]) -> int:
    code, run, links = bisect_job(workspace(lane), arguments)
    if run:
        look = "info" if code == ExitCode.OK else style(ExitCode.INCONCLUSIVE)
        agent.annotate(f"{lane}-bisect", look, annotation(run, [], links))
    return code
