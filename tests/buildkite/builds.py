"""Made-up results and repositories, and Buildkite's published schema."""

import json
import subprocess
from importlib.resources import files

import jsonschema

from harness.compare.baseline import Baseline
from harness.compare.comparison import compare
from harness.metrics import Metrics
from harness.results.folder import RunFolder
from harness.results.model import CaseResult, Environment, Finding, RankResult
from harness.units import GiB

_SCHEMA = files("check_jsonschema") / "builtin_schemas/vendor/buildkite.json"


def check_schema(pipeline):
    jsonschema.Draft7Validator(json.loads(_SCHEMA.read_text("utf-8"))).validate(pipeline)


def git(folder, *arguments):
    identity = ["-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def commit(folder, subject):
    git(folder, "commit", "--quiet", "--allow-empty", "-m", subject)
    return git(folder, "rev-parse", "HEAD")


def result(name, weights=GiB, status="pass", marginal=False, commit="c0ffee"):
    metrics = Metrics(weights_bytes=weights)
    place = {"rank": 0, "gpu": "GPU-0", "pid": 1, "process": "p", "neighbour_bytes": 0}
    rank = RankResult(**place, capacity_bytes=22 * GiB, metrics=metrics, phases=[], graphs=[])
    box = {"emulated": True, "gpu": "L4", "gpu_bytes": 22 * GiB, "driver": "580", "host": "h"}
    return CaseResult(
        id=name,
        params={},
        status=status,
        emulated=True,
        marginal=marginal,
        metrics=metrics,
        ranks=[rank],
        findings=[] if status == "pass" else [Finding(kind="status", message=f"got {status}")],
        environment=Environment(**box, commit=commit),
    )


def saved(path, cases, against=None, roster=(), name="job", emulated=True):
    """A run folder as `run` leaves it."""
    folder = RunFolder.create(path, name, "1xL4", emulated)
    if roster:
        folder.save_roster({each: {} for each in roster})
    folder.run.cases = cases
    if against:
        base = Baseline.of(folder.run.model_copy(update={"cases": against}))
        folder.run.comparison = compare(base, folder.run)
        for part in folder.run.comparison.cases:
            next(case for case in cases if case.id == part.id).findings += [
                Finding(kind="regression", metric=change.what, message=change.message)
                for change in part.changes
                if change.worse
            ]
    for case in cases:
        home = folder.start_case(case.id)
        folder.append(home / "logs/command.log", case.id.encode())
        folder.save_case(home, case)
    folder.finish(cases)
    return folder
