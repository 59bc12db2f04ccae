"""The Buildkite stage: the steps that `pipeline` generates, and the work that each one does."""

from pathlib import Path

from harness.ci.buildkite.baselines import find_baselines
from harness.ci.buildkite.gate import close
from harness.ci.buildkite.jobs import run_bisect, run_shard
from harness.ci.buildkite.steps import cautions, definition

BASELINES = Path(".buildkite/baselines")

__all__ = ["cautions", "close", "definition", "find_baselines", "run_bisect", "run_shard"]
