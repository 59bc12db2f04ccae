"""The GitHub Actions stage: the workflow that `pipeline` generates, and the work of its jobs."""

from pathlib import Path

from harness.ci.github.baselines import find_baselines
from harness.ci.github.gate import close
from harness.ci.github.jobs import run_bisect, run_shard
from harness.ci.github.setup import cautions
from harness.ci.github.workflow import definition

BASELINES = Path(".github/baselines")

__all__ = ["cautions", "close", "definition", "find_baselines", "run_bisect", "run_shard"]
