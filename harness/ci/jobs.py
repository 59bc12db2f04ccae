"""The jobs that launch cases: a shard and a bisect. Each wraps the ordinary command."""

import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

import vram_harness
from harness.ci.artifacts import emptied, pack, publish
from harness.ci.history import fetch_history
from harness.ci.stage import workspace
from harness.ci.verdict import decide
from harness.errors import ExitCode, MachineFault
from harness.results.folder import RunFolder, open_run
from harness.results.model import Run
from harness.run.sharding import Shard
from harness.search.revisions.repository import Repository


def shard_job(
    home: Path, step: str, shard: Shard, baseline: Path | None, arguments: Sequence[str]
) -> int:
    """Runs the shard, and leaves its archive in the lane's folder, `home`."""
    archive = emptied(home / "shards") / f"{workspace(step).name}-{shard.number}.tar.gz"
    out = emptied(home / "work")
    options = ["--shard", f"{shard.number}/{shard.count}", "--out", str(out)]
    code = _harness("run", *arguments, *options, *["--baseline", str(baseline)] * bool(baseline))
    if not (out / "run.json").exists():
        return code
    pack(out, archive)
    if code not in (ExitCode.OK, ExitCode.FINDING, ExitCode.INCONCLUSIVE):
        return code
    verdict = decide(open_run(out))
    print(f"This shard: {verdict.reason}")
    return verdict.code


def bisect_job(home: Path, arguments: Sequence[str]) -> tuple[int, Run | None, dict[str, str]]:
    """The exit code, the run if it holds a search, and its artifacts by title."""
    results, out = emptied(home / "bisect"), emptied(home / "work")
    try:
        fetch_history(Repository.open(Path.cwd()))
    except MachineFault as fault:
        print(f"Going on with the commits that are here: {fault}")  # A missing one is an error.
    code = _harness("bisect", "commits", *arguments, "--out", str(out))
    if not (out / "run.json").exists():
        return code, None, {}
    folder = RunFolder.open(out)
    return code, folder.run if folder.run.searches else None, publish(folder, results)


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
