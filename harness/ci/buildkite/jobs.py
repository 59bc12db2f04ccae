"""The steps that launch cases: a shard and a bisect. Each wraps the ordinary command."""

import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

import vram_harness
from harness.ci.artifacts import emptied, pack, publish
from harness.ci.buildkite import agent
from harness.ci.buildkite.baselines import Reference, fetch_history
from harness.ci.buildkite.markup import annotation, style
from harness.ci.stage import workspace
from harness.ci.verdict import decide
from harness.errors import ExitCode
from harness.results.folder import RunFolder, open_run
from harness.run.sharding import Shard
from harness.search.revisions.repository import Repository


def run_shard(lane: str, step: str, arguments: Sequence[str]) -> int:
    shard, home = Shard.parse("auto"), workspace(lane)
    archive = emptied(home / "shards") / f"{workspace(step).name}-{shard.number}.tar.gz"
    out = emptied(home / "work")
    baseline = Reference.recall(lane).fetch()
    against = ["--baseline", str(baseline)] if baseline else []
    code = _harness("run", *arguments, "--shard", "auto", "--out", str(out), *against)
    if not (out / "run.json").exists():
        return code
    pack(out, archive)
    if code not in (ExitCode.OK, ExitCode.FINDING, ExitCode.INCONCLUSIVE):
        return code
    verdict = decide(open_run(out))
    print(f"This shard: {verdict.reason}")
    return verdict.code


def run_bisect(lane: str, arguments: Sequence[str]) -> int:
    home = workspace(lane)
    results, out = emptied(home / "bisect"), emptied(home / "work")
    fetch_history(Repository.open(Path.cwd()))
    code = _harness("bisect", "commits", *arguments, "--out", str(out))
    if (out / "run.json").exists():
        folder = RunFolder.open(out)
        links = publish(folder, results)
        if folder.run.searches:
            look = "info" if code == ExitCode.OK else style(ExitCode.INCONCLUSIVE)
            agent.annotate(f"{lane}-bisect", look, annotation(folder.run, [], links))
    return code


def _harness(*arguments: str) -> int:
    """When the job is cancelled, the command gets to save what it has."""
    with subprocess.Popen([*vram_harness.python("vram_harness.main()"), *arguments]) as child:
        try:
            code = child.wait()
        except KeyboardInterrupt:
            try:
                # An agent signals the whole group, and a second signal would end the clean-up.
                child.wait(5)
            except subprocess.TimeoutExpired:
                child.send_signal(signal.SIGTERM)
            return ExitCode.INTERRUPTED
    return code if code >= 0 else 128 - code
