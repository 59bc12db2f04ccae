"""The jobs that launch cases: a shard, and a bisect that someone started by hand."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness.ci.github import runner
from harness.ci.github.baselines import chosen
from harness.ci.jobs import bisect_job, shard_job
from harness.ci.markup import account
from harness.ci.shards import bisect_question
from harness.ci.stage import workspace
from harness.ci.verdict import Suspect
from harness.errors import BadInput, ExitCode
from harness.run.sharding import Shard
from harness.search.revisions.repository import Repository

#: GitHub retries nothing by itself.
_ATTEMPTS = 3


def run_shard(lane: str, step: str, arguments: Sequence[str]) -> int:
    """What is inconclusive is for the gate to report, so the job passes."""
    with runner.commands_stopped():
        home, shard = workspace(lane, "github"), Shard.parse(runner.variable("VRAM_SHARD"))
        for attempt in range(1, _ATTEMPTS + 1):
            code = shard_job(home, step, shard, chosen(home).path, [*arguments, "--stacks"])
            if code != ExitCode.MACHINE_FAULT:
                break
            print(f"The machine was at fault in attempt {attempt} of {_ATTEMPTS}.", flush=True)
    return ExitCode.OK if code == ExitCode.INCONCLUSIVE else code


def run_bisect(lane: str, arguments: Sequence[str]) -> int:
    """The inputs are read from the event's file, so no shell ever sees them."""
    with runner.commands_stopped():
        given = runner.Trigger.read().payload.get("inputs") or {}
        case, good, metric = (str(given.get(n) or "").strip() for n in ("case", "good", "metric"))
        if not re.fullmatch(r"[^\s()]+", case):
            raise BadInput(f"the input `case` is {case!r}; expected one id, as `list` prints it")
        repository = Repository.open(Path.cwd())
        # The checkout has no local branches, and is at the input `bad`.
        start = repository.find(f"refs/remotes/origin/{good}") or repository.resolve(good, "good:")
        end = repository.resolve("HEAD", "bad:")
        question = bisect_question(Suspect(case, metric or None), start, end)
        code, run, links = bisect_job(workspace(lane, "github"), [*arguments, *question])
        if run:
            links = {"Report and run folder": runner.artifacts_url()}
            runner.add_summary(account(run, [], links, [], runner.SUMMARY_BYTES))
    return code
